//! Takes over the terminal, and gives it back as it was.

use super::Screen;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use std::io::{self, Write};
use std::time::Duration;

/// Switches to the alternate screen, hides the cursor and turns line wrapping off.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";
const CURSOR_HOME: &str = "\x1b[H";
const CLEAR_REST_OF_LINE: &str = "\x1b[K";
const CLEAR_REST_OF_SCREEN: &str = "\x1b[J";

pub struct FullScreen {
    /// The settings of standard input, if that is a terminal.
    original: Option<Termios>,
}

impl FullScreen {
    pub fn enter() -> io::Result<Self> {
        let original = tcgetattr(io::stdin()).ok();
        if let Some(mut keys) = original.clone() {
            keys.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
            tcsetattr(io::stdin(), OptionalActions::Now, &keys)?;
        }
        write!(io::stdout(), "{ENTER}")?;
        Ok(Self { original })
    }

    /// Draws as much of the screen as fits, over what was there.
    pub fn show(&mut self, screen: &Screen) -> io::Result<()> {
        let mut out = io::stdout();
        let rows = match tcgetwinsize(&out) {
            Ok(size) if size.ws_row > 0 => size.ws_row,
            _ => 24,
        };
        let text = match anstream::AutoStream::choice(&out) {
            anstream::ColorChoice::Never => anstream::adapter::strip_str(screen.text()).to_string(),
            _ => screen.text().to_owned(),
        };
        let lines: Vec<_> = text.lines().take(rows.into()).collect();
        let text = lines.join(&format!("{CLEAR_REST_OF_LINE}\n"));
        write!(out, "{CURSOR_HOME}{text}{CLEAR_REST_OF_SCREEN}")?;
        out.flush()
    }

    /// Waits until a key is pressed, a signal comes or the time is up. The end of input counts as `q`.
    pub fn wait_for_key(&mut self, timeout: Duration) -> io::Result<Option<u8>> {
        let input = io::stdin();
        let mut watched = Vec::new();
        if self.original.is_some() {
            watched.push(PollFd::new(&input, PollFlags::IN));
        }
        if !poll(&mut watched, timeout.try_into().ok().as_ref()).is_ok_and(|ready| ready > 0) {
            return Ok(None);
        }
        let mut key = [0];
        let count = rustix::io::read(&input, &mut key)?;
        Ok(Some(if count == 0 { b'q' } else { key[0] }))
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        let _ = write!(io::stdout(), "{LEAVE}").and_then(|()| io::stdout().flush());
        if let Some(original) = &self.original {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, original);
        }
    }
}
