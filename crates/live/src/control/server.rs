//! The recorder's end of the socket. It runs between the recorder's rounds, and so never blocks.

use super::{Reply, Request, SOCKET_PREFIX, State, Status, own_uid};
use crate::flight::Flight;
use framelight_record::{Order, Program, Standing};
use framelight_wire::options::Options;
use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;

/// A client speaks at once. This bounds what those that do not can hold.
const MOST_SILENT: usize = 64;
const LONGEST_REQUEST: usize = 64;
/// How long a program has to end the frames that a request in mid-run waits for. A client waits longer.
const FRAME_PATIENCE_NS: u64 = 50_000_000_000;

pub struct Server {
    listener: UnixListener,
    file: String,
    program: String,
    /// It keeps every call of the run for replay.
    is_whole_run: bool,
    /// It keeps only some frames for replay.
    is_mid_run: bool,
    standing: Standing,
    /// Why the capture can no longer be written.
    pub write_error: Option<String>,
    /// Those whose requests have yet to come, the oldest first.
    silent: VecDeque<UnixStream>,
    /// The one whose order the recorder is carrying out.
    current: Option<(UnixStream, Request)>,
    /// Those who wait for a flight recorder's window.
    saving: Vec<UnixStream>,
    /// Those who wait for the program to end a frame, each with where the recording stood when it asked.
    awaiting_frame: Vec<(UnixStream, Request, Standing)>,
}

/// A client that has gone needs no answer.
fn send(mut client: UnixStream, reply: &Reply) {
    if let Ok(line) = serde_json::to_string(reply) {
        let _ = client.write_all(format!("{line}\n").as_bytes());
    }
}

fn is_own_user(client: &UnixStream) -> bool {
    rustix::net::sockopt::socket_peercred(client).is_ok_and(|peer| peer.uid.as_raw() == own_uid())
}

impl Server {
    pub fn open(program: &Program, file: &Path) -> io::Result<Self> {
        let mut random = [0; 8];
        rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())?;
        let name =
            format!("{SOCKET_PREFIX}{}-{}-{:x}", own_uid(), std::process::id(), u64::from_le_bytes(random));
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            listener,
            file: std::path::absolute(file)?.to_string_lossy().into(),
            program: program.path().file_name().unwrap_or_default().to_string_lossy().into(),
            is_whole_run: program.options.has(Options::REPLAYABLE) && !program.options.has(Options::MID_RUN),
            is_mid_run: program.options.has(Options::MID_RUN),
            standing: Standing::default(),
            write_error: None,
            silent: VecDeque::new(),
            current: None,
            saving: Vec::new(),
            awaiting_frame: Vec::new(),
        })
    }

    fn status(&self) -> Status {
        let Standing { is_paused, program_pid, now_ns, paused_ns, calls, frames, last_frame, captures } =
            self.standing;
        Status {
            pid: std::process::id(),
            state: if is_paused { State::Paused } else { State::Recording },
            file: self.file.clone(),
            program: self.program.clone(),
            program_pid,
            elapsed_ns: now_ns,
            recorded_ns: now_ns - paused_ns,
            calls,
            frames,
            last_frame,
            captures,
            saved: None,
        }
    }

    fn reply(&self, client: UnixStream, status: Status) {
        match &self.write_error {
            Some(error) => send(client, &Err(format!("{}: writing has failed: {error}", self.file))),
            None => send(client, &Ok(status)),
        }
    }

    fn accept(&mut self) {
        for _ in 0..MOST_SILENT {
            let Ok((client, _)) = self.listener.accept() else { return };
            if client.set_nonblocking(true).is_err() {
                continue;
            }
            if !is_own_user(&client) {
                send(client, &Err("only the user who started a recorder can steer it".into()));
                continue;
            }
            if self.silent.len() == MOST_SILENT {
                self.silent.pop_front();
            }
            self.silent.push_back(client);
        }
    }

    fn next_request(&mut self) -> Option<(UnixStream, Request)> {
        for _ in 0..self.silent.len() {
            let mut client = self.silent.pop_front()?;
            let mut line = [0; LONGEST_REQUEST];
            match client.read(&mut line).map(|bytes| serde_json::from_slice(&line[..bytes])) {
                Ok(Ok(request)) => return Some((client, request)),
                Ok(Err(_)) => send(client, &Err("the recorder does not know that request".into())),
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.silent.push_back(client),
                Err(_) => {}
            }
        }
        None
    }

    fn answer_those_awaiting_frames(&mut self) {
        let now = self.standing;
        for (client, request, then) in std::mem::take(&mut self.awaiting_frame) {
            let is_done = match request {
                Request::Start => !now.is_paused,
                Request::Stop => now.is_paused,
                _ => now.captures > then.captures,
            };
            if is_done {
                self.reply(client, self.status());
            } else if now.now_ns - then.now_ns > FRAME_PATIENCE_NS {
                let reason = "the program has not ended a frame meanwhile; the request stands, and `status` tells when it is done";
                send(client, &Err(reason.into()));
            } else {
                self.awaiting_frame.push((client, request, then));
            }
        }
    }

    /// Answers those whose requests have been carried out, and takes the next request.
    pub fn next_order(&mut self, standing: Standing, mut flight: Option<&mut Flight>) -> Option<Order> {
        self.standing = standing;
        match (self.current.take(), &mut flight) {
            (Some((client, Request::Save)), Some(flight)) => {
                flight.save_soon("`framelight control save`");
                self.saving.push(client);
            }
            (Some((client, _)), _) => self.reply(client, self.status()),
            (None, _) => {}
        }
        if let Some(window) = flight.and_then(|flight| flight.requested_window()) {
            for client in std::mem::take(&mut self.saving) {
                send(client, &window.clone().map(|path| Status { saved: Some(path), ..self.status() }));
            }
        }

        self.answer_those_awaiting_frames();

        self.accept();
        let (client, request) = self.next_request()?;
        let order = match request {
            Request::Status => {
                self.reply(client, self.status());
                return None;
            }
            Request::Stop | Request::Detach if self.is_whole_run => {
                let reason =
                    "a replayable recording needs every call of the run; use `save` for a copy so far";
                send(client, &Err(reason.into()));
                return None;
            }
            Request::Capture if !self.is_mid_run => {
                let reason = "it is not waiting to capture a frame; start it with `framelight record --replayable --paused`";
                send(client, &Err(reason.into()));
                return None;
            }
            Request::Capture if !standing.is_paused => {
                send(client, &Err("it is capturing frames already; use `stop` first".into()));
                return None;
            }
            Request::Capture => Order::Capture,
            Request::Start => Order::Start,
            Request::Stop => Order::Stop,
            Request::Save => Order::Flush,
            Request::Detach => Order::Detach,
        };
        if self.is_mid_run && matches!(order, Order::Start | Order::Stop | Order::Capture) {
            self.awaiting_frame.push((client, request, standing));
        } else {
            self.current = Some((client, request));
        }
        Some(order)
    }

    /// The capture has been closed.
    pub fn finish(mut self) {
        if let Some((client, request)) = self.current.take() {
            let state = if request == Request::Detach { State::Detached } else { State::Finished };
            self.reply(client, Status { state, ..self.status() });
        }
        for (client, ..) in std::mem::take(&mut self.awaiting_frame) {
            send(client, &Err("the program ended before its next frame did".into()));
        }
        for client in std::mem::take(&mut self.saving) {
            send(
                client,
                &Err(format!("the recording ended meanwhile; its windows are beside {}", self.file)),
            );
        }
    }
}
