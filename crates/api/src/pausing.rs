//! What becomes of each function's calls while a recording is paused.

use crate::{Api, CairoHook, Function, Hook, ObjectAction};

impl Function {
    /// Whether its calls are written even so, because a later part needs them to know its objects.
    pub fn is_kept_while_paused(&self) -> bool {
        const OF_OBJECTS: [&str; 8] = [
            "glObjectLabel",
            "glLabelObject",
            "vkCreate",
            "vkDestroy",
            "vkAllocateMemory",
            "vkFreeMemory",
            "vkSetDebugUtilsObjectName",
            "vkDebugMarkerSetObjectName",
        ];
        let is_of_contexts = matches!(
            self.hook,
            Hook::CreateContext | Hook::MakeCurrent { .. } | Hook::DestroyContext { .. } | Hook::Terminate
        );
        let begins_or_ends = matches!(
            self.effects().objects,
            Some(ObjectAction::Create | ObjectAction::CreateShader | ObjectAction::Delete)
        );
        is_of_contexts || begins_or_ends || OF_OBJECTS.iter().any(|start| self.name.starts_with(start))
    }

    /// Whether the probe may just forward its calls. It must still see those that change what it knows of a
    /// context, a window or a command buffer, and those inside which a driver starts.
    pub fn is_skipped_while_paused(&self) -> bool {
        let is_needed = match self.hook {
            Hook::None => matches!(self.api, Api::Egl | Api::Glx),
            Hook::Work { .. } | Hook::Flush { .. } | Hook::Show { .. } => false,
            Hook::Cairo(hook) => matches!(hook, CairoHook::NewWindow | CairoHook::NewSurface),
            _ => true,
        };
        !is_needed && !self.is_kept_while_paused()
    }
}
