use super::{Source, backends, frames, launch, make_folder};
use crate::commands::{print, print_json};
use crate::terminal;
use anyhow::{Context, ensure};
use clap::ValueHint;
use framelight_analysis::calls::number_set::NumberSet;
use framelight_analysis::units::{counted, duration, printable, rate};
use framelight_capture::{ApiName, Capture, FrameNumber};
use framelight_replay::{
    Backend as CairoBackend, CairoOptions, Edits, Fidelity, Frames, PlayOptions, PlayResult, Session,
};
use serde::Serialize;
use serde_json::json;
use std::io::{self, Write};
use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Backend {
    /// In an X window
    Window,
    /// With no display
    Headless,
    /// cairo's, on the CPU
    Image,
    /// cairo's, on an X server
    Xlib,
    /// The same, by way of XCB
    Xcb,
    Pdf,
    Ps,
    Svg,
}

impl Backend {
    fn of_cairo(self) -> Option<CairoBackend> {
        match self {
            Self::Window | Self::Headless => None,
            Self::Image => Some(CairoBackend::Image),
            Self::Xlib => Some(CairoBackend::Xlib),
            Self::Xcb => Some(CairoBackend::Xcb),
            Self::Pdf => Some(CairoBackend::Pdf),
            Self::Ps => Some(CairoBackend::Ps),
            Self::Svg => Some(CairoBackend::Svg),
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Overlay {
    /// How many fragments each pixel got: from blue for one, through green and red, to white for eight or more
    Overdraw,
    /// The edges of all primitives
    Wireframe,
}

fn replacement(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (id, file) =
        text.split_once('=').ok_or("give an id from `state` and a file, such as 3fa9c2d1=fixed.frag")?;
    Ok((id.trim().to_lowercase(), file.into()))
}

/// Runs a capture's OpenGL, Vulkan or cairo again, without the program
///
/// It needs a capture from `record --replayable`, or a file of apitrace's or cairo-trace's. cairo is
/// benchmarked on each back end that is named, until the times settle. A capture can make the driver do
/// whatever its program could, so replay only files that you would trust as programs.
#[derive(clap::Args)]
pub struct Replay {
    #[command(flatten)]
    source: Source,
    /// Save each frame in this folder, as frame-000012.png
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    screenshots: Option<PathBuf>,
    /// The frames to save or to loop, such as 7 or 10-20,35; replay stops after the last
    #[arg(long, value_name = "SET")]
    frames: Option<NumberSet<FrameNumber>>,
    /// Then run those frames, or the last one, this many times more, as a benchmark
    #[arg(long = "loop", value_name = "N", default_value_t = 0, hide_default_value = true)]
    loops: u64,
    /// Where to draw; for cairo, several with commas [default: for OpenGL and Vulkan, window if DISPLAY is set and no
    /// screenshots are taken; for cairo, image]
    #[arg(long, value_name = "NAME", value_delimiter = ',', ignore_case = true)]
    backend: Vec<Backend>,
    /// Use the GLSL in FILE, or for Vulkan the SPIR-V, in place of the shader that `state` calls ID; may be repeated
    #[arg(long, value_name = "ID=FILE", value_parser = replacement)]
    shader: Vec<(String, PathBuf)>,
    /// Draw this in place of each frame, in the window or the screenshots
    #[arg(long, value_name = "WHAT", ignore_case = true, conflicts_with = "loops")]
    overlay: Option<Overlay>,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

/// The time of one pass, until the GPU had finished it.
#[derive(Serialize)]
struct Loop {
    passes: usize,
    frames: u64,
    calls: u64,
    min_ns: u64,
    median_ns: u64,
    max_ns: u64,
    fps: f64,
}

impl Loop {
    fn of(played: &PlayResult) -> Option<Self> {
        let mut times = played.loop_ns.clone();
        times.sort_unstable();
        let median_ns = *times.get(times.len() / 2)?;
        let frames = played.looped_frames;
        Some(Self {
            passes: times.len(),
            frames,
            calls: played.looped_calls,
            min_ns: times[0],
            median_ns,
            max_ns: times[times.len() - 1],
            fps: frames as f64 * 1e9 / median_ns.max(1) as f64,
        })
    }
}

impl Replay {
    fn write_text(&self, out: &mut dyn Write, played: &PlayResult, fidelity: &Fidelity) -> io::Result<()> {
        let calls = counted(fidelity.calls, "call");
        let frames = counted(played.frames, "frame");
        let time = duration(played.duration_ns);
        let driver = if fidelity.renderer.is_empty() {
            "with no context".into()
        } else {
            format!("on {}", printable(&fidelity.renderer))
        };
        writeln!(out, "Replayed {calls} and {frames} in {time}, {driver}.")?;
        if fidelity.readbacks > 0 && fidelity.changed_readbacks == 0 {
            writeln!(
                out,
                "What the program read back came out the same ({}).",
                counted(fidelity.readbacks, "readback")
            )?;
        }
        if fidelity.pictures > 0 && fidelity.changed_pictures.is_empty() {
            writeln!(
                out,
                "The pixels are those that the program showed ({}).",
                counted(fidelity.pictures, "frame")
            )?;
        }
        if let Some(folder) = &self.screenshots {
            writeln!(
                out,
                "Saved {} in {}.",
                counted(played.pictures.len() as u64, "screenshot"),
                folder.display()
            )?;
        }
        if let Some(looped) = Loop::of(played) {
            let [least, median, most] = [looped.min_ns, looped.median_ns, looped.max_ns].map(duration);
            let frames = counted(looped.frames, "frame");
            let times = counted(looped.passes as u64, "time");
            writeln!(
                out,
                "Looped {frames} {times}: median {median} ({}), fastest {least}, slowest {most}.",
                rate(looped.fps)
            )?;
        }
        Ok(())
    }

    /// None if it is OpenGL or Vulkan that is to run.
    fn cairo_backends(&self, capture: &Capture) -> anyhow::Result<Vec<CairoBackend>> {
        let chosen: Vec<_> = self.backend.iter().filter_map(|backend| backend.of_cairo()).collect();
        ensure!(
            self.backend.len() <= chosen.len().max(1),
            "only cairo's back ends can be compared; give window or headless alone"
        );
        Ok(
            if self.backend.is_empty()
                && capture.names().uses(ApiName::Cairo)
                && !capture.names().uses(ApiName::Gl)
                && !framelight_vocabulary::draws_with_vulkan(capture, self.source.pid)
            {
                vec![CairoBackend::Image]
            } else {
                chosen
            },
        )
    }

    fn edits(&self) -> anyhow::Result<Edits> {
        let mut edits = Edits::default();
        for (id, file) in &self.shader {
            let code =
                std::fs::read(file).with_context(|| format!("{}: cannot read the shader", file.display()))?;
            edits.shaders.insert(id.clone(), code);
        }
        edits.overlay = self.overlay.map(|overlay| match overlay {
            Overlay::Overdraw => framelight_replay::Overlay::Overdraw,
            Overlay::Wireframe => framelight_replay::Overlay::Wireframe,
        });
        Ok(edits)
    }

    pub fn run(self) -> anyhow::Result<()> {
        let has_display = std::env::var_os("DISPLAY").is_some_and(|display| !display.is_empty());
        let in_window = self
            .backend
            .first()
            .map_or(has_display && self.screenshots.is_none(), |&backend| backend == Backend::Window);
        self.source.read(|capture| {
            make_folder(self.screenshots.as_deref().filter(|_| capture.facts().recording.replayable))?;
            let backends = self.cairo_backends(capture)?;
            if !backends.is_empty() {
                ensure!(self.shader.is_empty() && self.overlay.is_none(), "--shader and --overlay are for OpenGL and Vulkan, not cairo");
                let passes = (self.loops > 0 || self.screenshots.is_some()).then_some(self.loops as usize);
                let options = |backend| CairoOptions {
                    backend,
                    passes,
                    frames: self.frames.as_ref().map(frames),
                    screenshots: self.screenshots.clone(),
                };
                return backends::compare(
                    &self.source,
                    capture,
                    backends.into_iter().map(options).collect(),
                    self.json,
                );
            }
            if let Some(asked) = &self.frames {
                self.source.require_any(capture, asked)?;
            }
            let (played, fidelity) = self.source.replay_in(Session::edited(launch, self.edits()?), capture, |replayer| {
                if replayer.is_vulkan && capture.facts().recording.replayable && framelight_replay::rewrites_addresses(capture) {
                    terminal::note(format_args!(
                        "device addresses cannot be kept, so they are rewritten wherever commands and mapped memory hold one whole"
                    ));
                }
                let last = FrameNumber(capture.frames(replayer.pid).saturating_sub(1));
                let frames =
                    self.frames.as_ref().map(frames).or((self.loops > 0).then(|| Frames(vec![last..=last])));
                let options = PlayOptions {
                    frames,
                    screenshots: self.screenshots.clone(),
                    loops: self.loops,
                    in_window,
                    ..PlayOptions::default()
                };
                match replayer.play(options.clone()) {
                    // No window was asked for.
                    Err(framelight_replay::Error::NoWindow(_)) if self.backend.is_empty() => {
                        replayer.play(PlayOptions { in_window: false, ..options })
                    }
                    played => played,
                }
            })?;
            ensure!(
                self.screenshots.is_none() || !played.pictures.is_empty(),
                "{}: it shows no frame to take a screenshot of; `framelight state --call N --images DIR` saves what a call drew",
                self.source.file.display()
            );
            if !self.json {
                return print(|out| Ok(self.write_text(out, &played, &fidelity)?));
            }
            let picture = |(frame, hash): &(FrameNumber, String)| json!({ "frame": frame, "hash": hash });
            print_json(&json!({
                "renderer": fidelity.renderer,
                "calls": fidelity.calls,
                "frames": played.frames,
                "dur_ns": played.duration_ns,
                "screenshots": played.pictures.iter().map(picture).collect::<Vec<_>>(),
                "loop": Loop::of(&played),
                "readbacks": fidelity.readbacks,
                "changed_readbacks": fidelity.changed_readbacks,
                "first_changed_readback": fidelity.first_changed_readback,
                "unsupported": fidelity.unsupported,
                "missing_data": fidelity.missing_data,
                "left_out": fidelity.left_out,
                "checked_frames": fidelity.pictures,
                "changed_frames": fidelity.changed_pictures,
                "missing": fidelity.missing,
                "doubts": fidelity.doubts,
            }))
        })
    }
}
