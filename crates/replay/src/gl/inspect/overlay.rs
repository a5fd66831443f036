//! Counts the fragments of a frame's draws, by drawing each again into a stencil buffer.

use super::super::player::Player;
use super::super::state::{colour_target, read_stencil};
use super::{Gatherer, Saved, Work};
use crate::Error;
use crate::edits::Overlay;
use crate::overlay::{Counting, Counts};
use framelight_api::gl::*;
use framelight_capture::Command;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Counter {
    gatherer: Gatherer,
    /// By context: the framebuffer that has this frame's counts, its renderbuffer, and its size.
    framebuffers: FxHashMap<u32, (u32, u32, [u32; 2])>,
}

impl Counter {
    fn count(&mut self, player: &mut Player, work: &Work, overlay: Overlay) -> Result<(), Error> {
        let Some(binding) = player.bind(&work.first())? else { return Ok(()) };
        let own = player.windows.gl.integer(DRAW_FRAMEBUFFER_BINDING);
        let target = colour_target(player, &work.first(), own, None);
        let Some(size) = player
            .windows
            .size(binding.draw)
            .filter(|&size| target.is_some_and(|target| target.size == size))
        else {
            return Ok(());
        };
        let gl = &player.windows.gl;
        if overlay == Overlay::Wireframe && gl.is_es() {
            return Err(Error::NoWireframe);
        }
        let saved = Saved::from(gl);
        let polygon_modes = gl.glGetIntegerv(POLYGON_MODE).all().unwrap_or_default();
        gl.glStencilMaskSeparate(FRONT_AND_BACK, u32::MAX);
        let &mut (framebuffer, ..) = self.framebuffers.entry(binding.context).or_insert_with(|| {
            let framebuffer = gl.new_framebuffer().unwrap_or(0);
            let stencil = gl.new_renderbuffer().unwrap_or(0);
            let bound = gl.integer(RENDERBUFFER_BINDING);
            gl.glBindRenderbuffer(RENDERBUFFER, stencil);
            gl.glRenderbufferStorage(RENDERBUFFER, DEPTH24_STENCIL8, size[0], size[1]);
            gl.glBindRenderbuffer(RENDERBUFFER, bound);
            gl.glBindFramebuffer(DRAW_FRAMEBUFFER, framebuffer);
            gl.glFramebufferRenderbuffer(DRAW_FRAMEBUFFER, DEPTH_STENCIL_ATTACHMENT, RENDERBUFFER, stencil);
            gl.glDisable(SCISSOR_TEST);
            // SAFETY: it reads one value.
            unsafe { gl.glClearBufferiv(STENCIL, 0, &0) };
            if saved.switches.contains(&(SCISSOR_TEST, true)) {
                gl.glEnable(SCISSOR_TEST);
            }
            (framebuffer, stencil, size)
        });
        gl.glBindFramebuffer(DRAW_FRAMEBUFFER, framebuffer);
        gl.glDisable(DEPTH_TEST);
        gl.glEnable(STENCIL_TEST);
        gl.glStencilFuncSeparate(FRONT_AND_BACK, ALWAYS, 0, 0);
        gl.glStencilOpSeparate(FRONT_AND_BACK, KEEP, KEEP, INCR);
        if overlay == Overlay::Wireframe {
            gl.glPolygonMode(FRONT_AND_BACK, LINE);
        }
        work.repeat(player)?;
        let gl = &player.windows.gl;
        for (face, &mode) in [FRONT_AND_BACK, BACK].into_iter().zip(&polygon_modes) {
            gl.glPolygonMode(face, mode);
        }
        gl.glBindFramebuffer(DRAW_FRAMEBUFFER, own);
        saved.restore(gl);
        Ok(())
    }

    fn run(&mut self, player: &mut Player, command: &Command, overlay: Overlay) -> Result<(), Error> {
        let Some(work) = self.gatherer.take(player, command)? else { return Ok(()) };
        if work.is_repeatable(player) {
            self.count(player, &work, overlay)?;
        }
        work.run(player)
    }

    /// The counts of the context that is about to present, which then start again.
    fn take(&mut self, player: &mut Player, present: &Command) -> Result<Option<Counts>, Error> {
        let Some(binding) = player.bind(present)? else { return Ok(None) };
        let Some((framebuffer, stencil, size)) = self.framebuffers.remove(&binding.context) else {
            let blank =
                |size: [u32; 2]| Counts { size, fragments: vec![0; size[0] as usize * size[1] as usize] };
            return Ok(player.windows.size(binding.draw).map(blank));
        };
        let counts = read_stencil(player, framebuffer, size);
        // SAFETY: each reads one name.
        unsafe {
            player.windows.gl.glDeleteFramebuffers(1, &framebuffer);
            player.windows.gl.glDeleteRenderbuffers(1, &stencil);
        }
        let fragments = counts
            .ok_or(Error::Refused { call: present.id, wanted: "a stencil buffer to be read".into() })?;
        Ok(Some(Counts { size, fragments }))
    }
}

impl Counting for Player<'_> {
    fn run_and_count(&mut self, command: &Command, overlay: Overlay) -> Result<Option<Counts>, Error> {
        let mut counter = std::mem::take(&mut self.counter);
        let counts = if command.presents.is_some() { counter.take(self, command)? } else { None };
        counter.run(self, command, overlay)?;
        self.counter = counter;
        Ok(counts)
    }
}
