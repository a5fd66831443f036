//! What becomes of each function's calls while a recording is paused.

use crate::{Api, CairoHook, Function, Hook, ObjectUpdate};

impl Function {
    /// Whether its calls are written even so, because a later part needs them to know its objects.
    pub const fn is_kept_while_paused(&self) -> bool {
        let is_of_contexts = matches!(
            self.hook,
            Hook::CreateContext | Hook::MakeCurrent { .. } | Hook::DestroyContext { .. } | Hook::Terminate
        );
        // Binds and uploads are far too many, so the sizes that OpenGL's objects get through them are not known.
        let is_rare_update = matches!(
            self.effects().object_update,
            Some(
                ObjectUpdate::Label
                    | ObjectUpdate::AttachShader
                    | ObjectUpdate::DetachShader
                    | ObjectUpdate::LinkProgram
                    | ObjectUpdate::ResetPool
                    | ObjectUpdate::ImageRequirements
                    | ObjectUpdate::MemoryProperties
            )
        );
        is_of_contexts || self.effects().creates_or_deletes() || is_rare_update
    }

    /// Whether the probe may just forward its calls. It must still see those that change what it knows of a
    /// context, a window or a command buffer, and those inside which a driver starts.
    pub const fn is_skipped_while_paused(&self) -> bool {
        let is_needed = match self.hook {
            Hook::None => matches!(self.api, Api::Egl | Api::Glx),
            Hook::Work { .. } | Hook::Flush { .. } | Hook::Show { .. } => false,
            Hook::Cairo(hook) => matches!(hook, CairoHook::NewWindow | CairoHook::NewSurface),
            _ => true,
        };
        !is_needed && !self.is_kept_while_paused()
    }
}
