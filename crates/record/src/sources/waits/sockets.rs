//! Finds the other end of a socket. Unlike a pipe's, a socket's two ends have different inodes.

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

#[derive(Clone, Default)]
pub struct Peer {
    /// There is an inode only if the other end is on this machine.
    pub inode: Option<u64>,
    /// The other end's path, or its address and port.
    pub name: Option<String>,
}

/// `pid` is a process that has the socket.
pub fn peer_of(pid: u32, inode: u64) -> Peer {
    unix_peer(inode).or_else(|| internet_peer(pid, inode)).unwrap_or_default()
}

pub fn unix_peer(inode: u64) -> Option<Peer> {
    let peer = describe_unix(inode)?.inode;
    Some(Peer { inode: peer, name: peer.and_then(describe_unix).and_then(|peer| peer.name) })
}

/// A Unix socket's peer and its own name, by sock_diag(7), which needs no privilege.
fn describe_unix(inode: u64) -> Option<Peer> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const SHOW_NAME_AND_PEER: u32 = 0x1 | 0x4;
    const ALL_STATES: u32 = u32::MAX;
    const NO_COOKIE: u32 = u32::MAX;
    const REQUEST_BYTES: u32 = 40;
    let kind_and_flags = u32::from(SOCK_DIAG_BY_FAMILY) | (libc::NLM_F_REQUEST as u32) << 16;
    // These are an `nlmsghdr` and a `unix_diag_req`.
    let header = [REQUEST_BYTES, kind_and_flags, 0, 0];
    let body =
        [libc::AF_UNIX as u32, ALL_STATES, inode.try_into().ok()?, SHOW_NAME_AND_PEER, NO_COOKIE, NO_COOKIE];
    let request: Vec<u8> = header.into_iter().chain(body).flat_map(u32::to_le_bytes).collect();

    let socket = net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        Some(netlink::SOCK_DIAG),
    )
    .ok()?;
    net::send(&socket, &request, SendFlags::empty()).ok()?;
    let mut reply = [0; 512];
    // The kernel answers before `send` returns.
    let (bytes, _) = net::recv(&socket, &mut reply, RecvFlags::DONTWAIT).ok()?;
    if reply[4..6] != SOCK_DIAG_BY_FAMILY.to_le_bytes() {
        return None;
    }
    // The attributes come after an `nlmsghdr` and a `unix_diag_msg`, of 16 bytes each.
    Some(parse_attributes(reply.get(32..bytes)?))
}

fn parse_attributes(mut rest: &[u8]) -> Peer {
    const NAME: u16 = 0;
    const PEER: u16 = 2;
    let mut found = Peer::default();
    while let Some(&[length_low, length_high, kind_low, kind_high]) = rest.first_chunk()
        && let length = usize::from(u16::from_le_bytes([length_low, length_high]))
        && let Some(value) = rest.get(4..length)
    {
        match u16::from_le_bytes([kind_low, kind_high]) {
            // An abstract name begins with a NUL, and a path may end with one.
            NAME => {
                found.name = Some(String::from_utf8_lossy(value).trim_end_matches('\0').replace('\0', "@"))
            }
            PEER => {
                found.inode = value
                    .first_chunk()
                    .map(|&inode| u32::from_le_bytes(inode).into())
                    .filter(|&inode| inode != 0)
            }
            _ => {}
        }
        rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    found
}

fn internet_peer(pid: u32, inode: u64) -> Option<Peer> {
    ["tcp", "tcp6", "udp", "udp6"].into_iter().find_map(|protocol| {
        let table = std::fs::read_to_string(format!("/proc/{pid}/net/{protocol}")).ok()?;
        peer_in_table(&table, inode)
    })
}

/// A row of a table such as `/proc/net/tcp`.
struct Row<'a> {
    local: &'a str,
    remote: &'a str,
    inode: u64,
}

fn peer_in_table(table: &str, inode: u64) -> Option<Peer> {
    let rows = || {
        table.lines().filter_map(|line| {
            let fields: Vec<_> = line.split_whitespace().collect();
            Some(Row {
                local: fields.get(1).copied()?,
                remote: fields.get(2).copied()?,
                inode: fields.get(9)?.parse().ok()?,
            })
        })
    };
    let own = rows().find(|row| row.inode == inode)?;
    let other_end = rows().find(|row| row.local == own.remote && row.remote == own.local);
    Some(Peer { inode: other_end.map(|row| row.inode), name: readable_address(own.remote) })
}

/// The kernel prints an address as 32-bit words in the machine's order, and then the port.
fn readable_address(text: &str) -> Option<String> {
    let (words, port) = text.split_once(':')?;
    let port = u16::from_str_radix(port, 16).ok().filter(|&port| port != 0)?;
    let mut bytes = Vec::new();
    for start in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(&*bytes) {
        Ok(short) => std::net::IpAddr::from(short),
        Err(_) => <[u8; 16]>::try_from(&*bytes).ok()?.into(),
    };
    Some(std::net::SocketAddr::new(address, port).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsFd;

    fn inode(socket: impl AsFd) -> u64 {
        rustix::fs::fstat(socket).unwrap().st_ino
    }

    #[test]
    fn both_kinds_of_socket_lead_to_their_other_ends() {
        let (near, far) = std::os::unix::net::UnixStream::pair().unwrap();
        assert_eq!(peer_of(std::process::id(), inode(&near)).inode, Some(inode(&far)));

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (server, _) = listener.accept().unwrap();
        let peer = peer_of(std::process::id(), inode(&client));
        assert_eq!(peer.inode, Some(inode(&server)));
        assert_eq!(peer.name, Some(listener.local_addr().unwrap().to_string()));
    }
}
