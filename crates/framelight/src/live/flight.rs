//! The flight recorder: it keeps the latest part of a capture in memory, and saves it when something happens.

use crate::terminal;
use framelight_analysis::cause::Cause;
use framelight_analysis::explain::{Clues, live_sentence};
use framelight_analysis::findings::signal_name;
use framelight_analysis::frames::{Frame, FrameFold};
use framelight_analysis::units::{counted, duration, printable};
use framelight_capture::{Excerpt, Recent, Status, Tail};
use framelight_files::Output;
use std::fmt;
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
    clues: Clues,
    /// At most one of each kind.
    pending: Vec<Event>,
    saved: Vec<Saved>,
    saves: u64,
    hitches: u64,
    saving: Option<Saving>,
    lost: Option<LostWindows>,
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
        terminal::warning(format_args!("{}: cannot write the window for {reason}: {error}", path.display()));
        return Err(error);
    }
    if let Some(displaced) = displaced {
        // The user may have moved it away.
        let _ = std::fs::remove_file(displaced);
    }
    let explanation = explanation.map(|sentence| format!(". {}", printable(&sentence))).unwrap_or_default();
    terminal::note(format_args!("saved {} for {reason}{explanation}", path.display()));
    Ok(())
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
        let length_ns = wishes.last?;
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
            hitches: 0,
            keep: wishes.keep.into(),
            now_ns: 0,
            recent: Recent::default(),
            tail: Tail::default(),
            frames: FrameFold::default(),
            clues: Clues::default(),
            pending: Vec::new(),
            saved: Vec::new(),
            saves,
            saving: None,
            lost: None,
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
            .filter(|_| self.saving.as_ref().is_none_or(|saving| saving.thread.is_finished()))
        {
            let event = self.pending.remove(place);
            self.start_saving(event);
        }
    }

    /// Waits for the window that is being written, and notes what became of it.
    fn finish_saving(&mut self) {
        let Some(Saving { window, thread, displaced }) = self.saving.take() else { return };
        match thread.join().unwrap_or_else(|_| Err(io::Error::other("the thread that writes it failed"))) {
            Ok(()) => {
                if let Some(place) = displaced {
                    self.saved.remove(place);
                }
                self.saved.push(window);
            }
            Err(first_cause) => self.lost.get_or_insert(LostWindows { count: 0, first_cause }).count += 1,
        }
    }

    fn start_saving(&mut self, Event { kind, rank, start_ns, reason, frame, .. }: Event) {
        self.finish_saving();
        let of_kind = || self.saved.iter().enumerate().filter(|(_, saved)| saved.kind == kind);
        let displaced =
            match of_kind().min_by_key(|(_, saved)| saved.rank).filter(|_| of_kind().count() >= self.keep) {
                Some((_, least)) if least.rank >= rank => return,
                least => least.map(|(place, _)| place),
            };
        self.saves += 1;
        let displaced_path = displaced.map(|place| self.saved[place].path.clone());
        let excerpt = self.recent.excerpt(start_ns.saturating_sub(self.length_ns));
        let path = self.path.with_extension(format!(
            "{}-{}.frl",
            if kind == Kind::Slow { "slow" } else { "signal" },
            self.saves
        ));
        let window = Saved { kind, rank, path: path.clone() };
        // By now the frame's stacks have had time to be unwound.
        let explanation = frame.map(|frame| live_sentence(&frame, &self.tail.facts, &self.clues));
        let thread = std::thread::spawn(move || save(&excerpt, &path, &reason, explanation, displaced_path));
        self.saving = Some(Saving { window, thread, displaced });
    }

    /// Saves what is pending, and writes the capture itself. Fails with [`LostWindows`] if only windows were lost.
    pub fn finish(mut self, status: Status, out: impl Write) -> io::Result<()> {
        self.frames.interrupt();
        self.take_frames();
        while let Some(event) = self.pending.pop() {
            self.start_saving(event);
        }
        self.finish_saving();
        if self.hitches > 1 && !self.saved.is_empty() {
            let kept: Vec<_> = self.saved.iter().map(|saved| saved.path.display().to_string()).collect();
            terminal::note(format_args!(
                "the whole run had {}, and the windows that were kept are {}",
                counted(self.hitches, "slow frame"),
                kept.join(", ")
            ));
        }
        self.write_capture(status, out)?;
        match self.lost {
            Some(lost) => Err(io::Error::other(lost)),
            None => Ok(()),
        }
    }

    /// It gets the last moments of a program that died of a signal, and otherwise the worst frame's window.
    fn write_capture(&mut self, status: Status, mut out: impl Write) -> io::Result<()> {
        let worst = self.saved.iter().filter(|saved| saved.kind == Kind::Slow).max_by_key(|saved| saved.rank);
        let reason = match (status, worst.and_then(|worst| File::open(&worst.path).ok())) {
            (Status::Signal(signal), _) => format!("the program's end by {}", signal_name(signal)),
            (_, Some(mut worst)) => return io::copy(&mut worst, &mut out).map(drop),
            _ => "the program's end".into(),
        };
        self.recent.excerpt(self.now_ns.saturating_sub(self.length_ns)).write(BufWriter::new(out), reason)
    }
}
