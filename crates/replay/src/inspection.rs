//! What a frame debugger asks of a replay, and the answers. As JSON they are what `pixel` and `mesh` print.

use framelight_capture::CallId;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::ops::RangeInclusive;

/// A mesh has no more vertices than this. The rest are left out.
pub const MOST_VERTICES: usize = 1 << 20;

/// A call, as it runs.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Moment {
    pub call: CallId,
    /// A Vulkan command may run many times. Without this, it is the first.
    pub submit: Option<CallId>,
}

impl From<CallId> for Moment {
    fn from(call: CallId) -> Self {
        Self { call, submit: None }
    }
}

impl Moment {
    /// The call that a replay must go to.
    pub(crate) fn runs(self) -> CallId {
        self.submit.unwrap_or(self.call)
    }
}

/// A pixel of an image that is drawn to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spot {
    /// As a state names it, such as `window`, `texture 5` or `image 0x5591a3c0`.
    pub target: String,
    /// From the top left.
    pub at: [u32; 2],
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PixelQuery {
    /// Those of one frame.
    pub calls: RangeInclusive<CallId>,
    /// With none, it is the picture that the last call shows.
    pub target: Option<String>,
    pub at: [u32; 2],
}

/// How far a draw's fragments came, in the order of the pipeline's stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Culled,
    Scissor,
    Discarded,
    Stencil,
    Depth,
    Written,
}

/// What one trial of a draw found at the pixel.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fragments {
    pub were_shaded: bool,
    pub have_passed: bool,
}

impl Fragments {
    pub fn exist(self) -> bool {
        self.were_shaded || self.have_passed
    }
}

/// A trial of a draw writes nothing, and has only some of the tests. Each of these has those before it too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Tests {
    None,
    Culling,
    Scissor,
    Stencil,
    Depth,
}

impl Outcome {
    /// For a draw that reaches the pixel when it has no tests.
    pub(crate) fn of_draw<E>(mut trial: impl FnMut(Tests) -> Result<Fragments, E>) -> Result<Self, E> {
        if !trial(Tests::Culling)?.exist() {
            return Ok(Self::Culled);
        }
        let scissored = trial(Tests::Scissor)?;
        Ok(if !scissored.exist() {
            Self::Scissor
        } else if !scissored.have_passed {
            Self::Discarded
        } else if !trial(Tests::Stencil)?.have_passed {
            Self::Stencil
        } else if !trial(Tests::Depth)?.have_passed {
            Self::Depth
        } else {
            Self::Written
        })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PixelEvent {
    pub call: CallId,
    /// In Vulkan, the submit that ran the call.
    pub submit: Option<CallId>,
    pub function: String,
    pub outcome: Outcome,
    /// Red, green, blue and alpha. There is none while the image is undefined.
    pub before: Option<[f64; 4]>,
    pub after: Option<[f64; 4]>,
    #[serde(flatten)]
    pub spot: Spot,
    /// Where a copy, a blit or a resolve took the colour from.
    pub source: Option<Spot>,
    /// Its place among the work of its submit.
    pub place: usize,
}

impl PixelEvent {
    pub(crate) fn order(&self) -> (CallId, usize) {
        (self.submit.unwrap_or(self.call), self.place)
    }
}

/// The pixel of the source that a blit puts at `at`, if it covers that. Each box is its two corners.
pub(crate) fn blit_source(at: [u32; 2], from: [[i64; 2]; 2], to: [[i64; 2]; 2]) -> Option<[u32; 2]> {
    let along = |axis: usize| {
        let share = (f64::from(at[axis]) + 0.5 - to[0][axis] as f64) / (to[1][axis] - to[0][axis]) as f64;
        (0.0..1.0)
            .contains(&share)
            .then(|| (from[0][axis] as f64 + share * (from[1][axis] - from[0][axis]) as f64) as u32)
    };
    Some([along(0)?, along(1)?])
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MeshStage {
    Input,
    Output,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Mesh {
    /// How the vertices are joined, such as `triangles` or `line strip`.
    pub primitive: String,
    /// In the order of drawing, one instance after another. Each has its components by attribute.
    pub vertices: Vec<IndexMap<String, Vec<Value>>>,
    /// There were more than [`MOST_VERTICES`].
    pub is_cut: bool,
    /// Where the positions (-1, -1) and (1, 1) lie in the target: x, y, x and y in pixels, from its top left.
    pub viewport: Option<[f64; 4]>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Component {
    Float,
    Signed,
    Unsigned,
}

/// One attribute of the vertices that transform feedback writes, whose components have four bytes each.
#[derive(Clone)]
pub(crate) struct Attribute {
    pub name: String,
    pub component: Component,
    pub count: usize,
}

/// By way of its shortest decimal, so that 0.1 does not become 0.10000000149011612.
pub(crate) fn shortest(value: f32) -> f64 {
    value.to_string().parse().unwrap_or(f64::NAN)
}

/// JSON has no number for what is not finite.
pub(crate) fn float(value: f32) -> Value {
    if value.is_finite() { shortest(value).into() } else { value.to_string().into() }
}

impl Mesh {
    pub(crate) fn stride(attributes: &[Attribute]) -> usize {
        attributes.iter().map(|attribute| 4 * attribute.count).sum()
    }

    pub(crate) fn of_feedback(
        primitive: &str,
        attributes: &[Attribute],
        written: &[u8],
        is_cut: bool,
    ) -> Self {
        let mut vertices = Vec::new();
        for bytes in written.chunks_exact(Self::stride(attributes).max(1)) {
            let mut words = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
            let mut vertex = IndexMap::new();
            for attribute in attributes {
                let number = |word| match attribute.component {
                    Component::Float => float(f32::from_bits(word)),
                    Component::Signed => (word as i32).into(),
                    Component::Unsigned => word.into(),
                };
                vertex.insert(
                    attribute.name.clone(),
                    words.by_ref().take(attribute.count).map(number).collect(),
                );
            }
            vertices.push(vertex);
        }
        Self { primitive: primitive.into(), vertices, is_cut, viewport: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blit_may_move_scale_and_flip() {
        assert_eq!(blit_source([11, 0], [[0, 0], [8, 8]], [[10, 4], [14, 0]]), Some([3, 7]));
        assert_eq!(blit_source([14, 0], [[0, 0], [8, 8]], [[10, 4], [14, 0]]), None);
        assert_eq!(blit_source([0, 0], [[0, 0], [8, 8]], [[0, 0], [0, 0]]), None);
    }
}
