//! Makes a driver look other than it is, and changes the contexts that a program asks for.

use crate::core::call::Call;
use crate::core::{memory, process};
use crate::gl::tracker::StateQueries;
use alloc::vec::Vec;
use core::ffi::CStr;
use framelight_api::{Api, gl};
use framelight_wire::options::{FRAME_TERMINATOR, FRAME_TERMINATOR_EXTENSION, OVERRIDES_VARIABLE, Options};

/// These have the same values in GLX and in EGL.
const PROFILE_BITS: i32 = 3;
const MOST_ATTRIBUTES: usize = 256;

fn settings() -> impl Iterator<Item = (&'static str, &'static str)> {
    // SAFETY: the name is a C string, and so is the value if there is one.
    let text =
        unsafe { libc::getenv(OVERRIDES_VARIABLE.as_ptr()).as_ref().map(|start| CStr::from_ptr(start)) };
    let text =
        text.filter(|_| process::options().has(Options::OVERRIDES)).and_then(|text| text.to_str().ok());
    text.unwrap_or_default().split(' ').filter_map(|word| word.split_once('='))
}

/// What the program is told in place of the driver's strings. It may keep them for good.
pub struct Strings {
    /// Each ends in a NUL.
    extensions: Vec<&'static [u8]>,
    /// Where the context has them as one string.
    joined: Option<&'static [u8]>,
    version: (u8, &'static [u8]),
    /// The driver lacks `glFrameTerminatorGREMEDY`, and might raise an error for it.
    adds_terminator: bool,
}

impl Strings {
    pub fn new(gl: &StateQueries) -> Option<Self> {
        settings().find(|(name, _)| ["hide", "show", "add", "version"].contains(name))?;
        let is_shown = |extension: &Vec<u8>| {
            let last = |subject: &[u8]| {
                settings()
                    .filter(|(name, value)| ["hide", "show"].contains(name) && value.as_bytes() == subject)
                    .last()
            };
            last(extension).or_else(|| last(b"all")).is_none_or(|(name, _)| name == "show")
        };
        let mut shown: Vec<_> = gl.driver.extensions().into_iter().filter(is_shown).collect();
        let mut added = Vec::new();
        for (_, extension) in settings().filter(|(name, _)| *name == "add") {
            if !shown.iter().any(|known| known == extension.as_bytes()) {
                shown.push(extension.into());
                added.push(extension);
            }
        }
        let kept = |text: &[u8]| &*[text, b"\0"].concat().leak();

        let most =
            settings().filter(|(name, _)| *name == "version").find_map(|(_, value)| value.parse().ok());
        let version = gl.version.min(most.unwrap_or(u8::MAX));
        let mut text = gl.driver.string(gl::VERSION);
        let digits = text.iter_mut().filter(|byte| byte.is_ascii_digit());
        for (byte, digit) in digits.zip([version / 10, version % 10]) {
            *byte = b'0' + digit;
        }
        let is_core =
            gl.has(32, u8::MAX) && gl.number(gl::CONTEXT_PROFILE_MASK) & gl::CONTEXT_CORE_PROFILE_BIT != 0;
        Some(Self {
            joined: (!is_core || version < 30).then(|| kept(&shown.join(&b' '))),
            extensions: shown.iter().map(|name| kept(name)).collect(),
            version: (version, kept(&text)),
            adds_terminator: added.contains(&FRAME_TERMINATOR_EXTENSION),
        })
    }

    pub fn answer(&self, call: Call) -> Option<u64> {
        if self.adds_terminator && call.function.name == FRAME_TERMINATOR {
            return Some(0);
        }
        let number = match (call.function.name, *call.words.first()? as u32) {
            ("glGetString", gl::VERSION) => return Some(self.version.1.as_ptr() as u64),
            ("glGetString", gl::EXTENSIONS) => return Some(self.joined?.as_ptr() as u64),
            ("glGetStringi", gl::EXTENSIONS) => {
                return Some(
                    self.extensions.get(call.token(1) as usize).map_or(0, |name| name.as_ptr() as u64),
                );
            }
            ("glGetIntegerv", gl::NUM_EXTENSIONS) => self.extensions.len() as u32,
            ("glGetIntegerv", gl::MAJOR_VERSION) => u32::from(self.version.0 / 10),
            ("glGetIntegerv", gl::MINOR_VERSION) => u32::from(self.version.0 % 10),
            _ => return None,
        };
        // SAFETY: the program has asked for one integer there.
        unsafe { memory::overwrite(call.words[1], &number.to_le_bytes()) };
        Some(0)
    }
}

/// Makes the context itself, if the call asks for one by a list of attributes and that is to change.
pub fn create_context(call: Call, real: usize) -> Option<u64> {
    // The keys of the major, the minor, the flags and the profile, and the end of the list.
    let (keys, end) = match call.function.name {
        "glXCreateContextAttribsARB" => ([0x2091, 0x2092, 0x2094, 0x9126], 0),
        "eglCreateContext" => ([0x3098, 0x30fb, 0x30fc, 0x30fd], 0x3038),
        _ => return None,
    };
    let (&list, others) = call.words.split_last()?;
    let given = (0..MOST_ATTRIBUTES).map_while(|place| {
        Some([0, 1].map(|half| call.memory.element(list, 2 * place + half, 4).unwrap_or(0) as i32))
            .filter(|[key, _]| ![end, 0].contains(key))
    });
    let mut pairs: Vec<_> = given.collect();
    let mut is_changed = false;
    for (name, value) in settings().filter_map(|(name, value)| Some((name, value.parse::<i32>().ok()?))) {
        let Some(place) = ["major", "minor", "flag", "profile"]
            .iter()
            .position(|known| name.trim_start_matches("no-") == *known)
        else {
            continue;
        };
        let old = pairs.iter().find(|[key, _]| *key == keys[place]).map_or(0, |[_, old]| *old);
        let new = match name {
            "no-flag" | "no-profile" => old & !value,
            "flag" => old | value,
            // In EGL, OpenGL ES is no profile.
            "profile" if call.function.api == Api::Egl && value & PROFILE_BITS == 0 => continue,
            _ => value,
        };
        pairs.retain(|[key, _]| *key != keys[place]);
        if new != 0 {
            pairs.push([keys[place], new]);
        }
        is_changed = true;
    }
    if !is_changed {
        return None;
    }
    pairs.push([end; 2]);
    type Create = unsafe extern "C" fn(u64, u64, u64, u64, u64) -> u64;
    let mut words = [pairs.as_ptr() as u64; 5];
    words[..others.len()].copy_from_slice(others);
    // SAFETY: both take only integers and pointers, in registers, and the list is ended.
    Some(unsafe {
        core::mem::transmute::<usize, Create>(real)(words[0], words[1], words[2], words[3], words[4])
    })
}
