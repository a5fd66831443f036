//! The assembly for x86-64.

use super::{Registers, Task};
use core::arch::{asm, naked_asm};
use core::ffi::{CStr, c_void};
use core::sync::atomic::AtomicU32;

/// Whether [`thread_memory`] never allocates, and so may be used inside `malloc` and signal handlers.
pub const HAS_STATIC_TLS: bool = true;

/// The wrapped functions of which glibc has two versions that cannot be mixed.
pub const VERSIONED_FUNCTIONS: &[&CStr] = &framelight_wire::waits::CONDITION_FUNCTIONS;

/// Defines a variable of which each thread has its own copy, which begins as zeros. The name must be
/// unique in the probe.
///
/// Stable Rust has thread-local variables only in `std`. These use the initial-exec model, which never
/// calls into the dynamic loader.
macro_rules! define_thread_memory {
    ($name:ident: $type:ty) => {
        const _: () = assert!(align_of::<$type>() <= 8);
        core::arch::global_asm!(
            ".pushsection .tbss,\"awT\",@nobits",
            ".p2align 3",
            concat!(".globl framelight_", stringify!($name)),
            concat!(".hidden framelight_", stringify!($name)),
            concat!("framelight_", stringify!($name), ": .zero {bytes}"),
            ".popsection",
            bytes = const size_of::<$type>(),
        );
    };
}

/// The address of the calling thread's copy of such a variable. Here it is never `None`.
macro_rules! thread_memory {
    ($name:ident: $type:ty) => {{
        let address: *mut $type;
        // SAFETY: it only adds the variable's offset to the thread's pointer, and that is not null.
        unsafe {
            core::arch::asm!(
                "mov {0}, qword ptr fs:[0]",
                concat!("add {0}, qword ptr [rip + framelight_", stringify!($name), "@GOTTPOFF]"),
                out(reg) address,
                options(nostack, readonly, pure),
            );
            Some(core::ptr::NonNull::new_unchecked(address))
        }
    }};
}

/// Defines `dlsym`, which asks `$look_up` with its arguments and its return address.
///
/// The real `dlsym` searches from its caller's library, so it must be reached by a jump that leaves the
/// return address alone. The two words of the answer come back in `rax` and `rdx`.
macro_rules! define_dlsym {
    ($look_up:path) => {
        #[unsafe(naked)]
        #[cfg_attr(not(test), unsafe(no_mangle))]
        unsafe extern "C" fn dlsym() {
            core::arch::naked_asm!(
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
                look_up = sym $look_up,
            )
        }
    };
}

/// Defines `syscall`. The static `$real` holds the real function, or 0 until that has been looked up.
///
/// Some system calls return on another stack, or twice, and must find no frame of the probe's. So all but
/// the few that matter jump straight to the real function.
macro_rules! define_syscall {
    (real: $real:path, futex: $futex:path, others: $others:path) => {
        #[unsafe(naked)]
        #[cfg_attr(not(test), unsafe(no_mangle))]
        unsafe extern "C" fn syscall() {
            core::arch::naked_asm!(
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
                wrapped = sym $others,
                wrapped_futex = sym $futex,
                real = sym $real,
            )
        }
    };
}

pub(crate) use {define_dlsym, define_syscall, define_thread_memory, thread_memory};

/// Waits on a futex of this process, or wakes one. It passes by the probe's own hook of `syscall`, which would
/// take the wait for the program's.
pub fn futex(word: &AtomicU32, operation: i32, value: u32, timeout: &libc::timespec) {
    // SAFETY: both pointers are valid, and the kernel changes only the registers that are named.
    unsafe {
        asm!(
            "syscall",
            inout("rax") libc::SYS_futex => _,
            in("rdi") word.as_ptr(),
            in("rsi") operation | libc::FUTEX_PRIVATE_FLAG,
            in("rdx") value,
            in("r10") timeout,
            out("rcx") _,
            out("r11") _,
            options(nostack),
        );
    }
}

/// The registers of the function that this is inlined into.
#[inline(always)]
pub fn own_registers() -> Option<Registers> {
    let instruction;
    let stack;
    let frame;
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
    Some(Registers { instruction, stack, frame })
}

/// The return address of the function that this is inlined into. The probe is built with frame pointers.
#[inline(always)]
pub fn return_address() -> usize {
    let address;
    // SAFETY: it reads the word above the frame's pointer. Claiming a register that the function has to
    // save keeps this from being placed before the frame is made.
    unsafe { asm!("mov rax, [rbp + 8]", out("rax") address, out("r12") _, options(preserves_flags)) };
    address
}

/// The registers at which a signal came.
///
/// # Safety
/// `context` is a signal handler's third argument.
pub unsafe fn signal_registers(context: *mut c_void) -> Option<Registers> {
    // SAFETY: the caller's promise.
    let saved = unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
    let read = |register: i32| saved[register as usize] as u64;
    Some(Registers {
        instruction: read(libc::REG_RIP),
        stack: read(libc::REG_RSP),
        frame: read(libc::REG_RBP),
    })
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

/// Performs the task. Meanwhile `landing` holds the stack pointer at its call, so that [`jump_to_landing`]
/// can return from it early. To the compiler this is one block that ends once, which `setjmp` is not.
///
/// The pushes need no unwind information, since the probe is built with frame pointers.
///
/// # Safety
/// `landing` is the calling thread's own.
#[inline(always)]
pub unsafe fn call_with_landing<T: Task>(task: &mut T, landing: *mut usize) {
    extern "C" fn perform<T: Task>(task: &mut T) {
        task.perform();
    }
    // SAFETY: an early return leaves any value in any register but `rsp`. The two that cannot be declared
    // as overwritten are saved here. Four pushes keep the stack aligned for the call.
    unsafe {
        asm!(
            "push rbp",
            "push rbx",
            "push qword ptr [rsi]",
            "push rsi",
            "mov [rsi], rsp",
            "call {perform}",
            "pop rsi",
            "pop qword ptr [rsi]",
            "pop rbx",
            "pop rbp",
            perform = sym perform::<T>,
            in("rdi") task,
            in("rsi") landing,
            out("r12") _,
            out("r13") _,
            out("r14") _,
            out("r15") _,
            clobber_abi("C"),
        );
    }
}

/// Returns from the task of the innermost [`call_with_landing`], and abandons every frame above it.
///
/// # Safety
/// That call was given this `landing`, and is still in progress on the calling thread.
#[unsafe(naked)]
pub unsafe extern "C" fn jump_to_landing(landing: *mut usize) -> ! {
    // The call left its return address just below that stack pointer.
    naked_asm!("mov rax, [rdi]", "lea rsp, [rax - 8]", "ret")
}
