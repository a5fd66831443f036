//! Which API a program drew with. Many ask both what the machine offers, as Wine does.

use framelight_api::{Purpose, Role, Work};
use framelight_capture::{ApiName, Capture};

/// The API of a process's last present, if that is OpenGL or Vulkan.
fn presents_with_vulkan(capture: &Capture, pid: Option<u32>) -> Option<bool> {
    let names = capture.names();
    for block in (0..capture.summaries().len()).rev().filter_map(|number| capture.block(number)) {
        let own = block.commands(names).filter(|command| pid.is_none_or(|pid| command.thread.pid == pid));
        if let Some(last) = own.filter(|command| command.presents.is_some()).last() {
            let api = &names.function(last.function)?.api;
            return (*api == ApiName::Vulkan || api.is_opengl()).then_some(*api == ApiName::Vulkan);
        }
    }
    None
}

/// Whether it is Vulkan that a replay of this process runs, or of any process if none is given.
pub fn draws_with_vulkan(capture: &Capture, pid: Option<u32>) -> bool {
    let mut has_vulkan_work = false;
    let mut has_opengl_work = false;
    for (_, function) in capture.names().functions() {
        let Purpose { work, role, .. } = Purpose::of(&function.name);
        if function.api == ApiName::Vulkan {
            has_vulkan_work |=
                matches!(work, Work::Render | Work::Present) || function.name.starts_with("vkQueueSubmit");
        } else if function.api.is_opengl() {
            has_opengl_work |= matches!(role, Role::Draw | Role::Dispatch) || work == Work::Present;
        }
    }
    match (has_vulkan_work, has_opengl_work) {
        (true, true) => presents_with_vulkan(capture, pid).unwrap_or(false),
        (false, false) => capture.names().uses(ApiName::Vulkan) && !capture.names().uses_opengl(),
        _ => has_vulkan_work,
    }
}

/// The functions of the API that drew which a replay would have to leave out, in the order of their names.
pub fn unreplayable_functions(capture: &Capture, pid: Option<u32>) -> Vec<&str> {
    let is_vulkan = draws_with_vulkan(capture, pid);
    let mut found = Vec::new();
    for (_, function) in capture.names().functions() {
        if (function.api == ApiName::Vulkan) == is_vulkan && !framelight_api::can_replay(&function.name) {
            found.push(function.name.as_str());
        }
    }
    found.sort_unstable();
    found.dedup();
    found
}
