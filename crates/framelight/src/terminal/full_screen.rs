//! Takes over the terminal, and gives it back as it was.

use super::Screen;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use std::io::{self, Write};
use std::time::Duration;

pub struct FullScreen {
    /// Of standard input, if that is a terminal.
    original: Option<Termios>,
}

impl FullScreen {
    pub fn enter() -> io::Result<Self> {
        let original = tcgetattr(io::stdin()).ok();
        if let Some(mut keys) = original.clone() {
            keys.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
            tcsetattr(io::stdin(), OptionalActions::Now, &keys)?;
        }
        write!(io::stdout(), "\x1b[?1049h\x1b[?25l\x1b[?7l").map(|()| Self { original })
    }

    /// Then waits that long for a key or a signal.
    pub fn show(&mut self, screen: &Screen, time: Duration) -> io::Result<Option<u8>> {
        let rows =
            tcgetwinsize(io::stdout()).ok().map(|size| size.ws_row).filter(|&rows| rows > 0).unwrap_or(24);
        let plain = anstream::adapter::strip_str(screen.text()).to_string();
        let text = if anstream::AutoStream::choice(&io::stdout()) == anstream::ColorChoice::Never {
            &plain
        } else {
            screen.text()
        };
        write!(
            io::stdout(),
            "\x1b[H{}\x1b[J",
            text.lines().take(rows.into()).collect::<Vec<_>>().join("\x1b[K\n")
        )?;
        io::stdout().flush()?;
        let (input, mut key) = (io::stdin(), [0]);
        let mut watched = Vec::from_iter(self.original.is_some().then(|| PollFd::new(&input, PollFlags::IN)));
        let is_pressed = poll(&mut watched, time.try_into().ok().as_ref()).is_ok_and(|ready| ready > 0);
        Ok(if is_pressed {
            Some(if rustix::io::read(&input, &mut key)? == 0 { b'q' } else { key[0] })
        } else {
            None
        })
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        let _ = write!(io::stdout(), "\x1b[?7h\x1b[?25h\x1b[?1049l").and_then(|()| io::stdout().flush());
        if let Some(original) = &self.original {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, original);
        }
    }
}
