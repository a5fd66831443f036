//! Reads the X events that matter, as libxcb lays them out: 32 bytes, a sequence number of its own, and then
//! the rest of a generic event.
//!
//! An extension's number differs from server to server, and asking for it would be a request. Only XInput 2
//! and Present send generic events, and theirs differ in type and length.

use crate::display::input;
use framelight_wire::display::InputKind;

pub const FIXED_BYTES: usize = 36;
const GENERIC_EVENT: u8 = 35;
/// Marks an event that another client sent.
const SENT: u8 = 0x80;

const KEY_PRESS: u16 = 2;
const BUTTON_PRESS: u16 = 4;
const MOTION: u16 = 6;
const RAW_MOTION: u16 = 17;
const TOUCH_BEGIN: u16 = 18;
const TOUCH_UPDATE: u16 = 19;
/// The size of XInput 2's `XIDeviceEvent`, without the masks that follow it.
const DEVICE_EVENT_BYTES: usize = 84;

const COMPLETE_NOTIFY: u16 = 1;
const COMPLETE_NOTIFY_BYTES: usize = 44;
const COMPLETE_KIND_PIXMAP: u8 = 0;
const COMPLETE_MODE_SKIP: u8 = 2;

/// Present's `CompleteNotify` for a pixmap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completion {
    pub window: u32,
    pub serial: u32,
    pub was_skipped: bool,
    pub monotonic_ns: u64,
    /// The display's count of refreshes.
    pub msc: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Input(input::Event),
    Completion(Completion),
}

fn field<const N: usize>(event: &[u8], offset: usize) -> Option<[u8; N]> {
    event.get(offset..)?.first_chunk().copied()
}

fn u16_at(event: &[u8], offset: usize) -> Option<u16> {
    field(event, offset).map(u16::from_le_bytes)
}

fn u32_at(event: &[u8], offset: usize) -> Option<u32> {
    field(event, offset).map(u32::from_le_bytes)
}

fn u64_at(event: &[u8], offset: usize) -> Option<u64> {
    field(event, offset).map(u64::from_le_bytes)
}

/// The size of the event that begins with these bytes.
pub fn size(start: &[u8; FIXED_BYTES]) -> usize {
    let words = if start[0] == GENERIC_EVENT { u32_at(start, 4).unwrap_or(0) } else { 0 };
    FIXED_BYTES + 4 * words as usize
}

pub fn parse(event: &[u8]) -> Option<Event> {
    let code = *event.first()?;
    if code != GENERIC_EVENT {
        return core_input(event, code & !SENT).map(Event::Input);
    }
    match u16_at(event, 8)? {
        COMPLETE_NOTIFY => completion(event).map(Event::Completion),
        event_type => extended_input(event, event_type).map(Event::Input),
    }
}

/// A wheel is buttons 4 to 7.
fn button_kind(button: u32) -> InputKind {
    if (4..=7).contains(&button) { InputKind::Scroll } else { InputKind::Button }
}

/// The first two valuators are the position. A device scrolls by its others.
fn motion_kind(valuators: Option<u32>) -> InputKind {
    match valuators {
        Some(mask) if mask != 0 && mask & 0b11 == 0 => InputKind::Scroll,
        _ => InputKind::Motion,
    }
}

fn core_input(event: &[u8], code: u8) -> Option<input::Event> {
    let kind = match code.into() {
        KEY_PRESS => InputKind::Key,
        BUTTON_PRESS => button_kind((*event.get(1)?).into()),
        MOTION => InputKind::Motion,
        _ => return None,
    };
    Some(input::Event { kind, time_ms: u32_at(event, 4)?, route: 0 })
}

fn extended_input(event: &[u8], event_type: u16) -> Option<input::Event> {
    let kind = match event_type {
        RAW_MOTION => motion_kind(u32_at(event, FIXED_BYTES)),
        _ if event.len() < DEVICE_EVENT_BYTES => return None,
        KEY_PRESS => InputKind::Key,
        BUTTON_PRESS => button_kind(u32_at(event, 16)?),
        MOTION => {
            let button_words = usize::from(u16_at(event, 52)?);
            motion_kind(u32_at(event, DEVICE_EVENT_BYTES + 4 * button_words))
        }
        TOUCH_BEGIN => InputKind::Touch,
        TOUCH_UPDATE => InputKind::Motion,
        _ => return None,
    };
    // The server's emulated copies have another type, and a master device's have another device.
    let device = u16_at(event, 10)?;
    let route = usize::from(event_type) << 16 | usize::from(device);
    Some(input::Event { kind, time_ms: u32_at(event, 12)?, route })
}

fn completion(event: &[u8]) -> Option<Completion> {
    let [kind, mode] = field(event, 10)?;
    if event.len() != COMPLETE_NOTIFY_BYTES || kind != COMPLETE_KIND_PIXMAP {
        return None;
    }
    Some(Completion {
        window: u32_at(event, 16)?,
        serial: u32_at(event, 20)?,
        was_skipped: mode == COMPLETE_MODE_SKIP,
        monotonic_ns: u64_at(event, 24)?.checked_mul(1000)?,
        msc: u64_at(event, 36)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn generic(event_type: u16, words: u8, fields: &[(usize, u8)]) -> Vec<u8> {
        let mut event = vec![0; FIXED_BYTES + 4 * usize::from(words)];
        for &(offset, byte) in [(0, GENERIC_EVENT), (4, words), (8, event_type as u8)].iter().chain(fields) {
            event[offset] = byte;
        }
        assert_eq!(size(event.first_chunk().unwrap()), event.len());
        event
    }

    fn kind_of(event: &[u8]) -> Option<InputKind> {
        let Event::Input(input) = parse(event)? else { return None };
        Some(input.kind)
    }

    #[test]
    fn presents_idle_notice_is_not_the_key_press_of_the_same_type() {
        assert_eq!(kind_of(&generic(2, 0, &[])), None);
        assert_eq!(kind_of(&generic(2, 12, &[])), Some(InputKind::Key));
    }

    #[test]
    fn wheels_and_motions_without_a_position_are_scrolls() {
        assert_eq!(kind_of(&generic(BUTTON_PRESS, 12, &[(16, 5)])), Some(InputKind::Scroll));
        assert_eq!(kind_of(&generic(BUTTON_PRESS, 12, &[(16, 8)])), Some(InputKind::Button));
        assert_eq!(kind_of(&generic(MOTION, 16, &[(52, 1), (88, 0b1000)])), Some(InputKind::Scroll));
        assert_eq!(kind_of(&generic(MOTION, 16, &[(52, 1), (88, 0b1001)])), Some(InputKind::Motion));
    }

    #[test]
    fn an_event_of_any_type_and_length_is_read_within_its_bounds() {
        for event_type in 0..40 {
            for words in 0..20 {
                let mut event = generic(event_type, words, &[]);
                event[10..].fill(0xff);
                let is_device_event = words >= 12 && [2, 4, 6, 18, 19].contains(&event_type);
                assert_eq!(parse(&event).is_some(), is_device_event || event_type == RAW_MOTION);
            }
        }
    }
}
