//! What needs assembly: thread-local storage, registers, and the entries of `dlsym` and `syscall`.
//!
//! `dlsym` searches from its caller's library, so the hook must reach it by a jump that leaves the
//! return address alone. Other processors get a slower slot and no hook: there, functions that the
//! program looks up by library handle go unrecorded, and waits are not followed.

use core::ffi::c_void;

/// The wrapped functions of which glibc has two versions that cannot be mixed.
pub const VERSIONED_FUNCTIONS: &[&core::ffi::CStr] =
    if cfg!(target_arch = "x86_64") { &framelight_wire::waits::CONDITION_FUNCTIONS } else { &[] };

/// The versions that glibc has given `dlsym`, newest first.
pub const DLSYM_VERSIONS: [&core::ffi::CStr; 4] =
    [c"GLIBC_2.34", c"GLIBC_2.27", c"GLIBC_2.17", c"GLIBC_2.2.5"];

#[cfg(target_arch = "x86_64")]
pub use x86_64::{own_registers, thread_slot, wait_state, windows_thread_block};

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use super::c_void;
    use crate::waits::{self, Local};
    use core::arch::{asm, global_asm, naked_asm};

    global_asm!(
        ".pushsection .tbss,\"awT\",@nobits",
        ".p2align 3",
        ".globl framelight_thread",
        ".hidden framelight_thread",
        "framelight_thread: .zero 8",
        ".globl framelight_waits",
        ".hidden framelight_waits",
        "framelight_waits: .zero {wait_state_bytes}",
        ".popsection",
        wait_state_bytes = const size_of::<Local>(),
    );

    #[inline(always)]
    pub fn wait_state() -> Option<&'static Local> {
        let address: *const Local;
        // SAFETY: this is the address of the thread's own copy of the variable above, in which zeros are
        // valid. It lives as long as the thread, and a `Local` cannot be shared with another.
        unsafe {
            asm!(
                "mov {0}, qword ptr fs:[0]",
                "add {0}, qword ptr [rip + framelight_waits@GOTTPOFF]",
                out(reg) address,
                options(nostack, readonly, pure),
            );
            Some(&*address)
        }
    }

    /// The instruction, stack and frame pointers of the function that this is inlined into.
    #[inline(always)]
    pub fn own_registers() -> Option<[u64; 3]> {
        let (instruction, stack, frame);
        // SAFETY: it only reads registers.
        unsafe {
            asm!(
                "mov rdx, rbp",
                "mov rcx, rsp",
                "lea rax, [rip]",
                out("rax") instruction,
                out("rcx") stack,
                out("rdx") frame,
                options(nostack, preserves_flags),
            );
        }
        Some([instruction, stack, frame])
    }

    /// The base of the `gs` segment, which only Wine sets.
    pub fn windows_thread_block() -> Option<u64> {
        const HWCAP2_FSGSBASE: u64 = 1 << 1;
        // SAFETY: it has no preconditions.
        if unsafe { libc::getauxval(libc::AT_HWCAP2) } & HWCAP2_FSGSBASE == 0 {
            return None;
        }
        let base: u64;
        // SAFETY: the kernel has said that programs may use this instruction.
        unsafe { asm!("rdgsbase {0}", out(reg) base, options(nomem, nostack, preserves_flags)) };
        (base != 0).then_some(base)
    }

    /// Some system calls return on another stack, or twice, and must find no frame of the probe's. So
    /// all but the few that matter jump straight to the real function.
    #[unsafe(naked)]
    #[unsafe(no_mangle)]
    unsafe extern "C" fn syscall() {
        naked_asm!(
            ".cfi_startproc",
            "mov r11, qword ptr [rip + {real}]",
            "test r11, r11",
            "jz {wrapped}",
            "cmp edi, {futex}",
            "je {wrapped_futex}",
            "cmp edi, {futex_waitv}",
            "je {wrapped}",
            "cmp edi, {prctl}",
            "je {wrapped}",
            "cmp edi, {seccomp}",
            "je {wrapped}",
            "jmp r11",
            ".cfi_endproc",
            futex = const libc::SYS_futex,
            futex_waitv = const libc::SYS_futex_waitv,
            prctl = const libc::SYS_prctl,
            seccomp = const libc::SYS_seccomp,
            wrapped = sym waits::wrapped_syscall,
            wrapped_futex = sym waits::wrapped_futex,
            real = sym waits::REAL_SYSCALL,
        )
    }

    pub mod thread_slot {
        use super::{asm, c_void};

        #[inline(always)]
        pub fn get() -> *mut c_void {
            let value;
            // SAFETY: an initial-exec load of the thread's own copy of the variable above.
            unsafe {
                asm!(
                    "mov {0}, qword ptr [rip + framelight_thread@GOTTPOFF]",
                    "mov {0}, qword ptr fs:[{0}]",
                    out(reg) value,
                    options(nostack, readonly, preserves_flags),
                );
            }
            value
        }

        pub fn set(value: *mut c_void) {
            // SAFETY: an initial-exec store to the thread's own copy of the variable above.
            unsafe {
                asm!(
                    "mov {0}, qword ptr [rip + framelight_thread@GOTTPOFF]",
                    "mov qword ptr fs:[{0}], {1}",
                    out(reg) _,
                    in(reg) value,
                    options(nostack, preserves_flags),
                );
            }
        }
    }

    /// Asks `loader::look_up`, whose two-word answer comes back in `rax` and `rdx`.
    #[unsafe(naked)]
    #[unsafe(no_mangle)]
    unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const core::ffi::c_char) -> *mut c_void {
        naked_asm!(
            ".cfi_startproc",
            "mov rdx, [rsp]",
            "sub rsp, 24",
            ".cfi_adjust_cfa_offset 24",
            "mov [rsp], rdi",
            "mov [rsp + 8], rsi",
            "call {look_up}",
            "mov rdi, [rsp]",
            "mov rsi, [rsp + 8]",
            "add rsp, 24",
            ".cfi_adjust_cfa_offset -24",
            "test rdx, rdx",
            "jz 2f",
            "jmp rdx",
            "2: ret",
            ".cfi_endproc",
            look_up = sym crate::core::loader::look_up,
        )
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub fn wait_state() -> Option<&'static crate::waits::Local> {
    None
}

#[cfg(not(target_arch = "x86_64"))]
pub fn own_registers() -> Option<[u64; 3]> {
    None
}

#[cfg(not(target_arch = "x86_64"))]
pub fn windows_thread_block() -> Option<u64> {
    None
}

#[cfg(not(target_arch = "x86_64"))]
pub mod thread_slot {
    use super::c_void;

    /// The key that runs the thread's destructor already holds the pointer.
    pub fn get() -> *mut c_void {
        // SAFETY: the key was made by `pthread_key_create` and is never deleted.
        crate::core::process::thread_key()
            .map_or(core::ptr::null_mut(), |key| unsafe { libc::pthread_getspecific(key) })
    }

    pub fn set(_: *mut c_void) {}
}

/// The instruction, stack and frame pointers at which a signal came.
///
/// # Safety
/// `context` is a signal handler's third argument.
pub unsafe fn registers(context: *mut core::ffi::c_void) -> Option<[u64; 3]> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the caller's promise.
    return Some([libc::REG_RIP, libc::REG_RSP, libc::REG_RBP].map(|register| unsafe {
        (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs[register as usize]
    } as u64));
    #[cfg(not(target_arch = "x86_64"))]
    context.is_null().then_some([0; 3])
}
