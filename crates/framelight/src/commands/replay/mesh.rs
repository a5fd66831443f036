use super::Source;
use crate::commands::{print, print_json};
use crate::terminal::{self, Table};
use framelight_analysis::calls::with_call;
use framelight_analysis::units::{counted, number, printable};
use framelight_capture::CallId;
use framelight_replay::{MOST_VERTICES, MeshStage, Moment};
use serde_json::Value;
use std::io::{self, Write};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Stage {
    /// The attributes that the vertex shader is given
    Input,
    /// What the last vertex stage gives, with strips and fans taken apart
    Output,
}

/// Prints a draw's vertices, in the order in which they are drawn
#[derive(clap::Args)]
pub struct Mesh {
    #[command(flatten)]
    source: Source,
    /// The draw's id, as `dump` shows it; for `glBegin`, that of any call up to its `glEnd`
    #[arg(long, value_name = "N")]
    call: CallId,
    /// In Vulkan, the submit that runs the draw [default: the first]
    #[arg(long, value_name = "N")]
    submit: Option<CallId>,
    /// Before the vertex stages, or after them
    #[arg(long, default_value = "input", ignore_case = true)]
    stage: Stage,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

fn write_table(out: &mut dyn Write, mesh: &framelight_replay::Mesh) -> io::Result<()> {
    let count = mesh.vertices.len() as u64;
    let vertices = if count == 1 { counted(1, "vertex") } else { format!("{} vertices", number(count)) };
    writeln!(out, "{vertices}, as {}", mesh.primitive)?;
    let Some(first) = mesh.vertices.first() else { return Ok(()) };
    let names: Vec<_> = first.keys().map(|name| printable(name)).collect();
    let mut table = Table::of_figures(["vertex"].into_iter().chain(names.iter().map(AsRef::as_ref)));
    let text = |value: &Value| {
        value.as_f64().map_or_else(|| value.as_str().unwrap_or_default().into(), |number| number.to_string())
    };
    for (index, vertex) in mesh.vertices.iter().enumerate() {
        let cells =
            vertex.values().map(|components| components.iter().map(text).collect::<Vec<_>>().join(", "));
        table.row([index.to_string()].into_iter().chain(cells));
    }
    table.take_lines().try_for_each(|line| writeln!(out, "{}", anstream::adapter::strip_str(&line)))
}

impl Mesh {
    pub fn run(mut self) -> anyhow::Result<()> {
        let capture = self.source.open()?;
        // A call belongs to one process.
        self.source.pid = self.source.pid.or_else(|| with_call(&capture, self.call, |call| call.thread.pid));
        let stage = match self.stage {
            Stage::Input => MeshStage::Input,
            Stage::Output => MeshStage::Output,
        };
        let moment = Moment { call: self.call, submit: self.submit };
        let (mesh, _) = self.source.replay(&capture, |replayer| replayer.mesh(moment, stage))?;
        crate::commands::warn_of_damage(&self.source.file, &capture);
        if mesh.is_cut {
            terminal::warning(format_args!(
                "only the first {} vertices are given",
                number(MOST_VERTICES as u64)
            ));
        }
        if self.json { print_json(&mesh) } else { print(|out| Ok(write_table(out, &mesh)?)) }
    }
}
