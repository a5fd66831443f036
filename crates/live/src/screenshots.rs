//! The `screenshot` filterset: stills as PPM files, and video by way of ffmpeg.

use anyhow::Context;
use framelight_capture::FrameNumber;
use framelight_import::bugle::Filterset;
use framelight_record::Picture;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

const FRAMES_PER_SECOND: u64 = 30;
const FRAME_NS: u64 = 1_000_000_000 / FRAMES_PER_SECOND;

struct Video {
    codec: String,
    bitrate: f64,
    takes_all_frames: bool,
    encoder: Option<Child>,
    /// When the next of its frames is due.
    next_ns: u64,
}

pub struct Screenshots {
    filename: String,
    video: Option<Video>,
}

fn ppm(&Picture { size: [width, height], ref bytes, .. }: &Picture) -> Vec<u8> {
    let mut file = format!("P6\n{width} {height}\n255\n").into_bytes();
    // OpenGL's rows run from the bottom up.
    for row in bytes.chunks(width * 4).rev() {
        for pixel in row.chunks(4) {
            file.extend_from_slice(&pixel[..3]);
        }
    }
    file
}

/// Puts the frame's number in place of `%d` or `%04d`.
fn numbered(pattern: &str, frame: FrameNumber) -> String {
    let filled = pattern.split_once('%').and_then(|(start, rest)| {
        let (width, end) = rest.split_once('d')?;
        let width = if width.is_empty() { 0 } else { usize::from(width.parse::<u8>().ok()?) };
        Some(format!("{start}{frame:0width$}{end}"))
    });
    filled.unwrap_or(pattern.into())
}

impl Screenshots {
    pub fn new(set: &Filterset) -> Self {
        let video = set.is_on("video").then(|| Video {
            codec: set.text("codec").unwrap_or("mpeg4").into(),
            bitrate: set.number("bitrate").unwrap_or(7_500_000.0),
            takes_all_frames: set.is_on("allframes"),
            encoder: None,
            next_ns: 0,
        });
        Self {
            filename: set
                .text("filename")
                .unwrap_or(if video.is_some() { "bugle.avi" } else { "bugle.ppm" })
                .into(),
            video,
        }
    }

    pub fn add(&mut self, picture: &Picture) -> anyhow::Result<()> {
        let path = numbered(&self.filename, picture.frame);
        if self.video.as_ref().is_some_and(|video| video.encoder.is_none()) {
            framelight_export::output::spare_captures(path.as_ref(), None)?;
        }
        match &mut self.video {
            Some(video) => video.add(picture, &path).with_context(|| {
                format!("{path}: no more video is written, because ffmpeg is missing or has failed")
            }),
            None => framelight_export::output::write(path.as_ref(), ppm(picture))
                .context("there are no more screenshots"),
        }
    }

    pub fn finish(self) {
        if let Some(mut encoder) = self.video.and_then(|video| video.encoder)
            && encoder.wait().is_ok_and(|status| !status.success())
        {
            log::warn!("{}: ffmpeg has failed", self.filename);
        }
    }
}

impl Video {
    fn add(&mut self, picture: &Picture, path: &str) -> std::io::Result<()> {
        if self.encoder.is_none() {
            let mut command = Command::new("ffmpeg");
            command.args([
                "-v",
                "error",
                "-y",
                "-f",
                "image2pipe",
                "-c:v",
                "ppm",
                "-r",
                &FRAMES_PER_SECOND.to_string(),
                "-i",
                "-",
            ]);
            command.args(["-c:v", &self.codec, "-b:v", &self.bitrate.to_string(), &format!("file:{path}")]);
            // In a group of its own, Ctrl-C leaves it to finish the file.
            self.encoder =
                Some(command.stdin(Stdio::piped()).stdout(Stdio::null()).process_group(0).spawn()?);
        }
        // After a second's gap, as when it was switched off, it goes straight on.
        if self.takes_all_frames
            || self.next_ns == 0
            || picture.time_ns > self.next_ns + FRAMES_PER_SECOND * FRAME_NS
        {
            self.next_ns = picture.time_ns;
        }
        let copies = picture.time_ns.checked_sub(self.next_ns).map_or(0, |late_ns| late_ns / FRAME_NS + 1);
        self.next_ns += copies * FRAME_NS;
        if copies > 0
            && let Some(input) = self.encoder.as_mut().and_then(|encoder| encoder.stdin.as_mut())
        {
            let frame = ppm(picture);
            for _ in 0..copies {
                input.write_all(&frame)?;
            }
        }
        Ok(())
    }
}
