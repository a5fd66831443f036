//! Small graphics programs that `demo` and `doctor` record. They run as children of framelight and
//! reach the driver as any program would, so the probe knows nothing special about them.

mod demo;
mod egl;
mod glx;

pub use demo::PLANTED;
pub use egl::make_desktop_context;

use framelight_record::Program;

#[derive(Clone, clap::ValueEnum)]
enum Name {
    Demo,
    Egl,
    Glx,
}

#[derive(clap::Args)]
pub struct Scene {
    name: Name,
}

impl Scene {
    pub fn run(self) -> anyhow::Result<()> {
        match self.name {
            Name::Demo => demo::run(&egl::Canvas::open()?),
            Name::Egl => egl::Canvas::open().map(drop),
            Name::Glx => glx::make_current(),
        }
    }
}

pub fn program(scene: &str) -> anyhow::Result<Program> {
    Ok(Program::find(vec![std::env::current_exe()?.into(), "scene".into(), scene.into()])?)
}

/// Declares a table of C functions, and a way to fill it by name.
macro_rules! functions {
    ($table:ident { $($name:ident($($argument:ty),*) $(-> $result:ty)?;)* }) => {
        #[allow(non_snake_case)]
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl $table {
            /// # Safety
            /// `find` returns 0 or the function of that name, in a library that is never closed.
            unsafe fn load(find: impl Fn(&std::ffi::CStr) -> usize) -> anyhow::Result<Self> {
                Ok(Self {$(
                    $name: {
                        let address = find(&std::ffi::CString::new(stringify!($name))?);
                        anyhow::ensure!(address != 0, "the driver has no {}", stringify!($name));
                        // SAFETY: the caller's promise, and the signature is the specification's.
                        unsafe { std::mem::transmute::<usize, unsafe extern "C" fn($($argument),*) $(-> $result)?>(address) }
                    },
                )*})
            }
        }
    };
}
use functions;

/// Opens a library for good, and returns a way to find its functions.
pub fn library(
    name: &'static str,
    package: &str,
) -> anyhow::Result<impl Fn(&std::ffi::CStr) -> usize + use<>> {
    // SAFETY: these are the system's graphics libraries, whose constructors any program runs.
    let opened = unsafe { libloading::Library::new(name) };
    let opened = opened
        .map_err(|error| anyhow::anyhow!("{error}; on Debian or Ubuntu, run `sudo apt install {package}`"))?;
    let library: &libloading::Library = Box::leak(Box::new(opened));
    Ok(move |name: &std::ffi::CStr| {
        // SAFETY: only the address is read.
        unsafe { library.get::<usize>(name.to_bytes_with_nul()) }.map_or(0, |symbol| *symbol)
    })
}
