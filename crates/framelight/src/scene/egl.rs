//! An OpenGL ES 2 context on a surface that needs no display.

use super::{functions, library};
use anyhow::ensure;
use framelight_api::gl;
use std::ffi::{CStr, CString, c_char};
use std::ptr::null;

pub const SIDE: i32 = 256;
const PACKAGES: &str = "libegl1 libegl-mesa0 libgl1-mesa-dri";

functions!(Egl {
    eglGetProcAddress(*const c_char) -> usize;
    eglGetPlatformDisplay(u32, usize, *const isize) -> usize;
    eglBindAPI(u32) -> u32;
    eglGetDisplay(usize) -> usize;
    eglInitialize(usize, *mut i32, *mut i32) -> u32;
    eglChooseConfig(usize, *const i32, *mut usize, i32, *mut i32) -> u32;
    eglCreatePbufferSurface(usize, usize, *const i32) -> usize;
    eglCreateContext(usize, usize, usize, *const i32) -> usize;
    eglMakeCurrent(usize, usize, usize, usize) -> u32;
    eglSwapBuffers(usize, usize) -> u32;
});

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
    egl: Egl,
    gl: Gl,
    display: usize,
    surface: usize,
}

/// Makes a context current for good, and gives its display and its surface.
fn start(is_desktop: bool) -> anyhow::Result<(Egl, usize, usize)> {
    const PLATFORM_SURFACELESS: u32 = 0x31dd;
    const NONE: i32 = 0x3038;
    const SIZE: [i32; 5] = [0x3057, SIDE, 0x3056, SIDE, NONE];
    let (api, api_bit, version) =
        if is_desktop { (0x30a2, 8, [NONE; 3]) } else { (0x30a0, 4, [0x3098, 2, NONE]) };
    // A pbuffer with eight bits of red.
    let wanted = [0x3033, 1, 0x3040, api_bit, 0x3024, 8, NONE];
    // SAFETY: the functions come from libEGL, each list ends in EGL_NONE, and each result has a place
    // to go. EGL refuses a handle that is not valid.
    unsafe {
        let egl = Egl::load(library("libEGL.so.1", PACKAGES)?)?;
        let starts = |&display: &usize| (egl.eglInitialize)(display, &mut 0, &mut 0) != 0;
        let surfaceless = Some((egl.eglGetPlatformDisplay)(PLATFORM_SURFACELESS, 0, null())).filter(starts);
        let display = surfaceless.or_else(|| Some((egl.eglGetDisplay)(0)).filter(starts)).unwrap_or(0);
        let mut config = 0;
        (egl.eglBindAPI)(api);
        (egl.eglChooseConfig)(display, wanted.as_ptr(), &mut config, 1, &mut 0);
        let surface = (egl.eglCreatePbufferSurface)(display, config, SIZE.as_ptr());
        let context = (egl.eglCreateContext)(display, config, 0, version.as_ptr());
        ensure!(
            context != 0 && (egl.eglMakeCurrent)(display, surface, surface, context) != 0,
            "EGL has no driver that works here; on Debian or Ubuntu, run `sudo apt install {PACKAGES}`"
        );
        Ok((egl, display, surface))
    }
}

/// Gives the way to its functions.
pub fn make_desktop_context() -> anyhow::Result<impl Fn(&CStr) -> usize> {
    let (egl, ..) = start(true)?;
    // SAFETY: the name is a C string.
    Ok(move |name: &CStr| unsafe { (egl.eglGetProcAddress)(name.as_ptr()) })
}

impl Canvas {
    pub fn open() -> anyhow::Result<Self> {
        static TRIANGLE: [f32; 6] = [-1.0, -1.0, 3.0, -1.0, -1.0, 3.0];
        let (egl, display, surface) = start(false)?;
        // SAFETY: the context is current, and the vertices are static.
        unsafe {
            let gl = Gl::load(|name| (egl.eglGetProcAddress)(name.as_ptr()))?;
            (gl.glVertexAttribPointer)(0, 2, gl::FLOAT, 0, 0, TRIANGLE.as_ptr());
            (gl.glEnableVertexAttribArray)(0);
            Ok(Self { egl, gl, display, surface })
        }
    }

    pub fn link(&self, fragment_source: &str) -> anyhow::Result<u32> {
        let vertex = c"attribute vec4 corner; void main() { gl_Position = corner; }";
        let fragment = CString::new(fragment_source)?;
        let (gl, mut linked) = (&self.gl, 0);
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
            (self.egl.eglSwapBuffers)(self.display, self.surface);
            (self.gl.glClear)(gl::COLOR_BUFFER_BIT);
        }
    }
}
