//! What a user should know, each with what to do about it.

use crate::calls::with_call;
use crate::functions::FunctionCost;
use crate::report::Explainer;
use crate::survey::Survey;
use crate::{describe, measured, pipeline, units};
use framelight_capture::{Capture, Context, Facts, FunctionId, Obstacle, ObstacleKind, Status, Unavailable};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// Calls that never returned are listed up to this many, the latest first.
const MOST_UNRETURNED: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The program misused an API.
    Error,
    Warning,
    Note,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub kind: &'static str,
    pub severity: Severity,
    pub pid: Option<u32>,
    pub frame: Option<u64>,
    pub call: Option<u64>,
    pub subject: String,
    pub count: u64,
    pub message: String,
    pub advice: String,
    /// The time that the calls took, for waste.
    pub cost_ns: Option<u64>,
    /// The first of the calls that it covers, where it covers several.
    pub calls: Vec<u64>,
    /// Where the program made one of them.
    pub caller: Option<String>,
}

pub mod kind {
    pub const CRASH: &str = "crash";
    pub const UNFINISHED_CALL: &str = "unfinished-call";
    pub const NOTHING_RECORDED: &str = "nothing-recorded";
    pub const SOFTWARE_RENDERER: &str = "software-renderer";
    pub const INDIRECT_RENDERING: &str = "indirect-rendering";
    pub const NO_GPU_TIME: &str = "no-gpu-time";
    pub const SLOW_STRETCH: &str = "slow-stretch";
    pub const SLOW_FRAMES: &str = "slow-frames";
    pub const LOST_WAITS: &str = "lost-waits";
    pub const UNRECORDED_FUNCTION: &str = "unrecorded-function";
    pub const NOT_REPLAYABLE: &str = "not-replayable";
    pub const API_ERROR: &str = "api-error";
    pub const OUT_OF_BOUNDS: &str = "out-of-bounds";
    pub const DRIVER_MESSAGE: &str = "driver-message";
    pub const INCOMPLETE_TEXTURE: &str = "incomplete-texture";
    pub const INCOMPLETE_FRAMEBUFFER: &str = "incomplete-framebuffer";
    pub const USE_AFTER_DELETE: &str = "use-after-delete";
    pub const LEAK: &str = "leak";
    pub const REDUNDANT_STATE: &str = "redundant-state";
    pub const REPEATED_UPLOAD: &str = "repeated-upload";
    pub const MID_RUN_COMPILE: &str = "mid-run-compile";
    pub const STALLING_READBACK: &str = "stalling-readback";
    pub const SOFTWARE_FALLBACK: &str = "software-fallback";
    pub const PASSES_DIFFER: &str = "passes-differ";
    pub const NO_COUNTERS: &str = "no-counters";
    pub const LOST_REPORTS: &str = "lost-reports";
    pub const NOT_CHECKED: &str = "not-checked";
    pub const LIMITING_ELEMENT: &str = "limiting-element";
    pub const WASTED_WORK: &str = "wasted-work";
    pub const DROPPED_BUFFERS: &str = "dropped-buffers";
    pub const LATE_BUFFERS: &str = "late-buffers";
    pub const UNLINKED_PAD: &str = "unlinked-pad";
}

impl Finding {
    /// Adds that to its message too.
    pub(crate) fn called_from(mut self, caller: Option<String>) -> Self {
        self.message.extend(caller.iter().map(|caller| format!(" Called from {caller}.")));
        Self { caller, ..self }
    }

    pub(crate) fn warning(
        kind: &'static str,
        subject: impl Into<String>,
        message: impl Into<String>,
        advice: impl Into<String>,
    ) -> Self {
        let (subject, message, advice) = (subject.into(), message.into(), advice.into());
        Self {
            kind,
            severity: Severity::Warning,
            pid: None,
            frame: None,
            call: None,
            subject,
            count: 1,
            message,
            advice,
            cost_ns: None,
            calls: Vec::new(),
            caller: None,
        }
    }
}

/// The most pressing first.
pub(crate) fn find(
    capture: &Capture,
    survey: &Survey,
    unreturned: &[(u64, FunctionId)],
    inspected: Vec<Finding>,
) -> Vec<Finding> {
    let facts = capture.facts();
    let mut findings = endings(capture, survey.scope.pid, unreturned);
    // A damaged capture may have lost its calls, which is no fault of the program's.
    if survey.calls == 0
        && survey.pipeline.is_none()
        && survey.ranges.count == 0
        && (facts.counter_set.is_none() || !facts.recording.command.is_empty())
        && (survey.scope.pid, &survey.scope.span_ns) == (None, &(0..u64::MAX))
        && capture.damage().is_empty()
    {
        findings.extend(nothing_recorded(facts));
    }
    findings.extend(survey.pipeline.iter().flat_map(pipeline::findings));
    findings.extend(about_contexts(
        facts.contexts.iter().filter(|context| survey.scope.has_process(context.pid)),
    ));
    let mut explainer = Explainer::new(capture);
    findings.extend(survey.frames.ranked_causes().into_iter().map(|(cause, total)| {
        let (frames, lost) = (units::counted(total.frames, "slow frame"), units::duration(total.excess_ns));
        let message = format!("{frames} lost {lost}, most of it to {}.", cause.phrase());
        let worst = explainer.explain(&total.worst);
        let proof = worst.evidence.into_iter().next();
        Finding {
            pid: Some(worst.pid),
            frame: Some(worst.frame),
            call: proof.as_ref().map(|proof| proof.call),
            count: total.frames,
            caller: proof.and_then(|proof| proof.caller),
            ..Finding::warning(kind::SLOW_FRAMES, cause.name(), message, &worst.advice)
        }
    }));
    if facts.lost_waits > 0 {
        let message = format!(
            "{} of threads' waits were lost, so some chains may end too soon.",
            units::counted(facts.lost_waits, "record")
        );
        let advice = "The recorder fell behind. Leave a core free for it.";
        findings.push(Finding {
            severity: Severity::Note,
            count: facts.lost_waits,
            ..Finding::warning(kind::LOST_WAITS, "waits", message, advice)
        });
    }
    findings.extend(facts.unrecorded.iter().map(|function| Finding {
        severity: Severity::Note,
        ..Finding::warning(
            kind::UNRECORDED_FUNCTION,
            function,
            format!("The program looked up {function}, which framelight cannot record."),
            "If the program calls it, that time counts as the program's own. It runs as usual.",
        )
    }));
    findings.extend(not_replayable(capture, &survey.functions));
    findings.extend(slow_stretch(survey, &mut explainer));
    findings.extend(inspected);
    findings.extend(facts.counter_totals.iter().filter(|totals| totals.losses > 0).map(|totals| Finding {
        count: totals.losses,
        ..Finding::warning(
            kind::LOST_REPORTS,
            "counters",
            format!(
                "The GPU's reports were lost {}, which leaves gaps.",
                units::counted(totals.losses, "time")
            ),
            "Sample with a longer period.",
        )
    }));
    findings.extend(measured::findings(facts));
    findings.extend(about_timers(facts, survey));
    findings.sort_by_key(|finding| finding.severity);
    findings
}

/// The functions of a replayable capture that replay leaves out.
fn not_replayable(capture: &Capture, functions: &[FunctionCost]) -> impl Iterator<Item = Finding> {
    let is_replayable = capture.facts().recording.replayable;
    functions.iter().filter(move |function| is_replayable && !framelight_api::can_replay(&function.name)).map(
        |function| Finding {
            count: function.count,
            ..Finding::warning(
                kind::NOT_REPLAYABLE,
                &function.name,
                format!("{} cannot be replayed.", function.name),
                "Replay leaves it out, so its pictures may differ from the program's.",
            )
        },
    )
}

fn slow_stretch(survey: &Survey, explainer: &mut Explainer) -> Option<Finding> {
    let (count, worst) = survey.frames.slow_stretch()?;
    let &(cause, _) = worst.time.ranked().first()?;
    let message = format!(
        "The frame rate drops for a while: {} take far longer than the median of {}, up to {} in frame {}, which goes mostly to {}.",
        units::counted(count, "frame"),
        units::duration(survey.frames.distribution.percentile(50)?),
        units::duration(worst.duration_ns?),
        worst.number,
        cause.phrase()
    );
    Some(Finding {
        pid: Some(worst.pid),
        frame: Some(worst.number),
        count,
        ..Finding::warning(kind::SLOW_STRETCH, cause.name(), message, &explainer.explain(worst).advice)
    })
}

fn about_timers(facts: &Facts, survey: &Survey) -> Vec<Finding> {
    let note = |subject, count, message, advice| Finding {
        severity: Severity::Note,
        count,
        ..Finding::warning(kind::NO_GPU_TIME, subject, message, advice)
    };
    let own = facts.no_timers.iter().filter(|(pid, _)| survey.scope.has_process(*pid));
    let reasons: BTreeSet<_> = own.map(|(_, reason)| reason).collect();
    let untimed = reasons.into_iter().map(|reason| {
        note("timers", 1, format!("GPU time is not measured: {reason}."), "Waits for the GPU still show.")
    });
    let spoilt = survey.ranges.unavailable.iter().filter_map(|(&reason, &count)| {
        let (subject, advice) = match reason {
            Unavailable::TooMany => {
                ("too-many", "Record with less detail: `--gpu ranges` or `--gpu frames`.")
            }
            Unavailable::Disjoint => {
                ("disjoint", "That follows a change of power state. Record again, on mains power.")
            }
            Unavailable::Impossible => ("impossible", "Do not rely on this driver's timers."),
            Unavailable::NoWork | Unavailable::NoTimers | Unavailable::Unfinished => return None,
        };
        Some(note(
            subject,
            count,
            format!("GPU time is missing for {}: {}.", units::counted(count, "range"), reason.reason()),
            advice,
        ))
    });
    untimed.chain(spoilt).collect()
}

pub fn is_software(renderer: &str) -> bool {
    let renderer = renderer.to_lowercase();
    ["llvmpipe", "softpipe", "swrast", "swiftshader", "software rasterizer", "swr ("]
        .iter()
        .any(|name| renderer.contains(name))
}

pub fn about_contexts<'a>(contexts: impl Iterator<Item = &'a Context>) -> Vec<Finding> {
    let mut findings = BTreeMap::new();
    for context in contexts {
        let renderer = &context.renderer;
        let software = is_software(renderer).then(|| {
            Finding::warning(
                kind::SOFTWARE_RENDERER,
                renderer,
                format!("The CPU is doing the rendering, as {renderer}."),
                "If there is a GPU, `framelight doctor` says why it is not used.",
            )
        });
        let indirect = (context.direct == Some(false)).then(|| {
            Finding::warning(
                kind::INDIRECT_RENDERING,
                renderer,
                "Rendering is indirect: every command goes through the X server, which is slow and offers only old OpenGL.",
                "Unset LIBGL_ALWAYS_INDIRECT, ask for a direct context, and run on a local display rather than over `ssh -X`.",
            )
        });
        for finding in [indirect, software].into_iter().flatten() {
            findings
                .entry((finding.kind, renderer))
                .and_modify(|known: &mut Finding| known.count += 1)
                .or_insert(finding);
        }
    }
    findings.into_values().collect()
}

/// Linux's numbers on x86 and Arm.
pub fn signal_name(number: i32) -> String {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP \
                         TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    let name = usize::try_from(number).ok().and_then(|number| NAMES.split(' ').nth(number.checked_sub(1)?));
    name.map_or_else(|| format!("signal {number}"), |name| format!("SIG{name}"))
}

fn fatal_signal(facts: &Facts, pid: u32) -> Option<String> {
    let Some(Status::Signal(number)) = facts.exits.get(&pid)?.status else { return None };
    Some(signal_name(number)).filter(|name| {
        ["SIGILL", "SIGTRAP", "SIGABRT", "SIGBUS", "SIGFPE", "SIGSEGV", "SIGSYS"].contains(&name.as_str())
    })
}

/// The signal of a process that died by its own fault.
pub fn crash(facts: &Facts) -> Option<String> {
    facts.exits.keys().find_map(|&pid| fatal_signal(facts, pid))
}

fn endings(capture: &Capture, only: Option<u32>, unreturned: &[(u64, FunctionId)]) -> Vec<Finding> {
    let facts = capture.facts();
    let process = |pid| {
        facts.process_name(pid).map_or_else(|| format!("Process {pid}"), |name| format!("{name} (pid {pid})"))
    };
    let latest = unreturned.iter().rev().take(MOST_UNRETURNED);
    let mut findings: Vec<_> = latest
        .filter_map(|&(id, _)| {
            with_call(capture, id, |call| {
                let (pid, text, name) = (call.thread.pid, describe::call_text(&call, 240), &call.signature.name);
                let finding = match fatal_signal(facts, pid) {
                    Some(signal) => Finding::warning(
                        kind::CRASH,
                        name,
                        format!("{} died of {signal} while thread {} was inside call {id}, {text}.", process(pid), call.thread.tid),
                        format!(
                            "Check that call's pointers and sizes. `framelight dump FILE --calls {}-{id}` shows what led up to it.",
                            id.saturating_sub(20)
                        ),
                    ),
                    None => Finding {
                        severity: Severity::Note,
                        ..Finding::warning(
                            kind::UNFINISHED_CALL,
                            name,
                            format!("Call {id} never returned: {text}."),
                            "That is usual when a program is stopped by a signal. If the program hung or crashed, this is where.",
                        )
                    },
                };
                Finding { pid: Some(pid), frame: call.frame(), call: Some(id), ..finding }
            })
        })
        .collect();
    for &pid in facts.exits.keys().filter(|&&pid| only.is_none_or(|only| only == pid)) {
        if let Some(signal) =
            fatal_signal(facts, pid).filter(|_| findings.iter().all(|finding| finding.pid != Some(pid)))
        {
            // Without every block, a call that was running may simply be missing.
            let place = if capture.damage().is_empty() { ", outside any recorded call" } else { "" };
            let message = format!("{} died of {signal}{place}.", process(pid));
            let advice =
                "Run it in a debugger. The fault may be in its own code or on a thread of the driver's.";
            findings
                .push(Finding { pid: Some(pid), ..Finding::warning(kind::CRASH, signal, message, advice) });
        }
    }
    findings
}

fn nothing_recorded(facts: &Facts) -> Vec<Finding> {
    let mut findings: Vec<_> = facts.obstacles.iter().filter_map(about_obstacle).collect();
    if findings.is_empty() {
        let advice = match facts.exits.values().find(|exit| exit.launched).and_then(|exit| exit.status) {
            Some(Status::Code(1..)) => {
                "The program failed: read its own messages, and check that it runs without framelight."
            }
            _ => {
                "If it hands its work to a copy that is already running, quit that first. If a launcher resets LD_PRELOAD or the \
                 environment, put `framelight record --` inside the launcher. A toolkit may need telling to use OpenGL, as with \
                 GSK_RENDERER=gl or SDL_RENDER_DRIVER=opengl. GStreamer must be a shared library, built with tracer hooks."
            }
        };
        findings.push(Finding::warning(
            kind::NOTHING_RECORDED,
            "no-graphics-calls",
            "The program made no graphics calls (OpenGL, Vulkan, cairo, CUDA or OpenCL) and no GStreamer pipeline.",
            advice,
        ));
    }
    findings
}

pub fn about_obstacle(Obstacle { kind, subject: name }: &Obstacle) -> Option<Finding> {
    let (subject, message, advice) = match kind {
        ObstacleKind::Flatpak => (
            "flatpak",
            format!("{name} runs in a Flatpak sandbox, which the probe cannot enter from outside."),
            format!(
                "Record inside it: `cp \"$(command -v framelight)\" ~/framelight && flatpak run --filesystem=home \
                 --command=\"$HOME/framelight\" {name} record -- COMMAND`. `flatpak info -m {name}` gives COMMAND."
            ),
        ),
        ObstacleKind::Snap => (
            "snap",
            format!("{name} runs in a Snap sandbox, which the probe cannot enter from outside."),
            format!(
                "Record inside it: copy framelight to ~/snap/{name}/common, run `snap run --shell {name}`, and there \
                 `$SNAP_USER_COMMON/framelight record -- $SNAP/COMMAND`. $SNAP/meta/snap.yaml gives COMMAND."
            ),
        ),
        ObstacleKind::SteamContainer => (
            "steam",
            format!("{name} starts the game from Steam or in Steam's container, out of the probe's reach."),
            "Set the game's launch options to `PRESSURE_VESSEL_SHELL=instead %command%`, and in the terminal that opens run \
             `framelight record -- \"$@\"` with a copy of framelight under your home folder. For a game that uses no container, \
             set them to `framelight record -- %command%`."
                .into(),
        ),
        ObstacleKind::ThirtyTwoBit => ("32-bit", format!("{name} is a 32-bit program, and the probe is 64-bit."), "Record a 64-bit build of it.".into()),
        ObstacleKind::Setuid => (
            "setuid",
            format!("{name} is setuid or setgid, or has file capabilities, so the loader ignores the probe."),
            format!("Record a copy without them: `cp {name} ./copy && framelight record -- ./copy`."),
        ),
        ObstacleKind::Static => (
            "static",
            format!("{name} is statically linked, so no library can be loaded into it."),
            "Link it dynamically: build without `-static`.".into(),
        ),
        ObstacleKind::Musl => ("musl", format!("{name} uses musl, and the probe needs glibc."), "Record a build that uses glibc.".into()),
        ObstacleKind::PreloadDropped => (
            "preload-dropped",
            format!("{name} draws, but a launcher removed the probe from its environment."),
            format!("Make the launcher keep LD_PRELOAD and FRAMELIGHT_RECORDER, or put `framelight record --` in it, just before {name}."),
        ),
        ObstacleKind::StillRunning => (
            "still-running",
            format!("The launcher ended, and its child {name} had made no graphics calls when the wait ran out."),
            format!("Record {name} itself, or make the launcher wait for it."),
        ),
        ObstacleKind::Unknown => return None,
    };
    Some(Finding::warning(kind::NOTHING_RECORDED, subject, message, advice))
}
