//! The tracer's hooks. Each gets the tracer and a time of GStreamer's own first, and needs neither.

use super::library::{Buffer, Library, Object, Pointer, SEGMENT_EVENT, Typed};
use super::{HAS_ELEMENTS, IS_HOOKED, note, note_with_text, pausing, seen_pads};
use crate::core::process;
use crate::core::sys::KeepErrno;
use core::ffi::{CStr, c_int};
use core::sync::atomic::Ordering::Relaxed;
use framelight_wire::pipeline::{EventKind, Load, Mark, Packet, PadKind, Role, Span};
const LONGEST_CAPS: usize = 1024;

/// Defines each hook beside its name, so that the two cannot drift apart.
macro_rules! hooks {
    ($library:ident; $($name:literal $(since $minor:literal)? ($($argument:ident: $type:ty),*) $body:block)*) => {
        pub extern "C" fn subscribe(tracer: Pointer) {
            let Some(library) = Library::get() else { return };
            IS_HOOKED.store(true, Relaxed);
            $({
                extern "C" fn hook(_: Pointer, _: u64, $($argument: $type),*) {
                    let Some($library) = Library::get() else { return };
                    let _ = $library;
                    $body
                }
                let name: &CStr = $name;
                if true $(&& library.minor_version() >= $minor)? {
                    // SAFETY: the arguments are the first of those that GStreamer gives this hook.
                    unsafe { library.subscribe(tracer, name, hook as *const ()) };
                }
            })*
        }
    };
}

hooks! {
    library;
    c"pad-push-pre" (pad: &Object, buffer: &Buffer) {
        push(library, pad, library.measure(buffer), || library.packet(buffer))
    }
    c"pad-push-post" (pad: u64, flow: c_int) { end_push(pad, flow) }
    c"pad-push-list-pre" (pad: &Object, list: Pointer) {
        // SAFETY: this hook's argument is a list.
        push(library, pad, unsafe { library.measure_list(list) }, || {
            // SAFETY: the same.
            unsafe { library.first_packet(list) }
        })
    }
    c"pad-push-list-post" (pad: u64, flow: c_int) { end_push(pad, flow) }
    c"pad-pull-range-pre" (pad: u64) { note(Mark::Pull, pad) }
    c"pad-pull-range-post" (pad: u64, buffer: *const Buffer, flow: c_int) {
        // SAFETY: a pull that succeeded has a buffer, which is its caller's.
        let pulled = if flow == 0 { unsafe { buffer.as_ref() } } else { None };
        note(Mark::Pulled(pulled.map_or(Load::default(), |buffer| library.measure(buffer))), pad)
    }
    c"pad-push-event-pre" (pad: u64, sent: &Typed) { send_event(library, pad, sent) }
    c"pad-push-event-post" (pad: u64) { leave(Span::Event, pad) }
    c"pad-query-pre" (pad: u64) { note(Mark::PadQuery, pad) }
    c"pad-query-post" (pad: u64) { leave(Span::PadQuery, pad) }
    c"element-query-pre" (element: u64) { note(Mark::ElementQuery, element) }
    c"element-query-post" (element: u64) { leave(Span::ElementQuery, element) }
    c"element-change-state-pre" (element: &Object) {
        describe_element(library, element, element.parent());
        note(Mark::StateChange, element.address())
    }
    c"element-change-state-post" (element: u64, _transition: c_int, result: c_int) {
        const NO_PREROLL: c_int = 3;
        if result == NO_PREROLL {
            note(Mark::Live, element);
        }
        leave(Span::StateChange, element)
    }
    c"element-post-message-pre" (element: u64, message: &Message) { post_message(library, element, message) }
    c"element-add-pad" (element: u64, pad: &Object) { describe_pad(library, pad, element) }
    c"bin-add-pre" (bin: &Object, element: &Object) {
        describe_element(library, bin, bin.parent());
        if element.parent() == 0 {
            describe_element(library, element, bin.address());
        }
    }
    c"pad-link-pre" (source: &Object, sink: &Object) {
        describe_pad(library, source, source.parent());
        describe_pad(library, sink, sink.parent());
        note(Mark::Linking { sink: sink.address() }, source.address())
    }
    c"pad-link-post" (source: u64, sink: u64, result: c_int) {
        const WAS_LINKED: c_int = -2;
        if result != WAS_LINKED {
            note(if result == 0 { Mark::Linked { sink } } else { Mark::Unlinked { sink } }, source)
        }
    }
    c"pad-unlink-post" (source: u64, sink: u64, succeeded: c_int) {
        if succeeded != 0 {
            note(Mark::Unlinked { sink }, source)
        }
    }
    c"object-destroyed" since 10 (object: u64) {
        if HAS_ELEMENTS.load(Relaxed) {
            seen_pads::remove(object);
            note(Mark::Destroyed, object)
        }
    }
}

#[inline(always)]
fn leave(span: Span, object: u64) {
    note(Mark::Leave(span), object);
}

#[inline(always)]
fn push(library: &Library, pad: &Object, mut load: Load, packet: impl FnOnce() -> Option<Packet>) {
    if process::is_paused() {
        return pausing::enter(pad.address());
    }
    if seen_pads::carries_rtp(pad.address(), || describe_stream(library, pad)) {
        load.packet = packet();
    }
    note(Mark::Push(load), pad.address());
}

#[inline(always)]
fn end_push(pad: u64, flow: c_int) {
    const NOT_LINKED: c_int = -1;
    note(Mark::Pushed { was_unlinked: flow == NOT_LINKED }, pad);
}

/// Notes what a pad now sends, and returns whether that is RTP.
#[cold]
fn describe_stream(library: &Library, pad: &Object) -> bool {
    let _errno = KeepErrno::new();
    let mut is_rtp = false;
    library.with_caps(pad, |caps| {
        is_rtp = caps.split(|&byte| byte == b',').next() == Some(b"application/x-rtp");
        note_with_text(Mark::Caps, pad.address(), &[&caps[..caps.len().min(LONGEST_CAPS)]]);
    });
    note(Mark::Segment { shift_ns: library.time_shift_ns(pad) }, pad.address());
    is_rtp
}

fn send_event(library: &Library, pad: u64, sent: &Typed) {
    const CAPS: u32 = 0x320e;
    const END_OF_STREAM: u32 = 0x6e0e;
    const FLUSH_STOP: u32 = 0x1407;
    const LATENCY: u32 = 0xdc01;
    const QOS: u32 = 0xbe01;
    let (kind, ns) = match sent.kind {
        END_OF_STREAM => (EventKind::EndOfStream, 0),
        FLUSH_STOP => (EventKind::Flush, 0),
        LATENCY => (EventKind::Latency, library.latency_ns(sent)),
        QOS => (EventKind::Quality, library.lateness_ns(sent)),
        _ => (EventKind::Other, 0),
    };
    if sent.kind == CAPS || sent.kind == SEGMENT_EVENT {
        seen_pads::remove(pad);
    }
    note(Mark::Event { kind, ns }, pad);
}

#[repr(C)]
struct Message {
    typed: Typed,
    _time: u64,
    source: u64,
}

/// Every bin on the way up posts a message again, so only its first element counts.
fn post_message(library: &Library, element: u64, message: &Message) {
    const STREAM_STATUS: u32 = 0x2000;
    const QOS: u32 = 0x100_0000;
    const ENTER: c_int = 1;
    const LEAVE: c_int = 2;
    match message.typed.kind {
        STREAM_STATUS => match library.stream_status(&message.typed) {
            (ENTER, owner) if owner == element => note(Mark::Task, element),
            (LEAVE, owner) if owner == element => leave(Span::Task, element),
            _ => {}
        },
        QOS if message.source == element => note(Mark::Dropped, element),
        _ => {}
    }
}

fn describe_element(library: &Library, element: &Object, bin: u64) {
    HAS_ELEMENTS.store(true, Relaxed);
    let [factory, kind] = library.factory_and_type(element);
    let is_bin = library.is_bin(element);
    let mark = Mark::Element { bin, is_bin, role: if is_bin { Role::Filter } else { element.role() } };
    note_with_text(mark, element.address(), &[element.name(), &[0], factory, &[0], kind]);
}

fn describe_pad(library: &Library, described: &Object, parent: u64) {
    HAS_ELEMENTS.store(true, Relaxed);
    let kind = match (library.is_ghost(described), library.is_proxy(described)) {
        (true, _) => PadKind::Ghost,
        (false, true) => PadKind::Proxy,
        (false, false) => PadKind::Real,
    };
    note_with_text(Mark::Pad { parent, kind }, described.address(), &[described.name()]);
}
