//! The pictures of a capture, by three ways of getting them, as hashes of their red, green and blue.

use crate::support::Lab;
use std::io::BufReader;

/// The same as in `watch_screen.c`.
fn hash(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

pub fn read_png(path: &str) -> Vec<u8> {
    let mut reader =
        png::Decoder::new(BufReader::new(std::fs::File::open(path).unwrap())).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size()];
    reader.next_frame(&mut pixels).unwrap();
    pixels
}

impl Lab {
    /// Replays with no display, and expects no warning.
    #[track_caller]
    pub fn replayed(&self, file: &str) -> Vec<u64> {
        let _ = std::fs::remove_dir_all(self.path("shots"));
        let ran = self.framelight(&["replay", file, "--screenshots", "shots", "--json"]).exits(0);
        assert!(!ran.err.contains("framelight: warning"), "{}", ran.err);
        let shots = ran.json()["screenshots"].as_array().unwrap().clone();
        shots
            .iter()
            .map(|shot| {
                hash(&read_png(
                    &self.path(&format!("shots/frame-{:06}.png", shot["frame"].as_u64().unwrap())),
                ))
            })
            .collect()
    }

    pub fn eglretrace(&self, arguments: &[&str]) -> Vec<u8> {
        let mut command = self.command(&[&["eglretrace", "--headless"], arguments].concat());
        command.env_remove("DISPLAY").env("WAFFLE_PLATFORM", "surfaceless_egl").output().unwrap().stdout
    }

    /// Its surfaces are never smaller than 32 pixels a side, so one that is has to be given as `side`.
    pub fn replayed_by_apitrace(&self, trace: &str, side: Option<usize>) -> Vec<u64> {
        let all = self.eglretrace(&["--snapshot-force-backbuffer", "-s", "-", trace]);
        let mut hashes = Vec::new();
        let mut rest = &all[..];
        while rest.starts_with(b"P6") {
            let parts: Vec<_> = rest.splitn(5, |&byte| byte == b'\n').collect();
            let sides =
                str::from_utf8(parts[2]).unwrap().split(' ').map(|side| side.parse::<usize>().unwrap());
            let (pixels, later) = parts[4].split_at(3 * sides.product::<usize>());
            rest = later;
            let corner = |side| {
                pixels
                    .chunks(3 * 32)
                    .skip(32 - side)
                    .flat_map(|row| &row[..3 * side])
                    .copied()
                    .collect::<Vec<_>>()
            };
            hashes.push(hash(side.map(corner).as_deref().unwrap_or(pixels)));
        }
        hashes
    }

    /// Records so many frames of a program, and returns what its driver sent to the X server.
    pub fn shown_while_recording(&self, program: &[&str], frames: usize) -> Vec<u64> {
        self.shown_by(&mut self.replayable_recorder(program), frames)
    }

    /// The same for any command.
    pub fn shown_by(&self, command: &mut std::process::Command, frames: usize) -> Vec<u64> {
        let watcher = self.compile("watch_screen.c", &["-shared", "-fPIC"]);
        let _ = std::fs::remove_file(self.path("shown"));
        let recorded =
            crate::support::run(command.env("LD_PRELOAD", watcher).env("FRAMES", frames.to_string()));
        let shown = std::fs::read_to_string(self.path("shown"))
            .unwrap_or_else(|_| panic!("nothing was shown: {}", recorded.err));
        shown.lines().map(|line| line.parse().unwrap()).collect()
    }
}
