//! Every source that an OpenGL context has, as one.
//!
//! Invariant: the context is current, and is neither between `glBegin` and `glEnd` nor compiling a list.

mod amd;
mod clock;
mod intel;
mod queries;

use crate::counter::{Counter, Value};
use crate::plan::Source;
use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use framelight_api::gl;

pub type Find<'a> = &'a dyn Fn(&CStr) -> usize;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case, clippy::type_complexity)]
        #[derive(Clone, Copy)]
        struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Functions {
            fn find(find: crate::gl::Find) -> Option<Self> {
                Some(Self {$($name: {
                    let address = find(core::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).ok()?);
                    // SAFETY: it is the function of that name, and this is its type in the registry.
                    (address != 0).then(|| unsafe { core::mem::transmute_copy(&address) })?
                },)*})
            }
        }
    };
}
use functions;

functions! {
    glBindBuffer(u32, u32);
    glFinish();
    glGetIntegerv(u32, &mut u32);
    glGetString(u32) -> *const c_char;
    glGetStringi(u32, u32) -> *const c_char;
}

trait Meter: Source {
    /// `chosen` is the same for every segment until all have been read.
    fn begin(&mut self, chosen: &[usize]);
    fn end(&mut self, chosen: &[usize]);
    /// The oldest segment, which the GPU has finished.
    fn read(&mut self, chosen: &[usize]) -> Vec<Value>;
}

struct Context {
    renderer: String,
    /// Ten times the major plus the minor. It is 0 for OpenGL ES.
    desktop_version: u8,
    extensions: Vec<String>,
}

impl Context {
    fn ask(f: Functions) -> Self {
        let text = |text: *const c_char| {
            if text.is_null() {
                String::new()
            } else {
                // SAFETY: the driver gives null or a C string.
                crate::text(unsafe { CStr::from_ptr(text) }.to_bytes())
            }
        };
        // SAFETY: by the invariant, and each question suits the version.
        unsafe {
            let description = text((f.glGetString)(gl::VERSION));
            let mut count = 0;
            let version = description
                .bytes()
                .filter(u8::is_ascii_digit)
                .take(2)
                .fold(0, |version, digit| version * 10 + (digit - b'0'));
            let extensions = if version < 30 {
                text((f.glGetString)(gl::EXTENSIONS)).split(' ').map(Into::into).collect()
            } else {
                (f.glGetIntegerv)(gl::NUM_EXTENSIONS, &mut count);
                (0..count).map(|index| text((f.glGetStringi)(gl::EXTENSIONS, index))).collect()
            };
            Self {
                renderer: text((f.glGetString)(gl::RENDERER)),
                desktop_version: if description.starts_with("OpenGL ES") { 0 } else { version },
                extensions,
            }
        }
    }

    fn has(&self, extension: &str) -> bool {
        self.extensions.iter().any(|known| known == extension)
    }
}

/// Where `gpu.time` is to come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    Elsewhere,
    /// From here, if the driver's timestamps cannot be trusted.
    WithoutTimestamps,
    Here,
}

pub struct Meters {
    pub renderer: String,
    functions: Functions,
    /// Each with its own places of the counters that are being collected.
    meters: Vec<(Box<dyn Meter>, Vec<usize>)>,
    counters: Vec<Counter>,
    has_query_buffers: bool,
    is_timed_by_waiting: bool,
    unread: usize,
}

impl Meters {
    /// # Safety
    /// `find` gives 0 or the current context's function of that name. The result is used only by the invariant.
    pub unsafe fn open(find: Find, timing: Timing) -> Option<Self> {
        let functions = Functions::find(find)?;
        let context = Context::ask(functions);
        let is_timed_by_waiting = timing != Timing::Elsewhere && context.renderer.starts_with("llvmpipe");
        let clock = (is_timed_by_waiting || timing == Timing::Here)
            .then(|| clock::open(find, &context, is_timed_by_waiting));
        let meters: Vec<_> = [
            queries::open(find, &context),
            amd::open(find, &context),
            intel::open(find, &context),
            clock.flatten(),
        ]
        .into_iter()
        .flatten()
        .collect();
        Some(Self {
            counters: meters.iter().flat_map(|meter| meter.counters()).cloned().collect(),
            meters: meters.into_iter().map(|meter| (meter, Vec::new())).collect(),
            has_query_buffers: context.desktop_version >= 44 || context.has("GL_ARB_query_buffer_object"),
            renderer: context.renderer,
            functions,
            is_timed_by_waiting,
            unread: 0,
        })
    }

    /// Each meter's own places of those counters.
    fn share(&self, chosen: &[usize]) -> Vec<Vec<usize>> {
        let mut first = 0;
        let own = |(meter, _): &(Box<dyn Meter>, _)| {
            let span = first..first + meter.counters().len();
            first = span.end;
            chosen.iter().filter(|place| span.contains(place)).map(|place| place - span.start).collect()
        };
        self.meters.iter().map(own).collect()
    }

    /// They are in ascending order, and no segment is unread.
    pub fn choose(&mut self, chosen: &[usize]) {
        let shares = self.share(chosen);
        for ((_, own), share) in self.meters.iter_mut().zip(shares) {
            *own = share;
        }
    }

    /// Then a segment must end before anything else makes the driver render.
    pub fn is_timed_by_waiting(&self) -> bool {
        self.is_timed_by_waiting && self.meters.last().is_some_and(|(_, chosen)| !chosen.is_empty())
    }

    fn in_use(&mut self) -> impl DoubleEndedIterator<Item = &mut (Box<dyn Meter>, Vec<usize>)> {
        self.meters.iter_mut().filter(|(_, chosen)| !chosen.is_empty())
    }

    pub fn begin(&mut self) {
        for (meter, chosen) in self.in_use() {
            meter.begin(chosen);
        }
    }

    pub fn end(&mut self) {
        self.unread += 1;
        for (meter, chosen) in self.in_use().rev() {
            meter.end(chosen);
        }
    }

    pub fn unread(&self) -> usize {
        self.unread
    }

    /// Waits for the GPU, and gives the values of each segment that has ended.
    pub fn read(&mut self, mut visit: impl FnMut(&[Value])) {
        let f = self.functions;
        let mut buffer = 0;
        if self.unread == 0 {
            return;
        }
        // SAFETY: by the invariant. A bound query buffer would turn the pointer for a result into an offset.
        unsafe {
            (f.glFinish)();
            if self.has_query_buffers {
                (f.glGetIntegerv)(gl::QUERY_BUFFER_BINDING, &mut buffer);
            }
            if buffer != 0 {
                (f.glBindBuffer)(gl::QUERY_BUFFER, 0);
            }
            for _ in 0..core::mem::take(&mut self.unread) {
                visit(&self.in_use().flat_map(|(meter, chosen)| meter.read(chosen)).collect::<Vec<_>>());
            }
            if buffer != 0 {
                (f.glBindBuffer)(gl::QUERY_BUFFER, buffer);
            }
        }
    }
}

impl Source for Meters {
    fn counters(&self) -> &[Counter] {
        &self.counters
    }

    fn fits(&self, chosen: &[usize]) -> bool {
        self.meters.iter().zip(self.share(chosen)).all(|((meter, _), own)| own.is_empty() || meter.fits(&own))
    }
}
