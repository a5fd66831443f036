//! Follows commands that are newer than the tables, as far as their names tell what they do.
//!
//! Such a command is not recorded. But if it ends a render pass unseen, or does work where the layer expects
//! none, the ranges round it are wrong, and a stamp may land where Vulkan forbids one. Khronos names commands
//! by fixed patterns, and each takes its command buffer first. So the program is given a *stub*, which tells
//! the buffer's recording and passes the arguments on. A name that fits no pattern gets no stub.

use super::device::with_recording;
use super::recording::Recording;
use crate::core::sys::{KeepErrno, Lock};
use crate::core::thread::as_call;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicU8, AtomicUsize};
use framelight_wire::tracepoint::Scope;
use strum::FromRepr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u8)]
enum Effect {
    BeginPass,
    NextSubpass,
    EndPass,
    Draw,
    Dispatch,
    OtherWork,
}

const PATTERNS: [(Effect, &[&str]); 6] = [
    (Effect::BeginPass, &["BeginRendering", "BeginRenderPass"]),
    (Effect::NextSubpass, &["NextSubpass"]),
    (Effect::EndPass, &["EndRendering", "EndRenderPass"]),
    (Effect::Draw, &["Draw"]),
    (Effect::Dispatch, &["Dispatch", "TraceRays"]),
    (
        Effect::OtherWork,
        &[
            "Blit",
            "Build",
            "Clear",
            "Convert",
            "Copy",
            "Decompress",
            "ExecuteGenerated",
            "Fill",
            "Resolve",
            "Update",
        ],
    ),
];

impl Effect {
    fn of(name: &[u8]) -> Option<Self> {
        let name = name.strip_prefix(b"vkCmd")?;
        let fits = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
        PATTERNS.iter().find(|(_, prefixes)| fits(prefixes)).map(|&(effect, _)| effect)
    }

    fn before(self, recording: &mut Recording) {
        match self {
            Self::BeginPass => recording.begin_unknown_pass(),
            Self::NextSubpass => recording.next_subpass(false),
            Self::EndPass => recording.break_off(),
            Self::Draw => recording.before_mesh_draw(),
            Self::Dispatch => recording.before_work(Some(Scope::Dispatch)),
            Self::OtherWork => recording.before_mesh_work(None),
        }
    }

    fn after(self, recording: &mut Recording) {
        match self {
            Self::EndPass => recording.end_pass(),
            Self::Draw => recording.after_draw(),
            Self::Dispatch => recording.after_work(Scope::Dispatch),
            Self::BeginPass | Self::NextSubpass | Self::OtherWork => {}
        }
    }
}

/// What one stub stands for. It is free while `real` is 0.
struct Target {
    real: AtomicUsize,
    effect: AtomicU8,
}

macro_rules! define_stub {
    (words: $($word:ident)*; floats: $($float:ident)*;) => {
        /// It takes more arguments than any command has. Those that the program did not pass are whatever its
        /// registers and its stack hold, and the driver does not look at them.
        unsafe extern "C" fn stub<const ROW: usize, const COLUMN: usize>(
            buffer: u64,
            $($word: u64,)*
            $($float: f64,)*
        ) -> u64 {
            let target = &TARGETS[ROW][COLUMN];
            // SAFETY: the stub was given out for a command, whose first argument is a live command buffer, and
            // the real function gets the registers and the stack as the program left them.
            unsafe {
                let real: unsafe extern "C" fn(u64, $($word: u64,)* $($float: f64,)*) -> u64 =
                    core::mem::transmute(target.real.load(Acquire));
                tell(target, buffer, Effect::before);
                let result = real(buffer, $($word,)* $($float,)*);
                tell(target, buffer, Effect::after);
                result
            }
        }
    };
}

define_stub! {
    words: w1 w2 w3 w4 w5 w6 w7 w8 w9 w10 w11 w12 w13 w14 w15 w16 w17 w18 w19;
    floats: f0 f1 f2 f3 f4 f5 f6 f7;
}

const COLUMNS: usize = 8;
const ROWS: usize = 8;

static TARGETS: [[Target; COLUMNS]; ROWS] =
    [const { [const { Target { real: AtomicUsize::new(0), effect: AtomicU8::new(0) } }; COLUMNS] }; ROWS];
static ASSIGNING: Lock<()> = Lock::new(());

fn row<const ROW: usize>() -> [*const (); COLUMNS] {
    [
        stub::<ROW, 0> as _,
        stub::<ROW, 1> as _,
        stub::<ROW, 2> as _,
        stub::<ROW, 3> as _,
        stub::<ROW, 4> as _,
        stub::<ROW, 5> as _,
        stub::<ROW, 6> as _,
        stub::<ROW, 7> as _,
    ]
}

/// # Safety
/// The program is recording the target's command into this buffer.
#[inline(never)]
unsafe fn tell(target: &Target, buffer: u64, step: fn(Effect, &mut Recording)) {
    let _errno = KeepErrno::new();
    if let Some(effect) = Effect::from_repr(target.effect.load(Acquire)) {
        // SAFETY: the caller's promise.
        as_call(|_| unsafe { with_recording(buffer, |recording| step(effect, recording)) });
    }
}

/// What to give the program for a function that the tables lack. This cannot panic.
pub fn wrap(name: &[u8], real: usize) -> usize {
    let Some(effect) = Effect::of(name) else { return real };
    let stubs: [_; ROWS] =
        [row::<0>(), row::<1>(), row::<2>(), row::<3>(), row::<4>(), row::<5>(), row::<6>(), row::<7>()];
    ASSIGNING.with_unguarded(|()| {
        for (target, stub) in TARGETS.as_flattened().iter().zip(stubs.as_flattened()) {
            if target.real.load(Acquire) == 0 {
                target.effect.store(effect as u8, Release);
                target.real.store(real, Release);
            }
            if target.real.load(Acquire) == real && target.effect.load(Acquire) == effect as u8 {
                return stub.addr();
            }
        }
        real
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use framelight_api::{FUNCTIONS, Hook, Vk};

    #[test]
    fn the_patterns_agree_with_every_command_that_is_known() {
        for function in FUNCTIONS.iter() {
            let Some(effect) = Effect::of(function.name.as_bytes()) else { continue };
            let Hook::Vulkan(command) = function.hook else {
                // The tables leave out the copies of queries' results, which do no harm as work.
                assert_eq!(effect, Effect::OtherWork, "{}", function.name);
                continue;
            };
            let agrees = match effect {
                Effect::BeginPass => {
                    matches!(
                        command,
                        Vk::CmdBeginRenderPass | Vk::CmdBeginRenderPass2 | Vk::CmdBeginRendering
                    )
                }
                Effect::NextSubpass => matches!(command, Vk::CmdNextSubpass | Vk::CmdNextSubpass2),
                Effect::EndPass => command == Vk::CmdEndPass,
                Effect::Draw => matches!(command, Vk::CmdDraw | Vk::CmdDrawMesh),
                Effect::Dispatch | Effect::OtherWork => {
                    matches!(
                        command,
                        Vk::CmdDraw | Vk::CmdDispatch | Vk::CmdTransfer | Vk::CmdExecuteGenerated
                    )
                }
            };
            assert!(agrees, "{}", function.name);
        }
    }
}
