//! Measures OpenGL ranges in as many passes as their metrics need.
//!
//! ```
//! let mut session = framelight_sdk::passes::Session::new("gpu.time,gpu.vertices");
//! while !session.is_ready() {
//!     session.begin_pass();
//!     session.push_range("shadows");
//!     // Draw the same in each pass.
//!     session.pop_range();
//!     session.end_pass();
//! }
//! for (range, path) in session.paths().iter().enumerate() {
//!     println!("{path}: {:?}", session.value(range, "gpu.vertices"));
//! }
//! ```

use crate::table::{Table, table};
use std::ffi::{CStr, c_char, c_void};

/// It belongs to the context that is current when it is made.
///
/// Invariant: the pointer is the probe's live object, owned by this value.
pub struct Session(Option<(&'static Table, *mut c_void)>);

/// # Safety
/// It is null or a C string.
unsafe fn owned(text: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into())
}

impl Session {
    /// `metrics` has commas between its names.
    pub fn new(metrics: &str) -> Self {
        Self(table().map(|table| (table, (table.session_new)(metrics.as_ptr(), metrics.len() as i64))))
    }

    fn call(&mut self, pick: fn(&Table) -> unsafe extern "C" fn(*mut c_void)) {
        if let Some((table, session)) = self.0 {
            // SAFETY: by the invariant.
            unsafe { pick(table)(session) };
        }
    }

    pub fn begin_pass(&mut self) {
        self.call(|table| table.begin_pass);
    }

    pub fn push_range(&mut self, name: &str) {
        if let Some((table, session)) = self.0 {
            // SAFETY: by the invariant.
            unsafe { (table.push_range)(session, name.as_ptr(), name.len() as i64) };
        }
    }

    pub fn pop_range(&mut self) {
        self.call(|table| table.pop_range);
    }

    /// Waits for the GPU, and reads the pass's counters.
    pub fn end_pass(&mut self) {
        self.call(|table| table.end_pass);
    }

    /// Whether every pass has run. It is true from the start when nothing is being recorded.
    pub fn is_ready(&self) -> bool {
        // SAFETY: by the invariant.
        self.0.is_none_or(|(table, session)| unsafe { (table.is_ready)(session) })
    }

    /// The ranges' paths, in the order in which they were pushed.
    pub fn paths(&self) -> Vec<String> {
        (0..)
            .map_while(|range| {
                // SAFETY: by the invariant, and it gives null past the last.
                self.0.and_then(|(table, session)| unsafe { owned((table.range_path)(session, range)) })
            })
            .collect()
    }

    /// A metric's value for the range at this index of [`Session::paths`], or the reason why there is none.
    pub fn value(&mut self, range: usize, metric: &str) -> Result<f64, String> {
        let (table, session) = self.0.ok_or("nothing is being recorded")?;
        let mut value = 0.0;
        // SAFETY: by the invariant, and it gives null or the reason.
        unsafe {
            owned((table.range_value)(session, range, metric.as_ptr(), metric.len() as i64, &mut value))
        }
        .map_or(Ok(value), Err)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.call(|table| table.session_free);
    }
}
