//! The flags that say where frames end and how long one may take, for `record` and for the commands that read.

use framelight_capture::Capture;

const FRAME_RATES: std::ops::RangeInclusive<f64> = 1.0..=1000.0;
/// Two names are near if no more than the rest of the longer one must be changed.
const LEAST_SIMILARITY: f64 = 0.6;

#[derive(clap::Args, Default, PartialEq)]
pub struct FrameFlags {
    /// Judge frames against this rate, and not the display's or the program's own
    #[arg(long = "target-fps", value_name = "N", value_parser = frame_ns, allow_negative_numbers = true)]
    pub target_frame_ns: Option<u64>,
    /// End a frame at each call of this function, such as glFinish or one of the program's tracepoints
    #[arg(long, value_name = "FUNCTION", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub frames_at: Option<String>,
}

fn frame_ns(rate: &str) -> Result<u64, &'static str> {
    match rate.parse::<f64>() {
        Ok(rate) if FRAME_RATES.contains(&rate) => Ok((1e9 / rate).round() as u64),
        _ => Err("give a number of frames a second from 1 to 1000, such as 60 or 23.976"),
    }
}

impl FrameFlags {
    /// Overrides what the capture was recorded with.
    pub fn apply(&self, capture: &mut Capture) -> Result<(), String> {
        if let Some(target_frame_ns) = self.target_frame_ns {
            capture.set_target_frame_ns(target_frame_ns);
        }
        if let Some(function) = &self.frames_at
            && !capture.end_frames_at(function)
        {
            return Err(never_called(capture, function));
        }
        Ok(())
    }
}

fn never_called(capture: &Capture, function: &str) -> String {
    let called = capture.names().functions().map(|(_, known)| known.name.as_str());
    let remedy = match nearest(function, called) {
        Some(near) => format!("did you mean {near}?"),
        None => "`framelight report --all` lists the functions that are".into(),
    };
    format!("{function} is never called, so frames cannot end at it; {remedy}")
}

fn nearest<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let similarity =
        |name: &str| strsim::normalized_damerau_levenshtein(&wanted.to_lowercase(), &name.to_lowercase());
    let others = names.filter(|&name| name != wanted).map(|name| (similarity(name), name));
    let (best, name) = others.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (best >= LEAST_SIMILARITY).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_a_number_from_1_to_1000() {
        assert_eq!(["1", "59.94", "1000"].map(frame_ns), [Ok(1_000_000_000), Ok(16_683_350), Ok(1_000_000)]);
        assert!(
            ["0", "0.5", "1001", "-60", "NaN", "inf", "60fps", ""].iter().all(|rate| frame_ns(rate).is_err())
        );
    }

    #[test]
    fn only_a_name_that_is_near_is_suggested() {
        let near = |wanted| nearest(wanted, ["glFinish", "glFlush", "eglSwapBuffers"].into_iter());
        assert_eq!(near("glfinsih"), Some("glFinish"));
        assert_eq!(near("glXSwapBuffers"), Some("eglSwapBuffers"));
        assert_eq!(near("draw_scene"), None);
    }
}
