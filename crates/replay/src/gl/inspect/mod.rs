//! Finds out what a draw does by running it again, with other state.

mod copies;
mod mesh;
mod outline;
mod overlay;
mod pixel;

pub use mesh::mesh;
pub use outline::outline;
pub use overlay::Counter;
pub use pixel::history;

use super::functions::Gl;
use super::player::Player;
use crate::Error;
use framelight_api::{Hook, Object, gl};
use framelight_capture::{Command, Number, Row};

/// One call that draws, clears or copies; or all from a `glBegin` to its `glEnd`.
#[derive(Clone, Default)]
pub struct Work(Vec<(Command<'static>, Vec<u8>, Vec<u8>)>);

impl Work {
    fn push(&mut self, command: &Command) {
        let Command { id, has_id, ending, start_ns, thread, frame, presents, function, row } = *command;
        let bare =
            Command { id, has_id, ending, start_ns, thread, frame, presents, function, row: Row::default() };
        self.0.push((bare, row.inputs.to_vec(), row.outputs.to_vec()));
    }

    fn commands(&self) -> impl Iterator<Item = Command<'_>> {
        self.0.iter().map(|(command, inputs, outputs)| Command { row: Row { inputs, outputs }, ..*command })
    }

    fn first(&self) -> Command<'_> {
        let (command, inputs, outputs) = &self.0[0];
        Command { row: Row { inputs, outputs }, ..*command }
    }

    fn name(&self, player: &Player) -> &'static str {
        player.plan(&self.first()).and_then(|plan| plan.function).map_or("", |function| function.name)
    }

    /// The first call's argument of this name.
    fn argument(&self, player: &Player, name: &str) -> Option<i64> {
        let first = self.first();
        let signature = player.plan(&first)?.signature;
        first
            .row
            .scalar(signature, signature.position(name)?)
            .map(|number| Number::word(number) as i32 as i64)
    }

    /// This run's name for the object in that argument.
    fn object(&self, player: &mut Player, name: &str, kind: Object) -> Option<u32> {
        let traced = self.argument(player, name)? as u32;
        let binding = player.bind(&self.first()).ok()??;
        Some(player.real_name(kind, binding, traced.into()))
    }

    /// The framebuffer that the call names in one of these arguments, or else the one at that binding.
    fn framebuffer(&self, player: &mut Player, names: &[&str], binding: u32) -> u32 {
        let named = names.iter().find_map(|name| self.object(player, name, Object::Framebuffer));
        named.unwrap_or_else(|| player.windows.gl.integer(binding))
    }

    fn is_draw(&self, player: &Player) -> bool {
        player
            .plan(&self.first())
            .is_some_and(|plan| matches!(plan.hook(), Hook::Begin | Hook::Work { is_draw: true }))
    }

    /// Whether it draws primitives, and changes nothing else that running it again would change further.
    fn is_repeatable(&self, player: &Player) -> bool {
        let is_draw = self.is_draw(player);
        let name = self.name(player);
        is_draw
            && !name.starts_with("glCallList")
            && name != "glDrawPixels"
            && player.windows.gl.integer(gl::TRANSFORM_FEEDBACK_ACTIVE) == 0
    }

    fn run(&self, player: &mut Player) -> Result<(), Error> {
        self.commands().try_for_each(|command| player.run(&command))
    }

    /// Runs it once more than the program did.
    fn repeat(&self, player: &mut Player) -> Result<(), Error> {
        // The vertices of a `glBegin` may begin with the colour or the material from before it.
        let is_immediate = self.0.len() > 1;
        let calls = player.fidelity.calls;
        if is_immediate {
            player.windows.gl.glPushAttrib(gl::CURRENT_BIT | gl::LIGHTING_BIT);
        }
        let thread = self.first().thread;
        self.commands()
            .filter(|command| command.thread == thread)
            .try_for_each(|command| player.run(&command))?;
        if is_immediate {
            player.windows.gl.glPopAttrib();
        }
        player.fidelity.calls = calls;
        Ok(())
    }
}

/// Gathers commands into pieces of work.
#[derive(Default)]
pub struct Gatherer {
    open: Option<Work>,
}

impl Gatherer {
    /// Runs a `glBegin` that has had no `glEnd`.
    fn finish(self, player: &mut Player) -> Result<(), Error> {
        self.open.map_or(Ok(()), |unfinished| unfinished.run(player))
    }

    /// Runs the command, unless it is a part of some work. Work is returned once it is whole, for the caller to run.
    fn take(&mut self, player: &mut Player, command: &Command) -> Result<Option<Work>, Error> {
        let plan = player.plan(command);
        let hook = plan.map_or(Hook::None, |plan| plan.hook());
        if let Some(open) = &mut self.open {
            open.push(command);
            return Ok(self.open.take_if(|open| hook == Hook::End && open.first().thread == command.thread));
        }
        let is_work = matches!(hook, Hook::Work { .. } | Hook::Begin)
            || plan.is_some_and(|plan| plan.signature.name == "glBitmap");
        let binding = if is_work && command.has_id { player.bind(command)? } else { None };
        if binding.is_none_or(|binding| player.status(binding).in_list) {
            return player.run(command).map(|()| None);
        }
        let mut work = Work::default();
        work.push(command);
        if hook == Hook::Begin {
            self.open = Some(work);
            return Ok(None);
        }
        Ok(Some(work))
    }
}

/// The state that a trial changes, as the program had it.
struct Saved {
    switches: Vec<(u32, bool)>,
    scissor: Vec<u32>,
    colour_masks: Vec<Vec<u32>>,
    depth_mask: u32,
    /// For each face: its function, reference and masks, and its three operations.
    stencil: [[u32; 7]; 2],
}

impl Saved {
    fn from(gl: &Gl) -> Self {
        use gl::*;
        let switches = [SCISSOR_TEST, CULL_FACE, ALPHA_TEST, STENCIL_TEST, DEPTH_TEST, DEPTH_BOUNDS_TEST_EXT];
        let own_masks = (0..gl.integer(MAX_DRAW_BUFFERS))
            .map_while(|index| gl.glGetIntegeri_v(COLOR_WRITEMASK, index).all());
        #[rustfmt::skip]
        let stencil = [
            [STENCIL_FUNC, STENCIL_REF, STENCIL_VALUE_MASK, STENCIL_WRITEMASK, STENCIL_FAIL, STENCIL_PASS_DEPTH_FAIL, STENCIL_PASS_DEPTH_PASS],
            [
                STENCIL_BACK_FUNC, STENCIL_BACK_REF, STENCIL_BACK_VALUE_MASK, STENCIL_BACK_WRITEMASK, STENCIL_BACK_FAIL,
                STENCIL_BACK_PASS_DEPTH_FAIL, STENCIL_BACK_PASS_DEPTH_PASS,
            ],
        ];
        Self {
            switches: switches.map(|switch| (switch, gl.is_enabled(switch))).into(),
            scissor: gl.glGetIntegerv(SCISSOR_BOX).all().unwrap_or_default(),
            colour_masks: gl
                .glGetIntegerv(COLOR_WRITEMASK)
                .all()
                .into_iter()
                .chain(own_masks.skip(1))
                .collect(),
            depth_mask: gl.integer(DEPTH_WRITEMASK),
            stencil: stencil.map(|states| states.map(|state| gl.integer(state))),
        }
    }

    /// Whether the program's scissor lets this pixel through.
    fn lets_through(&self, [x, y]: [u32; 2]) -> bool {
        let (true, &[left, bottom, width, height]) = (self.switches[0].1, &self.scissor[..]) else {
            return true;
        };
        x.wrapping_sub(left) < width && y.wrapping_sub(bottom) < height
    }

    fn restore(&self, gl: &Gl) {
        for &(switch, is_on) in &self.switches {
            if is_on { gl.glEnable(switch) } else { gl.glDisable(switch) }
        }
        if let [x, y, width, height] = self.scissor[..] {
            gl.glScissor(x, y, width, height);
        }
        for (index, mask) in (0..).zip(&self.colour_masks) {
            let Some(&[red, green, blue, alpha]) = mask.first_chunk() else { continue };
            if index == 0 {
                gl.glColorMask(red as u8, green as u8, blue as u8, alpha as u8);
            } else {
                gl.glColorMaski(index, red as u8, green as u8, blue as u8, alpha as u8);
            }
        }
        gl.glDepthMask(self.depth_mask as u8);
        for (face, [function, reference, read, written, fail, hidden, pass]) in
            [gl::FRONT, gl::BACK].into_iter().zip(self.stencil)
        {
            gl.glStencilFuncSeparate(face, function, reference, read);
            gl.glStencilMaskSeparate(face, written);
            gl.glStencilOpSeparate(face, fail, hidden, pass);
        }
        gl.clear_errors();
    }
}
