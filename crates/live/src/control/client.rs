//! Finds the recorders that are running, and makes requests of them.

use super::{Reply, Request, SOCKET_PREFIX, Status, own_uid};
use anyhow::{Context, anyhow, ensure};
use framelight_capture::Capture;
use framelight_files::Output;
use std::io::{BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Detaching waits for the last stacks to be named, which may need a large file's symbols.
const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_REPLY: u64 = 1 << 16;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Recorder {
    pub pid: u32,
    uid: u32,
    socket: String,
}

/// Those of every user, by pid.
pub fn recorders() -> anyhow::Result<Vec<Recorder>> {
    let list =
        std::fs::read("/proc/net/unix").context("cannot read /proc/net/unix, which lists the recorders")?;
    let mut found: Vec<_> = String::from_utf8_lossy(&list).lines().filter_map(Recorder::from_line).collect();
    found.sort();
    // Each connection has a line with the name too.
    found.dedup();
    Ok(found)
}

impl Recorder {
    fn from_line(line: &str) -> Option<Self> {
        let socket = line.rsplit(' ').next()?.strip_prefix('@')?;
        let mut numbers = socket.strip_prefix(SOCKET_PREFIX)?.split('-');
        let uid = numbers.next()?.parse().ok()?;
        Some(Self { uid, pid: numbers.next()?.parse().ok()?, socket: socket.into() })
    }

    pub fn is_own(&self) -> bool {
        self.uid == own_uid()
    }

    /// Returns once it has been done.
    pub fn ask(&self, request: Request) -> anyhow::Result<Status> {
        let mut status = self.exchange(request).with_context(|| format!("recorder {}", self.pid))?;
        // An ordinary recorder has only brought its file up to date, since copying it would hold the program up.
        if request == Request::Save && status.saved.is_none() {
            status.saved = Some(save_copy(Path::new(&status.file))?.to_string_lossy().into());
        }
        Ok(status)
    }

    fn exchange(&self, request: Request) -> anyhow::Result<Status> {
        let mut stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(&self.socket)?)
            .context("cannot reach it; it may just have ended")?;
        let uid = rustix::net::sockopt::socket_peercred(&stream)?.uid.as_raw();
        ensure!(
            uid == own_uid(),
            "it belongs to user {uid}, and only that user can steer it; use `sudo -u '#{uid}'`"
        );
        stream.set_read_timeout(Some(PATIENCE))?;
        // A recorder that has hung up leaves its reason, or else nothing, to be read.
        let _ = stream.write_all(format!("{}\n", serde_json::to_string(&request)?).as_bytes());
        let mut line = String::new();
        match BufReader::new(stream.take(LONGEST_REPLY)).read_line(&mut line) {
            Ok(1..) => serde_json::from_str::<Reply>(&line)?.map_err(|reason| anyhow!(reason)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                Err(anyhow!("it gave no answer in {} s; check that it is not suspended", PATIENCE.as_secs()))
            }
            _ => Err(anyhow!("it ended before it answered")),
        }
    }
}

/// Writes the first of `STEM.saved-1.frl`, `STEM.saved-2.frl` … that does not exist.
fn save_copy(file: &Path) -> anyhow::Result<PathBuf> {
    let capture = Capture::open(file).context("the capture cannot be read back, so it cannot be copied")?;
    let mut number = 1;
    while file.with_extension(format!("saved-{number}.frl")).exists() {
        number += 1;
    }
    let path = file.with_extension(format!("saved-{number}.frl"));
    let write = || {
        let output = Output::create(&path)?;
        capture.write_finished(BufWriter::new(output.file()), "`framelight control save`")?;
        output.finish()
    };
    write().with_context(|| format!("{}: cannot write the copy", path.display()))?;
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recorder_is_read_from_the_kernels_list_and_other_sockets_are_passed_over() {
        let read = |name: &str| {
            let line = format!("0000000000000000: 00000002 00000000 00010000 0001 01 4711 {name}");
            Recorder::from_line(&line).map(|recorder| (recorder.uid, recorder.pid))
        };
        assert_eq!(read("@framelight-control-1000-42-9f"), Some((1000, 42)));
        for other in ["", "@/tmp/.X11-unix/X0", "framelight-control-1-2-3", "@framelight-control-1-x-3"] {
            assert_eq!(read(other), None);
        }
    }
}
