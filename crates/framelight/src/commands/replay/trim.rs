use super::Source;
use crate::commands::{print, print_json, protect};
use crate::terminal;
use clap::ValueHint;
use framelight_analysis::calls::number_set::NumberSet;
use framelight_analysis::units::{bytes, counted};
use framelight_capture::FrameNumber;
use std::path::PathBuf;

/// Writes a small capture that draws the same frames
///
/// It keeps the frames, under their old numbers, and the earlier calls that they depend on. The result
/// is replayed, to check that its pixels are the same.
#[derive(clap::Args)]
pub struct Trim {
    #[command(flatten)]
    source: Source,
    /// The frames to keep, such as 7 or 10-20,35
    #[arg(long, value_name = "SET")]
    frames: NumberSet<FrameNumber>,
    /// Where to write it, replacing what is there
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    output: PathBuf,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

impl Trim {
    pub fn run(self) -> anyhow::Result<()> {
        self.source.read(|capture| {
            protect(&self.source.file, "the capture", &self.output)?;
            framelight_export::output::spare_captures(&self.output, Some(framelight_import::Format::Frl))?;
            let frames = self.source.choose_frames(capture, &self.frames)?;
            let (trimmed, fidelity) =
                self.source.replay(capture, |replayer| replayer.trim(&frames, &self.output))?;
            let out = self.output.display();
            if !trimmed.is_identical {
                terminal::warning(format_args!(
                    "{out}: its pixels differ from run to run, even with every earlier call kept"
                ));
            }
            if self.json {
                return print_json(&trimmed);
            }
            let frames = counted(trimmed.frames, "frame");
            let all = counted(fidelity.calls, "call");
            let same = if trimmed.is_identical { " It draws the same pixels." } else { "" };
            print(|to| {
                Ok(writeln!(
                    to,
                    "{out}: {frames}, with {} of {all}, in {}.{same}",
                    framelight_analysis::units::number(trimmed.calls),
                    bytes(trimmed.bytes)
                )?)
            })
        })
    }
}
