//! The sockets on which probes hand over their pools, and ask for the board.

use framelight_wire::address::{MAX_SOCKET_BYTES, TOKEN_BYTES};
use framelight_wire::waits::BOARD_REQUEST;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
/// A probe speaks at once. This bounds what silent strangers can hold.
const MOST_SILENT: usize = 256;

pub struct Hello {
    pub pid: u32,
    /// `None` if the probe could not make a pool.
    pub memory: Option<OwnedFd>,
}

pub struct Listener {
    pub name: String,
    pub token: String,
    /// The file of the board of waits, if there is one.
    pub board: Option<OwnedFd>,
    sockets: Vec<OwnedFd>,
    has_path: bool,
    silent: Vec<OwnedFd>,
}

fn random_hex(digits: usize) -> io::Result<String> {
    let mut bytes = vec![0u8; digits / 2];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

fn listen(address: &SocketAddrUnix) -> io::Result<OwnedFd> {
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?;
    net::bind(&socket, address)?;
    net::listen(&socket, libc::SOMAXCONN)?;
    Ok(socket)
}

impl Listener {
    pub fn open() -> io::Result<Self> {
        let file = format!("framelight-{}", random_hex(16)?);
        let runtime = std::env::var("XDG_RUNTIME_DIR").map(|folder| format!("{folder}/{file}")).ok();
        let name = runtime.filter(|path| path.len() <= MAX_SOCKET_BYTES).unwrap_or(format!("/tmp/{file}"));
        let mut sockets = vec![listen(&SocketAddrUnix::new_abstract_name(name.as_bytes())?)?];
        sockets.extend(listen(&SocketAddrUnix::new(&name)?));
        Ok(Self {
            has_path: sockets.len() > 1,
            name,
            token: random_hex(TOKEN_BYTES)?,
            board: None,
            sockets,
            silent: Vec::new(),
        })
    }

    /// Each becomes readable when there is something to accept.
    pub fn descriptors(&self) -> impl Iterator<Item = &OwnedFd> {
        self.sockets.iter().chain(&self.silent)
    }

    pub fn accept(&mut self) -> Vec<Hello> {
        let mut hellos = Vec::new();
        let earlier = std::mem::take(&mut self.silent);
        let new = self
            .sockets
            .iter()
            .flat_map(|socket| std::iter::from_fn(move || net::accept_with(socket, FLAGS).ok()));
        for connection in earlier.into_iter().chain(new.take(libc::SOMAXCONN as usize)) {
            match receive(&connection, &self.token) {
                Ok(Some(hello)) => hellos.push(hello),
                Ok(None) => send_board(&connection, self.board.as_ref()),
                Err(Errno::AGAIN) => self.silent.push(connection),
                Err(_) => {}
            }
            self.silent.drain(..self.silent.len().saturating_sub(MOST_SILENT));
        }
        hellos
    }
}

/// A probe that gets no answer sees the connection close, and goes on without the board.
fn send_board(connection: &OwnedFd, board: Option<&OwnedFd>) {
    let Some(board) = board else { return };
    let descriptors = [board.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    let _ = net::sendmsg(connection, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL);
}

/// `None` is a request for the board.
fn receive(connection: &OwnedFd, token: &str) -> Result<Option<Hello>, Errno> {
    let mut data = [0; TOKEN_BYTES + 1];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    net::recvmsg(connection, &mut [IoSliceMut::new(&mut data)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    if &data[..TOKEN_BYTES] != token.as_bytes() {
        return Err(Errno::ACCESS);
    }
    if data[TOKEN_BYTES] == BOARD_REQUEST {
        return Ok(None);
    }
    let memory = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    let pid = net::sockopt::socket_peercred(connection)?.pid.as_raw_nonzero().get() as u32;
    Ok(Some(Hello { pid, memory }))
}

impl Drop for Listener {
    fn drop(&mut self) {
        if self.has_path {
            let _ = std::fs::remove_file(&self.name);
        }
    }
}
