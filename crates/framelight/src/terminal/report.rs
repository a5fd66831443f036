//! The report on one screen.

use super::{
    BAD, BOLD, CAUTION, DIM, Screen, Table, costs, gpus, measured, pace, paint, pipeline, plot, profile,
    quoted,
};
use framelight_analysis::explain::ExplainedFrame;
use framelight_analysis::findings::{Finding, Severity, kind, signal_name};
use framelight_analysis::frames::Limiter;
use framelight_analysis::report::{Report, ThreadShare};
use framelight_analysis::units::{self, counted, duration, percent, printable, rate};
use framelight_capture::Status;
use std::path::Path;

/// Without `--all`, each table of costs has this many rows.
const ROWS_ON_SCREEN: usize = 6;
const COUNTERS_ON_SCREEN: usize = 30;
const THREADS_ON_SCREEN: usize = 5;
const STARTUP_FRAMES_ON_SCREEN: usize = 2;

pub fn draw(screen: &mut Screen, report: &Report, path: &Path, all: bool) {
    let limit = |on_screen| if all { usize::MAX } else { on_screen };
    screen.blank();
    screen.styled("", BOLD, &report.verdict);
    screen.styled("", DIM, &overview(report, path));
    if let Some(pipeline) = &report.pipeline {
        pipeline::draw(screen, pipeline, all);
    }
    frame_times(screen, report);
    pace::draw(screen, report);
    slow_frames(screen, report);
    startup(screen, report, limit(STARTUP_FRAMES_ON_SCREEN));
    functions(screen, report, limit(ROWS_ON_SCREEN));
    ranges(screen, report, limit(ROWS_ON_SCREEN));
    costs::cpu_ranges(screen, report, limit(ROWS_ON_SCREEN));
    measured::tree(screen, report, limit(measured::RANGES_ON_SCREEN));
    if let Some(counters) = &report.counters {
        gpus::totals(screen, counters, limit(COUNTERS_ON_SCREEN));
    }
    measured::kernel_samples(screen, report, limit(ROWS_ON_SCREEN));
    profile::programs(screen, &report.programs, limit(ROWS_ON_SCREEN));
    costs::surfaces(screen, report, limit(ROWS_ON_SCREEN));
    costs::samples(screen, report, limit(ROWS_ON_SCREEN));
    requirements(screen, report);
    findings(screen, report, path, all);
    if let Some(commands) = next_commands(report, &quoted(path)) {
        screen.blank();
        screen.paragraph("", &format!("Next: {commands}"));
    }
}

/// The commands that are most worth running after this report.
fn next_commands(report: &Report, file: &str) -> Option<String> {
    let worst = report.slow_frames.iter().max_by_key(|frame| frame.active_ns);
    if let Some(ExplainedFrame { frame, pid, .. }) = worst {
        let process =
            if report.capture.processes.len() > 1 { format!(" --pid {pid}") } else { String::new() };
        Some(format!("framelight view {file}, or framelight dump {file}{process} --frames {frame}"))
    } else if report.pipeline.is_some() {
        Some(format!("framelight view {file}, or framelight export {file} --to svg -o graph.svg"))
    } else if report.capture.calls > 0 {
        Some(format!("framelight view {file}"))
    } else {
        None
    }
}

fn overview(Report { capture, pipeline, .. }: &Report, path: &Path) -> String {
    const PROCESSES_NAMED: usize = 4;
    let calls = counted(capture.calls, "call");
    let frames = counted(capture.frames, "frame");
    let contents = match pipeline.as_ref().map(|pipeline| counted(pipeline.instances(), "element")) {
        Some(elements) if capture.calls == 0 => elements,
        Some(elements) => format!("{elements}, {calls} and {frames}"),
        None => format!("{calls} and {frames}"),
    };
    let saved = capture.window.as_ref().filter(|window| window.from_ns > 0);
    let span_ns = capture.span_ns.or(saved.map(|window| [window.from_ns, window.till_ns]));
    // A window that was saved while the program ran does not tell how long the run was.
    let ran_on = capture.window.is_some() && capture.exit.is_none();
    let time = match (capture.duration_ns.map(duration), span_ns.map(|span_ns| span_ns.map(duration))) {
        (None, _) => String::new(),
        (Some(_), Some([from, till])) if ran_on => format!(" from {from} to {till}"),
        (Some(length), Some([from, till])) => format!(" from {from} to {till} of {length}"),
        (Some(length), None) if ran_on => format!(" in the first {length}"),
        (Some(length), None) => format!(" in {length}"),
    };
    let mut parts = vec![format!("{}: {contents}{time}", path.display())];
    if capture.processes.len() > 1 {
        let named = capture.processes.iter().take(PROCESSES_NAMED);
        let mut named: Vec<_> = named
            .map(|process| format!("{} {}", process.name.as_deref().unwrap_or("pid"), process.pid))
            .collect();
        if capture.processes.len() > PROCESSES_NAMED {
            named.push("…".into());
        }
        parts.push(format!(
            "{} ({}; --pid picks one)",
            counted(capture.processes.len() as u64, "process"),
            named.join(", ")
        ));
    } else if capture.surfaces > 1 {
        parts.push(counted(capture.surfaces as u64, "surface"));
    }
    if let Some(window) = &capture.window {
        parts.push(format!("saved for {}", window.reason));
    }
    parts.extend(capture.renderers.iter().cloned());
    match capture.exit {
        Some(Status::Signal(signal)) => parts.push(format!("ended by {}", signal_name(signal))),
        Some(Status::Code(code @ 1..)) => parts.push(format!("exit status {code}")),
        _ => {}
    }
    if capture.paused_ns > 0 && capture.trimmed {
        parts.push(format!("{} of that trimmed away", duration(capture.paused_ns)));
    } else if capture.paused_ns > 0 {
        parts.push(format!("paused for {} of that", duration(capture.paused_ns)));
    }
    if capture.detached {
        parts.push("detached while the program ran".into());
    }
    if capture.still_recording {
        parts.push("still recording".into());
    }
    if !capture.damage.is_empty() {
        parts.push("incomplete".into());
    }
    parts.join(" · ")
}

fn frame_times(screen: &mut Screen, report: &Report) {
    let Some(times) = &report.frame_times else { return };
    screen.blank();
    let mut figures = format!(
        "median {} · 99th percentile {} · worst {}",
        duration(times.median_ns),
        duration(times.p99_ns),
        duration(times.worst_ns)
    );
    // A program that mostly waits for its user has no frame rate.
    if report.typical_frame.as_ref().is_none_or(|typical| typical.limiter != Limiter::Idle) {
        figures += &format!(" · mean {} · 1% low {}", rate(times.mean_fps), rate(times.one_percent_low_fps));
    }
    if report.idle_ns > 0 {
        figures += &format!(" · without {} idle", duration(report.idle_ns));
    }
    screen.paragraph(&format!("{}  ", paint(BOLD, "Frame times")), &figures);
    plot::draw(screen, &times.bars);
    if let Some(typical) = &report.typical_frame {
        let parts = typical.time_ns.ranked().into_iter().filter(|&(_, ns)| ns > typical.dur_ns / 100);
        let parts: Vec<_> =
            parts.map(|(cause, ns)| format!("{} {}", cause.name(), percent(ns, typical.dur_ns))).collect();
        let text = format!(
            "{} ({}, {})",
            parts.join(", "),
            counted(typical.calls, "call"),
            counted(typical.draws, "draw")
        );
        screen.paragraph(&format!("  {}  ", paint(DIM, "An ordinary frame")), &text);
        let share = |share: &ThreadShare| {
            let name = share.thread.clone().unwrap_or_else(|| share.tid.to_string());
            format!("{name} {}", percent(share.time_ns.total(), typical.dur_ns))
        };
        let threads: Vec<_> = typical.other_threads.iter().take(THREADS_ON_SCREEN).map(share).collect();
        if !threads.is_empty() {
            screen.paragraph(&format!("  {}  ", paint(DIM, "On other threads ")), &threads.join(", "));
        }
    }
}

fn frame(screen: &mut Screen, frame: &ExplainedFrame, with_pid: bool) {
    let style = if frame.startup { CAUTION } else { BAD };
    let label = format!(
        "  frame {:<5} {:>7}  {} ",
        frame.frame,
        frame.active_ns.map(duration).unwrap_or_default(),
        paint(style, format!("{:<14}", frame.cause.name()))
    );
    let process = if with_pid { format!("pid {}: ", frame.pid) } else { String::new() };
    let windows =
        if frame.windows > 1 { format!(" It held up {} windows.", frame.windows) } else { String::new() };
    let answer = frame
        .input_latency_ns
        .map(|ns| format!(" Input waited {} for it.", duration(ns)))
        .unwrap_or_default();
    screen.paragraph(&label, &format!("{process}{}{windows}{answer}", frame.sentence));
    if let Some(evidence) = frame.evidence.first() {
        let place = if evidence.after { "after" } else { "in" };
        screen.clipped(
            &" ".repeat(14),
            DIM,
            &format!("{:>7}  {place} call {}, {}", duration(evidence.dur_ns), evidence.call, evidence.text),
        );
    }
}

fn slow_frames(screen: &mut Screen, report: &Report) {
    let shown = report.slow_frames.len() as u64;
    let count = report.stall_count;
    if count > 0 {
        let remark = format!(
            "the worst {} of {}; `report --all` and `query` give more",
            units::number(shown),
            units::number(count)
        );
        screen.heading("Slow frames", if shown < count { &remark } else { "" });
        for slow in &report.slow_frames {
            frame(screen, slow, report.capture.processes.len() > 1);
        }
    }
}

fn startup(screen: &mut Screen, report: &Report, limit: usize) {
    if report.startup_frame_count > 0 {
        let remark = format!(
            "{} in {}, left out of the frame times",
            duration(report.startup_ns),
            counted(report.startup_frame_count, "frame")
        );
        screen.heading("Start-up", &remark);
        let mut frames: Vec<_> = report.startup_frames.iter().collect();
        frames.sort_by_key(|frame| std::cmp::Reverse(frame.active_ns));
        frames.truncate(limit);
        frames.sort_by_key(|frame| frame.last_call);
        for startup in frames {
            frame(screen, startup, report.capture.processes.len() > 1);
        }
    }
}

fn functions(screen: &mut Screen, report: &Report, limit: usize) {
    if !report.capture.timed {
        let mut table = Table::of_figures(["function", "calls"]);
        for function in report.functions.iter().take(limit) {
            table.row([printable(&function.name).into_owned(), units::number(function.count)]);
        }
        screen.heading("Most called functions", "");
        screen.table(table);
        return;
    }
    // The events of a log, and tracepoints, take no time.
    if report.functions.iter().all(|function| function.worst_ns == Some(0)) {
        return;
    }
    let all_ns = report.api_ns();
    let mut table = Table::of_figures(["function", "calls", "total", "share", "mean", "worst"]);
    for function in report.functions.iter().take(limit) {
        let optional = |ns: Option<u64>| ns.map_or("n/a".into(), duration);
        table.row([
            printable(&function.name).into_owned(),
            units::number(function.count),
            optional(function.worst_ns.and(function.total_ns)),
            percent(function.total_ns.unwrap_or(0), all_ns),
            optional(function.mean_ns),
            optional(function.worst_ns),
        ]);
    }
    screen.heading("Costliest functions", "");
    screen.table(table);
}

fn ranges(screen: &mut Screen, report: &Report, limit: usize) {
    if report.ranges.is_empty() {
        return;
    }
    let mut table = Table::of_figures(["range", "runs", "total", "draws", "mean", "worst"]);
    for range in report.ranges.iter().take(limit) {
        let [total, mean, worst] =
            [range.gpu_total_ns, range.gpu_total_ns / range.count, range.gpu_worst_ns].map(duration);
        table.row([
            printable(&range.path).into_owned(),
            units::number(range.count),
            total,
            units::number(range.draws),
            mean,
            worst,
        ]);
    }
    screen.heading("Costliest ranges", "on the GPU; each includes those inside it");
    screen.table(table);
}

pub fn requirements(screen: &mut Screen, report: &Report) {
    let Some(needs) = &report.requirements else { return };
    let titles = [("gl", "OpenGL"), ("gles", "OpenGL ES"), ("glx", "GLX"), ("egl", "EGL")];
    let versions =
        titles.iter().filter_map(|(api, title)| Some(format!("{title} {}", needs.versions.get(api)?)));
    let parts: Vec<_> = versions.chain(needs.extensions.iter().map(|&name| name.into())).collect();
    screen.blank();
    screen.paragraph(&format!("{}  ", paint(BOLD, "It needs")), &parts.join(", "));
}

pub fn findings(screen: &mut Screen, report: &Report, path: &Path, all: bool) {
    if !report.findings.is_empty() {
        screen.heading("Findings", "");
    }
    // Unless all are asked for, notes with the same advice are shown as one.
    for group in report.findings.chunk_by(|a, b| a.advice == b.advice && a.severity == Severity::Note && !all)
    {
        let Finding { kind, severity, subject, message, advice, .. } = &group[0];
        let name = if *kind == kind::SLOW_FRAMES { subject } else { *kind };
        let name = if all { format!("{:<8}{name:<22}", severity.name()) } else { format!("{name:<22}") };
        let style = match severity {
            Severity::Error => BAD,
            Severity::Warning => CAUTION,
            Severity::Note => DIM,
        };
        let label = format!("  {}  ", paint(style, name));
        let advice = advice.replace(" FILE ", &format!(" {} ", quoted(path)));
        match group.len() - 1 {
            // The frames themselves are listed above.
            0 if *kind == kind::SLOW_FRAMES => screen.paragraph(&label, &advice),
            // The short report has just said that in its verdict.
            0 if !all && report.pipeline.is_some() && report.verdict.contains(message) => {
                screen.paragraph(&label, &format!("{subject}: {advice}"))
            }
            0 => screen.paragraph(&label, &format!("{message} {advice}")),
            more => screen.paragraph(&label, &format!("{message} There are {more} more like it. {advice}")),
        }
    }
}
