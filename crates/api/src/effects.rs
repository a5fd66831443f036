//! What a function does: to objects, to state, to a replay and to a trimmed capture.
//!
//! The generator works these columns out, in `xtask/src/generate/effects`. Many functions have the same
//! effects and share a row, so `generated/effects.rs` is short enough to read, and holds no pointers.

use crate::{FUNCTIONS, Purpose, Role, State, Work, by_name, find, gl};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effects {
    pub purpose: Purpose,
    pub objects: Option<ObjectAction>,
    pub object_update: Option<ObjectUpdate>,
    pub state: Option<StateChange>,
    pub waste: Option<Waste>,
    pub draw_state: Option<DrawState>,
    pub binding: Option<Binding>,
    pub maps: Option<MapTarget>,
    pub pointer_offset: Option<PointerOffset>,
    pub window_system: Option<WindowAction>,
    pub fixup: Option<Fixup>,
    pub trim: Trim,
    /// It is one of OpenGL's `glGet` functions.
    pub is_getter: bool,
    /// It cannot change which textures a draw samples, or whether they are complete.
    pub keeps_textures: bool,
    /// It controls the debug output, or reads its log.
    pub is_debug_output: bool,
    /// It is a draw of cairo's through a mask, which may be a plain alpha.
    pub is_masked: bool,
    /// The cairo object that it returns comes without a reference.
    pub lends_result: bool,
}

impl Effects {
    pub const NONE: Self = Self {
        purpose: Purpose::NONE,
        objects: None,
        object_update: None,
        state: None,
        waste: None,
        draw_state: None,
        binding: None,
        maps: None,
        pointer_offset: None,
        window_system: None,
        fixup: None,
        trim: Trim::Drop,
        is_getter: false,
        keeps_textures: false,
        is_debug_output: false,
        is_masked: false,
        lends_result: false,
    };

    #[inline]
    pub const fn creates_objects(&self) -> bool {
        matches!(self.objects, Some(ObjectAction::Create | ObjectAction::CreateShader | ObjectAction::Obtain))
    }

    /// Whether the probe notes where it was called. A texture's name may come from a pool, and it is then the
    /// call that gives it storage which tells what it is for.
    #[inline]
    pub fn has_origin(&self) -> bool {
        self.creates_objects()
            || matches!(self.object_update, Some(ObjectUpdate::TextureLevel | ObjectUpdate::ImageStorage))
    }

    pub const fn creates_or_deletes(&self) -> bool {
        self.creates_objects() || matches!(self.objects, Some(ObjectAction::Delete))
    }
}

impl Purpose {
    /// The table's column or, for a function that the table lacks, what its name suggests.
    pub fn of(function: &str) -> Self {
        match find(function.as_bytes()) {
            Some(number) => FUNCTIONS[number].effects().purpose,
            None => by_name::purpose(function),
        }
    }
}

impl Work {
    pub fn of(function: &str) -> Self {
        Purpose::of(function).work
    }
}

impl Role {
    pub fn of(function: &str) -> Self {
        Purpose::of(function).role
    }
}

/// What a call does to the objects that it names. In Vulkan those are the ones in its last handle parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectAction {
    Create,
    /// Shaders and programs share their names, so only the function tells which it creates.
    CreateShader,
    /// It hands out objects that its last input owns, and the same ones every time, as `vkGetDeviceQueue` does.
    Obtain,
    Delete,
    Bind,
    Use,
}

/// What a call tells of an object's size, name or parts, or of which object a later call means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectUpdate {
    SelectTextureUnit,
    /// It binds the object that it names to its `target`. A vertex array has no target.
    Bind,
    /// It gives a buffer `size` bytes.
    BufferStorage,
    /// It gives a texture one `level` of one face.
    TextureLevel,
    /// It gives a texture or a renderbuffer all of its storage.
    ImageStorage,
    /// It gives a texture all the levels below its first.
    Mipmaps,
    /// It sets a debug name.
    Label,
    AttachShader,
    DetachShader,
    LinkProgram,
    /// It frees all that came from the pool.
    ResetPool,
    /// It returns how much memory an image needs.
    ImageRequirements,
    /// It returns a physical device's types of memory, and their heaps.
    MemoryProperties,
}

/// How a call changes a context's state, for finding the calls that change nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateChange {
    /// It sets the whole of this piece of state.
    Set(State),
    /// It sets the piece of this class that its first argument chooses.
    SetKeyed(StateClass),
    /// It may change any piece of this class.
    Invalidate(StateClass),
    InvalidateAll,
    BeginList,
    EndList,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateClass {
    /// What `glEnable` turns on.
    Capability,
    TextureBinding,
    BufferBinding,
    Uniform,
}

impl StateClass {
    pub const COUNT: usize = Self::Uniform as usize + 1;
}

/// Whether each texture unit has its own copy of this capability of `glEnable`.
#[inline]
pub fn is_of_texture_unit(capability: u32) -> bool {
    let is_generator = (gl::TEXTURE_GEN_S..=gl::TEXTURE_GEN_Q).contains(&capability);
    is_generator
        || matches!(
            capability,
            gl::TEXTURE_1D | gl::TEXTURE_2D | gl::TEXTURE_3D | gl::TEXTURE_CUBE_MAP | gl::TEXTURE_RECTANGLE
        )
}

/// How a call can waste time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waste {
    /// It may upload the same data again.
    Upload,
    /// It finishes a program or a pipeline, which it may do mid-run.
    Link,
    /// It is another step of making a program.
    Compile,
    /// It stalls unless it reads into a buffer object.
    ReadPixels,
    /// It stalls.
    Read,
    /// It stalls if it maps for reading.
    Map,
    /// It allocates device memory, which it may do mid-run.
    Allocate,
    /// It waits until a queue or a device has nothing left to do.
    WaitIdle,
    /// It may be one of many tiny submits.
    Submit,
}

/// What a call changes that keeps two draws from being one. The costlier to change come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DrawState {
    Target,
    Program,
    Texture,
    Descriptors,
    /// Blending, depth, the scissor and the like.
    Fixed,
    Constants,
    Vertices,
}

/// What a Vulkan command does to what its command buffer has bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    Pipeline,
    DescriptorSets,
    VertexBuffers,
    IndexBuffer,
    /// It binds or pushes descriptors in some other way.
    OtherDescriptors,
    DynamicState,
    Draw,
    /// After it, nothing is known to be bound.
    Unknown,
}

/// How a call says which buffer to map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapTarget {
    Bound,
    Named,
    /// By name, in `EXT_direct_state_access`, which has getters of its own.
    NamedExt,
}

/// The pointers that become offsets when a buffer is bound, though their [`Kind`](crate::Kind) does not say so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointerOffset {
    /// An input is in the unpack buffer, and an output in the pack buffer.
    PixelMap,
    /// An output is in the pack buffer.
    CompressedImage,
    /// An output is in the query buffer.
    QueryResult,
}

/// The calls of a window system that a replay has to follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowAction {
    CreateContext,
    DestroyContext { context: u8 },
    MakeCurrent { context: u8 },
    BindApi,
    ReleaseThread,
    CreateSurface { is_window: bool },
    DestroySurface,
}

/// What a replay must do for a call, besides making it with the recorded arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fixup {
    /// Later writes to the program's mapping go to the replay's.
    Map,
    /// The locations of the program's uniforms may change.
    Link,
    /// It returns a uniform's location, which may not be the recorded one.
    LookUpLocation,
    /// It returns a block's index, which may not be the recorded one.
    LookUpIndex,
    /// It shows how large a surface of unknown size must be.
    GrowSurface(Rectangle),
    /// If the program saw the wait end, the replay waits for as long as that takes.
    Wait,
    /// It asked whether a fence had been reached, and the program may have relied on the answer.
    Poll,
    DeleteSync,
    /// The driver goes on writing through its pointer after it returns.
    KeepsPointer,
}

/// Where a rectangle is among a call's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rectangle {
    /// The numbers are x, y, width and height.
    Viewport,
    /// Those four follow an index.
    IndexedViewport,
    /// Those four follow a first index and a count.
    ViewportArray,
    /// Its two corners follow the two of the source.
    BlitDestination,
}

/// What trimming does with a call that comes before the frames that are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trim {
    /// It changes nothing that a later frame can see.
    Drop,
    /// It is needed, and needs no state but the buffer that its target names.
    Keep,
    /// It is needed, and may need any state.
    KeepWithState,
    /// It is needed if a later frame may show what it drew.
    Draw,
    /// It sets one piece of state, which its first `keys` arguments tell from others of the same name.
    Set {
        state: State,
        keys: u8,
        owner: Owner,
    },
    /// It chooses what later calls act on, as `glBindTexture` does.
    Select(State),
    Matrix(MatrixOperation),
}

/// Whose state a call sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Context,
    TextureUnit,
    Program,
    VertexArray,
    /// The vertex array's part for the client's active texture unit.
    TexCoordArray,
    /// The texture that is bound to the first argument.
    Texture,
    /// An image of that texture, which also depends on how pixels are unpacked.
    TextureImage,
    /// The buffer that is bound to the first argument.
    Buffer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixOperation {
    Load,
    Multiply,
    Push,
    Pop,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Geometry;

    #[test]
    fn names_that_look_alike_are_told_apart() {
        for (function, work) in [
            ("glCompressedTexSubImage2D", Work::Upload),
            ("glGetCompressedTexImage", Work::Readback),
            ("glCopyTexSubImage2D", Work::Render),
            ("glInvalidateBufferData", Work::Other),
            ("glFlushMappedBufferRange", Work::Upload),
            ("glFlush", Work::Sync),
            ("glClearColor", Work::Other),
            ("glDrawBuffers", Work::Other),
            ("glXSwapBuffers", Work::Present),
            ("eglClientWaitSyncKHR", Work::Sync),
        ] {
            assert_eq!(Work::of(function), work, "{function}");
        }
        assert_eq!(Role::of("glMultiDrawElementsIndirect"), Role::Draw);
        assert_eq!(Role::of("glEndQuery"), Role::None);
    }

    #[test]
    fn a_function_that_the_table_lacks_is_judged_by_its_name() {
        let name = "glMultiDrawArraysInstancedANGLE";
        assert_eq!(find(name.as_bytes()), None);
        let Purpose { work, role, geometry, .. } = Purpose::of(name);
        assert_eq!((work, role, geometry), (Work::Render, Role::Draw, Some(Geometry::MultiDraw)));
        assert_eq!(Purpose::of("my_tracepoint"), Purpose::NONE);
    }

    #[test]
    fn vulkans_work_and_waits_are_those_of_its_registry() {
        use crate::{Hook, Vk, named};
        for (command, hook) in [
            ("vkCmdExecuteGeneratedCommandsEXT", Hook::Vulkan(Vk::CmdExecuteGenerated)),
            ("vkCmdDrawMeshTasksIndirectEXT", Hook::Vulkan(Vk::CmdDrawMesh)),
            ("vkCmdDecompressMemoryNV", Hook::Vulkan(Vk::CmdTransfer)),
            ("vkCmdCuLaunchKernelNVX", Hook::Vulkan(Vk::CmdDispatch)),
            ("vkCmdDrawIndexedIndirect2KHR", Hook::Vulkan(Vk::CmdDraw)),
            ("vkCmdEndRendering2KHR", Hook::Vulkan(Vk::CmdEndPass)),
            ("vkCmdWriteTimestamp2", Hook::None),
            ("vkCmdBindIndexBuffer2", Hook::None),
        ] {
            assert_eq!(named(command).unwrap().hook, hook, "{command}");
        }
        assert_eq!(Work::of("vkWaitForPresent2KHR"), Work::Present);
        assert_eq!(Work::of("vkCreateDataGraphPipelinesARM"), Work::Compile);
        assert_eq!(Work::of("vkCopyMemoryToImage"), Work::Upload);
    }

    #[test]
    fn the_table_and_the_rules_for_names_agree() {
        for function in &FUNCTIONS {
            let by_name = by_name::purpose(function.name);
            // Vulkan's registry tells of some work that no name does.
            if by_name.work != Work::Other || function.api != crate::Api::Vulkan {
                assert_eq!(function.effects().purpose, by_name, "{}", function.name);
            }
        }
    }
}
