//! What the probe found out about a thread's current call or, between calls, its last.

/// Each comes with three numbers and a text.
///
/// The topics' own numbers are part of the file format: never change or reuse one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// The call raised the error with this code.
    Error = 0,
    /// The driver's own words, with their source and type (the high half), severity and id.
    Message = 1,
    /// A draw samples the texture with this name, on this unit. The text says what it lacks.
    IncompleteTexture = 2,
    /// The name and the status of the framebuffer that the call used.
    IncompleteFramebuffer = 3,
    /// The call reads what the text says is not there. The first number is 1 if it was skipped.
    Overrun = 4,
    /// The two halves of the hash of the call's data, and its size.
    Upload = 5,
    /// How many samples passed in a frame, and how many frames have been presented since that one.
    Fragments = 6,
    /// Where the call was made. From the probe that is an address in the file that the text names;
    /// in a capture, the text says it in words.
    Caller = 7,
    /// The surface of the context that the call made: its address, its back end, and its width (the high
    /// half) and height.
    Target = 8,
    /// The address of a draw's surface, and its `cairo::Paint`.
    Paint = 9,
    /// The call has begun to use pixman for a surface that is no image.
    Rasterising = 10,
    /// And has finished: the surface's address, the nanoseconds in pixman, and the pixels.
    Fallback = 11,
}

impl Topic {
    /// Decoders index this by a topic's number.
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

const _: () = {
    let mut number = 0;
    while number < Topic::ALL.len() {
        assert!(Topic::ALL[number] as usize == number, "each topic must be at its own number in `ALL`");
        number += 1;
    }
};

/// Longer texts are cut.
pub const LONGEST_TEXT: usize = 4096;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn topics_keep_their_released_numbers() {
        let released = [
            (0, Topic::Error),
            (1, Topic::Message),
            (2, Topic::IncompleteTexture),
            (3, Topic::IncompleteFramebuffer),
            (4, Topic::Overrun),
            (5, Topic::Upload),
            (6, Topic::Fragments),
            (7, Topic::Caller),
            (8, Topic::Target),
            (9, Topic::Paint),
            (10, Topic::Rasterising),
            (11, Topic::Fallback),
        ];
        for (number, topic) in released {
            assert_eq!(topic as usize, number);
            assert_eq!(Topic::ALL[number], topic);
        }
    }
}
