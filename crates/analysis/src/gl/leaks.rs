//! OpenGL objects that are used after they were deleted, and those that never are deleted.

use super::tallies::{Case, Site, Tallies};
use crate::objects::{Change, Ending, Watcher};
use framelight_capture::Call;

fn is_leak(ending: Ending) -> bool {
    matches!(ending, Ending::Owner | Ending::Exit | Ending::Stop)
}

impl Watcher for Tallies {
    fn watch(&mut self, change: &Change, call: Option<&Call>) {
        if !self.has_checks {
            return;
        }
        match *change {
            Change::Ended(object, ending) if is_leak(ending) => {
                if let Some(noun) = object.key.kind.gl_name()
                    && let Some(created) = object.created.filter(|created| !created.is_implicit)
                {
                    let site = Site {
                        pid: object.pid,
                        call: created.call,
                        function: created.function,
                        start_ns: created.start_ns,
                        duration_ns: 0,
                    };
                    self.add(Case::Leak(noun, ending), site, String::new);
                }
            }
            Change::Unlisted { pid, kind, count, ending: Some(ending) } if is_leak(ending) => {
                if let Some(noun) = kind.gl_name().filter(|_| self.has_whole_run_of(pid)) {
                    self.entry(pid, Case::Leak(noun, ending), String::new).count += count;
                }
            }
            Change::UsedAfterDelete { kind, handle, deleter } => {
                if let (Some(noun), Some(call)) = (kind.gl_name(), call) {
                    self.add(Case::UseAfterDelete(noun), Site::of(call), || {
                        format!("{noun} {handle}, which call {deleter} had deleted")
                    });
                }
            }
            _ => {}
        }
    }
}
