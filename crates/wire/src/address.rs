//! How a probe finds its recorder.
//!
//! The recorder listens on a Unix socket under one name, both as a path and in the abstract
//! namespace, so that a sandbox has to hide both to cut the probe off. A probe connects once,
//! sends the token with its pool's descriptor, and hangs up.

use crate::clock::TickSource;
use crate::options::Options;
use crate::tracepoint::Detail;
use core::ffi::CStr;
use core::fmt;

pub const VARIABLE: &CStr = c"FRAMELIGHT_RECORDER";
pub const TOKEN_BYTES: usize = 32;
/// Leaves room in `sockaddr_un` for a leading or a trailing NUL.
pub const MAX_SOCKET_BYTES: usize = 107;

/// The value of [`VARIABLE`]: `SOURCE,DETAIL,OPTIONS,PAUSED,BOARD,TOKEN,SOCKET`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address<'a> {
    pub ticks: TickSource,
    pub gpu: Detail,
    pub options: Options,
    /// Those that begin switched off.
    pub paused: Options,
    /// The path of the [board](crate::waits::Board) under `/proc`. It is empty if there is none.
    pub board: &'a str,
    /// Abstract sockets have no permissions, so this is what keeps other users out.
    pub token: &'a str,
    pub socket: &'a str,
}

impl<'a> Address<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (ticks, rest) = text.split_once(',')?;
        let (gpu, rest) = rest.split_once(',')?;
        let gpu = gpu.parse().ok()?;
        let (options, rest) = rest.split_once(',')?;
        let (paused, rest) = rest.split_once(',')?;
        let (board, rest) = rest.split_once(',')?;
        let (token, socket) = rest.split_once(',')?;
        let ticks = match ticks {
            "counter" => TickSource::CycleCounter,
            "monotonic" => TickSource::Monotonic,
            _ => return None,
        };
        (token.len() == TOKEN_BYTES && socket.len() <= MAX_SOCKET_BYTES).then_some(Self {
            ticks,
            gpu,
            options: Options::from_bits_retain(options.parse().ok()?),
            paused: Options::from_bits_retain(paused.parse().ok()?),
            board,
            token,
            socket,
        })
    }
}

impl fmt::Display for Address<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ticks = match self.ticks {
            TickSource::CycleCounter => "counter",
            TickSource::Monotonic => "monotonic",
        };
        let options = self.options.bits();
        let paused = self.paused.bits();
        write!(
            f,
            "{ticks},{},{options},{paused},{},{},{}",
            self.gpu.name(),
            self.board,
            self.token,
            self.socket
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_survives_the_environment_even_with_a_comma_in_its_path() {
        let token = "7".repeat(TOKEN_BYTES);
        let address = Address {
            ticks: TickSource::Monotonic,
            gpu: Detail::Draws,
            options: Options::REPLAYABLE | Options::VIDEO,
            paused: Options::VIDEO,
            board: "/proc/7/fd/3",
            token: &token,
            socket: "/a,b/c",
        };
        assert_eq!(Address::parse(&address.to_string()), Some(address));
        assert_eq!(Address::parse("counter,off,0,0,,short,/a"), None);
    }
}
