//! Finds the library, calls it, and says what its errors mean.

use alloc::ffi::CString;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::{CStr, c_void};

pub const VARIABLE: &CStr = c"FRAMELIGHT_CUPTI";
const NAMES: [&str; 2] = ["libcupti.so.13", "libcupti.so.12"];
const IN_WHEELS: &str = "lib/python3*/{site,dist}-packages/nvidia/{cu13,cuda_cupti}/lib";
const IN_TOOLKITS: &str = "{lib,lib64,extras/CUPTI/lib64,targets/*/lib}";

/// What went wrong, and its remedy.
pub type Failure = String;

/// # Safety
/// `address` is 0 or that of a C string.
pub unsafe fn text_at(address: u64) -> String {
    if address == 0 {
        String::new()
    } else {
        // SAFETY: the caller's promise.
        crate::text(unsafe { CStr::from_ptr(address as *const _) }.to_bytes())
    }
}

pub(super) fn terminated(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

/// Strings, as the array of pointers that a call takes.
pub(super) struct Names(#[expect(dead_code, reason = "the pointers lead here")] Vec<CString>, Vec<u64>);

impl Names {
    pub fn new(names: &[String]) -> Self {
        let texts: Vec<_> = names.iter().map(|name| terminated(name)).collect();
        let pointers = texts.iter().map(|text| text.as_ptr() as u64).collect();
        Self(texts, pointers)
    }

    pub fn address(&self) -> u64 {
        self.1.as_ptr() as u64
    }

    pub fn count(&self) -> u64 {
        self.1.len() as u64
    }
}

fn variable(name: &CStr) -> Option<String> {
    // SAFETY: it gives null or a C string.
    Some(unsafe { text_at(libc::getenv(name.as_ptr()) as u64) }).filter(|value| !value.is_empty())
}

fn open(path: &str, flags: i32) -> Option<usize> {
    // SAFETY: the path is a C string. These are NVIDIA's libraries, which any CUDA tool loads.
    Some(unsafe { libc::dlopen(terminated(path).as_ptr(), libc::RTLD_LAZY | flags) } as usize)
        .filter(|&handle| handle != 0)
}

fn folder_of(library: usize) -> Option<String> {
    let mut folder = [0u8; libc::PATH_MAX as usize];
    // SAFETY: the handle is open, and there is room for any path.
    (unsafe { libc::dlinfo(library as *mut c_void, libc::RTLD_DI_ORIGIN, folder.as_mut_ptr().cast()) } == 0)
        .then(|| crate::text(&folder))
}

fn matches(pattern: &str) -> Vec<String> {
    // SAFETY: zeros are an empty result, which is filled with that many C strings and then freed.
    unsafe {
        let mut found: libc::glob_t = core::mem::zeroed();
        libc::glob(terminated(pattern).as_ptr(), libc::GLOB_BRACE, None, &mut found);
        let paths = (0..found.gl_pathc).map(|place| text_at(*found.gl_pathv.add(place) as u64)).collect();
        libc::globfree(&mut found);
        paths
    }
}

/// Beside the program's CUDA runtime first, since the two must suit the same driver.
fn candidates() -> impl Iterator<Item = String> {
    let runtimes = ["libcudart.so.13", "libcudart.so.12"]
        .into_iter()
        .filter_map(|name| folder_of(open(name, libc::RTLD_NOLOAD)?));
    let beside = runtimes.map(|folder| format!("{folder}/{{.,../../cuda_cupti/lib,../extras/CUPTI/lib64}}"));
    let roots =
        [c"VIRTUAL_ENV", c"CONDA_PREFIX", c"CUDA_HOME", c"CUDA_PATH"].into_iter().filter_map(variable);
    let roots = roots
        .chain(variable(c"HOME").map(|home| home + "/.local"))
        .chain(["/usr/local{/cuda,/cuda-*,}".into(), "/opt/cuda".into()]);
    let folders = beside.chain(roots.map(|root| format!("{root}/{{{IN_WHEELS},{IN_TOOLKITS}}}")));
    folders.flat_map(|folder| matches(&format!("{folder}/libcupti.so.1[23]"))).chain(NAMES.map(Into::into))
}

fn remedy(code: i32) -> &'static str {
    match code {
        15 | 999 => {
            "NVIDIA's driver is missing, or is older than this CUPTI: install it (580 or later for CUPTI 13), or set FRAMELIGHT_CUPTI to an older libcupti"
        }
        26 => "another process holds the GPU's counters: stop it, or run `dcgmi profile --pause`",
        27 | 44 => "this GPU, or this use of it, is not supported by this CUPTI",
        33 | 40..=43 | 45 => {
            "NVIDIA offers no counters on a virtual GPU, with confidential computing, on a mining card, under MIG or under WSL"
        }
        35 => {
            "the counters are for administrators: run as root or with CAP_PERFMON, give a container --cap-add=SYS_ADMIN, or load the driver with NVreg_RestrictProfilingToAdminUsers=0"
        }
        39 => {
            "another tool in the program already uses CUPTI: turn off PyTorch's profiler, Nsight or compute-sanitizer"
        }
        _ => "check that CUPTI suits the driver; FRAMELIGHT_CUPTI chooses another",
    }
}

/// It is never closed.
#[derive(Clone, Copy)]
pub struct Cupti {
    handle: usize,
    /// `libnvperf_host.so`, or 0.
    evaluator: usize,
}

impl Cupti {
    pub fn open() -> Result<Self, Failure> {
        const HOW: &str = "run `pip install nvidia-cuda-cupti==13.0.85` or install the CUDA toolkit, and set FRAMELIGHT_CUPTI to its libcupti.so";
        // A second copy in one process would not work.
        let loaded = NAMES.into_iter().find_map(|name| open(name, libc::RTLD_NOLOAD));
        let handle = match (loaded, variable(VARIABLE)) {
            (Some(handle), _) => handle,
            (None, Some(path)) => open(&path, 0)
                .ok_or_else(|| format!("FRAMELIGHT_CUPTI names {path}, which cannot be loaded; {HOW}"))?,
            (None, None) => candidates()
                .find_map(|path| open(&path, 0))
                .ok_or_else(|| format!("NVIDIA's CUPTI was not found; {HOW}"))?,
        };
        // It asks for these two by their bare names, and would not look beside itself.
        let beside = |name| {
            folder_of(handle)
                .and_then(|folder| open(&format!("{folder}/{name}"), 0))
                .or_else(|| open(name, 0))
        };
        let [evaluator, _] = ["libnvperf_host.so", "libnvperf_target.so"].map(beside);
        // SAFETY: it has no preconditions.
        unsafe { libc::dlerror() };
        Ok(Self { handle, evaluator: evaluator.unwrap_or(0) })
    }

    /// Calls a function with up to six words.
    ///
    /// # Safety
    /// They are valid arguments of it.
    pub unsafe fn call<const N: usize>(&self, name: &str, arguments: [u64; N]) -> Result<(), Failure> {
        let library =
            if name.starts_with("NVPW") && self.evaluator != 0 { self.evaluator } else { self.handle };
        let [a, b, c, d, e, f] = core::array::from_fn(|place| arguments.get(place).copied().unwrap_or(0));
        // SAFETY: the caller's promise. A function ignores the registers of arguments that it does not take.
        let code = unsafe {
            let function: Option<unsafe extern "C" fn(u64, u64, u64, u64, u64, u64) -> i32> =
                core::mem::transmute(libc::dlsym(library as *mut c_void, terminated(name).as_ptr()));
            function.ok_or_else(|| format!("this CUPTI has no {name}; use that of CUDA 12.9 or later"))?(
                a, b, c, d, e, f,
            )
        };
        if code == 0 { Ok(()) } else { Err(format!("{name} failed with error {code}: {}", remedy(code))) }
    }

    /// Calls a function with a block of `bytes`, and returns the fields as it left them.
    ///
    /// # Safety
    /// They are valid fields of its block.
    pub(super) unsafe fn block<const N: usize>(
        &self,
        name: &str,
        bytes: u64,
        fields: [u64; N],
    ) -> Result<[u64; N], Failure> {
        let mut block = [&[bytes, 0][..], &fields, &[0; 4]].concat();
        // SAFETY: the caller's promise.
        unsafe { self.call(name, [block.as_mut_ptr() as u64]) }?;
        Ok(core::array::from_fn(|place| block[2 + place]))
    }

    /// Readies the GPU's side, and gives the name of a device's chip.
    pub fn chip_of(&self, device: u32) -> Result<String, Failure> {
        // SAFETY: neither takes a pointer, and the name is a C string.
        unsafe {
            self.block("cuptiProfilerInitialize", 16, [])?;
            self.block("cuptiDeviceGetChipName", 32, [device.into(), 0]).map(|[_, name]| text_at(name))
        }
    }

    /// For a process that is no CUDA program.
    pub fn start_driver(&self) -> Result<(), Failure> {
        let handle =
            open("libcuda.so.1", 0).ok_or("NVIDIA's driver is not installed: there is no libcuda.so.1")?;
        // SAFETY: it takes flags, which must be 0.
        unsafe { Self { handle, evaluator: 0 }.call("cuInit", [0]) }
            .map_err(|_| "NVIDIA's driver finds no GPU that it can use; `nvidia-smi` says why".into())
    }
}
