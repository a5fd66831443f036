//! A draw's vertices. Its inputs are fetched here from its buffers, and its outputs are written by transform feedback.

use super::super::Player;
use super::super::state::{self, Contents, Place, hook_of, partial};
use super::super::texels::components;
use super::draw_state::DrawState;
use super::host_buffer::HostBuffer;
use crate::Error;
use crate::callers::Words;
use crate::inspection::{MOST_VERTICES, Mesh, MeshStage, Moment};
use crate::tape::Tape;
use ash::vk::{self, PrimitiveTopology as Topology};
use framelight_api::formats::Format;
use framelight_api::{Vk, VulkanHandle};
use framelight_history::Call;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

/// As OpenGL's are named.
fn topology_name(topology: Topology) -> &'static str {
    #[rustfmt::skip]
    const NAMES: [&str; 11] = [
        "points", "lines", "line strip", "triangles", "triangle strip", "triangle fan", "lines with adjacency",
        "line strip with adjacency", "triangles with adjacency", "triangle strip with adjacency", "patches",
    ];
    NAMES.get(topology.as_raw() as usize).unwrap_or(&"unknown")
}

/// What transform feedback makes of such primitives.
fn as_list(topology: Topology) -> Topology {
    match topology_name(topology) {
        "points" => Topology::POINT_LIST,
        name if name.starts_with("line") => Topology::LINE_LIST,
        _ => Topology::TRIANGLE_LIST,
    }
}

/// One of the draws that a command makes.
struct Run {
    count: u32,
    instances: u32,
    /// The first vertex, or the first index.
    first: u32,
    /// What is added to each index, if it has any.
    vertex_offset: Option<i32>,
    first_instance: u32,
}

impl Run {
    /// The numbers are in the order of an indirect command's, which is also that of a direct one's arguments.
    fn of(numbers: &[u32], is_indexed: bool) -> Option<Self> {
        match (numbers, is_indexed) {
            (&[count, instances, first, offset, first_instance, ..], true) => {
                Some(Self { count, instances, first, vertex_offset: Some(offset as i32), first_instance })
            }
            (&[count, instances, first, first_instance, ..], false) => {
                Some(Self { count, instances, first, vertex_offset: None, first_instance })
            }
            _ => None,
        }
    }
}

/// Reads each buffer once.
struct Buffers<'a, 'b> {
    player: &'a mut Player<'b>,
    device: u32,
    contents: FxHashMap<u64, Vec<u8>>,
}

impl Buffers<'_, '_> {
    /// `None` beyond the buffer's end.
    fn bytes(&mut self, [buffer, start]: [u64; 2], offset: u64, count: usize) -> Option<&[u8]> {
        if !self.contents.contains_key(&buffer) {
            let device = self.player.devices[self.device as usize].as_mut()?;
            let size = device.memory.buffer_bytes(buffer)?;
            let backward = &self.player.translation.relocation.backward;
            self.contents
                .insert(buffer, device.memory.read_buffer(&device.transfers, backward, buffer, 0, size)?);
        }
        self.contents[&buffer].get(start.checked_add(offset)? as usize..)?.get(..count)
    }

    fn numbers(&mut self, place: [u64; 2], offset: u64, count: usize) -> Option<Vec<u32>> {
        Some(
            self.bytes(place, offset, 4 * count)?
                .as_chunks()
                .0
                .iter()
                .map(|&word| u32::from_le_bytes(word))
                .collect(),
        )
    }

    /// `None` for a kind of draw that is not followed.
    fn runs(&mut self, stem: &str, words: &Words) -> Option<Vec<Run>> {
        let is_indexed = stem.contains("Indexed");
        let (count, stride) = match stem.replace("Indexed", "").as_str() {
            "vkCmdDraw" => return Some(vec![Run::of(&words.map(|word| word as u32)[1..], is_indexed)?]),
            "vkCmdDrawIndirect" => (words[3] as u32, words[4] as u32),
            "vkCmdDrawIndirectCount" => {
                (self.numbers([words[3], words[4]], 0, 1)?[0].min(words[5] as u32), words[6] as u32)
            }
            _ => return None,
        };
        let run = |index| {
            let numbers = self.numbers(
                [words[1], words[2]],
                u64::from(index) * u64::from(stride),
                4 + usize::from(is_indexed),
            )?;
            Run::of(&numbers, is_indexed)
        };
        (0..count.min(MOST_VERTICES as u32)).map(run).collect()
    }

    /// The number of the vertex at a place in a run. It is `None` where the primitive restarts.
    fn vertex(&mut self, state: &DrawState, run: &Run, place: u32) -> Option<u32> {
        let place = run.first.wrapping_add(place);
        let Some(vertex_offset) = run.vertex_offset else { return Some(place) };
        let (buffer, kind) = state.index_buffer?;
        let size = match kind {
            vk::IndexType::UINT16 => 2,
            vk::IndexType::UINT32 => 4,
            _ => 1,
        };
        let bytes = self.bytes(buffer, u64::from(place) * size as u64, size).unwrap_or_default();
        let index = bytes.iter().rev().fold(0, |index, &byte| index << 8 | u32::from(byte));
        let is_restart = state.restarts == Some(true) && index == u32::MAX >> (32 - 8 * size);
        (!is_restart).then_some(index.wrapping_add_signed(vertex_offset))
    }

    fn attributes(
        &mut self,
        state: &DrawState,
        vertex: u32,
        run: &Run,
        instance: u32,
    ) -> IndexMap<String, Vec<serde_json::Value>> {
        let mut found = IndexMap::new();
        let Some(input) = &state.input else { return found };
        for attribute in &input.attributes {
            let element = match input.divisors.get(&attribute.binding) {
                Some(&divisor) => run.first_instance.wrapping_add(instance.checked_div(divisor).unwrap_or(0)),
                None => vertex,
            };
            let offset = u64::from(element) * state.strides.get(&attribute.binding).unwrap_or(&0)
                + u64::from(attribute.offset);
            let values = Format::of(attribute.format.as_raw() as u32).and_then(|format| {
                components(
                    format,
                    self.bytes(
                        *state.vertex_buffers.get(&attribute.binding)?,
                        offset,
                        format.block_bytes.into(),
                    )?,
                )
            });
            let name = state.input_names.as_ref().and_then(|names| names.get(&attribute.location).cloned());
            found.insert(
                name.unwrap_or_else(|| format!("location {}", attribute.location)),
                values.unwrap_or_default(),
            );
        }
        found
    }

    fn mesh(&mut self, state: &DrawState, runs: &[Run]) -> Mesh {
        let mut mesh =
            Mesh { primitive: topology_name(state.topology.unwrap_or_default()).into(), ..Mesh::default() };
        for run in runs.iter().filter(|run| run.count > 0) {
            let places =
                (0..run.instances).flat_map(|instance| (0..run.count).map(move |place| (instance, place)));
            for (instance, place) in places {
                if mesh.vertices.len() == MOST_VERTICES {
                    return Mesh { is_cut: true, ..mesh };
                }
                let Some(vertex) = self.vertex(state, run, place) else { continue };
                let mut attributes = self.attributes(state, vertex, run, instance);
                if attributes.is_empty() {
                    attributes.insert("gl_VertexIndex".into(), vec![vertex.into()]);
                }
                mesh.vertices.push(attributes);
            }
        }
        mesh
    }
}

/// What was learnt as the draw was recorded.
struct Recorded {
    state: DrawState,
    stem: &'static str,
    words: Words,
    /// It has the vertices, and then a word with how many bytes those are.
    feedback: Option<HostBuffer>,
}

fn record_draw(player: &mut Player, device: u32, draw: Call, stage: MeshStage) -> Result<Recorded, Error> {
    let state = player.inspector.as_ref().map(|inspector| inspector.state.clone()).unwrap_or_default();
    let stem = framelight_api::function(draw.function.into()).map_or("", |function| function.stem());
    let Some(Some(outputs)) = state.outputs.as_ref().filter(|_| stage == MeshStage::Output) else {
        partial::record(player, draw)?;
        return Ok(Recorded { state, stem, words: player.last_words(), feedback: None });
    };
    let capacity = Mesh::stride(&outputs.attributes) * MOST_VERTICES;
    let usage = vk::BufferUsageFlags::TRANSFORM_FEEDBACK_BUFFER_EXT
        | vk::BufferUsageFlags::TRANSFORM_FEEDBACK_COUNTER_BUFFER_EXT;
    let instance = player.gpu.instance.clone();
    let transfers = &player.device(device)?.transfers;
    let mut feedback = HostBuffer::new(transfers, capacity + 4, usage)?;
    let functions = ash::ext::transform_feedback::Device::new(&instance, &transfers.device).fp().clone();
    let commands = partial::command_buffer(player, draw);
    // SAFETY: the command buffer is being recorded, in a pass, and a stage has outputs only if the extension is on.
    unsafe {
        feedback.contents()[capacity..].fill(0);
        (functions.cmd_bind_transform_feedback_buffers_ext)(
            commands,
            0,
            1,
            &feedback.buffer,
            &0,
            &(capacity as u64),
        );
        (functions.cmd_begin_transform_feedback_ext)(commands, 0, 0, std::ptr::null(), std::ptr::null());
        partial::record(player, draw)?;
        (functions.cmd_end_transform_feedback_ext)(commands, 0, 1, &feedback.buffer, &(capacity as u64));
    }
    Ok(Recorded { state, stem, words: player.last_words(), feedback: Some(feedback) })
}

/// An error is the reason that there is no mesh. The GPU must be idle.
fn read(
    player: &mut Player,
    device: u32,
    recorded: Recorded,
    stage: MeshStage,
) -> Result<Mesh, &'static str> {
    let Recorded { state, stem, words, feedback } = recorded;
    let mesh = if stage == MeshStage::Input {
        let mut buffers = Buffers { player, device, contents: FxHashMap::default() };
        let runs = buffers.runs(stem, &words).ok_or("the inputs of that kind of draw are not followed")?;
        buffers.mesh(&state, &runs)
    } else {
        let (Some(mut feedback), Some(Some(outputs)), Ok(device)) =
            (feedback, &state.outputs, player.device(device))
        else {
            return Err(
                "its outputs need transform feedback, which the device lacks, or the program is using",
            );
        };
        let primitive =
            topology_name(outputs.topology.unwrap_or(as_list(state.topology.unwrap_or_default())));
        // SAFETY: the GPU is idle.
        unsafe {
            let (written, &count) = feedback.contents().split_last_chunk().expect("it has that word");
            let count = written.len().min(u32::from_ne_bytes(count) as usize);
            let is_cut = count + 3 * Mesh::stride(&outputs.attributes) > written.len();
            let mesh = Mesh::of_feedback(primitive, &outputs.attributes, &written[..count], is_cut);
            feedback.destroy(&device.transfers.device);
            mesh
        }
    };
    let corners = |own: vk::Viewport| [own.x, own.y, own.x + own.width, own.y + own.height].map(f64::from);
    Ok(Mesh { viewport: state.viewport.map(corners), ..mesh })
}

/// The place's last call, if that is a draw with vertices.
fn draw_at(place: &Place) -> Option<Call<'_>> {
    let stop = place.stops.last()?;
    stop.calls.iter().nth(stop.count.checked_sub(1)?).filter(|&call| hook_of(call) == Some(Vk::CmdDraw))
}

pub fn mesh(player: &mut Player, tape: &mut Tape, moment: Moment, stage: MeshStage) -> Result<Mesh, Error> {
    let no_mesh = |cause: &str| Error::NoMesh { call: moment.call, cause: cause.into() };
    let place = state::play_to(player, tape, moment).map_err(|error| match error {
        Error::NoStateAt(_) => no_mesh("it is no draw"),
        other => other,
    })?;
    let id = draw_at(&place).ok_or_else(|| no_mesh("it is no draw, or one of mesh shaders"))?.id;
    let primary = player.object(VulkanHandle::VkCommandBuffer, place.stops[0].command_buffer);
    let device = primary.ok_or(Error::NeverSubmitted(moment.call))?.device;
    let contents = Contents::take(player)?;
    let mut recorded = None;
    partial::run(player, &place, &mut |player, call| {
        if call.id != id || hook_of(call) != Some(Vk::CmdDraw) {
            return partial::record(player, call);
        }
        recorded = Some(record_draw(player, device, call, stage)?);
        Ok(())
    })?;
    let mesh = recorded.ok_or("it is no draw").and_then(|recorded| read(player, device, recorded, stage));
    contents.restore(player, Some(&place))?;
    mesh.map_err(no_mesh)
}
