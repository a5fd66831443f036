//! Finds out whose program is at the other end of a connection on loopback.
//!
//! Another user may have seen the URL on a browser's command line. That lets them look, but must not let them steer.

use std::net::SocketAddr;

const ESTABLISHED: &str = "01";

/// An address as the kernel's tables end it. That of an IPv6 socket has a prefix before this.
fn listed(address: SocketAddr) -> Option<String> {
    let SocketAddr::V4(address) = address else { return None };
    Some(format!("{:08X}:{:04X}", u32::from_ne_bytes(address.ip().octets()), address.port()))
}

fn owner_in(table: &str, client: SocketAddr, server: SocketAddr) -> Option<u32> {
    let client = listed(client)?;
    let server = listed(server)?;
    for line in table.lines() {
        if let [_, local, remote, ESTABLISHED, _, _, _, uid, ..] =
            line.split_whitespace().collect::<Vec<_>>()[..]
            && local.ends_with(&client)
            && remote.ends_with(&server)
        {
            return uid.parse().ok();
        }
    }
    None
}

pub fn is_own_user(client: SocketAddr, server: SocketAddr) -> bool {
    let owner = ["/proc/net/tcp", "/proc/net/tcp6"]
        .into_iter()
        .find_map(|path| owner_in(&std::fs::read_to_string(path).ok()?, client, server));
    owner == Some(rustix::process::geteuid().as_raw())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_owner_is_that_of_the_clients_end_while_it_is_connected() {
        let table =
            "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 0100007F:1F90 0100007F:C000 01 00000000:00000000 00:00000000 00000000  1000        0 1
   1: 0100007F:C000 0100007F:1F90 01 00000000:00000000 00:00000000 00000000  1001        0 2
   2: 0100007F:C001 0100007F:1F90 06 00000000:00000000 03:00000001 00000000     0        0 0";
        let address = |port| SocketAddr::from(([127, 0, 0, 1], port));
        assert_eq!(owner_in(table, address(0xc000), address(8080)), Some(1001));
        assert_eq!(owner_in(table, address(0xc001), address(8080)), None);
    }
}
