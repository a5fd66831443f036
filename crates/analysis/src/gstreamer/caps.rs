//! Reads what little is needed out of a link's format.

/// The value of a field, as in `width=(int)640`.
fn field<'a>(caps: &'a str, name: &str) -> Option<&'a str> {
    let value = caps.split(", ").find_map(|part| part.strip_prefix(name)?.strip_prefix('='))?;
    Some(value.split_once(')').map_or(value, |(_, bare)| bare))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RawVideo<'a> {
    pub format: &'a str,
    pub width: u32,
    pub height: u32,
}

impl<'a> RawVideo<'a> {
    pub fn of(caps: &'a str) -> Option<Self> {
        let size = |name| field(caps, name)?.parse().ok().filter(|&size| size > 0);
        let format = field(caps, "format").filter(|_| caps.starts_with("video/x-raw"))?;
        Some(Self { format, width: size("width")?, height: size("height")? })
    }

    pub fn pixels(self) -> f64 {
        f64::from(self.width) * f64::from(self.height)
    }
}

/// A stream with no steady rate has none.
pub fn frame_rate(caps: &str) -> Option<f64> {
    let (frames, seconds) = field(caps, "framerate")?.split_once('/')?;
    Some(frames.parse::<f64>().ok()? / seconds.parse::<f64>().ok()?).filter(|rate| rate.is_normal())
}

/// As in `I420 1920×1080 30 fps`.
pub fn brief_caps(caps: &str) -> String {
    let media = caps.split([',', '(', ';']).next().unwrap_or(caps);
    let kind = field(caps, "format").filter(|_| media.ends_with("/x-raw")).unwrap_or(media);
    let size =
        field(caps, "width").zip(field(caps, "height")).map(|(width, height)| format!("{width}×{height}"));
    let frame_rate = frame_rate(caps).map(|rate| format!("{} fps", (rate * 100.0).round() / 100.0));
    let sample_rate = field(caps, "rate").map(|rate| format!("{rate} Hz"));
    [Some(kind.to_owned()), size, frame_rate, sample_rate].into_iter().flatten().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_field_names_count() {
        let caps = "video/x-raw(memory:GLMemory), stream-format=(string)x, format=(string)RGBA, max-width=(int)9, \
                    width=(int)640, height=(int)360, framerate=(fraction)30000/1001";
        assert_eq!(brief_caps(caps), "RGBA 640×360 29.97 fps");
        assert_eq!(RawVideo::of(caps), Some(RawVideo { format: "RGBA", width: 640, height: 360 }));
        assert_eq!(brief_caps("image/jpeg, format=(string)I420, framerate=(fraction)0/1"), "image/jpeg");
        assert_eq!(RawVideo::of("image/jpeg, format=(string)I420, width=(int)8, height=(int)8"), None);
    }
}
