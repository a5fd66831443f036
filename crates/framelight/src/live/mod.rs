//! What runs beside a recording: a chain, the overlay and the line in the terminal. All of it reads the
//! capture as it is written, with the same folds that read it afterwards.

mod camera;
mod counters;
mod display;
mod flight;
mod keys;
mod overlay;

pub use counters::{CounterSampling, CounterWishes};
pub use flight::{Flight, FlightWishes, LostWindows};

use crate::chain::{self, Library, Logger, Shown};
use crate::terminal;
use camera::Camera;
use display::Display;
use framelight_analysis::explain::Clues;
use framelight_analysis::frames::FrameFold;
use framelight_analysis::statistics::CounterFold;
use framelight_capture::{Capture, Tail};
use framelight_import::bugle::{Chain, Key};
use framelight_record::{Picture, Program};
use framelight_wire::control::Control;
use framelight_wire::options::Options;
use keys::Keys;
use std::sync::atomic::Ordering::Relaxed;

/// What `record` was asked to show.
#[derive(clap::Args)]
pub struct Wishes {
    /// Run a chain of buGLe's filtersets, from ~/.bugle/filters [default: BUGLE_CHAIN]
    #[arg(long, value_name = "NAME")]
    chain: Option<String>,
    /// Draw the frame rate, a graph and the last slow frame's cause over the program
    #[arg(long)]
    hud: bool,
    /// Print the frame rate and the last slow frame's cause once a second, on standard error
    #[arg(long)]
    live: bool,
    /// Add a statistic to --hud and --live, such as "draws per frame"; may be repeated
    #[arg(long, value_name = "NAME")]
    show: Vec<String>,
}

#[derive(Clone, Copy)]
enum Action {
    Toggle(&'static str, Options),
    Still,
    Accumulate(bool),
}

pub struct Live {
    tail: Tail,
    counters: CounterFold,
    frames: FrameFold,
    clues: Clues,
    logger: Logger,
    display: Display,
    camera: Option<Camera>,
    keys: Keys<Action>,
    toggled: Options,
}

fn bindings(chain: &Chain) -> Vec<(Key, Action)> {
    let toggles =
        chain.sets.iter().map(|set| (set.key.clone(), Action::Toggle(set.name, chain::options(set).1)));
    let stills = chain.set("screenshot").filter(|set| !set.is_on("video"));
    let still = stills.map(|set| (set.key_for("key_screenshot").or(Key::parse("C-A-S-S")), Action::Still));
    let averaging = [("key_accumulate", true), ("key_noaccumulate", false)];
    let averaging = averaging.map(|(option, is_on)| {
        (chain.set("showstats").and_then(|set| set.key_for(option)), Action::Accumulate(is_on))
    });
    toggles.chain(still).chain(averaging).filter_map(|(key, action)| Some((key?, action))).collect()
}

impl Live {
    /// `None` if nothing is wished for. Otherwise it sets what the `program`'s probe must do.
    pub fn prepare(wishes: &Wishes, program: &mut Program) -> anyhow::Result<Option<Self>> {
        let chain = wishes
            .chain
            .clone()
            .or_else(chain::named_by_environment)
            .as_deref()
            .map(chain::load)
            .transpose()?;
        let (chain, known, mut counters) = (chain.as_ref(), Library::default(), CounterFold::default());
        let in_terminal = wishes.live || !wishes.show.is_empty() && !wishes.hud;
        if chain.is_none() && !wishes.hud && !in_terminal {
            return Ok(None);
        }
        let [logged, shown, graphed] = [("logstats", "show"), ("showstats", "show"), ("showstats", "graph")]
            .map(|(set, option)| known.of_set(chain, set, &[option]));
        let [logged, shown, graphed] = [logged?, [shown?, known.named(&wishes.show)?].concat(), graphed?];
        logged
            .iter()
            .chain(&shown)
            .chain(&graphed)
            .try_for_each(|statistic| counters.admit(statistic, None))?;

        program.options |=
            Options::OVERLAY.when(wishes.hud) | Options::FRAGMENTS.when(counters.wants_fragments());
        for set in chain.iter().flat_map(|chain| &chain.sets) {
            let (needed, switched) = chain::options(set);
            program.options |= needed;
            program.paused |= switched.when(!set.is_active);
        }
        program.overrides = chain.map(chain::overrides).unwrap_or_default();
        let set = |name| chain.and_then(|chain| chain.set(name));
        let showing = display::Showing {
            has_overlay: program.options.has(Options::OVERLAY),
            has_summary: wishes.hud,
            in_terminal,
            seconds: set("showstats").and_then(|set| set.number("time")).unwrap_or(0.2),
        };
        Ok(Some(Self {
            tail: Tail::default(),
            counters,
            frames: FrameFold::default(),
            clues: Clues::default(),
            logger: Logger::new(chain, Shown::new(logged), None)?,
            display: Display::new(showing, Shown::new(shown), Shown::new(graphed)),
            camera: set("screenshot").map(Camera::new),
            keys: Keys::new(chain.map(bindings).unwrap_or_default()),
            toggled: Options::NONE,
        }))
    }

    /// Takes the capture's next bytes.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.tail.feed(bytes);
        while let Some(block) = self.tail.next_block() {
            let names = &self.tail.names;
            self.counters.begin(&block, names);
            block.for_each_item(|item| {
                self.logger.item(&block, names, item, |_, _| true);
                self.counters.add(&block, names, item);
                take_intervals(&mut self.counters, &mut self.logger, &mut self.display);
            });
            self.frames.add(&block, names);
            std::iter::from_fn(|| self.frames.next_frame()).for_each(|frame| self.display.add_frame(frame));
            self.clues.add_block(&block);
            self.display.explain(&self.tail.facts, &self.clues);
            self.logger.log.flush();
        }
    }

    pub fn steer(&mut self, now_ns: u64, controls: &[(u32, &Control)]) {
        for action in self.keys.pressed() {
            match action {
                Action::Toggle(set, options) => {
                    self.logger.toggle(set);
                    self.toggled = self.toggled ^ options;
                }
                Action::Still => {
                    controls.iter().for_each(|(_, control)| _ = control.stills.fetch_add(1, Relaxed))
                }
                Action::Accumulate(is_on) => self.display.accumulate(is_on),
            }
        }
        controls.iter().for_each(|(_, control)| control.toggled.store(self.toggled.0, Relaxed));
        self.display.update(now_ns, controls, &self.counters.names);
    }

    pub fn picture(&mut self, picture: Picture) {
        if let Some(Err(error)) = self.camera.as_mut().map(|camera| camera.add(&picture)) {
            terminal::warning(format_args!("{error:#}"));
            self.camera = None;
        }
    }

    pub fn finish(mut self, capture: Option<&Capture>) -> anyhow::Result<()> {
        self.counters.interrupt();
        take_intervals(&mut self.counters, &mut self.logger, &mut self.display);
        self.frames.interrupt();
        std::iter::from_fn(|| self.frames.next_frame()).for_each(|frame| self.display.add_frame(frame));
        self.display.explain(&self.tail.facts, &self.clues);
        self.display.print(&self.counters.names);
        self.camera.into_iter().for_each(Camera::finish);
        self.logger.finish(capture)
    }
}

fn take_intervals(counters: &mut CounterFold, logger: &mut Logger, display: &mut Display) {
    while let Some(interval) = counters.next_interval() {
        logger.interval(&interval, &counters.names);
        display.add(interval);
    }
}
