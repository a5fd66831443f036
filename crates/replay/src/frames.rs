//! Plays a capture through: takes its frames' pictures, and runs some of them again and again.

use crate::job::{Error, Frames};
use crate::player::Player;
use framelight_capture::Command;
use serde::{Deserialize, Serialize};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Instant;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Playing {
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
pub struct Played {
    pub frames: u64,
    pub duration_ns: u64,
    /// The frames that were pictured, each with a hash of its pixels.
    pub pictures: Vec<(u64, String)>,
    /// The frames in one pass of the loop, and the time of each pass, to the GPU's end.
    pub looped_frames: u64,
    pub loop_ns: Vec<u64>,
}

impl Playing {
    fn wants(&self, frame: u64) -> bool {
        self.frames.as_ref().is_none_or(|frames| frames.contains(frame))
    }

    fn take_picture(
        &self,
        player: &mut Player,
        command: &Command,
        surface: u64,
        played: &mut Played,
    ) -> Result<(), Error> {
        player.bind(command)?;
        let Some(image) = player.stage.picture(surface) else { return Ok(()) };
        if let Some(folder) = &self.screenshots {
            let shrunk = self.longest_side.map(|side| image.shrunk(side));
            shrunk
                .as_ref()
                .unwrap_or(&image)
                .save(&folder.join(format!("frame-{:06}.png", command.frame)))?;
        }
        played.pictures.push((command.frame, image.hash()));
        Ok(())
    }
}

fn finish(player: &mut Player, last: Option<&Command>) -> Result<(), Error> {
    last.map(|last| player.bind(last)).transpose()?;
    player.stage.finish();
    Ok(())
}

pub fn play(player: &mut Player, playing: &Playing) -> Result<Played, Error> {
    let (mut played, mut looped, start) = (Played::default(), Vec::new(), Instant::now());
    let (names, pid, mut has_wanted) = (player.capture.names(), player.pid, false);
    player.for_each_block(|player, block| {
        let (mut flow, mut is_looped) = (ControlFlow::Continue(()), false);
        for command in block.commands(names).filter(|command| command.thread.pid == pid) {
            is_looped |= playing.loops > 0 && playing.wants(command.frame);
            if let Some(surface) = command.presents.filter(|_| playing.wants(command.frame)) {
                has_wanted = true;
                if playing.screenshots.is_some() || playing.wants_hashes {
                    playing.take_picture(player, &command, surface, &mut played)?;
                }
            }
            player.run(&command)?;
            if command.presents.is_some() {
                played.frames += 1;
                if playing.frames.as_ref().is_some_and(|frames| frames.next_from(command.frame + 1).is_none())
                {
                    flow = ControlFlow::Break(());
                    break;
                }
            }
        }
        looped.extend(is_looped.then_some(block));
        Ok(flow)
    })?;
    finish(player, None)?;
    played.duration_ns = start.elapsed().as_nanos() as u64;
    if playing.frames.is_some() && !has_wanted {
        return Err(Error::NoSuchFrame);
    }

    // What a later pass reads back, or leaves out, is no news.
    let (capture, notes) = (player.capture, std::mem::take(&mut player.notes));
    let is_looped = |command: &Command| {
        command.thread.pid == pid
            && playing.wants(command.frame)
            && capture.presented(pid, command.frame).is_some()
    };
    let commands: Vec<_> = looped.iter().flat_map(|block| block.commands(names)).filter(is_looped).collect();
    played.looped_frames = commands.iter().filter(|command| command.presents.is_some()).count() as u64;
    for _ in 0..playing.loops {
        let start = Instant::now();
        commands.iter().try_for_each(|command| player.run(command))?;
        finish(player, commands.last())?;
        played.loop_ns.push(start.elapsed().as_nanos() as u64);
    }
    player.notes = notes;
    Ok(played)
}
