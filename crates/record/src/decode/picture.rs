//! Puts together the picture of a frame, which the probe sends a few rows at a time.

use framelight_capture::FrameNumber;
use framelight_wire::record::PictureRows;

/// A frame as it was presented.
pub struct Picture {
    pub frame: FrameNumber,
    pub time_ns: u64,
    pub size: [usize; 2],
    /// Red, green, blue and alpha, from the bottom row up.
    pub bytes: Vec<u8>,
}

impl Picture {
    const LONGEST_SIDE: u64 = 16_384;

    /// Adds some rows, as the probe sends them, to the `partial` picture. Returns it once it is whole.
    pub(crate) fn gather(
        partial: &mut Vec<u8>,
        place: PictureRows,
        rows: &[u8],
        frame: FrameNumber,
        time_ns: u64,
    ) -> Option<Self> {
        let [width, height, first] =
            [place.width, place.height, place.first_row].map(|side| side.min(Self::LONGEST_SIDE) as usize);
        partial.truncate(first * width * 4);
        partial.extend_from_slice(rows);
        (partial.len() == width * height * 4 && !rows.is_empty()).then(|| Self {
            frame,
            time_ns,
            size: [width, height],
            bytes: std::mem::take(partial),
        })
    }
}
