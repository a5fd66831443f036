//! Finds the kernel's object behind a descriptor or a shared address, so that a wait in one process can be
//! matched with a wake in another.
//!
//! All of it comes from `/proc` a moment after the event, and may be gone by then. Then the answer is that
//! it is not known. Answers are kept briefly, since a descriptor's number is soon used again. A helper often
//! exits as soon as it has answered, so what each young process has is also noted beforehand.

use super::sockets::{self, Peer};
use crate::unwind::read_maps;
use framelight_wire::waits::{FileKind, Object};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

/// Answers are kept for this long.
const FRESH_NS: u64 = 250_000_000;
/// Past any of these, what was noted of young processes is forgotten.
const MAX_NOTED_PROCESSES: usize = 1024;
const MAX_NOTED_SOCKETS: usize = 1 << 16;
const MAX_NOTED_SLEEPERS: usize = 1024;
/// Only so many of a young process's descriptors are looked at.
const MAX_NOTED_DESCRIPTORS: usize = 64;

/// What two threads have in common when one can wake the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Pipe {
        inode: u64,
    },
    Socket {
        inode: u64,
    },
    EventFd {
        id: u64,
    },
    /// An eventfd or the like that has been closed, and is known only inside its process.
    Closed {
        pid: u32,
        fd: i32,
    },
    SharedMemory {
        file: (u64, u64),
        offset: u64,
    },
}

/// A descriptor, as far as it can be found out.
#[derive(Clone, Default)]
struct OpenFile {
    kind: FileKind,
    inode: u64,
    path: Option<String>,
    eventfd: Option<u64>,
}

#[derive(Clone)]
struct SharedMapping {
    span: Range<u64>,
    /// The file's device and inode.
    file: (u64, u64),
    offset: u64,
}

/// What processes had when they were last looked at.
#[derive(Default)]
struct Noted {
    mappings: FxHashMap<u32, Vec<SharedMapping>>,
    eventfds: FxHashMap<u32, FxHashMap<i32, u64>>,
    /// The other end of each Unix socket, by their inodes.
    peers: FxHashMap<u64, u64>,
    /// The library at each place that has slept inside a call, by process and address.
    sleepers: FxHashMap<(u32, u64), Option<String>>,
}

#[derive(Default)]
pub struct Objects {
    noted: Noted,
    emptied_ns: u64,
    files: FxHashMap<(u32, i32), OpenFile>,
    /// For each epoll descriptor, its members by their data.
    epolls: FxHashMap<(u32, i32), FxHashMap<u64, i32>>,
    peers: FxHashMap<u64, Peer>,
    mappings: FxHashMap<u32, Vec<SharedMapping>>,
}

fn descriptor_info(pid: u32, fd: i32) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/fdinfo/{fd}")).unwrap_or_default()
}

fn read_file(pid: u32, fd: i32) -> OpenFile {
    let link = format!("/proc/{pid}/fd/{fd}");
    let Ok(status) = std::fs::metadata(&link) else { return OpenFile::default() };
    let kind = match status.file_type() {
        kind if kind.is_fifo() => FileKind::Pipe,
        kind if kind.is_socket() => FileKind::Socket,
        _ if status.mode() & libc::S_IFMT == 0 => FileKind::Anonymous,
        _ => FileKind::Other,
    };
    let path = std::fs::read_link(&link).ok().map(|path| path.to_string_lossy().into_owned());
    let mut eventfd = None;
    if kind == FileKind::Anonymous {
        let info = descriptor_info(pid, fd);
        eventfd = info.lines().find_map(|line| line.strip_prefix("eventfd-id:")?.trim().parse().ok());
    }
    OpenFile { kind, inode: status.ino(), path, eventfd }
}

/// A member's line is like `tfd: 5 events: 19 data: 74253d2500000005 pos:0 ino:61af sdev:7`.
fn read_epoll(pid: u32, fd: i32) -> FxHashMap<u64, i32> {
    let member = |line: &str| {
        let fields: Vec<_> = line.strip_prefix("tfd:")?.split_whitespace().collect();
        Some((u64::from_str_radix(fields.get(4)?, 16).ok()?, fields.first()?.parse().ok()?))
    };
    let mut members = FxHashMap::default();
    for (data, member) in descriptor_info(pid, fd).lines().filter_map(member) {
        // Members with the same data cannot be told apart.
        members.entry(data).and_modify(|known| *known = -1).or_insert(member);
    }
    members
}

fn read_mappings(pid: u32) -> Vec<SharedMapping> {
    let shared = |line: &str| {
        let hexadecimal = |text| u64::from_str_radix(text, 16).ok();
        let fields: Vec<_> = line.split_whitespace().take(5).collect();
        let &[span, permissions, offset, device, inode] = &fields[..] else { return None };
        let (start, end) = span.split_once('-').filter(|_| permissions.ends_with('s'))?;
        let (major, minor) = device.split_once(':')?;
        Some(SharedMapping {
            span: hexadecimal(start)?..hexadecimal(end)?,
            file: (hexadecimal(major)? << 32 | hexadecimal(minor)?, inode.parse().ok()?),
            offset: hexadecimal(offset)?,
        })
    };
    let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().filter_map(shared).collect()
}

/// The kernel calls a timerfd `anon_inode:[timerfd]`.
pub fn plain_name(path: &str) -> &str {
    path.strip_prefix("anon_inode:").map_or(path, |kind| kind.trim_matches(['[', ']']))
}

impl Objects {
    pub fn forget_stale(&mut self, now_ns: u64) {
        if now_ns >= self.emptied_ns + FRESH_NS {
            *self = Self { emptied_ns: now_ns, noted: std::mem::take(&mut self.noted), ..Self::default() };
        }
    }

    /// Notes what a young process shares with others, in case it has ended when that is needed.
    pub fn note(&mut self, pid: u32) {
        let Ok(descriptors) = std::fs::read_dir(format!("/proc/{pid}/fd")) else { return };
        if self.noted.mappings.len() >= MAX_NOTED_PROCESSES || self.noted.peers.len() >= MAX_NOTED_SOCKETS {
            self.noted = Noted::default();
        }
        let numbers = descriptors.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let mut eventfds = FxHashMap::default();
        for fd in numbers.take(MAX_NOTED_DESCRIPTORS) {
            let file = read_file(pid, fd);
            if let Some(id) = file.eventfd {
                eventfds.insert(fd, id);
            }
            if file.kind == FileKind::Socket
                && !self.noted.peers.contains_key(&file.inode)
                && let Some(peer) = sockets::unix_peer(file.inode).and_then(|peer| peer.inode)
            {
                self.noted.peers.extend([(file.inode, peer), (peer, file.inode)]);
            }
        }
        // Every process has the board, so one with no shared memory has ended.
        let mappings = read_mappings(pid);
        if !mappings.is_empty() {
            self.noted.mappings.insert(pid, mappings);
            self.noted.eventfds.insert(pid, eventfds);
        }
    }

    /// What `/proc` says of the descriptor, if that is still the file that the probe saw.
    fn file(&mut self, pid: u32, fd: i32, kind: FileKind, inode: u64) -> Option<&OpenFile> {
        let file = self.files.entry((pid, fd)).or_insert_with(|| read_file(pid, fd));
        (kind == FileKind::Unknown || (file.kind, file.inode) == (kind, inode)).then_some(file)
    }

    /// Turns an epoll's data into its descriptor, and fills in what a sandbox kept the probe from asking.
    pub fn identify(&mut self, pid: u32, object: Object) -> Object {
        let fd = match object {
            Object::Descriptor { fd, kind: FileKind::Unknown, .. } => fd,
            Object::Epoll { fd, data } => {
                let members = self.epolls.entry((pid, fd)).or_default();
                if !members.contains_key(&data) {
                    *members = read_epoll(pid, fd);
                }
                *members.entry(data).or_insert(-1)
            }
            _ => return object,
        };
        match self.file(pid, fd, FileKind::Unknown, 0) {
            Some(file) if file.kind != FileKind::Unknown => {
                Object::Descriptor { fd, kind: file.kind, inode: file.inode }
            }
            _ => Object::None,
        }
    }

    pub fn channel(&mut self, pid: u32, object: Object) -> Option<Channel> {
        match self.identify(pid, object) {
            Object::Descriptor { kind: FileKind::Pipe, inode, .. } => Some(Channel::Pipe { inode }),
            Object::Descriptor { kind: FileKind::Socket, inode, .. } => Some(Channel::Socket { inode }),
            Object::Descriptor { fd, kind: kind @ FileKind::Anonymous, inode } => {
                let id = match self.file(pid, fd, kind, inode) {
                    Some(file) => file.eventfd,
                    None => self.noted.eventfds.get(&pid).and_then(|noted| noted.get(&fd)).copied(),
                };
                Some(id.map_or(Channel::Closed { pid, fd }, |id| Channel::EventFd { id }))
            }
            Object::Memory { address, is_shared: true } => {
                let mappings = self.mappings.entry(pid).or_insert_with(|| read_mappings(pid));
                let mappings = if mappings.is_empty() { self.noted.mappings.get(&pid)? } else { mappings };
                let mapping = mappings.iter().find(|mapping| mapping.span.contains(&address))?;
                Some(Channel::SharedMemory {
                    file: mapping.file,
                    offset: mapping.offset + (address - mapping.span.start),
                })
            }
            _ => None,
        }
    }

    fn peer(&mut self, pid: u32, inode: u64) -> &Peer {
        self.peers.entry(inode).or_insert_with(|| sockets::peer_of(pid, inode))
    }

    /// The channel that a thread has to use to end a wait on this object.
    pub fn other_end(&mut self, pid: u32, object: Object) -> Option<Channel> {
        match self.channel(pid, object)? {
            Channel::Socket { inode } => {
                let noted = self.noted.peers.get(&inode).copied();
                Some(Channel::Socket { inode: noted.or_else(|| self.peer(pid, inode).inode)? })
            }
            same => Some(same),
        }
    }

    /// Names an object for people. It must have been through [`Self::identify`].
    pub fn name(&mut self, pid: u32, object: Object) -> Option<String> {
        match object {
            Object::Memory { address, .. } => Some(format!("{address:#x}")),
            Object::Descriptor { kind: FileKind::Socket, inode, .. } => {
                Some(match &self.peer(pid, inode).name {
                    Some(name) => format!("socket to {name}"),
                    None => format!("socket:[{inode}]"),
                })
            }
            Object::Descriptor { fd, kind, inode } => {
                let path = self.file(pid, fd, kind, inode).and_then(|file| file.path.as_deref());
                let pipe = (kind == FileKind::Pipe).then(|| format!("pipe:[{inode}]"));
                path.map(|path| plain_name(path).to_owned()).or(pipe)
            }
            Object::Sleeper { address } => self.library_at(pid, address),
            Object::None | Object::Epoll { .. } | Object::Thread { .. } | Object::Child { .. } => None,
        }
    }

    /// The path of the file whose code is at that address.
    fn library_at(&mut self, pid: u32, address: u64) -> Option<String> {
        if self.noted.sleepers.len() >= MAX_NOTED_SLEEPERS {
            self.noted.sleepers.clear();
        }
        let find = || {
            let mut mappings = read_maps(pid).into_iter().map(|line| line.mapping);
            let mapping = mappings.find(|mapping| mapping.span.contains(&address) && mapping.is_file())?;
            Some(mapping.plain_path().to_string_lossy().into_owned())
        };
        self.noted.sleepers.entry((pid, address)).or_insert_with(find).clone()
    }
}
