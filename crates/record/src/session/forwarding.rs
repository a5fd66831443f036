//! Passes the signals that the recorder receives on to the program.
//!
//! Whoever signals the recorder means the program, and the recorder must outlive the program to finish the
//! capture. But a signal to the whole process group, as from Ctrl-C or `timeout`, reaches the program by itself,
//! and many programs take a second one as an order to quit without cleaning up. The kernel marks a signal
//! from a terminal, so that one is never passed on. Any other is held back for a moment, in which a program
//! that has had it too can end.

use super::signals::{self, Received};
use crate::decode::process::Process;
use framelight_capture::Status;

const DELAY_NS: u64 = 300_000_000;

struct Pending {
    signal: i32,
    due_ns: u64,
}

#[derive(Default)]
pub struct Forwarder {
    pending: Vec<Pending>,
    /// The last signal that was sent to the launched process alone.
    sent_to_launched: Option<i32>,
}

fn send_to_all(processes: &[Process], signal: i32) {
    for process in processes {
        signals::send(process.pid, signal);
    }
}

impl Forwarder {
    pub fn add(&mut self, received: &Received, now_ns: u64) {
        let is_pending = self.pending.iter().any(|pending| pending.signal == received.number);
        if !received.from_terminal && !is_pending {
            self.pending.push(Pending { signal: received.number, due_ns: now_ns + DELAY_NS });
        }
    }

    /// Signals go to the `launched` process until it has a `status`, and then to all that are being recorded.
    pub fn send_due(&mut self, now_ns: u64, launched: u32, status: Option<Status>, recorded: &[Process]) {
        for Pending { signal, .. } in self.pending.extract_if(.., |pending| pending.due_ns <= now_ns) {
            if status.is_none() {
                signals::send(launched, signal);
                self.sent_to_launched = Some(signal);
            } else {
                send_to_all(recorded, signal);
            }
        }
        // A launcher script that dies of a signal does not pass it on.
        if let Some(Status::Signal(fatal)) = status
            && self.sent_to_launched.take() == Some(fatal)
        {
            send_to_all(recorded, fatal);
        }
    }
}
