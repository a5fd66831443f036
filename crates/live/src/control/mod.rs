//! Steers a running recorder.
//!
//! Each recorder listens on a Unix socket in the abstract namespace. That needs no folder, so it works for a
//! system service too, and nothing is left behind when a recorder is killed. The kernel lists such sockets, which
//! is how a client finds them. They have no permissions, so each end asks the kernel who is at the other, and
//! deals only with its own user.
//!
//! A client sends one line, a [`Request`] in JSON. The answer is one line too, and comes once the request has been
//! carried out.

mod client;
mod server;

pub use client::{Recorder, recorders};
pub(crate) use server::Server;

use serde::{Deserialize, Serialize};

/// A socket's name goes on with the user's id, the recorder's and a random number, so that nobody can take it first.
const SOCKET_PREFIX: &str = "framelight-control-";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    Start,
    Stop,
    Save,
    Capture,
    Detach,
    Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Recording,
    Paused,
    /// The capture is finished, and the program runs on.
    Detached,
    /// The program ended while the request was being carried out.
    Finished,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// The recorder's.
    pub pid: u32,
    pub state: State,
    /// The capture's whole path.
    pub file: String,
    pub program: String,
    pub program_pid: u32,
    pub elapsed_ns: u64,
    /// The part of that time which was not in pauses.
    pub recorded_ns: u64,
    pub calls: u64,
    pub frames: u64,
    /// The number of the latest frame that was recorded.
    #[serde(default)]
    pub last_frame: Option<u64>,
    /// How many captures in mid-run are complete.
    #[serde(default)]
    pub captures: u64,
    /// The file that `save` has written.
    pub saved: Option<String>,
}

/// An error is a sentence for the user.
type Reply = Result<Status, String>;

fn own_uid() -> u32 {
    rustix::process::geteuid().as_raw()
}
