//! A steady scene with six mistakes that games make.

use super::egl::{Canvas, SIDE};
use framelight_capture::FrameNumber;
use std::hint::black_box;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

const FRAMES: u64 = 240;

#[derive(Clone, Copy)]
enum Mistake {
    Compile,
    Upload,
    Compute,
    Sleep,
    ReadBack,
    WaitForLoader,
}

#[derive(Clone, Copy)]
pub struct Planted {
    pub frame: FrameNumber,
    pub story: &'static str,
    mistake: Mistake,
    /// The work is repeated for this long, so that a fast machine has the problem too.
    milliseconds: u64,
}

pub const PLANTED: [Planted; 6] = [
    Planted {
        frame: FrameNumber(40),
        mistake: Mistake::Compile,
        milliseconds: 120,
        story: "built shaders for a new effect when it was first seen",
    },
    Planted {
        frame: FrameNumber(80),
        mistake: Mistake::Upload,
        milliseconds: 90,
        story: "uploaded a level's textures all at once",
    },
    Planted {
        frame: FrameNumber(120),
        mistake: Mistake::Compute,
        milliseconds: 70,
        story: "did a long computation between two draws",
    },
    Planted {
        frame: FrameNumber(160),
        mistake: Mistake::Sleep,
        milliseconds: 100,
        story: "slept on the rendering thread, as if loading a file",
    },
    Planted {
        frame: FrameNumber(200),
        mistake: Mistake::ReadBack,
        milliseconds: 80,
        story: "read the picture back, again and again",
    },
    Planted {
        frame: FrameNumber(220),
        mistake: Mistake::WaitForLoader,
        milliseconds: 150,
        story: "waited for another thread to unpack a level",
    },
];

fn shader(seed: u32, steps: u32) -> String {
    let body: String = (1..=steps).map(|step| format!("c = fract(c.yzwx * {step}.5 + c);\n")).collect();
    format!(
        "precision highp float;\nvoid main() {{\nvec4 c = gl_FragCoord / {seed}.3;\n{body}gl_FragColor = c;\n}}\n"
    )
}

#[inline(never)]
fn unpack_level(length: Duration) -> u32 {
    let start = Instant::now();
    let mut mixed = 0u32;
    while start.elapsed() < length {
        for step in 0..100_000 {
            mixed = mixed.rotate_left(5).wrapping_mul(31) ^ step;
        }
    }
    mixed
}

/// Starts a thread that unpacks a level whenever it is sent how long that is to take.
fn start_loader() -> std::io::Result<(Sender<Duration>, Receiver<u32>)> {
    let (requests, requested) = channel();
    let (unpacked, levels) = channel();
    std::thread::Builder::new().name("loader".into()).spawn(move || {
        for length in requested {
            let _ = unpacked.send(unpack_level(length));
        }
    })?;
    Ok((requests, levels))
}

pub fn run(canvas: &Canvas) -> anyhow::Result<()> {
    let (requests, levels) = start_loader()?;
    let background = canvas.link(&shader(0, 24))?;
    let mut pixels = vec![[0x55; 4]; 2048 * 2048];
    for frame in 0..FRAMES {
        canvas.draw(background, SIDE);
        for planted in PLANTED.iter().filter(|planted| planted.frame == FrameNumber(frame)) {
            let start = Instant::now();
            let length = Duration::from_millis(planted.milliseconds);
            for round in (1..).take_while(|_| start.elapsed() < length) {
                match planted.mistake {
                    Mistake::Compile => canvas.draw(canvas.link(&shader(round, 100))?, 2),
                    Mistake::Upload => canvas.upload(&pixels),
                    Mistake::Compute => {
                        black_box((0..10_000).fold(round, |mixed, step| black_box(mixed ^ step)));
                    }
                    Mistake::Sleep => std::thread::sleep(length),
                    Mistake::ReadBack => canvas.read_back(&mut pixels),
                    Mistake::WaitForLoader => {
                        requests.send(length)?;
                        levels.recv()?;
                    }
                }
            }
        }
        canvas.draw(background, SIDE / 2);
        canvas.present();
    }
    Ok(())
}
