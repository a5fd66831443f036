//! The driver's debug output. The probe takes it over, and the program still has its own: its switches
//! and its callback are kept here, and it is passed what it would have heard.

use crate::core::call::Call;
use crate::core::guard;
use crate::core::marks::remark;
use crate::core::memory::{self, Memory};
use crate::core::sys::KeepErrno;
use crate::core::thread::with_thread;
use crate::gl::tracker::StateQueries;
use alloc::boxed::Box;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use framelight_api::{Api, Kind, Scalar, gl};
use framelight_wire::remark::{LONGEST_TEXT, Observation};

type Callback = unsafe extern "C" fn(u32, u32, u32, u32, i32, u64, u64);
type Install = unsafe extern "C" fn(Option<Callback>, u64);

/// How drivers begin the message about an error.
const ERRORS: [(&[u8], u32); 4] = [
    (b"GL_INVALID_ENUM", gl::INVALID_ENUM),
    (b"GL_INVALID_VALUE", gl::INVALID_VALUE),
    (b"GL_INVALID_OPERATION", gl::INVALID_OPERATION),
    (b"GL_INVALID_FRAMEBUFFER_OPERATION", gl::INVALID_FRAMEBUFFER_OPERATION),
];

/// It is never freed, since a driver's thread may call late.
pub struct Listener {
    install: Install,
    is_muted: AtomicBool,
    /// The code of the last error that was spoken of.
    error: AtomicU32,
    /// These four are the program's.
    is_enabled: AtomicBool,
    is_synchronous: AtomicBool,
    callback: AtomicU64,
    user: AtomicU64,
}

unsafe extern "C" fn hear(
    source: u32,
    kind: u32,
    id: u32,
    severity: u32,
    length: i32,
    text: u64,
    listener: u64,
) {
    // SAFETY: it is the pointer that was installed with this function.
    let listener = unsafe { &*(listener as *const Listener) };
    // After a failure nothing would unmute it, and the program must still hear its messages.
    if listener.is_muted.load(Relaxed) && !guard::has_failed() {
        return;
    }
    let is_the_drivers = ![gl::DEBUG_SOURCE_APPLICATION, gl::DEBUG_SOURCE_THIRD_PARTY].contains(&source);
    // SAFETY: the driver has just passed the message.
    if is_the_drivers && let Some(words) = unsafe { Memory::cached() }.string(text, LONGEST_TEXT) {
        let _errno = KeepErrno::new();
        // SAFETY: the message lasts through this call.
        let words = unsafe { words.as_slice() };
        if kind == gl::DEBUG_TYPE_ERROR
            && let Some(&(_, code)) = ERRORS.iter().find(|(start, _)| words.starts_with(start))
        {
            listener.error.store(code, Relaxed);
        }
        with_thread(|thread| remark(thread, Observation::Message { source, kind, severity, id }, words));
    }
    if let (callback @ 1.., true) = (listener.callback.load(Relaxed), listener.is_enabled.load(Relaxed)) {
        // SAFETY: the program gave it as a callback, with that pointer of its own.
        unsafe {
            core::mem::transmute::<u64, Callback>(callback)(
                source,
                kind,
                id,
                severity,
                length,
                text,
                listener.user.load(Relaxed),
            )
        };
    }
}

impl Listener {
    pub fn open(gl: &StateQueries) -> Option<&'static Self> {
        let name = if gl.is_es && gl.version < 32 {
            c"glDebugMessageCallbackKHR"
        } else {
            c"glDebugMessageCallback"
        };
        if !gl.has(43, 32) && !gl.driver.has_extension("GL_KHR_debug") {
            return None;
        }
        let listener = Box::leak(Box::new(Self {
            // SAFETY: that is its type.
            install: unsafe { gl.driver.function(name) }?,
            is_muted: AtomicBool::new(true),
            error: AtomicU32::new(0),
            is_enabled: AtomicBool::new(gl.is_enabled(gl::DEBUG_OUTPUT)),
            is_synchronous: AtomicBool::new(false),
            callback: AtomicU64::new(0),
            user: AtomicU64::new(0),
        }));
        listener.listen(true);
        gl.glEnable(gl::DEBUG_OUTPUT);
        gl.glEnable(gl::DEBUG_OUTPUT_SYNCHRONOUS);
        Some(listener)
    }

    fn listen(&self, listens: bool) {
        // SAFETY: the context is current, and the listener is never freed.
        unsafe { (self.install)(listens.then_some(hear), core::ptr::from_ref(self) as u64) }
    }

    pub fn mute(&self, is_muted: bool) {
        self.is_muted.store(is_muted, Relaxed);
    }

    pub fn has_error(&self) -> bool {
        self.error.load(Relaxed) != 0
    }

    pub fn take_error(&self) -> Option<u32> {
        self.has_error().then(|| self.error.swap(0, Relaxed))
    }

    fn switch(&self, call: Call) -> Option<&AtomicBool> {
        match *call.words.first().filter(|_| call.function.api == Api::Gl)? as u32 {
            gl::DEBUG_OUTPUT => Some(&self.is_enabled),
            gl::DEBUG_OUTPUT_SYNCHRONOUS => Some(&self.is_synchronous),
            _ => None,
        }
    }

    /// The result to give the program, if the call only concerns its side.
    pub fn instead(&self, call: Call) -> Option<u64> {
        let name = call.function.name;
        let switch = self.switch(call);
        let answer = match (name, switch) {
            ("glEnable" | "glDisable", Some(switch)) => {
                switch.store(name == "glEnable", Relaxed);
                Some(0)
            }
            ("glIsEnabled", Some(switch)) => return Some(switch.load(Relaxed).into()),
            _ if call.function.stem() == "glDebugMessageCallback" => {
                self.callback.store(call.words[0], Relaxed);
                self.user.store(call.words[1], Relaxed);
                Some(0)
            }
            _ if call.function.effects().is_debug_output => None,
            _ if name == "glGetIntegerv" && call.token(0) == gl::DEBUG_LOGGED_MESSAGES => None,
            _ => return None,
        };
        // With no callback the program may be reading the log, which fills only while nobody listens.
        self.listen(!self.is_enabled.load(Relaxed) || self.callback.load(Relaxed) != 0);
        answer
    }

    /// Corrects an answer about the debug output.
    pub fn after(&self, call: Call) {
        let (&[asked, address], true) = (call.words, call.function.effects().is_getter) else { return };
        let (word, kind) = match (asked as u32, call.function.params[1].kind) {
            (gl::DEBUG_CALLBACK_FUNCTION, _) if call.function.stem() == "glGetPointerv" => {
                (self.callback.load(Relaxed), Scalar::U64)
            }
            (gl::DEBUG_CALLBACK_USER_PARAM, _) if call.function.stem() == "glGetPointerv" => {
                (self.user.load(Relaxed), Scalar::U64)
            }
            (_, Kind::Out(element, _)) if self.switch(call).is_some_and(|switch| !switch.load(Relaxed)) => {
                (0, element.scalar)
            }
            _ => return,
        };
        // SAFETY: the driver has just written a value of that size there.
        unsafe { memory::overwrite(address, &word.to_le_bytes()[..kind.bytes()]) };
    }
}
