//! A script's pixels: rows with no padding, big-endian, and `RGB24` in three bytes.

use super::strings::LONGEST_STRING;
use framelight_api::cairo::{A1, ARGB32, RGB16_565, RGB24, row_bytes};

fn reverse_each(pixels: &mut [u8], pixel_bytes: usize) {
    for pixel in pixels.chunks_mut(pixel_bytes) {
        pixel.reverse();
    }
}

/// Converts between the order of memory and that of a script, either way. `RGB24` is in three bytes here.
fn swap_order(pixels: &mut [u8], format: u32) {
    match format {
        A1 => {
            for byte in pixels {
                *byte = byte.reverse_bits();
            }
        }
        RGB16_565 => reverse_each(pixels, 2),
        RGB24 => reverse_each(pixels, 3),
        _ if row_bytes(format, 1) >= Some(4) => reverse_each(pixels, 4),
        _ => {}
    }
}

pub fn to_script(data: &[u8], format: u32, width: u32, stride: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(data.len());
    framelight_api::cairo::visit_rows(data, format, width, stride, |part| bytes.extend_from_slice(part));
    swap_order(&mut bytes, format);
    bytes
}

/// Returns the rows with no padding, or `None` if there are too few bytes.
pub fn from_script(bytes: &[u8], format: u32, [width, height]: [u32; 2]) -> Option<Vec<u8>> {
    let bytes_in_memory = row_bytes(format, width)? * height as usize;
    if format == RGB24 && bytes.len() < bytes_in_memory {
        let (pixels, _) = bytes.get(..bytes_in_memory / 4 * 3)?.as_chunks();
        return Some(pixels.iter().flat_map(|&[red, green, blue]| [blue, green, red, u8::MAX]).collect());
    }
    let mut data = bytes.get(..bytes_in_memory)?.to_vec();
    // Some releases of cairo-trace write all four bytes of `RGB24`.
    swap_order(&mut data, if format == RGB24 { ARGB32 } else { format });
    Some(data)
}

/// Turns a PNG file's pixel of one to four samples into `ARGB32`, which is premultiplied.
fn to_argb32(pixel: &[u8]) -> [u8; 4] {
    let [red, green, blue, alpha] = match *pixel {
        [red, green, blue, alpha] => [red, green, blue, alpha],
        [red, green, blue] => [red, green, blue, u8::MAX],
        [grey, alpha] => [grey, grey, grey, alpha],
        _ => [pixel[0], pixel[0], pixel[0], u8::MAX],
    };
    let premultiplied = |sample: u8| ((u32::from(sample) * u32::from(alpha) + 127) / 255) as u8;
    [premultiplied(blue), premultiplied(green), premultiplied(red), alpha]
}

/// Returns the image's size, and its pixels as `ARGB32`.
pub fn from_png(file: &[u8]) -> Option<([u32; 2], Vec<u8>)> {
    let mut decoder = png::Decoder::new_with_limits(file, png::Limits { bytes: LONGEST_STRING });
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let mut reader =
        decoder.read_info().ok().filter(|reader| reader.output_buffer_size() <= LONGEST_STRING / 4)?;
    let mut bytes = vec![0; reader.output_buffer_size()];
    let frame = reader.next_frame(&mut bytes).ok()?;
    let pixels = bytes[..frame.buffer_size()].chunks(frame.color_type.samples()).flat_map(to_argb32);
    Some(([frame.width, frame.height], pixels.collect()))
}
