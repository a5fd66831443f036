//! What the probe found out about a thread's current call or, between calls, about its last one.
//!
//! A capture stores a remark as a [`Topic`], three numbers and a text. [`Observation`] gives the numbers
//! their names, and is the only code that knows which is which. Both the topics' numbers and that
//! packing are part of the file format: never change or reuse either.

use crate::record::records;
use zerocopy::{Immutable, IntoBytes, TryFromBytes};

/// Longer texts are cut.
pub const LONGEST_TEXT: usize = 4096;

/// The kind of an [`Observation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr, IntoBytes, TryFromBytes, Immutable)]
#[repr(u64)]
pub enum Topic {
    Error = 0,
    Message = 1,
    IncompleteTexture = 2,
    IncompleteFramebuffer = 3,
    Overrun = 4,
    Upload = 5,
    Fragments = 6,
    Caller = 7,
    Target = 8,
    Paint = 9,
    Rasterising = 10,
    Fallback = 11,
    Origin = 20,
    PipelineCache = 21,
}

/// Ties a call that creates objects to the stack that led to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The same for all calls of one function that have one return address and one depth of stack.
    pub site: u32,
    /// Tells the site's copies of the stack apart. It is 0 if none was made for this call.
    pub copy: u32,
}

records! {
    /// An [`Observation`] on the wire. Its text follows.
    pub struct RemarkRecord {
        pub topic: Topic,
        pub numbers: [u64; 3],
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Observation {
    /// The call raised this GL error.
    Error {
        code: u32,
    },
    /// The text is a message from the driver's debug output.
    Message {
        source: u32,
        kind: u32,
        severity: u32,
        id: u32,
    },
    /// A draw samples an incomplete texture. The text says what it lacks.
    IncompleteTexture {
        texture: u32,
        unit: u32,
    },
    IncompleteFramebuffer {
        framebuffer: u32,
        status: u32,
    },
    /// The call reads out of bounds, as the text describes.
    Overrun {
        was_skipped: bool,
    },
    /// The call gives the driver data with this XXH3-128.
    Upload {
        hash: u128,
        bytes: u64,
    },
    /// So many samples passed the depth test in a frame, and so many frames have been presented since.
    Fragments {
        samples: u64,
        frames_ago: u64,
    },
    /// Where the call was made. From the probe, the text is the path of the file that has the address.
    /// In a capture, the address is 0 and the text names the function and the line.
    Caller {
        address: u64,
    },
    /// The surface of the cairo context that the call made.
    Target {
        surface: u64,
        backend: u32,
        width: u32,
        height: u32,
    },
    /// A draw's surface, and its `cairo::Paint` as a word.
    Paint {
        surface: u64,
        paint: u64,
    },
    /// The call has begun to use pixman for a surface that is not an image.
    Rasterising,
    /// It has finished, after so long in pixman.
    Fallback {
        surface: u64,
        ns: u64,
        pixels: u64,
    },
    /// The call, which has just returned, is one that creates objects or gives a texture storage.
    Origin(Origin),
    /// The place, among the pipelines that the call builds, of the one that took longest, and whether the driver
    /// found that one in the pipeline cache.
    PipelineCache {
        slowest: u32,
        was_hit: bool,
    },
}

fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn high_half(word: u64) -> u32 {
    (word >> 32) as u32
}

impl Observation {
    pub fn new(topic: Topic, [first, second, third]: [u64; 3]) -> Self {
        match topic {
            Topic::Error => Self::Error { code: first as u32 },
            Topic::Message => Self::Message {
                source: first as u32,
                kind: high_half(first),
                severity: second as u32,
                id: third as u32,
            },
            Topic::IncompleteTexture => {
                Self::IncompleteTexture { texture: first as u32, unit: second as u32 }
            }
            Topic::IncompleteFramebuffer => {
                Self::IncompleteFramebuffer { framebuffer: first as u32, status: second as u32 }
            }
            Topic::Overrun => Self::Overrun { was_skipped: first == 1 },
            Topic::Upload => {
                Self::Upload { hash: u128::from(second) << 64 | u128::from(first), bytes: third }
            }
            Topic::Fragments => Self::Fragments { samples: first, frames_ago: second },
            Topic::Caller => Self::Caller { address: first },
            Topic::Target => Self::Target {
                surface: first,
                backend: second as u32,
                width: high_half(third),
                height: third as u32,
            },
            Topic::Paint => Self::Paint { surface: first, paint: second },
            Topic::Rasterising => Self::Rasterising,
            Topic::Fallback => Self::Fallback { surface: first, ns: second, pixels: third },
            Topic::Origin => Self::Origin(Origin { site: first as u32, copy: second as u32 }),
            Topic::PipelineCache => Self::PipelineCache { slowest: first as u32, was_hit: second == 1 },
        }
    }

    pub fn to_record(self) -> RemarkRecord {
        let (topic, numbers) = match self {
            Self::Error { code } => (Topic::Error, [code.into(), 0, 0]),
            Self::Message { source, kind, severity, id } => {
                (Topic::Message, [join(kind, source), severity.into(), id.into()])
            }
            Self::IncompleteTexture { texture, unit } => {
                (Topic::IncompleteTexture, [texture.into(), unit.into(), 0])
            }
            Self::IncompleteFramebuffer { framebuffer, status } => {
                (Topic::IncompleteFramebuffer, [framebuffer.into(), status.into(), 0])
            }
            Self::Overrun { was_skipped } => (Topic::Overrun, [was_skipped.into(), 0, 0]),
            Self::Upload { hash, bytes } => (Topic::Upload, [hash as u64, (hash >> 64) as u64, bytes]),
            Self::Fragments { samples, frames_ago } => (Topic::Fragments, [samples, frames_ago, 0]),
            Self::Caller { address } => (Topic::Caller, [address, 0, 0]),
            Self::Target { surface, backend, width, height } => {
                (Topic::Target, [surface, backend.into(), join(width, height)])
            }
            Self::Paint { surface, paint } => (Topic::Paint, [surface, paint, 0]),
            Self::Rasterising => (Topic::Rasterising, [0; 3]),
            Self::Fallback { surface, ns, pixels } => (Topic::Fallback, [surface, ns, pixels]),
            Self::Origin(Origin { site, copy }) => (Topic::Origin, [site.into(), copy.into(), 0]),
            Self::PipelineCache { slowest, was_hit } => {
                (Topic::PipelineCache, [slowest.into(), was_hit.into(), 0])
            }
        };
        RemarkRecord { topic, numbers }
    }
}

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
            assert_eq!(topic as u64, number);
            assert_eq!(Topic::from_repr(number), Some(topic));
        }
    }

    #[test]
    fn observations_keep_their_released_packing() {
        let released = [
            (Observation::Error { code: 1 }, [1, 0, 0]),
            (Observation::Message { source: 1, kind: 2, severity: 3, id: 4 }, [0x2_0000_0001, 3, 4]),
            (Observation::IncompleteTexture { texture: 1, unit: 2 }, [1, 2, 0]),
            (Observation::IncompleteFramebuffer { framebuffer: 1, status: 2 }, [1, 2, 0]),
            (Observation::Overrun { was_skipped: true }, [1, 0, 0]),
            (Observation::Upload { hash: 2 << 64 | 1, bytes: 3 }, [1, 2, 3]),
            (Observation::Fragments { samples: 1, frames_ago: 2 }, [1, 2, 0]),
            (Observation::Caller { address: 1 }, [1, 0, 0]),
            (Observation::Target { surface: 1, backend: 2, width: 3, height: 4 }, [1, 2, 0x3_0000_0004]),
            (Observation::Paint { surface: 1, paint: 2 }, [1, 2, 0]),
            (Observation::Rasterising, [0, 0, 0]),
            (Observation::Fallback { surface: 1, ns: 2, pixels: 3 }, [1, 2, 3]),
        ];
        for (number, (observation, numbers)) in (0..).zip(released) {
            let topic = Topic::from_repr(number).unwrap();
            assert_eq!(observation.to_record(), RemarkRecord { topic, numbers });
            assert_eq!(Observation::new(topic, numbers), observation);
        }
    }
}
