//! An OpenGL ES 2 context on a surface that needs no display.

use super::functions;
use anyhow::{Context, anyhow, ensure};
use framelight_api::gl;
use framelight_replay::egl::{self, Display, Egl, LoadError, Surface};
use std::ffi::{CStr, CString, c_char};
use std::ptr::null;

pub const SIDE: i32 = 256;
const PACKAGES: &str = "libegl1 libegl-mesa0 libgl1-mesa-dri";

functions!(Gl {
    glAttachShader(u32, u32);
    glBindAttribLocation(u32, u32, *const c_char);
    glClear(u32);
    glCompileShader(u32);
    glCreateProgram() -> u32;
    glCreateShader(u32) -> u32;
    glDrawArrays(u32, i32, i32);
    glEnableVertexAttribArray(u32);
    glFinish();
    glGetProgramiv(u32, u32, *mut i32);
    glLinkProgram(u32);
    glReadPixels(i32, i32, i32, i32, u32, u32, *mut u8);
    glShaderSource(u32, i32, *const *const c_char, *const i32);
    glTexImage2D(u32, i32, u32, i32, i32, i32, u32, u32, *const u8);
    glUseProgram(u32);
    glVertexAttribPointer(u32, i32, u32, u8, i32, *const f32);
    glViewport(i32, i32, i32, i32);
});

/// Invariant: its context is current on the thread that opened it, which is the only thread.
pub struct Canvas {
    gl: Gl,
    display: Display,
    surface: Surface,
}

/// Makes a context current for good, and gives its display and its surface.
fn start(is_desktop: bool) -> anyhow::Result<(Display, Surface)> {
    let egl = Egl::load().map_err(|error| match error {
        LoadError::Library(cause) => {
            anyhow!("{cause}; on Debian or Ubuntu, run `sudo apt install {PACKAGES}`")
        }
        LoadError::Function { name, .. } => anyhow!("the driver has no {name}"),
    })?;
    make_current(egl, is_desktop).with_context(|| {
        format!("EGL has no driver that works here; on Debian or Ubuntu, run `sudo apt install {PACKAGES}`")
    })
}

fn make_current(egl: Egl, is_desktop: bool) -> Option<(Display, Surface)> {
    let (api, api_bit, version) = if is_desktop {
        (egl::OPENGL_API, egl::OPENGL_BIT, &[][..])
    } else {
        (egl::OPENGL_ES_API, egl::OPENGL_ES2_BIT, &[(egl::CONTEXT_MAJOR_VERSION, 2)][..])
    };
    let display = egl.surfaceless_display().or_else(|| egl.default_display())?;
    egl.bind_api(api);
    let config = display.choose_config(&[
        (egl::SURFACE_TYPE, egl::PBUFFER_BIT),
        (egl::RENDERABLE_TYPE, api_bit),
        (egl::RED_SIZE, 8),
    ]);
    // Where there is no pbuffer, a context without a surface still serves to ask the driver questions.
    let surface = display.create_pbuffer(config, &[(egl::WIDTH, SIDE), (egl::HEIGHT, SIDE)]);
    let context = display.create_context(config, None, version)?;
    let is_current = display.make_current(context, surface, surface);
    is_current.then_some((display, surface.unwrap_or_default()))
}

/// Makes a context of desktop OpenGL current, and returns a way to find its functions.
pub fn make_desktop_context() -> anyhow::Result<impl Fn(&CStr) -> usize> {
    let (display, _) = start(true)?;
    Ok(move |name: &CStr| display.egl.address(name))
}

impl Canvas {
    pub fn open() -> anyhow::Result<Self> {
        static TRIANGLE: [f32; 6] = [-1.0, -1.0, 3.0, -1.0, -1.0, 3.0];
        let (display, surface) = start(false)?;
        // SAFETY: the context is current, and the vertices are static.
        unsafe {
            let gl = Gl::load(|name| display.egl.address(name))?;
            (gl.glVertexAttribPointer)(0, 2, gl::FLOAT, 0, 0, TRIANGLE.as_ptr());
            (gl.glEnableVertexAttribArray)(0);
            Ok(Self { gl, display, surface })
        }
    }

    pub fn link(&self, fragment_source: &str) -> anyhow::Result<u32> {
        let vertex = c"attribute vec4 corner; void main() { gl_Position = corner; }";
        let fragment = CString::new(fragment_source)?;
        let gl = &self.gl;
        let mut linked = 0;
        // SAFETY: by the invariant, and the strings end in NULs.
        unsafe {
            let program = (gl.glCreateProgram)();
            for (stage, source) in [(gl::VERTEX_SHADER, vertex), (gl::FRAGMENT_SHADER, &fragment)] {
                let shader = (gl.glCreateShader)(stage);
                (gl.glShaderSource)(shader, 1, &source.as_ptr(), null());
                (gl.glCompileShader)(shader);
                (gl.glAttachShader)(program, shader);
            }
            (gl.glBindAttribLocation)(program, 0, c"corner".as_ptr());
            (gl.glLinkProgram)(program);
            (gl.glGetProgramiv)(program, gl::LINK_STATUS, &mut linked);
            ensure!(linked != 0, "the driver refused the scene's shaders");
            Ok(program)
        }
    }

    /// Covers a square of this size.
    pub fn draw(&self, program: u32, side: i32) {
        // SAFETY: by the invariant, and the three vertices were given in `open`.
        unsafe {
            (self.gl.glUseProgram)(program);
            (self.gl.glViewport)(0, 0, side, side);
            (self.gl.glDrawArrays)(gl::TRIANGLES, 0, 3);
        }
    }

    /// Uploads the largest square that the pixels fill.
    pub fn upload(&self, pixels: &[[u8; 4]]) {
        let side = pixels.len().isqrt() as i32;
        // SAFETY: by the invariant, and there are at least `side` squared pixels.
        unsafe {
            (self.gl.glTexImage2D)(
                gl::TEXTURE_2D,
                0,
                gl::RGBA,
                side,
                side,
                0,
                gl::RGBA,
                gl::UNSIGNED_BYTE,
                pixels.as_ptr().cast(),
            )
        };
    }

    /// Reads the largest square that fits in the pixels and on the canvas.
    pub fn read_back(&self, pixels: &mut [[u8; 4]]) {
        let side = SIDE.min(pixels.len().isqrt() as i32);
        // SAFETY: by the invariant, and there is room for `side` squared pixels.
        unsafe {
            (self.gl.glReadPixels)(0, 0, side, side, gl::RGBA, gl::UNSIGNED_BYTE, pixels.as_mut_ptr().cast())
        };
    }

    /// Ends a frame and clears for the next. Swapping a pbuffer does not wait, so this does.
    pub fn present(&self) {
        // SAFETY: by the invariant.
        unsafe {
            (self.gl.glFinish)();
            self.display.swap_buffers(self.surface);
            (self.gl.glClear)(gl::COLOR_BUFFER_BIT);
        }
    }
}
