//! The events of a log, gathered into batches and frames. All three dialects are parsed into these.

use framelight_capture::FrameNumber;
use std::io;

/// A frame is held in memory until its end.
const MAX_EVENTS_IN_FRAME: u64 = 1 << 24;

/// One line of a log.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub time_ns: u64,
    pub name: String,
    pub arguments: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frame {
    pub context: u32,
    /// There is no number if the log ends before the frame does.
    pub number: Option<FrameNumber>,
    /// No batch is empty once the frame has ended.
    pub batches: Vec<Vec<Event>>,
}

/// The error for a log that cannot be used at all.
pub fn refusal(reason: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}

pub fn event(time_ns: u64, name: &str, arguments: &str) -> Event {
    Event {
        time_ns,
        name: name.into(),
        arguments: arguments.trim_end_matches([',', ' ']).trim_start().into(),
    }
}

/// Gathers events, and hands each frame on when it has ended.
pub struct Frames<'a> {
    pub current: Frame,
    pub events: u64,
    events_in_frame: u64,
    visit: &'a mut dyn FnMut(Frame),
    skipped_lines: u64,
    first_skipped: String,
}

impl<'a> Frames<'a> {
    pub fn new(visit: &'a mut dyn FnMut(Frame)) -> Self {
        Self {
            current: Frame::default(),
            events: 0,
            events_in_frame: 0,
            visit,
            skipped_lines: 0,
            first_skipped: String::new(),
        }
    }

    pub fn warning_of_skipped(&self) -> Option<String> {
        match self.skipped_lines {
            0 => None,
            1 => Some(format!("an event is left out: {}", self.first_skipped)),
            count => {
                Some(format!("{count} events are left out, the first of them at {}", self.first_skipped))
            }
        }
    }

    pub fn begin_batch(&mut self) {
        if self.current.batches.last().is_none_or(|batch| !batch.is_empty()) {
            self.current.batches.push(Vec::new());
        }
    }

    pub fn add(&mut self, event: Event) -> io::Result<()> {
        self.events += 1;
        self.events_in_frame += 1;
        if self.events_in_frame > MAX_EVENTS_IN_FRAME {
            return Err(refusal(format!(
                "a frame of this u_trace log has over {MAX_EVENTS_IN_FRAME} events; cut it to the part that you need"
            )));
        }
        match self.current.batches.last_mut() {
            Some(batch) => batch.push(event),
            None => self.current.batches.push(vec![event]),
        }
        Ok(())
    }

    /// Notes an event that is u_trace's, but cannot be read.
    pub fn skip(&mut self, place: &str, reason: &str) {
        if self.skipped_lines == 0 {
            self.first_skipped = format!("{place}, because {reason}");
        }
        self.skipped_lines += 1;
    }

    /// Hands the frame on, unless it is empty, and starts the next.
    pub fn finish(&mut self) {
        let next = Frame { context: self.current.context, ..Frame::default() };
        let mut frame = std::mem::replace(&mut self.current, next);
        self.events_in_frame = 0;
        frame.batches.retain(|batch| !batch.is_empty());
        if !frame.batches.is_empty() {
            (self.visit)(frame);
        }
    }
}
