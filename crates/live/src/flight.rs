//! The flight recorder: it keeps the latest part of a capture in memory, and saves it when something happens.
//!
//! It judges frames as the report would. A slow frame, a pipeline's burst of drops or `SIGUSR1` is a *trigger*,
//! and half a second later the time round it is saved as a *window*: a capture of its own beside the main one.
//! Only so many windows are kept, so a new one may displace the least important, but only once it is whole on
//! the disk.

use crate::pipelines::LivePipelines;
use framelight_analysis::cause::Cause;
use framelight_analysis::explain::{Clues, live_sentence};
use framelight_analysis::findings::signal_name;
use framelight_analysis::frames::{Frame, FrameFold};
use framelight_analysis::gstreamer::{Burst, Reading};
use framelight_analysis::units::{counted, duration, printable};
use framelight_capture::{Excerpt, Recent, Status, Tail};
use framelight_files::Output;
use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

/// How long it goes on after a trigger. That is also time enough for a block that was being filled to be written.
const AFTERMATH_NS: u64 = 500_000_000;
/// A stall that goes on for this long gets a window, whether or not it ever ends.
const SHORTEST_FREEZE_NS: u64 = 1_000_000_000;
/// How late a frame's verdict may come, in a program that seldom draws.
const LATEST_VERDICT_NS: u64 = 600_000_000_000;

#[derive(Clone, Copy)]
pub struct FlightOptions {
    /// How much of the past a window holds.
    pub length_ns: u64,
    /// How many windows are kept for slow frames, and how many for signals.
    pub keep: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Slow,
    Signal,
}

struct Trigger {
    kind: Kind,
    /// Of two of a kind, the higher is kept.
    rank: u64,
    start_ns: u64,
    due_ns: u64,
    reason: String,
    subject: Option<Subject>,
}

/// What a window's message explains.
enum Subject {
    Frame(Box<Frame>),
    Burst(Box<Burst>),
}

struct Saved {
    kind: Kind,
    rank: u64,
    /// It is of a frame or a burst. A frozen pipeline's window ends at its last step, and so shows only the onset.
    has_subject: bool,
    path: PathBuf,
}

/// A window that is being written, on a thread of its own, since writing here would hold up the program.
struct Saving {
    window: Saved,
    thread: JoinHandle<io::Result<()>>,
    /// The place among the saved windows of the one that this displaces.
    displaced: Option<usize>,
}

/// The windows that could not be written.
#[derive(Debug)]
pub struct LostWindows {
    count: u64,
    first_cause: io::Error,
}

impl fmt::Display for LostWindows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} could not be saved: {}; make room or choose another place with -o",
            counted(self.count, "window"),
            self.first_cause
        )
    }
}

impl std::error::Error for LostWindows {}

pub struct Flight {
    path: PathBuf,
    length_ns: u64,
    keep: usize,
    now_ns: u64,
    recent: Recent,
    tail: Tail,
    frames: FrameFold,
    pipelines: LivePipelines,
    clues: Clues,
    /// At most one of each kind.
    pending: Vec<Trigger>,
    saved: Vec<Saved>,
    saves: u64,
    hitches: u64,
    bursts: u64,
    /// The start of the latest stall that a window was asked for.
    stall_ns: Option<u64>,
    saving: Option<Saving>,
    lost: Option<LostWindows>,
    /// The path of the latest window that was asked for, or why it could not be written.
    requested: Option<Result<String, String>>,
}

fn write_window(excerpt: &Excerpt, path: &Path, reason: &str) -> io::Result<()> {
    let output = Output::create(path)?;
    excerpt.write(BufWriter::new(output.file()), reason.into())?;
    output.finish()
}

/// `explanation` is a sentence, if there is a slow frame to explain. `displaced` goes only once the new window is whole.
fn save(
    excerpt: &Excerpt,
    path: &Path,
    reason: &str,
    explanation: Option<String>,
    displaced: Option<PathBuf>,
) -> io::Result<()> {
    if let Err(error) = write_window(excerpt, path, reason) {
        log::warn!("{}: cannot write the window for {reason}: {error}", path.display());
        return Err(error);
    }
    if let Some(displaced) = displaced {
        // The user may have moved it away.
        let _ = std::fs::remove_file(displaced);
    }
    let explanation = explanation.map(|sentence| format!(". {}", printable(&sentence))).unwrap_or_default();
    log::info!("saved {} for {reason}{explanation}", path.display());
    Ok(())
}

/// The number of the last window that is already beside a capture.
fn highest_window(path: &Path) -> Option<u64> {
    let start = format!("{}.", path.file_stem()?.display());
    let folder = Path::new(".").join(path.parent()?);
    let number = |name: String| {
        let (kind, number) = name.strip_prefix(&start)?.strip_suffix(".frl")?.split_once('-')?;
        number.parse().ok().filter(|_| ["slow", "signal"].contains(&kind))
    };
    std::fs::read_dir(folder)
        .ok()?
        .flatten()
        .filter_map(|entry| number(entry.file_name().into_string().ok()?))
        .max()
}

impl Flight {
    /// The windows go beside `path`.
    pub fn new(FlightOptions { length_ns, keep }: FlightOptions, path: &Path) -> Self {
        let earlier_saves = highest_window(path);
        if let Some(number) = earlier_saves {
            log::info!(
                "the windows beside {} up to number {number} are from an earlier run, and are kept",
                path.display()
            );
        }
        Self {
            path: path.into(),
            length_ns,
            hitches: 0,
            bursts: 0,
            stall_ns: None,
            keep,
            now_ns: 0,
            recent: Recent::default(),
            tail: Tail::default(),
            frames: FrameFold::default(),
            pipelines: LivePipelines::default(),
            clues: Clues::default(),
            pending: Vec::new(),
            saved: Vec::new(),
            saves: earlier_saves.unwrap_or(0),
            saving: None,
            lost: None,
            requested: None,
        }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.recent.feed(bytes, self.now_ns);
        self.tail.feed(bytes);
        while let Some(block) = self.tail.next_block() {
            if block.is_paused {
                self.frames.interrupt();
                self.take_frames();
                self.pipelines.interrupt();
                continue;
            }
            self.frames.add(&block, &self.tail.names, &self.tail.facts);
            self.clues.add_block(&block);
            self.take_frames();
            self.pipelines.add_block(&block, &self.tail.facts);
            self.take_bursts(0);
        }
    }

    fn take_bursts(&mut self, now_ns: u64) {
        for reading in self.pipelines.take_readings(now_ns) {
            let Reading::Burst(burst) = reading else { continue };
            if burst.is_continuation {
                continue;
            }
            self.bursts += 1;
            let span_ns = burst.span_ns();
            let reason = match burst.dropped() {
                0 => counted(burst.late, "late buffer"),
                count if burst.is_packet_loss() => counted(count, "lost packet"),
                count => counted(count, "dropped buffer"),
            };
            self.add(Trigger {
                kind: Kind::Slow,
                rank: burst.harm_ns(),
                start_ns: span_ns.start,
                due_ns: span_ns.end + AFTERMATH_NS,
                reason,
                subject: Some(Subject::Burst(burst)),
            });
        }
    }

    /// A pipeline that has frozen drops nothing, and its last steps would soon be forgotten.
    fn take_stall(&mut self) {
        let Some((stall, name)) = self.pipelines.ongoing_stall(self.now_ns) else { return };
        // A shorter stall that does harm ends in a burst, which can say what the element did.
        if stall.dur_ns < SHORTEST_FREEZE_NS || self.stall_ns >= Some(stall.start_ns) {
            return;
        }
        let reason = format!("a stall in {} that began at {}", printable(name), duration(stall.start_ns));
        self.stall_ns = Some(stall.start_ns);
        self.add(Trigger {
            kind: Kind::Slow,
            rank: stall.dur_ns,
            start_ns: stall.start_ns,
            due_ns: self.now_ns + AFTERMATH_NS,
            reason,
            subject: None,
        });
    }

    fn take_frames(&mut self) {
        while let Some(frame) = self.frames.next_frame() {
            // Saving a window may itself slow a frame, which must not trigger another.
            if frame.is_hitch()
                && frame.cause() != Cause::Profiler
                && let Some(ns) = frame.active_ns()
            {
                self.hitches += 1;
                let reason =
                    format!("frame {}, which took {} ({})", frame.number, duration(ns), frame.cause().name());
                self.add(Trigger {
                    kind: Kind::Slow,
                    rank: ns,
                    start_ns: frame.active_span_ns().start,
                    due_ns: frame.span_ns().end + AFTERMATH_NS,
                    reason,
                    subject: Some(Subject::Frame(frame.into())),
                });
            }
        }
    }

    /// Now or, in a pause, when that began.
    fn recorded_till_ns(&self) -> u64 {
        let pause = self.tail.facts.pauses.values().next_back().filter(|pause| pause.till_ns.is_none());
        pause.map_or(self.now_ns, |pause| pause.from_ns)
    }

    pub fn save_soon(&mut self, reason: &str) {
        self.add(Trigger {
            kind: Kind::Signal,
            rank: self.now_ns,
            start_ns: self.recorded_till_ns(),
            due_ns: self.now_ns + AFTERMATH_NS,
            reason: reason.into(),
            subject: None,
        });
    }

    /// What became of the latest window that was asked for, unless another is still to be written.
    pub fn requested_window(&self) -> Option<&Result<String, String>> {
        let is_writing = self.saving.as_ref().is_some_and(|saving| saving.window.kind == Kind::Signal);
        let is_pending = self.pending.iter().any(|trigger| trigger.kind == Kind::Signal);
        if is_writing || is_pending { None } else { self.requested.as_ref() }
    }

    /// A trigger shares the window of an earlier one of its kind that is not yet saved.
    fn add(&mut self, trigger: Trigger) {
        match self.pending.iter_mut().find(|earlier| earlier.kind == trigger.kind) {
            Some(earlier) if trigger.rank > earlier.rank => {
                *earlier = Trigger { start_ns: earlier.start_ns, due_ns: earlier.due_ns, ..trigger }
            }
            Some(_) => {}
            None => self.pending.push(trigger),
        }
    }

    pub fn tick(&mut self, now_ns: u64) {
        self.now_ns = now_ns;
        self.recent.forget_before(
            self.recorded_till_ns().saturating_sub(self.length_ns.saturating_add(LATEST_VERDICT_NS)),
        );
        self.take_bursts(now_ns);
        self.take_stall();
        if self.pending.is_empty() {
            self.pipelines.forget_old(now_ns, &self.tail.facts);
        }
        let is_busy = self.saving.as_ref().is_some_and(|saving| !saving.thread.is_finished());
        if !is_busy {
            self.finish_saving();
        }
        if !is_busy && let Some(place) = self.pending.iter().position(|trigger| trigger.due_ns <= now_ns) {
            let trigger = self.pending.remove(place);
            self.start_saving(trigger);
        }
    }

    /// Waits for the window that is being written, and notes what became of it.
    fn finish_saving(&mut self) {
        let Some(Saving { window, thread, displaced }) = self.saving.take() else { return };
        let outcome =
            thread.join().unwrap_or_else(|_| Err(io::Error::other("the thread that writes it failed")));
        if window.kind == Kind::Signal {
            let path = std::path::absolute(&window.path).unwrap_or(window.path.clone()).display().to_string();
            self.requested = Some(match &outcome {
                Ok(()) => Ok(path),
                Err(error) => Err(format!("{path}: cannot write the window: {error}")),
            });
        }
        match outcome {
            Ok(()) => {
                if let Some(place) = displaced {
                    self.saved.remove(place);
                }
                self.saved.push(window);
            }
            Err(first_cause) => self.lost.get_or_insert(LostWindows { count: 0, first_cause }).count += 1,
        }
    }

    fn start_saving(&mut self, Trigger { kind, rank, start_ns, reason, subject, .. }: Trigger) {
        self.finish_saving();
        let of_kind = || self.saved.iter().enumerate().filter(|(_, saved)| saved.kind == kind);
        let mut displaced = None;
        if of_kind().count() >= self.keep
            && let Some((place, least)) = of_kind().min_by_key(|(_, saved)| saved.rank)
        {
            if least.rank >= rank {
                return;
            }
            displaced = Some(place);
        }
        self.saves += 1;
        let displaced_path = displaced.map(|place| self.saved[place].path.clone());
        let excerpt = self.recent.excerpt(start_ns.saturating_sub(self.length_ns));
        let path = self.path.with_extension(format!(
            "{}-{}.frl",
            if kind == Kind::Slow { "slow" } else { "signal" },
            self.saves
        ));
        let window = Saved { kind, rank, has_subject: subject.is_some(), path: path.clone() };
        // By now the frame's stacks have had time to be unwound.
        let explanation = subject.map(|subject| match subject {
            Subject::Frame(frame) => live_sentence(&frame, &self.tail.facts, &self.clues),
            Subject::Burst(mut burst) => {
                self.pipelines.explain(&mut burst, &self.tail.facts, &self.clues);
                burst.sentence
            }
        });
        let thread = std::thread::spawn(move || save(&excerpt, &path, &reason, explanation, displaced_path));
        self.saving = Some(Saving { window, thread, displaced });
    }

    /// Saves what is pending, and writes the capture itself. Fails with [`LostWindows`] if only windows were lost.
    pub fn finish(mut self, status: Status, out: impl Write) -> io::Result<()> {
        self.frames.interrupt();
        self.take_frames();
        self.take_bursts(u64::MAX);
        while let Some(trigger) = self.pending.pop() {
            self.start_saving(trigger);
        }
        self.finish_saving();
        if self.hitches + self.bursts > 1 && !self.saved.is_empty() {
            let mut troubles = Vec::new();
            if self.hitches > 0 {
                troubles.push(counted(self.hitches, "slow frame"));
            }
            if self.bursts > 0 {
                troubles.push(format!("{} of dropped or late buffers", counted(self.bursts, "burst")));
            }
            let kept: Vec<_> = self.saved.iter().map(|saved| saved.path.display().to_string()).collect();
            log::info!(
                "the whole run had {}, and the windows that were kept are {}",
                troubles.join(" and "),
                kept.join(", ")
            );
        }
        self.write_capture(status, out)?;
        match self.lost {
            Some(lost) => Err(io::Error::other(lost)),
            None => Ok(()),
        }
    }

    /// The main capture gets the last moments of a program that died of a signal, and otherwise the worst frame's window.
    fn write_capture(&mut self, status: Status, mut out: impl Write) -> io::Result<()> {
        let worst = self.saved.iter().filter(|saved| saved.has_subject).max_by_key(|saved| saved.rank);
        let reason = match (status, worst.and_then(|worst| File::open(&worst.path).ok())) {
            (Status::Signal(signal), _) => format!("the program's end by {}", signal_name(signal)),
            (_, Some(mut worst)) => return io::copy(&mut worst, &mut out).map(drop),
            _ if self.tail.facts.detached_ns.is_some() => "`framelight control detach`".into(),
            _ => "the program's end".into(),
        };
        self.recent
            .excerpt(self.recorded_till_ns().saturating_sub(self.length_ns))
            .write(BufWriter::new(out), reason)
    }
}
