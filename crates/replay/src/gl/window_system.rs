//! Stands in for the program's window system: its contexts, its surfaces, and what each thread has current.
//!
//! All the program's threads take turns on this one. A recorded `MakeCurrent` therefore only notes what its
//! thread wants. The real context is switched when that thread next makes a call, and a surface is created
//! when it is first needed, by which time its size is usually known.
//!
//! A capture of ours describes each surface. One of apitrace's gives at most its format, so the surface
//! begins small and grows to fit the viewport, as it does in apitrace's own replayer.

use super::display::{Display, Drawable, Format, Profile};
use super::functions::Gl;
use crate::image::Image;
use crate::{Error, egl};
use framelight_api::{Api, Function, WindowAction, gl};
use framelight_capture::{CallId, Number, Value};
use rustc_hash::FxHashMap;

const GUESSED_FORMAT: Format = Format { sizes: [8, 8, 8, 8, 24, 8, 0], is_srgb: false };
const GUESSED_SIZE: [u32; 2] = [32, 32];
const LARGEST_SIDE: u32 = 16_384;

/// The attributes for a context's major and minor version, its flags and its profile.
const GLX_CONTEXT_ATTRIBUTES: [i32; 4] = [0x2091, 0x2092, 0x2094, 0x9126];
const EGL_CONTEXT_ATTRIBUTES: [i32; 4] =
    [egl::CONTEXT_MAJOR_VERSION, egl::CONTEXT_MINOR_VERSION, egl::CONTEXT_FLAGS, egl::CONTEXT_PROFILE_MASK];
const GLX_CONTEXT_ES_PROFILE_BIT: i32 = 4;
const GLX_PBUFFER_WIDTH: i32 = 0x8041;
const GLX_PBUFFER_HEIGHT: i32 = 0x8040;

struct Context {
    /// `None` once it has ended.
    handle: Option<egl::Context>,
    profile: Profile,
    /// Its share group, by the index of the group's first context.
    group: u32,
    /// The program has destroyed it. It ends when no thread has it current.
    is_destroyed: bool,
    /// What it was last made current with, to draw to and to read from.
    surfaces: Option<[u64; 2]>,
}

struct Surface {
    /// `None` until it is first needed.
    drawable: Option<Drawable>,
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
            drawable: None,
            size: GUESSED_SIZE,
            format: GUESSED_FORMAT,
            is_offscreen: false,
            may_grow: true,
            has_grown: false,
        }
    }
}

/// What a thread has current: a context by its index, and surfaces by the program's handles.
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

pub struct WindowSystem {
    display: Display,
    pub gl: Gl,
    contexts: Vec<Context>,
    /// Indices of `contexts`, by the program's handle.
    context_indices: FxHashMap<u64, u32>,
    surfaces: FxHashMap<u64, Surface>,
    threads: FxHashMap<u32, Thread>,
    /// What is really current, and the thread for which that is known to be right.
    bound: Option<Binding>,
    bound_for: Option<u32>,
    /// Contexts for reading pixels without touching the program's state, by whether it is ES and the config.
    readers: FxHashMap<(bool, egl::Config), egl::Context>,
}

fn attribute(list: Option<&Value>, key: i32) -> Option<i32> {
    let numbers: Vec<_> = list?.elements().map(|number| number.word() as i32).collect();
    numbers.as_chunks().0.iter().rfind(|[known, _]| *known == key).map(|&[_, value]| value)
}

/// The context that a call asked for. In EGL, it is `eglBindAPI` that chooses between OpenGL and ES.
fn requested_profile(api: Api, attributes: Option<&Value>, wants_desktop_gl: bool) -> Profile {
    let keys = if api == Api::Glx { GLX_CONTEXT_ATTRIBUTES } else { EGL_CONTEXT_ATTRIBUTES };
    let [major, minor, flags, mask] = keys.map(|key| attribute(attributes, key));
    let version = [major.unwrap_or(1), minor.unwrap_or(0)];
    let mask = mask.unwrap_or(egl::CONTEXT_CORE_PROFILE_BIT);
    let is_es = if api == Api::Glx { mask & GLX_CONTEXT_ES_PROFILE_BIT != 0 } else { !wants_desktop_gl };
    let is_core = !is_es && version >= [3, 2] && mask & egl::CONTEXT_CORE_PROFILE_BIT != 0;
    let mut flags = flags.unwrap_or(0);
    if attribute(attributes, egl::CONTEXT_FORWARD_COMPATIBLE).unwrap_or(0) & 1 != 0 {
        flags |= egl::CONTEXT_FORWARD_COMPATIBLE_BIT;
    }
    Profile { is_es, version, is_core, flags }
}

impl WindowSystem {
    pub fn open(in_window: bool) -> Result<Self, Error> {
        let display = Display::open(in_window)?;
        Ok(Self {
            gl: display.gl(),
            display,
            contexts: Vec::new(),
            context_indices: FxHashMap::default(),
            surfaces: FxHashMap::default(),
            threads: FxHashMap::default(),
            bound: None,
            bound_for: None,
            readers: FxHashMap::default(),
        })
    }

    /// Follows a recorded call of GLX or EGL.
    pub fn follow(
        &mut self,
        call: CallId,
        thread: u32,
        function: &Function,
        values: &[Value],
        result: Option<Number>,
    ) -> Result<(), Error> {
        let Some(action) = function.effects().window_system else { return Ok(()) };
        let result = result.map_or(0, Number::word);
        let has_failed = function.result.is_some() && result == 0;
        if has_failed {
            return Ok(());
        }
        let word = |place: usize| values.get(place).map_or(0, |value| value.number.word());
        let named = |names: &[&str]| names.iter().find_map(|name| values.get(function.position(name)?));
        let attributes = named(&["attrib_list"]);
        self.bound_for = None;
        match action {
            WindowAction::CreateContext => {
                let wants_desktop_gl = self.threads.get(&thread).is_some_and(|own| own.wants_desktop_gl);
                let profile = requested_profile(function.api, attributes, wants_desktop_gl);
                let shared = named(&["share_context", "shareList", "share_list"]);
                self.create_context(call, result, profile, shared.map_or(0, |value| value.number.word()))?;
            }
            WindowAction::DestroyContext { context } => self.destroy_context(word(context.into())),
            WindowAction::MakeCurrent { context } => {
                // The surface to read comes just before the context, and in `glXMakeCurrent` is the only one.
                let context = usize::from(context);
                self.note_current(call, thread, word(context), word(1), word(context - 1))?;
            }
            WindowAction::BindApi => {
                self.threads.entry(thread).or_default().wants_desktop_gl =
                    word(0) == u64::from(egl::OPENGL_API);
            }
            WindowAction::ReleaseThread => {
                self.threads.remove(&thread);
            }
            WindowAction::CreateSurface { is_window } => {
                let mut surface = Surface { is_offscreen: !is_window, ..Surface::default() };
                if let Some(width) = attribute(attributes, GLX_PBUFFER_WIDTH)
                    && let Some(height) = attribute(attributes, GLX_PBUFFER_HEIGHT)
                {
                    surface.size = [width as u32, height as u32];
                    surface.may_grow = false;
                }
                self.replace_surface(result, surface);
            }
            WindowAction::DestroySurface => {
                let traced = word(1);
                let is_in_use =
                    self.bindings().any(|binding| binding.draw == traced || binding.read == traced);
                if !is_in_use {
                    self.replace_surface(traced, Surface::default());
                }
            }
        }
        Ok(())
    }

    /// Each living context that has been current: the program's handle, its group and its last surfaces.
    pub fn used_contexts(&self) -> Vec<(u64, u32, [u64; 2])> {
        let mut used = Vec::new();
        for (&traced, &index) in &self.context_indices {
            let context = &self.contexts[index as usize];
            used.extend(context.surfaces.map(|surfaces| (traced, context.group, surfaces)));
        }
        used
    }

    /// Ends every context and surface.
    pub fn clear(&mut self) {
        self.threads.clear();
        self.release();
        for traced in self.context_indices.keys().copied().collect::<Vec<_>>() {
            self.destroy_context(traced);
        }
        self.end_unused_contexts();
        for drawable in
            std::mem::take(&mut self.surfaces).into_values().filter_map(|surface| surface.drawable)
        {
            self.display.destroy_drawable(drawable);
        }
    }

    /// A `traced` of 0 leaves the thread with no context.
    pub fn note_current(
        &mut self,
        call: CallId,
        thread: u32,
        traced: u64,
        draw: u64,
        read: u64,
    ) -> Result<(), Error> {
        if traced != 0 && !self.context_indices.contains_key(&traced) {
            // The trace began after the context was created.
            self.create_context(call, traced, Profile { version: [1, 0], ..Profile::default() }, 0)?;
        }
        self.bound_for = None;
        if let Some(&index) = self.context_indices.get(&traced) {
            self.contexts[index as usize].surfaces = Some([draw, read]);
        }
        let binding =
            |&context: &u32| Binding { context, group: self.contexts[context as usize].group, draw, read };
        self.threads.entry(thread).or_default().binding = self.context_indices.get(&traced).map(binding);
        self.end_unused_contexts();
        Ok(())
    }

    fn bindings(&self) -> impl Iterator<Item = Binding> {
        self.threads.values().filter_map(|thread| thread.binding)
    }

    fn is_es(&self, binding: Binding) -> bool {
        self.contexts[binding.context as usize].profile.is_es
    }

    fn create_context(
        &mut self,
        call: CallId,
        traced: u64,
        profile: Profile,
        shared: u64,
    ) -> Result<(), Error> {
        self.destroy_context(traced);
        let index = self.contexts.len() as u32;
        let shared = self.context_indices.get(&shared).map(|&index| &self.contexts[index as usize]);
        let group = shared.map_or(index, |shared| shared.group);
        let config = || self.display.nearest_config(GUESSED_FORMAT, false);
        let handle = self.display.create_context(profile, shared.and_then(|shared| shared.handle), config);
        if handle.is_none() {
            return Err(Error::Refused { call, wanted: profile.to_string() });
        }
        self.contexts.push(Context { handle, profile, group, is_destroyed: false, surfaces: None });
        self.context_indices.insert(traced, index);
        Ok(())
    }

    fn destroy_context(&mut self, traced: u64) {
        if let Some(index) = self.context_indices.remove(&traced) {
            self.contexts[index as usize].is_destroyed = true;
        }
        self.end_unused_contexts();
    }

    fn end_unused_contexts(&mut self) {
        for index in 0..self.contexts.len() as u32 {
            let Context { handle: Some(handle), is_destroyed: true, .. } = self.contexts[index as usize]
            else {
                continue;
            };
            if self.bindings().any(|binding| binding.context == index) {
                continue;
            }
            if self.bound.is_some_and(|bound| bound.context == index) {
                self.release();
            }
            self.display.destroy_context(handle);
            self.contexts[index as usize].handle = None;
        }
    }

    /// For a new context. A pbuffer has one buffer, which drivers let it call the back one, as a window's is.
    pub fn draw_to_back(&self) {
        if self.bound.is_some_and(|bound| bound.draw != 0 && !self.is_es(bound)) {
            self.gl.glDrawBuffer(gl::BACK);
            self.gl.clear_errors();
        }
    }

    /// Waits for the GPU, if a context is current.
    pub fn finish(&self) {
        if self.bound.is_some() {
            self.gl.glFinish();
        }
    }

    fn release(&mut self) {
        // Another context may be about to use what this one drew.
        self.finish();
        if self.bound.is_some() {
            self.display.release_current();
        }
        self.bound = None;
        self.bound_for = None;
    }

    fn replace_surface(&mut self, traced: u64, surface: Surface) {
        if let Some(Surface { drawable: Some(old), .. }) = self.surfaces.insert(traced, surface) {
            self.release();
            self.display.destroy_drawable(old);
        }
    }

    /// Takes the capture's description of a surface. A size of 0 by 0 is unknown, as in apitrace's files.
    pub fn describe(&mut self, traced: u64, size: [u32; 2], format: Format) {
        let known = self.surfaces.entry(traced).or_default();
        if size == [0, 0] {
            if known.format != format {
                let surface = Surface { drawable: None, format, ..*known };
                self.replace_surface(traced, surface);
            }
            return;
        }
        known.may_grow = false;
        if (known.size, known.format) != (size, format) {
            let is_offscreen = known.is_offscreen;
            self.replace_surface(
                traced,
                Surface { size, format, is_offscreen, may_grow: false, ..Surface::default() },
            );
        }
    }

    /// Follows a viewport or a blit of the bound context's, whose far corner is `reach`.
    pub fn grow(&mut self, call: CallId, reach: [i64; 2]) -> Result<(), Error> {
        let Some((thread, Binding { draw, .. })) = self.bound_for.zip(self.bound) else { return Ok(()) };
        let Some(known) = self.surfaces.get_mut(&draw) else { return Ok(()) };
        if !known.may_grow || reach[0] <= 0 || reach[1] <= 0 {
            return Ok(());
        }
        let size = [0, 1].map(|axis| known.size[axis].max(reach[axis].min(LARGEST_SIDE.into()) as u32));
        if (size != known.size || !known.has_grown) && self.gl.integer(gl::DRAW_FRAMEBUFFER_BINDING) == 0 {
            known.has_grown = true;
            if size != known.size {
                let grown = Surface { drawable: None, size, ..*known };
                self.replace_surface(draw, grown);
                self.bind(call, thread)?;
            }
            self.gl.glScissor(0, 0, size[0], size[1]);
        }
        Ok(())
    }

    /// What stands in for a surface of the program's. It is created if need be.
    fn drawable(&mut self, call: CallId, traced: u64) -> Result<Option<Drawable>, Error> {
        if traced == 0 {
            return Ok(None);
        }
        let surface = self.surfaces.entry(traced).or_default();
        if surface.drawable.is_none() {
            let size = surface.size.map(|side| side.clamp(1, LARGEST_SIDE));
            surface.drawable = self.display.create_drawable(size, surface.format, surface.is_offscreen);
        }
        if surface.drawable.is_none() {
            let [width, height] = surface.size;
            return Err(Error::Refused { call, wanted: format!("a surface of {width}×{height}") });
        }
        Ok(surface.drawable)
    }

    /// Makes the thread's context current, if it has one.
    #[inline]
    pub fn bind(&mut self, call: CallId, thread: u32) -> Result<Option<Binding>, Error> {
        if self.bound_for == Some(thread) { Ok(self.bound) } else { self.switch(call, thread) }
    }

    fn switch(&mut self, call: CallId, thread: u32) -> Result<Option<Binding>, Error> {
        let Some(wanted) = self.threads.get(&thread).and_then(|thread| thread.binding) else {
            return Ok(None);
        };
        if self.bound != Some(wanted) {
            let draw = self.drawable(call, wanted.draw)?;
            let read = self.drawable(call, wanted.read)?;
            if self.bound.is_some_and(|bound| bound.context != wanted.context) {
                self.gl.glFinish();
            }
            let context = &self.contexts[wanted.context as usize];
            if !self.display.make_current(context.handle.unwrap_or_default(), draw, read) {
                return Err(Error::Refused { call, wanted: format!("{} on that surface", context.profile) });
            }
        }
        self.bound = Some(wanted);
        self.bound_for = Some(thread);
        Ok(self.bound)
    }

    /// The surface that a present names or, if it names none, the one that is bound.
    fn presented(&self, traced: u64) -> Option<&Surface> {
        self.surfaces.get(&if traced == 0 { self.bound?.draw } else { traced })
    }

    pub fn present(&self, traced: u64) {
        if self.bound.is_some() {
            self.gl.glFlush();
        }
        if let Some(drawable) = self.presented(traced).and_then(|surface| surface.drawable) {
            self.display.swap(drawable);
        }
    }

    pub fn size(&self, traced: u64) -> Option<[u32; 2]> {
        Some(self.surfaces.get(&traced)?.size)
    }

    /// What a surface is about to show. The next call binds its own context again.
    pub fn picture(&mut self, traced: u64) -> Option<Image> {
        let &Surface { drawable, size, .. } = self.presented(traced)?;
        let config = drawable?.config;
        let is_es = self.bound.is_some_and(|bound| self.is_es(bound));
        self.release();
        let profile = Profile { is_es, version: [2, 0], ..Profile::default() };
        let create = || self.display.create_context(profile, None, || config).unwrap_or_default();
        let reader = *self.readers.entry((is_es, config)).or_insert_with(create);
        if !self.display.make_current(reader, drawable, drawable) {
            return None;
        }
        let image = Image::of_framebuffer(&self.gl, size);
        self.display.release_current();
        image
    }
}
