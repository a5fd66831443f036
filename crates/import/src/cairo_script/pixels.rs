//! A script's pixels: rows with no padding, big-endian, and `RGB24` in three bytes.

use super::strings::LONGEST_STRING;
use framelight_api::cairo::{A1, RGB16_565, RGB24, row_bytes};

/// Between a row in memory and in a script, either way, apart from the size of `RGB24`.
fn turn(row: &mut [u8], format: u32) {
    match format {
        A1 => row.iter_mut().for_each(|byte| *byte = byte.reverse_bits()),
        RGB16_565 => row.chunks_mut(2).for_each(<[u8]>::reverse),
        RGB24 => row.chunks_mut(3).for_each(<[u8]>::reverse),
        _ if row_bytes(format, 1) >= Some(4) => row.chunks_mut(4).for_each(<[u8]>::reverse),
        _ => {}
    }
}

pub fn to_script(data: &[u8], format: u32, width: u32, stride: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(data.len());
    framelight_api::cairo::visit_rows(data, format, width, stride, |part| bytes.extend_from_slice(part));
    turn(&mut bytes, format);
    bytes
}

/// With no padding. `None` if there are too few bytes.
pub fn from_script(bytes: &[u8], format: u32, [width, height]: [u32; 2]) -> Option<Vec<u8>> {
    let whole = row_bytes(format, width)? * height as usize;
    // Some releases of cairo-trace write all four bytes.
    let is_packed = format == RGB24 && bytes.len() < whole;
    let mut data = bytes.get(..if is_packed { whole / 4 * 3 } else { whole })?.to_vec();
    turn(&mut data, if format == RGB24 && !is_packed { 0 } else { format });
    Some(if is_packed {
        data.chunks(3).flat_map(|pixel| [pixel[0], pixel[1], pixel[2], u8::MAX]).collect()
    } else {
        data
    })
}

/// As `ARGB32`.
pub fn from_png(file: &[u8]) -> Option<([u32; 2], Vec<u8>)> {
    let mut decoder = png::Decoder::new_with_limits(file, png::Limits { bytes: LONGEST_STRING });
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let mut reader =
        decoder.read_info().ok().filter(|reader| reader.output_buffer_size() <= LONGEST_STRING / 4)?;
    let mut bytes = vec![0; reader.output_buffer_size()];
    let frame = reader.next_frame(&mut bytes).ok()?;
    let pixels = bytes[..frame.buffer_size()].chunks(frame.color_type.samples()).flat_map(|pixel| {
        let alpha = if pixel.len().is_multiple_of(2) { pixel[pixel.len() - 1] } else { u8::MAX };
        let [blue, green, red] = [2, 1, 0].map(|place| {
            ((u32::from(pixel[if pixel.len() < 3 { 0 } else { place }]) * u32::from(alpha) + 127) / 255) as u8
        });
        [blue, green, red, alpha]
    });
    Some(([frame.width, frame.height], pixels.collect()))
}
