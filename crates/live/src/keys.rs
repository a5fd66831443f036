//! Watches the X server's keyboard by a connection of the recorder's own, so the program gets every event.

use framelight_import::bugle::Key;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;
use x11rb::connection::Connection;
use x11rb::protocol::xproto::ConnectionExt;

const POLLING_INTERVAL: Duration = Duration::from_millis(15);
/// How the names of the keysyms of Control, Alt and Shift begin.
const MODIFIERS: [&str; 3] = ["Control_", "Alt_", "Shift_"];

pub struct Keys<A> {
    bindings: Vec<(Key, A)>,
    presses: Option<Receiver<A>>,
}

impl<A: Copy + Send + 'static> Keys<A> {
    pub fn new(bindings: Vec<(Key, A)>) -> Self {
        Self { bindings, presses: None }
    }

    /// Since the last call. The first starts a thread, which must inherit the recorder's blocked signals.
    pub fn pressed(&mut self) -> Vec<A> {
        if !self.bindings.is_empty() {
            let bindings = std::mem::take(&mut self.bindings);
            let (sender, receiver) = channel();
            self.presses = Some(receiver);
            std::thread::spawn(move || match x11rb::connect(None) {
                Ok((connection, _)) => {
                    watch(&connection, &bindings, &sender);
                }
                Err(cause) => log::warn!("keys need an X server: {cause}"),
            });
        }
        self.presses.iter().flat_map(Receiver::try_iter).collect()
    }
}

/// Returns only when the server or the receiver has gone.
fn watch<A: Copy>(connection: &impl Connection, bindings: &[(Key, A)], presses: &Sender<A>) -> Option<()> {
    let first = connection.setup().min_keycode;
    let last = connection.setup().max_keycode;
    let map = connection.get_keyboard_mapping(first, last - first + 1).ok()?.reply().ok()?;
    let codes = |is_wanted: &dyn Fn(&str) -> bool| -> Vec<u8> {
        let has_it = |keysyms: &[u32]| {
            keysyms
                .iter()
                .filter_map(|&keysym| xkeysym::Keysym::new(keysym).name()?.strip_prefix("XK_"))
                .any(is_wanted)
        };
        (first..=last)
            .zip(map.keysyms.chunks(map.keysyms_per_keycode.max(1).into()))
            .filter(|(_, keysyms)| has_it(keysyms))
            .map(|(code, _)| code)
            .collect()
    };
    let modifiers = MODIFIERS.map(|start| codes(&|name| name.starts_with(start)));
    let mut keys: Vec<_> = bindings
        .iter()
        .map(|(key, action)| (key, *action, codes(&|name| name.eq_ignore_ascii_case(&key.name)), false))
        .collect();
    for (key, ..) in keys.iter().filter(|(_, _, codes, _)| codes.is_empty()) {
        log::warn!("the keyboard has no key {}; use the name of an X keysym, as `xev` shows it", key.name);
    }
    loop {
        let down = connection.query_keymap().ok()?.reply().ok()?.keys;
        let is_down =
            |codes: &Vec<u8>| codes.iter().any(|&code| down[usize::from(code / 8)] >> (code % 8) & 1 == 1);
        for (key, action, codes, was_down) in &mut keys {
            let is_new_press = is_down(codes) && !*was_down;
            *was_down = is_down(codes);
            if is_new_press && modifiers.each_ref().map(is_down) == key.modifiers {
                presses.send(*action).ok()?;
            }
        }
        std::thread::sleep(POLLING_INTERVAL);
    }
}
