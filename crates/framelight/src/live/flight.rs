//! The flight recorder: it keeps the latest part of a capture in memory, and saves it when something happens.

use crate::terminal;
use framelight_analysis::findings::signal_name;
use framelight_analysis::frames::{Cause, Frame, FrameFold};
use framelight_analysis::report::{Clues, live_sentence};
use framelight_analysis::units::{counted, duration, printable};
use framelight_capture::{Excerpt, Recent, Status, Tail};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

/// How long it goes on after an event. That is also time enough for a block that was being filled to be written.
const AFTERMATH_NS: u64 = 500_000_000;
/// How late a frame's verdict may come, in a program that seldom draws.
const LATEST_VERDICT_NS: u64 = 600_000_000_000;

#[derive(clap::Args)]
pub struct FlightWishes {
    /// Be a flight recorder: keep only this long, and save it at a slow frame, a crash or SIGUSR1
    #[arg(long, value_name = "SECONDS", value_parser = length, conflicts_with = "replayable")]
    pub last: Option<u64>,
    /// How many such windows to keep beside the capture, for slow frames (the worst) and for signals (the latest)
    #[arg(long, value_name = "N", default_value_t = 5, requires = "last", value_parser = clap::value_parser!(u16).range(1..))]
    keep: u16,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Slow,
    Signal,
}

struct Event {
    kind: Kind,
    /// Of two of a kind, the higher is kept.
    rank: u64,
    start_ns: u64,
    due_ns: u64,
    reason: String,
    /// The slow frame, if that is the reason.
    frame: Option<Frame>,
}

struct Saved {
    kind: Kind,
    rank: u64,
    path: PathBuf,
}

pub struct Flight {
    path: PathBuf,
    length_ns: u64,
    keep: usize,
    now_ns: u64,
    recent: Recent,
    tail: Tail,
    frames: FrameFold,
    clues: Clues,
    /// At most one of each kind.
    pending: Vec<Event>,
    saved: Vec<Saved>,
    saves: u64,
    hitches: u64,
    /// Writing here would hold up the program.
    saver: Option<JoinHandle<()>>,
}

/// `explanation` is a sentence, if there is a slow frame to explain.
fn save(excerpt: &Excerpt, path: &Path, reason: &str, explanation: Option<String>) {
    let explanation = explanation.map(|sentence| format!(". {}", printable(&sentence))).unwrap_or_default();
    match File::create(path).and_then(|file| excerpt.write(BufWriter::new(file), reason.into())) {
        Ok(()) => terminal::note(format_args!("saved {} for {reason}{explanation}", path.display())),
        Err(error) => terminal::warning(format_args!("{}: cannot write it: {error}", path.display())),
    }
}

/// The number of the last window that is already beside a capture.
fn highest_window(path: &Path) -> Option<u64> {
    let (start, folder) = (format!("{}.", path.file_stem()?.display()), Path::new(".").join(path.parent()?));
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

fn length(text: &str) -> Result<u64, &'static str> {
    Some(crate::commands::nanoseconds(text)?).filter(|&ns| ns > 0).ok_or("give more than 0")
}

impl Flight {
    /// The windows go beside `path`.
    pub fn new(wishes: &FlightWishes, path: &Path) -> Option<Self> {
        let (length_ns, (now_ns, recent, tail, frames, pending, saved, hitches, saver)) =
            (wishes.last?, Default::default());
        let saves = highest_window(path)
            .inspect(|number| {
                terminal::note(format_args!(
                    "the windows beside {} up to number {number} are from an earlier run, and are kept",
                    path.display()
                ))
            })
            .unwrap_or(0);
        Some(Self {
            path: path.into(),
            length_ns,
            hitches,
            keep: wishes.keep.into(),
            now_ns,
            recent,
            tail,
            frames,
            clues: Clues::default(),
            pending,
            saved,
            saves,
            saver,
        })
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.recent.feed(bytes, self.now_ns);
        self.tail.feed(bytes);
        while let Some(block) = self.tail.next_block() {
            self.frames.add(&block, &self.tail.names);
            self.clues.add_block(&block);
            self.take_frames();
        }
    }

    fn take_frames(&mut self) {
        while let Some(frame) = self.frames.next_frame() {
            // Saving may itself cause one of the profiler's.
            if let Some((slow, ns)) = frame
                .slow
                .as_ref()
                .filter(|slow| frame.is_hitch() && slow.cause != Cause::Profiler)
                .zip(frame.duration_ns)
            {
                self.hitches += 1;
                let reason =
                    format!("frame {}, which took {} ({})", frame.number, duration(ns), slow.cause.name());
                self.add(Event {
                    kind: Kind::Slow,
                    rank: ns,
                    start_ns: frame.start_ns,
                    due_ns: frame.start_ns + ns + AFTERMATH_NS,
                    reason,
                    frame: Some(frame),
                });
            }
        }
    }

    pub fn save_soon(&mut self) {
        self.add(Event {
            kind: Kind::Signal,
            rank: self.now_ns,
            start_ns: self.now_ns,
            due_ns: self.now_ns + AFTERMATH_NS,
            reason: "SIGUSR1".into(),
            frame: None,
        });
    }

    /// One that comes before an earlier one is due shares its window.
    fn add(&mut self, event: Event) {
        match self.pending.iter_mut().find(|earlier| earlier.kind == event.kind) {
            Some(earlier) if event.rank > earlier.rank => {
                *earlier = Event { start_ns: earlier.start_ns, due_ns: earlier.due_ns, ..event }
            }
            Some(_) => {}
            None => self.pending.push(event),
        }
    }

    pub fn tick(&mut self, now_ns: u64) {
        self.now_ns = now_ns;
        self.recent.forget_before(now_ns.saturating_sub(self.length_ns.saturating_add(LATEST_VERDICT_NS)));
        if let Some(place) = self
            .pending
            .iter()
            .position(|event| event.due_ns <= now_ns)
            .filter(|_| self.saver.as_ref().is_none_or(JoinHandle::is_finished))
        {
            let event = self.pending.remove(place);
            self.start_saving(event);
        }
    }

    fn start_saving(&mut self, Event { kind, rank, start_ns, reason, frame, .. }: Event) {
        let of_kind = || self.saved.iter().enumerate().filter(|(_, saved)| saved.kind == kind);
        let displaced =
            match of_kind().min_by_key(|(_, saved)| saved.rank).filter(|_| of_kind().count() >= self.keep) {
                Some((_, least)) if least.rank >= rank => return,
                least => least.map(|(place, _)| place),
            };
        self.saves += 1;
        let (displaced, excerpt) = (
            displaced.map(|place| self.saved.remove(place).path),
            self.recent.excerpt(start_ns.saturating_sub(self.length_ns)),
        );
        let path = self.path.with_extension(format!(
            "{}-{}.frl",
            if kind == Kind::Slow { "slow" } else { "signal" },
            self.saves
        ));
        self.saved.push(Saved { kind, rank, path: path.clone() });
        // By now the frame's stacks have had time to be unwound.
        let explanation = frame.map(|frame| live_sentence(&frame, &self.tail.facts, &self.clues));
        self.saver = Some(std::thread::spawn(move || {
            displaced.inspect(|displaced| _ = std::fs::remove_file(displaced));
            save(&excerpt, &path, &reason, explanation);
        }));
    }

    /// The capture itself gets the last moments of a program that died of a signal, and otherwise the worst frame's window.
    pub fn finish(mut self, status: Status, mut out: impl Write) -> io::Result<()> {
        self.frames.interrupt();
        self.take_frames();
        while self.saver.take().map(JoinHandle::join).is_some() || !self.pending.is_empty() {
            self.pending.pop().into_iter().for_each(|event| self.start_saving(event));
        }
        if self.hitches > 1 {
            let kept: Vec<_> = self.saved.iter().map(|saved| saved.path.display().to_string()).collect();
            terminal::note(format_args!(
                "the whole run had {}, and the windows that were kept are {}",
                counted(self.hitches, "slow frame"),
                kept.join(", ")
            ));
        }
        let worst = self.saved.iter().filter(|saved| saved.kind == Kind::Slow).max_by_key(|saved| saved.rank);
        let reason = match (status, worst.and_then(|worst| File::open(&worst.path).ok())) {
            (Status::Signal(signal), _) => format!("the program's end by {}", signal_name(signal)),
            (_, Some(mut worst)) => return io::copy(&mut worst, &mut out).map(drop),
            _ => "the program's end".into(),
        };
        self.recent.excerpt(self.now_ns.saturating_sub(self.length_ns)).write(BufWriter::new(out), reason)
    }
}
