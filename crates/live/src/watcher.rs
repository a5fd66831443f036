//! Follows a recording as it grows, for a chain, the overlay and the line in the terminal.

use crate::chain::{self, KnownStatistics, Logger, ShownStatistics};
use crate::keys::Keys;
use crate::overlay::{Display, DisplayOptions};
use crate::pipelines::PipelineLine;
use crate::screenshots::Screenshots;
use framelight_analysis::explain::Clues;
use framelight_analysis::frames::FrameFold;
use framelight_analysis::statistics::{CounterFold, Interval};
use framelight_capture::{Capture, Tail};
use framelight_import::bugle::{Chain, Key};
use framelight_record::{Picture, Program};
use framelight_wire::control::Control;
use framelight_wire::options::Options;
use std::sync::atomic::Ordering::Relaxed;

pub struct WatchOptions {
    pub chain: Option<Chain>,
    pub has_hud: bool,
    /// Print a line in the terminal each second.
    pub is_live: bool,
    /// The names of statistics for the overlay and that line.
    pub statistics: Vec<String>,
}

/// What a key does.
#[derive(Clone, Copy)]
enum Action {
    Toggle(&'static str, Options),
    Still,
    Accumulate(bool),
}

pub struct Watcher {
    tail: Tail,
    counters: CounterFold,
    frames: FrameFold,
    /// Those that the display has not been given, since it is not yet known whether their frames paused.
    intervals: Vec<Interval>,
    clues: Clues,
    logger: Logger,
    display: Display,
    pipeline_line: Option<PipelineLine>,
    screenshots: Option<Screenshots>,
    keys: Keys<Action>,
    toggled: Options,
}

fn bindings(chain: &Chain) -> Vec<(Key, Action)> {
    let mut bindings = Vec::new();
    let mut bind = |key: Option<Key>, action| {
        if let Some(key) = key {
            bindings.push((key, action));
        }
    };
    for set in &chain.sets {
        bind(set.key.clone(), Action::Toggle(set.name, chain::probe_options(set).switched));
    }
    if let Some(set) = chain.set("screenshot")
        && !set.is_on("video")
    {
        bind(set.key_for("key_screenshot").or(Key::parse("C-A-S-S")), Action::Still);
    }
    if let Some(set) = chain.set("showstats") {
        bind(set.key_for("key_accumulate"), Action::Accumulate(true));
        bind(set.key_for("key_noaccumulate"), Action::Accumulate(false));
    }
    bindings
}

impl Watcher {
    /// `None` if there is nothing to show. Otherwise it also sets what the `program`'s probe must do.
    pub fn prepare(options: &WatchOptions, program: &mut Program) -> anyhow::Result<Option<Self>> {
        let chain = options.chain.as_ref();
        let in_terminal = options.is_live || !options.statistics.is_empty() && !options.has_hud;
        if chain.is_none() && !options.has_hud && !in_terminal {
            return Ok(None);
        }
        let known = KnownStatistics::default();
        let logged = known.of_set(chain, "logstats", &["show"])?;
        let mut shown = known.of_set(chain, "showstats", &["show"])?;
        shown.extend(known.named(&options.statistics)?);
        let graphed = known.of_set(chain, "showstats", &["graph"])?;
        let mut counters = CounterFold::default();
        for statistic in logged.iter().chain(&shown).chain(&graphed) {
            counters.admit(statistic, None)?;
        }

        program.options |=
            Options::OVERLAY.when(options.has_hud) | Options::FRAGMENTS.when(counters.wants_fragments());
        for set in chain.iter().flat_map(|chain| &chain.sets) {
            let chain::ProbeOptions { needed, switched } = chain::probe_options(set);
            program.options |= needed;
            program.paused |= switched.when(!set.is_active);
        }
        program.overrides = chain.map(chain::overrides).unwrap_or_default();
        let set = |name| chain.and_then(|chain| chain.set(name));
        let display_options = DisplayOptions {
            // Between captures there are no figures, and the overlay names the key instead.
            has_overlay: program.options.has(Options::OVERLAY) && !program.options.has(Options::MID_RUN),
            has_summary: options.has_hud,
            in_terminal,
            seconds: set("showstats").and_then(|set| set.number("time")).unwrap_or(0.2),
        };
        Ok(Some(Self {
            tail: Tail::default(),
            counters,
            frames: FrameFold::default(),
            intervals: Vec::new(),
            clues: Clues::default(),
            logger: Logger::new(chain, ShownStatistics::new(logged), None)?,
            display: Display::new(
                display_options,
                ShownStatistics::new(shown),
                ShownStatistics::new(graphed),
            ),
            pipeline_line: in_terminal.then(PipelineLine::default),
            screenshots: set("screenshot").map(Screenshots::new),
            keys: Keys::new(chain.map(bindings).unwrap_or_default()),
            toggled: Options::NONE,
        }))
    }

    /// Takes the capture's next bytes.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.tail.feed(bytes);
        while let Some(block) = self.tail.next_block() {
            if block.is_paused {
                self.interrupt();
                if let Some(line) = &mut self.pipeline_line {
                    line.interrupt();
                }
                continue;
            }
            let names = &self.tail.names;
            let held = self.intervals.len();
            self.counters.begin(&block, names);
            block.for_each_item(|item| {
                self.logger.item(&block, names, item, |_, _| true);
                self.counters.add(&block, names, item);
                take_intervals(&mut self.counters, &mut self.logger, &mut self.intervals);
            });
            self.frames.add(&block, names, &self.tail.facts);
            self.show_intervals(held);
            self.take_frames();
            self.clues.add_block(&block);
            self.display.explain(&self.tail.facts, &self.clues);
            if let Some(line) = &mut self.pipeline_line {
                line.add_block(&block, &self.tail.facts);
            }
            self.logger.log.flush();
        }
    }

    /// A block may end between a present and the reading that tells of its pause. Such an interval waits for the next
    /// block, unless it is among the first `held`, which have waited already.
    fn show_intervals(&mut self, held: usize) {
        for (index, interval) in std::mem::take(&mut self.intervals).into_iter().enumerate() {
            match self.frames.unjudged(interval.pid, interval.frame) {
                Some((_, false)) if index >= held => self.intervals.push(interval),
                Some((frame, _)) if frame.pause.is_some() => self.display.add(interval, frame.active_ns()),
                _ => self.display.add(interval, None),
            }
        }
    }

    fn take_frames(&mut self) {
        while let Some(frame) = self.frames.next_frame() {
            self.display.add_frame(frame);
        }
    }

    pub fn steer(&mut self, now_ns: u64, controls: &[(u32, &Control)]) {
        for action in self.keys.pressed() {
            match action {
                Action::Toggle(set, options) => {
                    self.logger.toggle(set);
                    self.toggled ^= options;
                }
                Action::Still => {
                    for (_, control) in controls {
                        control.stills.fetch_add(1, Relaxed);
                    }
                }
                Action::Accumulate(is_on) => self.display.accumulate(is_on),
            }
        }
        for (_, control) in controls {
            control.toggled.store(self.toggled.bits(), Relaxed);
        }
        self.display.update(now_ns, controls, &self.counters.names);
        if let Some(line) = &mut self.pipeline_line {
            line.update(now_ns, &self.tail.facts, &self.clues);
        }
    }

    pub fn picture(&mut self, picture: Picture) {
        if let Some(screenshots) = &mut self.screenshots
            && let Err(error) = screenshots.add(&picture)
        {
            log::warn!("{error:#}");
            self.screenshots = None;
        }
    }

    /// The run ends here, or the recording pauses.
    fn interrupt(&mut self) {
        self.counters.interrupt();
        take_intervals(&mut self.counters, &mut self.logger, &mut self.intervals);
        self.show_intervals(usize::MAX);
        self.frames.interrupt();
        self.take_frames();
        self.display.explain(&self.tail.facts, &self.clues);
    }

    pub fn finish(mut self, capture: Option<&Capture>) -> anyhow::Result<()> {
        self.interrupt();
        self.display.print(&self.counters.names);
        if let Some(line) = &mut self.pipeline_line {
            line.update(u64::MAX, &self.tail.facts, &self.clues);
        }
        if let Some(screenshots) = self.screenshots {
            screenshots.finish();
        }
        self.logger.finish(capture)
    }
}

fn take_intervals(counters: &mut CounterFold, logger: &mut Logger, intervals: &mut Vec<Interval>) {
    while let Some(interval) = counters.next_interval() {
        logger.interval(&interval, &counters.names);
        intervals.push(interval);
    }
}
