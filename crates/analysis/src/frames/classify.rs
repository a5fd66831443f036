//! Decides what a call's time is spent on where its function alone does not tell.
//!
//! A driver often compiles a program at the first draw that uses it, so that draw counts as compiling. A
//! draw into a display list draws nothing yet, and mapping a buffer only for reading is a readback.

use framelight_api::{Role, Work, gl};
use framelight_capture::{Call, Number};
use std::collections::HashSet;

/// Forgetting only makes a later draw look like a first one.
const MOST_PROGRAMS: usize = 1 << 16;

/// The programs that a process has drawn with. Names are per share group, which is not tracked, so
/// linking a name anywhere makes it new again.
#[derive(Default)]
pub struct Programs {
    drawn_with: HashSet<(u64, u64)>,
    links: u64,
    /// The calls before this frame are missing and nothing has been linked since, so a draw that seems to be a
    /// program's first most likely is not.
    pub is_past_unknown: bool,
}

/// One thread's context, as far as its calls show.
#[derive(Default)]
pub struct Bindings {
    program: u64,
    /// What was enabled while no program was in use, a hashed bit for each capability. The driver
    /// makes a program for each combination of fixed functions.
    enabled: u64,
    /// The number of links at the time when `program` was last known to have been drawn with.
    warm_at: Option<u64>,
    compiling_list: bool,
    /// Reflex has been asked to sleep, and does so by the semaphore that the program waits for next.
    awaits_reflex: bool,
}

impl Bindings {
    /// Returns the kind of work, and whether the call draws.
    pub fn classify<'a>(
        &mut self,
        programs: &mut Programs,
        work: Work,
        role: Role,
        call: impl FnOnce() -> Option<Call<'a>>,
    ) -> (Work, bool) {
        let argument = |name: Option<&str>| {
            let call = call()?;
            let position = name.map_or(Some(0), |name| call.signature.position(name))?;
            call.row().scalar(call.signature, position).and_then(Number::whole)
        };
        match role {
            Role::Draw if self.compiling_list => return (Work::Other, false),
            Role::Paint => return (work, true),
            Role::Draw | Role::Dispatch => {
                let is_warm = self.warm_at == Some(programs.links);
                self.warm_at = Some(programs.links);
                let fixed_functions = if self.program == 0 { self.enabled } else { 0 };
                let is_first = !is_warm && programs.first_use((self.program, fixed_functions));
                let compiles = is_first && !programs.is_past_unknown;
                return (if compiles { Work::Compile } else { work }, role == Role::Draw);
            }
            Role::UseProgram => {
                self.program = argument(None).unwrap_or(0);
                self.warm_at = None;
            }
            Role::LinkProgram => {
                programs.drawn_with.remove(&(argument(None).unwrap_or(0), 0));
                programs.links += 1;
                programs.is_past_unknown = false;
            }
            Role::MapBuffer => {
                // `glMapBuffer` takes an enum, and the ranged forms a mask, whose bits are all lower.
                let access = argument(Some("access")).unwrap_or(0) as u32;
                let only_reads = access == gl::READ_ONLY
                    || access < gl::READ_ONLY
                        && access & (gl::MAP_READ_BIT | gl::MAP_WRITE_BIT) == gl::MAP_READ_BIT;
                return (if only_reads { Work::Readback } else { work }, false);
            }
            Role::BeginList => self.compiling_list = argument(Some("mode")) == Some(gl::COMPILE.into()),
            Role::LatencySleep => self.awaits_reflex = true,
            Role::WaitSemaphores if std::mem::take(&mut self.awaits_reflex) => return (Work::Limit, false),
            Role::EndList => self.compiling_list = false,
            Role::Enable | Role::Disable if self.program == 0 => {
                let bit = 1 << (argument(None).unwrap_or(0).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58);
                self.enabled = if role == Role::Enable { self.enabled | bit } else { self.enabled & !bit };
                self.warm_at = None;
            }
            Role::Enable | Role::Disable | Role::WaitSemaphores | Role::None => {}
        }
        (work, false)
    }
}

impl Programs {
    fn first_use(&mut self, program: (u64, u64)) -> bool {
        if self.drawn_with.len() >= MOST_PROGRAMS {
            self.drawn_with.clear();
        }
        self.drawn_with.insert(program)
    }
}
