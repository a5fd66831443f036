//! Calls of GL, EGL and GLX that need more than their scalars: attachments and hooks.

use crate::memory::Span;
use crate::stream::Pieces;
use crate::sys::{KeepErrno, Lock};
use crate::thread::{self, Thread};
use crate::{attachments, loader, routes};
use core::ffi::{CStr, c_char, c_int};
use framelight_api::{Api, FUNCTIONS, Hook, Kind, gl};
use framelight_wire::record::{Directness, tag};

const LONGEST_NAME: usize = 256;

/// The contexts most lately described. Describing one again does no harm.
static DESCRIBED: Lock<[u64; 64]> = Lock::new([0; 64]);

fn put_scalar(out: &mut Pieces, kind: Kind, word: u64) {
    // Constant lengths keep these as single moves.
    match kind {
        Kind::Value(value) if value.scalar.bytes() == 1 => out.put(&[word as u8]),
        Kind::Value(value) if value.scalar.bytes() == 2 => out.put(&(word as u16).to_le_bytes()),
        Kind::Value(value) if value.scalar.bytes() == 4 => out.put(&(word as u32).to_le_bytes()),
        _ => out.put(&word.to_le_bytes()),
    }
}

/// Returns whether the entry was recorded.
#[inline(never)]
pub fn enter(thread: Thread, number: usize, words: &[u64]) -> bool {
    let function = &FUNCTIONS[number];
    let ticks = thread.now();
    thread.account_for(ticks);
    if let Hook::Present { surface } = function.hook {
        let surface = surface.map_or(0, |position| words[usize::from(position)]);
        thread.record(tag::PRESENT, Some(ticks), |out| out.put(&surface.to_le_bytes()));
    }
    let params = || function.params.iter().zip(words);
    let entered = thread.record(number as u16, None, |out| {
        params().for_each(|(param, &word)| put_scalar(out, param.kind, word));
        // A page that was readable may have been unmapped since. Even then the call is on record.
        out.flush();
        for (param, &word) in params().filter(|(param, _)| !param.kind.is_output()) {
            attachments::write(out, param.kind, word, words);
        }
    });
    entered.is_some()
}

/// Returns the result to give the program.
#[inline(never)]
pub fn leave(thread: Thread, number: usize, real: usize, words: &[u64], result: u64) -> u64 {
    let ticks = thread.now();
    let function = &FUNCTIONS[number];
    thread.record(tag::LEAVE, Some(ticks), |out| {
        if let Some(kind) = function.result {
            put_scalar(out, kind, result);
            attachments::write(out, kind, result, words);
        }
        for (param, &word) in function.params.iter().zip(words).filter(|(param, _)| param.kind.is_output()) {
            attachments::write(out, param.kind, word, words);
        }
    });
    thread.account_for(if matches!(function.hook, Hook::Present { .. }) { u64::MAX } else { ticks });

    match function.hook {
        Hook::GetProcAddress if result != 0 => return wrap_by_name(words[0], result as usize) as u64,
        Hook::MakeCurrent { context } if result != 0 && is_new(words[usize::from(context)]) => {
            describe_context(thread, function.api, real, words[0], words[usize::from(context)]);
        }
        Hook::DestroyContext { context } => DESCRIBED.with(|described| {
            described
                .iter_mut()
                .filter(|known| **known == words[usize::from(context)])
                .for_each(|known| *known = 0);
        }),
        _ => {}
    }
    result
}

fn wrap_by_name(name: u64, real: usize) -> usize {
    let Some(span) = Span::string(name, LONGEST_NAME) else { return real };
    let mut name = [0; LONGEST_NAME];
    // SAFETY: the span has at most `LONGEST_NAME` bytes.
    unsafe { span.copy_to(name.as_mut_ptr()) };
    let name = &name[..span.len()];
    match framelight_api::find(name) {
        Some(function) => routes::wrap(function, real),
        None => {
            thread::note_unrecorded(name);
            real
        }
    }
}

fn is_new(context: u64) -> bool {
    context != 0
        && DESCRIBED.with(|described| {
            let is_new = !described.contains(&context);
            if is_new {
                described.rotate_right(1);
                described[0] = context;
            }
            is_new
        })
}

/// # Safety
/// Only in the child of a fork.
pub unsafe fn forget_contexts() {
    // SAFETY: the caller's promise.
    unsafe { DESCRIBED.take_over(|described| described.fill(0)) };
}

/// Asks a context that has just become current what it is. None of these queries can raise an error.
fn describe_context(thread: Thread, api: Api, make_current: usize, display: u64, context: u64) {
    type GetProcAddress = unsafe extern "C" fn(*const c_char) -> usize;
    type GetString = unsafe extern "C" fn(u32) -> u64;
    type IsDirect = unsafe extern "C" fn(u64, u64) -> c_int;

    let _errno = KeepErrno::new();
    let getter = if api == Api::Glx { c"glXGetProcAddressARB" } else { c"eglGetProcAddress" };
    let Some(getter) =
        loader::find_beside(make_current, getter).or_else(|| loader::find_linked(getter.to_str().ok()?))
    else {
        return;
    };
    // SAFETY: each address is the function of that name, or 0, and the context is current.
    let (strings, directness) = unsafe {
        let find = |name: &CStr| core::mem::transmute::<usize, GetProcAddress>(getter)(name.as_ptr());
        let get_string = core::mem::transmute::<usize, Option<GetString>>(find(c"glGetString"));
        let is_direct =
            (api == Api::Glx).then(|| core::mem::transmute::<usize, Option<IsDirect>>(find(c"glXIsDirect")));
        let directness = match is_direct.flatten().map(|is_direct| is_direct(display, context)) {
            None => Directness::Unknown,
            Some(0) => Directness::Indirect,
            Some(_) => Directness::Direct,
        };
        (
            [gl::VENDOR, gl::RENDERER, gl::VERSION].map(|name| get_string.map_or(0, |get| get(name))),
            directness,
        )
    };
    thread.record(tag::CONTEXT, None, |out| {
        out.put(&context.to_le_bytes());
        out.put(&[directness as u8]);
        out.put(api.name().as_bytes());
        for address in strings {
            out.put(&[0]);
            out.put_span(Span::string(address, LONGEST_NAME).unwrap_or(Span::of(&[])));
        }
    });
}
