use super::{Source, launch};
use crate::commands::print_json;
use crate::terminal::{self, Screen, Table};
use framelight_capture::FrameNumber;
use framelight_replay::{Outcome, PixelEvent, Session};
use serde_json::{Value, json};

/// Lists each clear, draw and copy that touched a pixel in a frame or tried to, with its colour before and after
///
/// Copies, blits and resolves are followed back to the draws behind them.
#[derive(clap::Args)]
pub struct Pixel {
    #[command(flatten)]
    source: Source,
    /// The frame's number
    #[arg(long, value_name = "N")]
    frame: FrameNumber,
    /// The pixel, as in the frame's screenshot: from 0,0 at the top left
    #[arg(long, value_name = "X,Y", value_parser = coordinates)]
    at: [u32; 2],
    /// A pixel of this image instead, by the `target` that `state` gives an attachment
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

fn coordinates(text: &str) -> Result<[u32; 2], &'static str> {
    let parsed = || {
        let (x, y) = text.split_once(',')?;
        Some([x.trim().parse().ok()?, y.trim().parse().ok()?])
    };
    parsed().ok_or("give two whole numbers, such as 120,45")
}

fn colour_text(colour: Option<[f64; 4]>) -> String {
    let rounded = |channel: f64| ((channel * 1e3).round() / 1e3).to_string();
    colour.map_or("undefined".into(), |colour| colour.map(rounded).join(" "))
}

fn outcome_text(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Culled => "culled",
        Outcome::Scissor => "outside the scissor",
        Outcome::Discarded => "discarded",
        Outcome::Stencil => "failed the stencil test",
        Outcome::Depth => "failed the depth test",
        Outcome::Written => "written",
    }
}

/// A colour is always four numbers, so one that is undefined is zeros, and is named in `undefined`.
fn event_json(event: &PixelEvent) -> Value {
    let mut described = json!(event);
    let mut undefined = Vec::new();
    for name in ["before", "after"] {
        if described[name].is_null() {
            described[name] = json!([0.0, 0.0, 0.0, 0.0]);
            undefined.push(name);
        }
    }
    described["undefined"] = json!(undefined);
    described
}

impl Pixel {
    fn draw(&self, screen: &mut Screen, history: &[PixelEvent]) {
        let [x, y] = self.at;
        let Some(first) = history.first() else {
            return screen.paragraph("", &format!("Nothing touched pixel {x},{y} in frame {}.", self.frame));
        };
        // Each run of events on one image has a table, which begins with the colour that it had.
        for events in history.chunk_by(|event, next| event.spot == next.spot) {
            let spot = &events[0].spot;
            let has_submits = first.submit.is_some();
            let columns = ["call", "submit", "outcome", "colour after"]
                .into_iter()
                .filter(|&name| has_submits || name != "submit");
            let mut table = Table::of_figures(columns);
            for column in 1..3 + usize::from(has_submits) {
                table.align(column, terminal::Align::Left);
            }
            for event in events {
                let outcome = match &event.source {
                    Some(source) => {
                        format!("copied from {} at {},{}", source.target, source.at[0], source.at[1])
                    }
                    None => outcome_text(event.outcome).into(),
                };
                let mut cells = vec![format!("{} {}", event.call, event.function)];
                cells.extend(event.submit.map(|submit| submit.to_string()));
                cells.extend([outcome, colour_text(event.after)]);
                table.row(cells);
            }
            let title = format!("Pixel {},{} of {}", spot.at[0], spot.at[1], spot.target);
            screen.heading(&title, &format!("at first {}", colour_text(events[0].before)));
            screen.table(table);
        }
    }

    pub fn run(self) -> anyhow::Result<()> {
        self.source.read(|capture| {
            let (history, _) =
                self.source.replay_in(Session::stepping_back(launch), capture, |replayer| {
                    replayer.pixel(self.frame, self.target.clone(), self.at)
                })?;
            if self.json {
                let history: Vec<_> = history.iter().map(event_json).collect();
                return print_json(&json!({ "frame": self.frame, "at": self.at, "history": history }));
            }
            Ok(terminal::print(|screen| self.draw(screen, &history))?)
        })
    }
}
