//! The program's own copy of GStreamer: its functions, and the public fields of its objects.

use crate::core::loader;
use crate::core::sys::Once;
use core::ffi::{CStr, c_char, c_int, c_uint, c_void};
use core::ptr::{null, null_mut};
use framelight_wire::pipeline::{ADDRESS_KEY, Load, Packet, Role};

type Type = usize;
pub type Pointer = *mut c_void;

pub const SEGMENT_EVENT: u32 = 0x460e;

/// How every element and pad begins.
#[repr(C)]
pub struct Object {
    class: *const Type,
    _private: [usize; 3],
    name: *const c_char,
    parent: Pointer,
    flags: u32,
}

impl Object {
    pub fn address(&self) -> u64 {
        core::ptr::from_ref(self) as u64
    }

    pub fn parent(&self) -> u64 {
        self.parent as u64
    }

    /// For an element. A bin has the flags of its children.
    pub fn role(&self) -> Role {
        const SINK: u32 = 1 << 5;
        const SOURCE: u32 = 1 << 6;
        match self.flags & (SINK | SOURCE) {
            SINK => Role::Sink,
            SOURCE => Role::Source,
            _ => Role::Filter,
        }
    }

    pub fn name(&self) -> &[u8] {
        // SAFETY: the name is null or a C string, and cannot change while the object has a parent.
        unsafe { text(self.name) }
    }
}

/// How an event and a message begin.
#[repr(C)]
pub struct Typed {
    _private: [usize; 8],
    pub kind: u32,
}

#[repr(C)]
pub struct Buffer {
    _private: [usize; 9],
    pts: u64,
}

impl Buffer {
    /// What most likely stays the same as it passes through an element.
    pub fn key(&self) -> u64 {
        match self.pts {
            u64::MAX => core::ptr::from_ref(self) as u64 >> 4 & 0xfff_ffff | ADDRESS_KEY,
            pts => pts,
        }
    }
}

/// How a segment begins.
#[repr(C)]
struct Segment {
    _flags_and_rates: [u64; 3],
    format: c_int,
    base: u64,
    offset: u64,
    start: u64,
}

#[repr(C)]
#[derive(Default)]
struct TypeQuery {
    _type_and_name: [usize; 2],
    class_bytes: c_uint,
    instance_bytes: c_uint,
}

/// # Safety
/// `text` is null, or a C string that lasts for `'a`.
unsafe fn text<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Library {
            $($name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Library {
            fn find() -> Option<Self> {
                Some(Self {$(
                    $name: {
                        let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).ok()?;
                        let address = loader::find_in(c"libgstreamer-1.0.so.0", name)?;
                        // SAFETY: it is the function of that name, whose type has been the same since 1.8.
                        unsafe { core::mem::transmute_copy(&address) }
                    },
                )*})
            }
        }
    };
}

functions! {
    g_free(*mut c_char);
    g_type_check_instance_is_a(&Object, Type) -> c_int;
    g_type_name(Type) -> *const c_char;
    g_type_query(Type, &mut TypeQuery);
    g_type_register_static_simple(Type, *const c_char, c_uint, Pointer, c_uint, extern "C" fn(Pointer), c_uint) -> Type;
    gst_bin_get_type() -> Type;
    gst_buffer_extract(&Buffer, usize, &mut [u8; 12], usize) -> usize;
    gst_buffer_get_size(&Buffer) -> usize;
    gst_buffer_list_get(Pointer, c_uint) -> *const Buffer;
    gst_buffer_list_length(Pointer) -> c_uint;
    gst_caps_to_string(Pointer) -> *mut c_char;
    gst_element_get_factory(&Object) -> *const Object;
    gst_event_parse_latency(&Typed, &mut u64);
    gst_event_parse_qos(&Typed, &mut c_int, Pointer, &mut i64, Pointer);
    gst_event_parse_segment(Pointer, &mut *const Segment);
    gst_ghost_pad_get_type() -> Type;
    gst_is_initialized() -> c_int;
    gst_message_parse_stream_status(&Typed, &mut c_int, &mut *const Object);
    gst_mini_object_unref(Pointer);
    gst_object_unref(*const Object);
    gst_pad_get_current_caps(&Object) -> Pointer;
    gst_pad_get_offset(*const Object) -> i64;
    gst_pad_get_peer(&Object) -> *const Object;
    gst_pad_get_sticky_event(&Object, u32, c_uint) -> Pointer;
    gst_proxy_pad_get_type() -> Type;
    gst_tracer_get_type() -> Type;
    gst_tracer_register(Pointer, *const c_char, Type) -> c_int;
    gst_tracing_register_hook(Pointer, *const c_char, *const ());
    gst_version(&mut c_uint, &mut c_uint, &mut c_uint, &mut c_uint);
}

static LIBRARY: Once<Library> = Once::new();

impl Library {
    /// `None` until GStreamer has begun to start.
    pub fn open() -> Option<&'static Self> {
        // SAFETY: it has no preconditions.
        LIBRARY.get_or_try(Self::find).filter(|library| unsafe { (library.gst_is_initialized)() } != 0)
    }

    #[inline]
    pub fn get() -> Option<&'static Self> {
        LIBRARY.get()
    }

    /// GStreamer calls `created` with the tracer, if `name` is in its list.
    pub fn register_tracer(&self, name: &CStr, created: extern "C" fn(Pointer)) -> Option<()> {
        let mut sizes = TypeQuery::default();
        // SAFETY: the new type adds nothing to its parent, and the names are C strings.
        unsafe {
            let parent = (self.gst_tracer_get_type)();
            (self.g_type_query)(parent, &mut sizes);
            let class = sizes.class_bytes;
            let instance = sizes.instance_bytes;
            let type_name = c"FramelightTracer".as_ptr();
            let own = (self.g_type_register_static_simple)(
                parent,
                type_name,
                class,
                null_mut(),
                instance,
                created,
                0,
            );
            (own != 0 && (self.gst_tracer_register)(null_mut(), name.as_ptr(), own) != 0).then_some(())
        }
    }

    pub fn minor_version(&self) -> u32 {
        let [mut major, mut minor, mut micro, mut nano] = [0; 4];
        // SAFETY: it only fills in the four.
        unsafe { (self.gst_version)(&mut major, &mut minor, &mut micro, &mut nano) };
        minor
    }

    /// # Safety
    /// This version has the hook, and `function` takes its arguments. A name that GStreamer does not
    /// know would subscribe to every hook.
    pub unsafe fn subscribe(&self, tracer: Pointer, hook: &CStr, function: *const ()) {
        // SAFETY: the caller's promise.
        unsafe { (self.gst_tracing_register_hook)(tracer, hook.as_ptr(), function) }
    }

    fn is_a(&self, object: &Object, kind: unsafe extern "C" fn() -> Type) -> bool {
        // SAFETY: the object is alive, and the function only returns a type.
        unsafe { (self.g_type_check_instance_is_a)(object, kind()) != 0 }
    }

    pub fn is_bin(&self, element: &Object) -> bool {
        self.is_a(element, self.gst_bin_get_type)
    }

    /// A ghost pad is a proxy pad too.
    pub fn is_proxy(&self, pad: &Object) -> bool {
        self.is_a(pad, self.gst_proxy_pad_get_type)
    }

    pub fn is_ghost(&self, pad: &Object) -> bool {
        self.is_a(pad, self.gst_ghost_pad_get_type)
    }

    pub fn factory_and_type(&self, element: &Object) -> [&[u8]; 2] {
        // SAFETY: a class begins with its type, and factories and the names of types are never freed.
        unsafe {
            let factory = (self.gst_element_get_factory)(element).as_ref();
            [factory.map_or(&[], Object::name), text((self.g_type_name)(*element.class))]
        }
    }

    #[inline]
    pub fn measure(&self, buffer: &Buffer) -> Load {
        // SAFETY: the buffer is alive.
        let bytes = unsafe { (self.gst_buffer_get_size)(buffer) } as u64;
        Load { buffers: 1, bytes, key: buffer.key(), packet: None }
    }

    /// For a buffer of RTP, which is always in ordinary memory.
    #[inline(never)]
    pub fn packet(&self, buffer: &Buffer) -> Option<Packet> {
        let mut header = [0; 12];
        // SAFETY: the buffer is alive, and no more is asked for than the header has room for.
        let copied = unsafe { (self.gst_buffer_extract)(buffer, 0, &mut header, size_of::<[u8; 12]>()) };
        if copied == header.len() { Packet::from_header(header) } else { None }
    }

    /// # Safety
    /// `list` is a list of buffers.
    pub unsafe fn first_packet(&self, list: Pointer) -> Option<Packet> {
        // SAFETY: the caller's promise, and an empty list is not indexed.
        unsafe {
            if (self.gst_buffer_list_length)(list) == 0 {
                return None;
            }
            self.packet((self.gst_buffer_list_get)(list, 0).as_ref()?)
        }
    }

    /// # Safety
    /// `list` is a list of buffers.
    pub unsafe fn measure_list(&self, list: Pointer) -> Load {
        // SAFETY: the caller's promise, and each index is within the list.
        let buffers = unsafe {
            (0..(self.gst_buffer_list_length)(list))
                .filter_map(|index| (self.gst_buffer_list_get)(list, index).as_ref())
        };
        let sum =
            |all: Load, one: Load| Load { buffers: all.buffers + 1, bytes: all.bytes + one.bytes, ..all };
        buffers.map(|buffer| self.measure(buffer)).reduce(sum).unwrap_or_default()
    }

    /// The pad's lock must be free, as it is round a push.
    pub fn with_caps(&self, pad: &Object, look: impl FnOnce(&[u8])) {
        // SAFETY: the caps and their text are this function's own until it frees them.
        unsafe {
            let caps = (self.gst_pad_get_current_caps)(pad);
            if !caps.is_null() {
                let described = (self.gst_caps_to_string)(caps);
                look(text(described));
                (self.g_free)(described);
                (self.gst_mini_object_unref)(caps);
            }
        }
    }

    /// What turns the timestamps that a pad sends into its peer's running time, at the normal rate of play.
    /// The pad's lock must be free.
    pub fn time_shift_ns(&self, pad: &Object) -> i64 {
        const TIME: c_int = 3;
        // SAFETY: the event, its segment and the peer are held until they are released here.
        unsafe {
            let mut shift_ns = (self.gst_pad_get_offset)(pad);
            let peer = (self.gst_pad_get_peer)(pad);
            if !peer.is_null() {
                shift_ns = shift_ns.wrapping_add((self.gst_pad_get_offset)(peer));
                (self.gst_object_unref)(peer);
            }
            let event = (self.gst_pad_get_sticky_event)(pad, SEGMENT_EVENT, 0);
            if !event.is_null() {
                let mut segment = null();
                (self.gst_event_parse_segment)(event, &mut segment);
                if let Some(&Segment { format: TIME, base, offset, start, .. }) = segment.as_ref() {
                    shift_ns = shift_ns.wrapping_add_unsigned(base.wrapping_sub(start).wrapping_sub(offset));
                }
                (self.gst_mini_object_unref)(event);
            }
            shift_ns
        }
    }

    /// For a latency event.
    pub fn latency_ns(&self, event: &Typed) -> u64 {
        let mut latency_ns = 0;
        // SAFETY: the event is alive.
        unsafe { (self.gst_event_parse_latency)(event, &mut latency_ns) };
        latency_ns
    }

    /// For a quality-of-service event. One that throttles has an interval in the place of the lateness.
    pub fn lateness_ns(&self, event: &Typed) -> u64 {
        const THROTTLE: c_int = 2;
        let mut kind = 0;
        let mut lateness = 0;
        // SAFETY: the event is alive, and results that are not wanted may be null.
        unsafe { (self.gst_event_parse_qos)(event, &mut kind, null_mut(), &mut lateness, null_mut()) };
        if kind == THROTTLE { 0 } else { lateness.max(0) as u64 }
    }

    /// For a stream-status message: what happened, and the element whose task it is.
    pub fn stream_status(&self, message: &Typed) -> (c_int, u64) {
        let mut status = 0;
        let mut owner = null();
        // SAFETY: the message is alive.
        unsafe { (self.gst_message_parse_stream_status)(message, &mut status, &mut owner) };
        (status, owner as u64)
    }
}
