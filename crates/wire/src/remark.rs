//! What the probe found out about a thread's current call or, between calls, its last.

/// Each comes with three numbers and a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// The call raised the error with this code.
    Error,
    /// The driver's own words, with their source and type (the high half), severity and id.
    Message,
    /// A draw samples the texture with this name, on this unit. The text says what it lacks.
    IncompleteTexture,
    /// The name and the status of the framebuffer that the call used.
    IncompleteFramebuffer,
    /// The call reads what the text says is not there. The first number is 1 if it was skipped.
    Overrun,
    /// The two halves of the hash of the call's data, and its size.
    Upload,
    /// How many samples passed in a frame, and how many frames have been presented since that one.
    Fragments,
    /// Where the call was made. From the probe that is an address in the file that the text names;
    /// in a capture, the text says it in words.
    Caller,
    /// The surface of the context that the call made: its address, its back end, and its width (the high
    /// half) and height.
    Target,
    /// The address of a draw's surface, and its `cairo::Paint`.
    Paint,
    /// The call has begun to use pixman for a surface that is no image.
    Rasterising,
    /// And has finished: the surface's address, the nanoseconds in pixman, and the pixels.
    Fallback,
}

impl Topic {
    pub const ALL: [Self; 12] = [
        Self::Error,
        Self::Message,
        Self::IncompleteTexture,
        Self::IncompleteFramebuffer,
        Self::Overrun,
        Self::Upload,
        Self::Fragments,
        Self::Caller,
        Self::Target,
        Self::Paint,
        Self::Rasterising,
        Self::Fallback,
    ];
}

/// Longer texts are cut.
pub const LONGEST_TEXT: usize = 4096;
