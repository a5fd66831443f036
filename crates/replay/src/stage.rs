//! Stands in for the program's window system. All its threads take turns on this one.
//!
//! A capture of ours describes each surface. One of apitrace's gives at most its format, so the surface
//! begins small and grows to fit the viewport, as it does in apitrace's own replayer.

use crate::egl::{self, Display, Format, Profile};
use crate::gl::Gl;
use crate::image::Image;
use crate::job::Error;
use framelight_api::{Api, Function, Hook, gl};
use framelight_capture::{Number, Value};
use rustc_hash::FxHashMap;

const GUESSED_FORMAT: Format = [8, 8, 8, 8, 24, 8, 0, 0];
const GUESSED_SIZE: [u32; 2] = [32, 32];
const LARGEST_SIDE: u32 = 16_384;
const GLX_CONTEXT: [i32; 4] = [0x2091, 0x2092, 0x2094, 0x9126];
const GLX_PBUFFER_SIZE: [i32; 2] = [0x8041, 0x8040];
const EGL_FORWARD_COMPATIBLE: i32 = 0x31b1;

struct Context {
    /// 0 once it has ended.
    handle: usize,
    profile: Profile,
    group: u32,
    is_destroyed: bool,
}

struct Surface {
    made: Option<egl::Surface>,
    size: [u32; 2],
    format: Format,
    is_offscreen: bool,
    may_grow: bool,
    /// A viewport has given it a size.
    has_grown: bool,
}

impl Default for Surface {
    fn default() -> Self {
        Self {
            made: None,
            size: GUESSED_SIZE,
            format: GUESSED_FORMAT,
            is_offscreen: false,
            may_grow: true,
            has_grown: false,
        }
    }
}

/// A context by its place, and surfaces by the program's handles.
#[derive(Clone, Copy, PartialEq)]
pub struct Binding {
    pub context: u32,
    pub group: u32,
    pub draw: u64,
    read: u64,
}

#[derive(Default)]
struct Thread {
    binding: Option<Binding>,
    wants_desktop_gl: bool,
}

pub struct Stage {
    display: Display,
    pub gl: Gl,
    contexts: Vec<Context>,
    places: FxHashMap<u64, u32>,
    surfaces: FxHashMap<u64, Surface>,
    threads: FxHashMap<u32, Thread>,
    /// What is really current, and the thread for which that is known to be right.
    bound: Option<Binding>,
    bound_for: Option<u32>,
    /// Contexts for reading pixels without touching the program's state, by whether it is ES and the configuration.
    readers: FxHashMap<(bool, usize), usize>,
}

fn attribute(list: Option<&Value>, key: i32) -> Option<i32> {
    let numbers: Vec<_> = list?.elements().map(|number| number.word() as i32).collect();
    numbers.as_chunks().0.iter().rfind(|[known, _]| *known == key).map(|&[_, value]| value)
}

impl Stage {
    pub fn open(in_window: bool) -> Result<Self, Error> {
        let (display, (contexts, places, surfaces, threads, readers)) =
            (Display::open(in_window)?, Default::default());
        Ok(Self {
            gl: display.gl(),
            display,
            contexts,
            places,
            surfaces,
            threads,
            bound: None,
            bound_for: None,
            readers,
        })
    }

    /// Whether a call of the window system's changes anything here.
    pub fn heeds(function: &Function) -> bool {
        let name = function.name;
        matches!(function.hook, Hook::CreateContext | Hook::DestroyContext { .. } | Hook::MakeCurrent { .. })
            || ["eglBindAPI", "eglReleaseThread"].contains(&name)
            || function.api != Api::Gl
                && ["Surface", "Pbuffer", "Pixmap", "XDestroyWindow"].iter().any(|part| name.contains(part))
                && (name.contains("Create") || name.contains("Destroy"))
    }

    pub fn follow(
        &mut self,
        call: u64,
        thread: u32,
        function: &Function,
        values: &[Value],
        result: Option<Number>,
    ) -> Result<(), Error> {
        let word = |place: usize| values.get(place).map_or(0, |value| value.number.word());
        let named = |names: &[&str]| names.iter().find_map(|name| values.get(function.position(name)?));
        let (result, attributes) = (result.map(Number::word), named(&["attrib_list"]));
        if function.result.is_some() && result.unwrap_or(0) == 0 {
            return Ok(());
        }
        self.bound_for = None;
        match (function.hook, function.name) {
            (Hook::CreateContext, _) => {
                let is_glx = function.api == Api::Glx;
                let keys =
                    if is_glx { GLX_CONTEXT } else { [egl::MAJOR, egl::MINOR, egl::FLAGS, egl::PROFILE] };
                let [major, minor, flags, mask] = keys.map(|key| attribute(attributes, key));
                let (version, mask) = ([major.unwrap_or(1), minor.unwrap_or(0)], mask.unwrap_or(1));
                let is_es = if is_glx {
                    mask & 4 != 0
                } else {
                    !self.threads.entry(thread).or_default().wants_desktop_gl
                };
                let flags = flags.unwrap_or(0)
                    | (attribute(attributes, EGL_FORWARD_COMPATIBLE).unwrap_or(0) & 1) << 1;
                let profile =
                    Profile { is_es, version, is_core: !is_es && version >= [3, 2] && mask & 1 != 0, flags };
                let shared = named(&["share_context", "shareList", "share_list"])
                    .map_or(0, |value| value.number.word());
                self.create_context(call, result.unwrap_or(0), profile, shared)?;
            }
            (Hook::DestroyContext { context }, _) => self.destroy_context(word(context.into())),
            (Hook::MakeCurrent { context }, _) => {
                let (handle, draw, read) = (word(context.into()), word(1), word(usize::from(context) - 1));
                if handle != 0 && !self.places.contains_key(&handle) {
                    // The trace began after it was made.
                    self.create_context(call, handle, Profile { version: [1, 0], ..Profile::default() }, 0)?;
                }
                let binding = |&context: &u32| Binding {
                    context,
                    group: self.contexts[context as usize].group,
                    draw,
                    read,
                };
                self.threads.entry(thread).or_default().binding = self.places.get(&handle).map(binding);
                self.end_unused_contexts();
            }
            (_, "eglBindAPI") => {
                self.threads.entry(thread).or_default().wants_desktop_gl =
                    word(0) == u64::from(egl::OPENGL_API)
            }
            (_, "eglReleaseThread") => _ = self.threads.remove(&thread),
            (_, name) if name.contains("Destroy") => {
                let is_in_use =
                    self.bindings().any(|binding| [binding.draw, binding.read].contains(&word(1)));
                (!is_in_use).then(|| self.replace(word(1), Surface::default()));
            }
            (_, name) => {
                let size = GLX_PBUFFER_SIZE.map(|key| attribute(attributes, key).map(|side| side as u32));
                let size = size[0].zip(size[1]).map(<[u32; 2]>::from);
                let surface = Surface {
                    is_offscreen: !name.contains("Window"),
                    may_grow: size.is_none(),
                    ..Surface::default()
                };
                self.replace(result.unwrap_or(0), Surface { size: size.unwrap_or(GUESSED_SIZE), ..surface });
            }
        }
        Ok(())
    }

    fn bindings(&self) -> impl Iterator<Item = Binding> {
        self.threads.values().filter_map(|thread| thread.binding)
    }

    fn create_context(&mut self, call: u64, traced: u64, profile: Profile, shared: u64) -> Result<(), Error> {
        self.destroy_context(traced);
        let (place, shared) = (
            self.contexts.len() as u32,
            self.places.get(&shared).map(|&place| &self.contexts[place as usize]),
        );
        let config = || self.display.config(GUESSED_FORMAT, false);
        let handle = self.display.create_context(profile, shared.map_or(0, |shared| shared.handle), config);
        let handle = handle.ok_or_else(|| Error::Refused { call, wanted: profile.to_string() })?;
        self.contexts.push(Context {
            handle,
            profile,
            group: shared.map_or(place, |shared| shared.group),
            is_destroyed: false,
        });
        self.places.insert(traced, place);
        Ok(())
    }

    fn destroy_context(&mut self, traced: u64) {
        self.places
            .remove(&traced)
            .into_iter()
            .for_each(|place| self.contexts[place as usize].is_destroyed = true);
        self.end_unused_contexts();
    }

    fn end_unused_contexts(&mut self) {
        for place in 0..self.contexts.len() as u32 {
            let Context { handle, is_destroyed, .. } = self.contexts[place as usize];
            if is_destroyed && handle != 0 && self.bindings().all(|binding| binding.context != place) {
                if self.bound.is_some_and(|bound| bound.context == place) {
                    self.release();
                }
                self.display.destroy_context(std::mem::take(&mut self.contexts[place as usize].handle));
            }
        }
    }

    /// For a new context. A pbuffer has one buffer, which drivers let it call the back one, as a window's is.
    pub fn draw_to_back(&self) {
        if self
            .bound
            .is_some_and(|bound| bound.draw != 0 && !self.contexts[bound.context as usize].profile.is_es)
        {
            self.gl.run("glDrawBuffer", &[gl::BACK]);
            self.gl.has_failed();
        }
    }

    pub fn finish(&self) {
        self.bound.inspect(|_| _ = self.gl.run("glFinish", &[]));
    }

    /// Another context may be about to use what this one drew.
    fn release(&mut self) {
        self.finish();
        if self.bound.take().is_some() {
            self.display.make_current(0, 0, 0);
        }
        self.bound_for = None;
    }

    fn replace(&mut self, traced: u64, surface: Surface) {
        if let Some(old) = self.surfaces.insert(traced, surface).and_then(|old| old.made) {
            self.release();
            self.display.destroy_surface(old);
        }
    }

    /// A size of 0 by 0 is unknown, as in apitrace's files.
    pub fn describe(&mut self, traced: u64, size: [u32; 2], format: Format) {
        let known = self.surfaces.entry(traced).or_default();
        if size == [0, 0] {
            if known.format != format {
                let surface = Surface { made: None, format, ..*known };
                self.replace(traced, surface);
            }
            return;
        }
        known.may_grow = false;
        if (known.size, known.format) != (size, format) {
            let is_offscreen = known.is_offscreen;
            self.replace(
                traced,
                Surface { size, format, is_offscreen, may_grow: false, ..Surface::default() },
            );
        }
    }

    /// Follows a viewport or a blit of the bound context's that reaches this far.
    pub fn grow(&mut self, call: u64, reach: [i64; 2]) -> Result<(), Error> {
        let Some((thread, Binding { draw, .. })) = self.bound_for.zip(self.bound) else { return Ok(()) };
        let Some(known) =
            self.surfaces.get_mut(&draw).filter(|known| known.may_grow && reach[0] > 0 && reach[1] > 0)
        else {
            return Ok(());
        };
        let size = [0, 1].map(|axis| known.size[axis].max(reach[axis].min(LARGEST_SIDE.into()) as u32));
        if (size != known.size || !known.has_grown) && self.gl.number(gl::DRAW_FRAMEBUFFER_BINDING) == 0 {
            known.has_grown = true;
            if size != known.size {
                let grown = Surface { made: None, size, ..*known };
                self.replace(draw, grown);
                self.bind(call, thread)?;
            }
            self.gl.run("glScissor", &[0, 0, size[0], size[1]]);
        }
        Ok(())
    }

    fn made(&mut self, call: u64, traced: u64) -> Result<Option<egl::Surface>, Error> {
        if traced == 0 {
            return Ok(None);
        }
        let Surface { made, size, format, is_offscreen, .. } = self.surfaces.entry(traced).or_default();
        if made.is_none() {
            let surface = self.display.create_surface(
                size.map(|side| side.clamp(1, LARGEST_SIDE)),
                *format,
                *is_offscreen,
            );
            *made = Some(surface.ok_or_else(|| Error::Refused {
                call,
                wanted: format!("a surface of {}×{}", size[0], size[1]),
            })?);
        }
        Ok(*made)
    }

    /// Makes the thread's context current, if it has one.
    #[inline]
    pub fn bind(&mut self, call: u64, thread: u32) -> Result<Option<Binding>, Error> {
        if self.bound_for == Some(thread) { Ok(self.bound) } else { self.switch(call, thread) }
    }

    fn switch(&mut self, call: u64, thread: u32) -> Result<Option<Binding>, Error> {
        let Some(wanted) = self.threads.get(&thread).and_then(|thread| thread.binding) else {
            return Ok(None);
        };
        if self.bound != Some(wanted) {
            let [draw, read] = [self.made(call, wanted.draw)?, self.made(call, wanted.read)?]
                .map(|made| made.map_or(0, |made| made.handle));
            if self.bound.is_some_and(|bound| bound.context != wanted.context) {
                self.gl.run("glFinish", &[]);
            }
            let context = &self.contexts[wanted.context as usize];
            if !self.display.make_current(context.handle, draw, read) {
                return Err(Error::Refused { call, wanted: format!("{} on that surface", context.profile) });
            }
        }
        (self.bound, self.bound_for) = (Some(wanted), Some(thread));
        Ok(self.bound)
    }

    /// The surface that a present names or, if it names none, the one that is bound.
    fn presented(&self, traced: u64) -> Option<&Surface> {
        self.surfaces.get(&if traced == 0 { self.bound?.draw } else { traced })
    }

    pub fn present(&self, traced: u64) {
        self.bound.inspect(|_| _ = self.gl.run("glFlush", &[]));
        self.presented(traced).and_then(|surface| surface.made).inspect(|&made| self.display.swap(made));
    }

    pub fn size(&self, traced: u64) -> Option<[u32; 2]> {
        Some(self.surfaces.get(&traced)?.size)
    }

    /// What a surface is about to show. The next call binds its own context again.
    pub fn picture(&mut self, traced: u64) -> Option<Image> {
        let &Surface { made, size: [width, height], .. } = self.presented(traced)?;
        let (made, is_es) =
            (made?, self.bound.is_some_and(|bound| self.contexts[bound.context as usize].profile.is_es));
        self.release();
        let profile = Profile { is_es, version: [2, 0], ..Profile::default() };
        let create = || self.display.create_context(profile, 0, || made.config).unwrap_or(0);
        let reader = *self.readers.entry((is_es, made.config)).or_insert_with(create);
        self.display.make_current(reader, made.handle, made.handle).then_some(())?;
        let image = Image::of_framebuffer(&self.gl, [width, height]);
        self.display.make_current(0, 0, 0);
        image
    }
}
