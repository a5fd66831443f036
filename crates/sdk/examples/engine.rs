//! Uses tracepoints, CPU ranges, frame marks and custom GPU timestamps. The GPU is simulated: it runs
//! each submission at once, and has a clock of its own.
//!
//! `cargo build --example engine`, then `framelight record -- target/debug/examples/engine`.

use framelight_sdk::gpu::{Buffer, Queue, Timestamps};
use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

framelight_sdk::tracepoint!(spawned(kind: &str, count: u32, height: f32, offset: i32, visible: bool));

enum Command {
    Work { milliseconds: u64 },
    Stamp { slot: u32 },
}

struct Gpu {
    switched_on: Instant,
    stamps: RefCell<HashMap<(u64, u32), u64>>,
}

impl Gpu {
    fn run(&self, commands: &[Command], submission: u64) {
        for command in commands {
            match *command {
                Command::Work { milliseconds } => std::thread::sleep(Duration::from_millis(milliseconds)),
                Command::Stamp { slot } => {
                    self.stamps.borrow_mut().insert((submission, slot), self.now());
                }
            }
        }
    }
}

impl Timestamps for Gpu {
    type Commands = Vec<Command>;

    fn write(&self, commands: &mut Vec<Command>, slot: u32) {
        commands.push(Command::Stamp { slot });
    }

    fn read(&self, submission: u64, slot: u32) -> Option<u64> {
        self.stamps.borrow_mut().remove(&(submission, slot))
    }

    fn now(&self) -> u64 {
        self.switched_on.elapsed().as_nanos() as u64
    }
}

fn main() {
    let gpu = Gpu { switched_on: Instant::now(), stamps: RefCell::default() };
    let mut queue = Queue::new(&gpu);

    // Recorded once, and submitted in every frame.
    let mut ranges = Buffer::new(&gpu);
    let mut commands = Vec::new();
    ranges.begin(&mut commands, "scene");
    ranges.begin(&mut commands, "shadows");
    commands.push(Command::Work { milliseconds: 3 });
    ranges.end(&mut commands);
    commands.push(Command::Work { milliseconds: 1 });
    ranges.end(&mut commands);

    for frame in 0..10 {
        let update = framelight_sdk::range("update");
        spawned("crab", frame, 0.5, -3, true);
        drop(update);
        queue.submit(&ranges, frame.into());
        gpu.run(&commands, frame.into());
        framelight_sdk::frame_mark();
    }
}
