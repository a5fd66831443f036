//! The probe's table of functions, found once before `main`.

use std::ffi::{CString, c_char, c_void};
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

#[repr(C)]
pub struct Clock {
    pub user: *mut c_void,
    pub write: unsafe extern "C" fn(*mut c_void, *mut c_void, u32),
    pub read: unsafe extern "C" fn(*mut c_void, u64, u32, *mut u64) -> bool,
    pub now: unsafe extern "C" fn(*mut c_void) -> u64,
}

#[repr(C)]
pub struct Table {
    emit: unsafe extern "C" fn(&Tracepoint, *const [u64; 2]),
    pub(crate) frame: extern "C" fn(),
    pub(crate) push: extern "C" fn(*const u8, i64),
    pub(crate) pop: extern "C" fn(),
    pub(crate) queue_new: unsafe extern "C" fn(&Clock) -> *mut c_void,
    pub(crate) queue_poll: unsafe extern "C" fn(*mut c_void),
    pub(crate) queue_free: unsafe extern "C" fn(*mut c_void),
    pub(crate) buffer_new: unsafe extern "C" fn(&Clock) -> *mut c_void,
    pub(crate) buffer_begin: unsafe extern "C" fn(*mut c_void, *mut c_void, *const u8, i64),
    pub(crate) buffer_end: unsafe extern "C" fn(*mut c_void, *mut c_void),
    pub(crate) buffer_free: unsafe extern "C" fn(*mut c_void),
    pub(crate) submit: unsafe extern "C" fn(*mut c_void, *const c_void, u64),
    pub(crate) session_new: extern "C" fn(*const u8, i64) -> *mut c_void,
    pub(crate) begin_pass: unsafe extern "C" fn(*mut c_void),
    pub(crate) push_range: unsafe extern "C" fn(*mut c_void, *const u8, i64),
    pub(crate) pop_range: unsafe extern "C" fn(*mut c_void),
    pub(crate) end_pass: unsafe extern "C" fn(*mut c_void),
    pub(crate) is_ready: unsafe extern "C" fn(*mut c_void) -> bool,
    pub(crate) range_path: unsafe extern "C" fn(*mut c_void, usize) -> *const c_char,
    pub(crate) range_value:
        unsafe extern "C" fn(*mut c_void, usize, *const u8, i64, &mut f64) -> *const c_char,
    pub(crate) session_free: unsafe extern "C" fn(*mut c_void),
}

static TABLE: AtomicPtr<Table> = AtomicPtr::new(std::ptr::null_mut());

#[used]
#[unsafe(link_section = ".init_array")]
static FIND: extern "C" fn() = {
    extern "C" fn find() {
        // SAFETY: the name is a C string. The second call clears the error of a failed first.
        unsafe {
            TABLE.store(libc::dlsym(libc::RTLD_DEFAULT, c"framelight_sdk_v1".as_ptr()).cast(), Relaxed);
            libc::dlerror();
        }
    }
    find
};

#[inline]
pub fn table() -> Option<&'static Table> {
    // SAFETY: it is null or the probe's table, and the probe is never unloaded.
    unsafe { TABLE.load(Relaxed).as_ref() }
}

#[repr(C)]
pub struct Tracepoint {
    name: *const c_char,
    fields: *const c_char,
    state: AtomicU64,
    count: usize,
}

// SAFETY: the two strings are never changed or freed.
unsafe impl Send for Tracepoint {}
// SAFETY: the same.
unsafe impl Sync for Tracepoint {}

impl Tracepoint {
    /// Each field is a type and a name.
    pub fn new(name: &str, fields: &[(&str, &str)]) -> Self {
        let leaked = |text: String| CString::new(text).unwrap_or_default().into_raw().cast_const();
        let listed: String = fields.iter().map(|(kind, name)| format!("{kind} {name},")).collect();
        Self {
            count: listed.matches(',').count(),
            name: leaked(name.into()),
            fields: leaked(listed),
            state: AtomicU64::new(0),
        }
    }

    pub fn emit(&self, table: &Table, words: &[[u64; 2]]) {
        assert_eq!(words.len(), self.count);
        // SAFETY: there is a pair of words for each field, and the probe checks a text's address.
        unsafe { (table.emit)(self, words.as_ptr()) };
    }
}
