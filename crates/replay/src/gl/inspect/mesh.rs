//! A draw's vertices, which the driver itself fetches and writes out by transform feedback.
//!
//! For the input, a shader that only passes its attributes on draws them as points. For the output, it is a copy of
//! the program's own shaders.

use super::super::functions::Gl;
use super::super::player::Player;
use super::super::shaders::{Source, link};
use super::super::state::{Variable, buffer_contents, colour_target, name, variables};
use super::{Gatherer, Work};
use crate::Error;
use crate::inspection::{Attribute, Component, MOST_VERTICES, Mesh, MeshStage};
use crate::tape::Tape;
use framelight_api::gl::*;
use framelight_capture::CallId;
use framelight_snapshot::gl::copy_uniforms;
use std::fmt::Write;
use std::ops::ControlFlow;

const POSITION_NAME: &str = "gl_Position";
/// The attributes of the fixed function, each with its number of components.
const FIXED_ATTRIBUTES: [(&str, usize); 4] =
    [("gl_Vertex", 4), ("gl_Color", 4), ("gl_Normal", 3), ("gl_MultiTexCoord0", 4)];

const FIXED_NAMES: [&str; 6] =
    ["gl_Color", "gl_Normal", "gl_MultiTexCoord", "gl_SecondaryColor", "gl_FogCoord", "gl_Vertex"];

fn floats(name: &str, count: usize) -> Attribute {
    Attribute { name: name.into(), component: Component::Float, count }
}

fn inputs(gl: &Gl, program: u32) -> Vec<Variable> {
    let mut inputs = variables(gl, program, PROGRAM_INPUT);
    // The others that are built in, such as `gl_VertexID`, are no attributes.
    inputs.retain(|input| {
        !input.is_built_in()
            || FIXED_NAMES.iter().any(|&name| input.attribute.name.trim_end_matches(char::is_numeric) == name)
    });
    inputs.sort_by_key(|input| input.location);
    inputs
}

fn version_line(gl: &Gl) -> &'static str {
    match gl.integer(CONTEXT_PROFILE_MASK) {
        _ if gl.is_es() => "#version 300 es\n",
        CONTEXT_CORE_PROFILE_BIT => "#version 150\n",
        _ => "#version 130\n",
    }
}

/// Links a vertex shader that writes these expressions, each of that type. `declarations` has its inputs.
fn link_passing(
    gl: &Gl,
    declarations: &str,
    expressions: &[(String, String)],
    locations: &[(String, u32)],
) -> Result<u32, String> {
    let mut source = format!("{}{declarations}", version_line(gl));
    let mut body = String::new();
    for (index, (kind, expression)) in expressions.iter().enumerate() {
        let _ = writeln!(source, "flat out {kind} passed{index};");
        let _ = writeln!(body, "passed{index} = {expression};");
    }
    let _ = write!(source, "void main() {{ {body} gl_Position = vec4(0); }}");
    let stages =
        [(VERTEX_SHADER, source), (FRAGMENT_SHADER, format!("{}void main() {{}}", version_line(gl)))];
    let written: Vec<_> = (0..expressions.len()).map(|index| format!("passed{index}")).collect();
    link(gl, &Source { stages: &stages, locations, written: &written, is_separable: false })
}

fn input_program(gl: &Gl, own: u32, has_vertex_shader: bool) -> Result<(u32, Vec<Attribute>), String> {
    let mut attributes = Vec::new();
    let mut expressions = Vec::new();
    let mut declarations = String::new();
    let mut locations = Vec::new();
    if !has_vertex_shader {
        attributes.extend(FIXED_ATTRIBUTES.map(|(name, count)| floats(name, count)));
        expressions.extend(FIXED_ATTRIBUTES.map(|(name, count)| (format!("vec{count}"), name.to_owned())));
    }
    for variable in if has_vertex_shader { inputs(gl, own) } else { Vec::new() } {
        let mut input = variable.attribute.name.clone();
        if !variable.is_built_in() {
            // A name of the program's may mean something else in this version of the language.
            input = format!("given{}", variable.location);
            let _ = writeln!(declarations, "in {} {input};", variable.glsl_type);
            locations.push((input.clone(), variable.location));
        }
        expressions.push((variable.glsl_type, input));
        attributes.push(variable.attribute);
    }
    if attributes.is_empty() {
        attributes.push(Attribute { name: "gl_VertexID".into(), component: Component::Signed, count: 1 });
        expressions.push(("int".into(), "gl_VertexID".into()));
    }
    Ok((link_passing(gl, &declarations, &expressions, &locations)?, attributes))
}

fn output_program(
    player: &Player,
    own: u32,
    stages: &[(u32, String)],
) -> Result<(u32, Vec<Attribute>), String> {
    let gl = &player.windows.gl;
    let mut attributes = vec![floats(POSITION_NAME, 4)];
    if stages.iter().all(|&(stage, _)| stage != VERTEX_SHADER) {
        return Ok((link_passing(gl, "", &[("vec4".into(), "ftransform()".into())], &[])?, attributes));
    }
    let locations: Vec<_> = inputs(gl, own)
        .into_iter()
        .filter(|input| !input.is_built_in())
        .map(|input| (input.attribute.name, input.location))
        .collect();
    // Only a program that ends with its vertex stages lists their outputs.
    let early: Vec<_> = stages.iter().filter(|&&(stage, _)| stage != FRAGMENT_SHADER).cloned().collect();
    if let Ok(listing) =
        link(gl, &Source { stages: &early, locations: &locations, written: &[], is_separable: true })
    {
        let outputs =
            variables(gl, listing, PROGRAM_OUTPUT).into_iter().filter(|output| !output.is_built_in());
        attributes.extend(outputs.map(|output| output.attribute));
        gl.glDeleteProgram(listing);
    }
    let link_for = |attributes: &[Attribute]| {
        let written: Vec<_> = attributes.iter().map(|attribute| attribute.name.clone()).collect();
        link(gl, &Source { stages, locations: &locations, written: &written, is_separable: false })
    };
    // There is a limit to what can be written at once.
    let program = link_for(&attributes).or_else(|_| {
        attributes.truncate(1);
        link_for(&attributes)
    })?;
    player.with_driver(|driver| copy_uniforms(driver, own, program));
    Ok((program, attributes))
}

/// The kind of primitive that leaves the vertex stages, with its number of vertices.
fn primitive_after(gl: &Gl, program: u32, stages: &[(u32, String)], mode: u32) -> (u32, usize) {
    let has = |wanted| stages.iter().any(|&(stage, _)| stage == wanted);
    let get = |state| gl.glGetProgramiv(program, state).first().unwrap_or(0);
    let mode = match mode {
        _ if has(GEOMETRY_SHADER) => get(GEOMETRY_OUTPUT_TYPE),
        PATCHES if get(TESS_GEN_POINT_MODE) != 0 => POINTS,
        PATCHES => get(TESS_GEN_MODE),
        _ => mode,
    };
    match mode {
        POINTS => (POINTS, 1),
        LINES | LINE_LOOP | LINE_STRIP | LINES_ADJACENCY | LINE_STRIP_ADJACENCY | ISOLINES => (LINES, 2),
        _ => (TRIANGLES, 3),
    }
}

fn mode_name(mode: u32) -> String {
    #[rustfmt::skip]
    const NAMES: [&str; 15] = [
        "points", "lines", "line loop", "line strip", "triangles", "triangle strip", "triangle fan", "quads", "quad strip",
        "polygon", "lines with adjacency", "line strip with adjacency", "triangles with adjacency",
        "triangle strip with adjacency", "patches",
    ];
    NAMES.get(mode as usize).map_or_else(|| name(mode), |&name| name.into())
}

/// Gives `action` a buffer of that size for transform feedback, with nothing rasterised.
fn with_feedback<R>(player: &mut Player, bytes: usize, action: impl FnOnce(&mut Player, u32) -> R) -> R {
    let gl = &player.windows.gl;
    let [bound, start, size] =
        [TRANSFORM_FEEDBACK_BUFFER_BINDING, TRANSFORM_FEEDBACK_BUFFER_START, TRANSFORM_FEEDBACK_BUFFER_SIZE]
            .map(|state| gl.glGetIntegeri_v(state, 0).first().unwrap_or(0));
    let others = [
        (TRANSFORM_FEEDBACK_BUFFER, TRANSFORM_FEEDBACK_BUFFER_BINDING),
        (ARRAY_BUFFER, ARRAY_BUFFER_BINDING),
    ]
    .map(|(target, binding)| (target, gl.integer(binding)));
    let was_discarding = gl.is_enabled(RASTERIZER_DISCARD);
    let mut buffer = 0;
    // SAFETY: there is room for one name, and the storage is given no data.
    unsafe {
        gl.glGenBuffers(1, &mut buffer);
        gl.glBindBufferBase(TRANSFORM_FEEDBACK_BUFFER, 0, buffer);
        gl.glBufferData(TRANSFORM_FEEDBACK_BUFFER, bytes, std::ptr::null(), STREAM_READ);
    }
    gl.glEnable(RASTERIZER_DISCARD);
    let result = action(player, buffer);

    let gl = &player.windows.gl;
    // SAFETY: it reads one name.
    unsafe { gl.glDeleteBuffers(1, &buffer) };
    if size == 0 {
        gl.glBindBufferBase(TRANSFORM_FEEDBACK_BUFFER, 0, bound);
    } else {
        gl.glBindBufferRange(TRANSFORM_FEEDBACK_BUFFER, 0, bound, start as usize, size as usize);
    }
    for (target, buffer) in others {
        gl.glBindBuffer(target, buffer);
    }
    if !was_discarding {
        gl.glDisable(RASTERIZER_DISCARD);
    }
    result
}

/// Repeats the work with the program that is in use. Returns how many primitives it wrote and how many it made, unless
/// the driver refuses.
fn write_out(player: &mut Player, work: &Work, primitive: u32) -> Result<Option<[usize; 2]>, Error> {
    let gl = &player.windows.gl;
    let queries = [TRANSFORM_FEEDBACK_PRIMITIVES_WRITTEN, PRIMITIVES_GENERATED]
        .map(|kind| (kind, gl.new_query().unwrap_or(0)));
    for (kind, query) in queries {
        gl.glBeginQuery(kind, query);
    }
    gl.clear_errors();
    gl.glBeginTransformFeedback(primitive);
    work.repeat(player)?;
    let gl = &player.windows.gl;
    gl.glEndTransformFeedback();
    let has_failed = gl.has_failed();
    let counts = queries.map(|(kind, query)| {
        gl.glEndQuery(kind);
        let count = gl.query_result(query) as usize;
        // SAFETY: it reads one name.
        unsafe { gl.glDeleteQueries(1, &query) };
        count
    });
    Ok(Some(counts).filter(|_| !has_failed))
}

fn viewport(player: &mut Player, work: &Work) -> Option<[f64; 4]> {
    let gl = &player.windows.gl;
    let [x, y, width, height] =
        gl.glGetIntegerv(VIEWPORT).all()?.first_chunk()?.map(|side| f64::from(side as i32));
    let is_flipped = gl.integer(CLIP_ORIGIN) == UPPER_LEFT;
    let framebuffer = gl.integer(DRAW_FRAMEBUFFER_BINDING);
    let bottom = f64::from(colour_target(player, &work.first(), framebuffer, None)?.size[1]) - y;
    let top = bottom - height;
    Some(if is_flipped { [x, top, x + width, bottom] } else { [x, bottom, x + width, top] })
}

/// It leaves the work itself to be run.
fn of_work(player: &mut Player, work: &Work, stage: MeshStage) -> Result<Mesh, Error> {
    let call = work.first().id;
    let no_mesh = |cause: &str| Error::NoMesh { call, cause: cause.into() };
    let group = player.bind(&work.first())?.map_or(0, |binding| binding.group);
    let Some(mode) =
        work.argument(player, "mode").map(|mode| mode as u32).filter(|_| work.is_repeatable(player))
    else {
        return Err(no_mesh("it draws no primitives of its own, or the program is using transform feedback"));
    };
    let gl = &player.windows.gl;
    let own = gl.integer(CURRENT_PROGRAM);
    if own == 0 && (gl.integer(PROGRAM_PIPELINE_BINDING) != 0 || gl.is_enabled(VERTEX_PROGRAM_ARB)) {
        return Err(no_mesh("it uses separate shader programs or an assembly program"));
    }
    let stages = player.linked_sources(group, own);
    if own != 0 && stages.iter().all(|(_, source)| source.is_empty()) {
        return Err(no_mesh("its program was loaded as a binary"));
    }
    let linked = match stage {
        MeshStage::Input => input_program(gl, own, stages.iter().any(|&(stage, _)| stage == VERTEX_SHADER)),
        MeshStage::Output => output_program(player, own, &stages),
    };
    let (program, attributes) = linked.map_err(|log| {
        no_mesh(&format!("the driver refuses the shader that would read it: {}", log.trim()))
    })?;
    gl.glUseProgram(program);
    let (mut primitive, mut corners) = primitive_after(gl, program, &stages, mode);
    let mut shown_mode = primitive;
    let mut drawn = work.clone();
    if stage == MeshStage::Input {
        primitive = POINTS;
        corners = 1;
        shown_mode = mode;
        // The mode is the first argument of every draw.
        drawn.0[0].1[..4].copy_from_slice(&POINTS.to_le_bytes());
    }
    let stride = Mesh::stride(&attributes);
    let written = with_feedback(player, stride * MOST_VERTICES, |player, buffer| {
        let Some([written, made]) = write_out(player, &drawn, primitive)? else { return Ok(None) };
        let mut bytes = buffer_contents(&player.windows.gl, buffer).unwrap_or_default();
        bytes.truncate(written * corners * stride);
        Ok::<_, Error>(Some((bytes, made > written)))
    });
    player.windows.gl.glUseProgram(own);
    player.windows.gl.glDeleteProgram(program);
    let (bytes, is_cut) = written?.ok_or_else(|| no_mesh("the driver refuses to write its vertices out"))?;
    let mesh = Mesh::of_feedback(&mode_name(shown_mode), &attributes, &bytes, is_cut);
    Ok(Mesh { viewport: viewport(player, work), ..mesh })
}

/// The tape must be before the call, and before its `glBegin` if it has one.
pub fn mesh(player: &mut Player, tape: &mut Tape, call: CallId, stage: MeshStage) -> Result<Mesh, Error> {
    let mut gatherer = Gatherer::default();
    let mut mesh = Err(Error::NoMesh { call, cause: "it is no draw".into() });
    tape.play(|command, _| {
        if command.id > call && gatherer.open.is_none() {
            return Ok(ControlFlow::Break(()));
        }
        if let Some(work) = gatherer.take(player, command)? {
            if command.id >= call {
                mesh = of_work(player, &work, stage);
            }
            work.run(player)?;
        }
        Ok(ControlFlow::Continue(()))
    })?;
    mesh
}
