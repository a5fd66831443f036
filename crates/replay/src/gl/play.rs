//! Plays a capture through: takes its frames' pictures, and runs some of them again and again.

use super::player::Player;
use crate::{Error, Frames};
use framelight_capture::{Block, Command, FrameNumber};
use serde::{Deserialize, Serialize};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Instant;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PlayOptions {
    /// Those to take pictures of, or to loop. It stops after the last. With none it plays to the end.
    pub frames: Option<Frames>,
    pub screenshots: Option<PathBuf>,
    /// Screenshots are shrunk to this many pixels a side.
    pub longest_side: Option<u32>,
    pub wants_hashes: bool,
    /// How many times to run the frames again, once they have been played.
    pub loops: u64,
    pub in_window: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct PlayResult {
    pub frames: u64,
    pub duration_ns: u64,
    /// The frames that were pictured, each with a hash of its pixels.
    pub pictures: Vec<(FrameNumber, String)>,
    /// The frames in one pass of the loop, and the time of each pass, to the GPU's end.
    pub looped_frames: u64,
    pub loop_ns: Vec<u64>,
}

impl PlayOptions {
    fn wants(&self, frame: FrameNumber) -> bool {
        self.frames.as_ref().is_none_or(|frames| frames.contains(frame))
    }

    fn take_picture(
        &self,
        player: &mut Player,
        command: &Command,
        surface: u64,
        result: &mut PlayResult,
    ) -> Result<(), Error> {
        player.bind(command)?;
        let Some(image) = player.windows.picture(surface) else { return Ok(()) };
        if let Some(folder) = &self.screenshots {
            let path = folder.join(format!("frame-{:06}.png", command.frame));
            match self.longest_side {
                Some(side) => image.shrunk(side).save(&path)?,
                None => image.save(&path)?,
            }
        }
        result.pictures.push((command.frame, image.hash()));
        Ok(())
    }
}

pub fn play(player: &mut Player, options: &PlayOptions) -> Result<PlayResult, Error> {
    let start = Instant::now();
    let names = player.capture.names();
    let pid = player.pid;
    let mut result = PlayResult::default();
    let mut looped_blocks = Vec::new();
    let mut has_wanted_frame = false;
    player.for_each_block(|player, block| {
        let mut flow = ControlFlow::Continue(());
        let mut is_looped = false;
        for command in block.commands(names).filter(|command| command.thread.pid == pid) {
            is_looped |= options.loops > 0 && options.wants(command.frame);
            if let Some(surface) = command.presents
                && options.wants(command.frame)
            {
                has_wanted_frame = true;
                if options.screenshots.is_some() || options.wants_hashes {
                    options.take_picture(player, &command, surface, &mut result)?;
                }
            }
            player.run(&command)?;
            if command.presents.is_some() {
                result.frames += 1;
                if options.frames.as_ref().is_some_and(|frames| frames.ends_by(command.frame)) {
                    flow = ControlFlow::Break(());
                    break;
                }
            }
        }
        if is_looped {
            looped_blocks.push(block);
        }
        Ok(flow)
    })?;
    player.windows.finish();
    result.duration_ns = start.elapsed().as_nanos() as u64;
    if options.frames.is_some() && !has_wanted_frame {
        return Err(Error::NoSuchFrame);
    }
    run_loops(player, options, &looped_blocks, &mut result)?;
    Ok(result)
}

fn run_loops(
    player: &mut Player,
    options: &PlayOptions,
    blocks: &[Block],
    result: &mut PlayResult,
) -> Result<(), Error> {
    let capture = player.capture;
    let pid = player.pid;
    let is_looped = |command: &Command| {
        command.thread.pid == pid
            && options.wants(command.frame)
            && capture.presented(pid, command.frame).is_some()
    };
    let commands: Vec<_> =
        blocks.iter().flat_map(|block| block.commands(capture.names())).filter(is_looped).collect();
    result.looped_frames = commands.iter().filter(|command| command.presents.is_some()).count() as u64;
    // What a later pass reads back, or leaves out, is no news.
    let first_pass = std::mem::take(&mut player.fidelity);
    for _ in 0..options.loops {
        let start = Instant::now();
        for command in &commands {
            player.run(command)?;
        }
        if let Some(last) = commands.last() {
            player.bind(last)?;
        }
        player.windows.finish();
        result.loop_ns.push(start.elapsed().as_nanos() as u64);
    }
    player.fidelity = first_pass;
    Ok(())
}
