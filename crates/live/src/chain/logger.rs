//! The filtersets that write to the log, alike during a recording and afterwards.

use super::log_file::{Level, Log};
use super::statistics::ShownStatistics;
use framelight_analysis::calls::describe;
use framelight_analysis::gl::{Message, error_name};
use framelight_analysis::handles::Labels;
use framelight_analysis::scope::Scope;
use framelight_analysis::statistics::Interval;
use framelight_analysis::survey::Survey;
use framelight_capture::{
    Block, Capture, EventKind, FrameNumber, FunctionId, Item, Names, Observation, Remark, ThreadId,
};
use framelight_formulas::CounterNames;
use framelight_import::bugle::Chain;
use std::collections::HashMap;
use std::path::Path;

pub struct Logger {
    pub log: Log,
    pub shown: ShownStatistics,
    /// The sets that are switched on.
    active: Vec<&'static str>,
    follows_calls: bool,
    /// Each thread's latest call, and its frame.
    latest: HashMap<ThreadId, (FunctionId, Option<FrameNumber>)>,
}

impl Logger {
    /// A finished `capture` has no keys, so every set is on.
    pub fn new(
        chain: Option<&Chain>,
        shown: ShownStatistics,
        capture: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let log = Log::open(chain.and_then(|chain| chain.set("log")), capture)?;
        let sets =
            chain.into_iter().flat_map(|chain| &chain.sets).filter(|set| set.is_active || capture.is_some());
        Ok(Self {
            log,
            shown,
            follows_calls: chain.is_some_and(|chain| {
                ["trace", "showerror", "checks", "logdebug"].into_iter().any(|set| chain.set(set).is_some())
            }),
            active: sets.map(|set| set.name).chain(capture.map(|_| "logstats")).collect(),
            latest: HashMap::new(),
        })
    }

    fn has(&self, set: &str) -> bool {
        self.active.contains(&set)
    }

    pub fn toggle(&mut self, set: &'static str) {
        if self.has(set) { self.active.retain(|&name| name != set) } else { self.active.push(set) }
    }

    pub fn interval(
        &mut self,
        &Interval { pid, tid, ref from, ref to, .. }: &Interval,
        names: &CounterNames,
    ) {
        if self.has("logstats") && self.log.takes(Level::Info) {
            for (instance, value) in self.shown.values(names, from, to) {
                self.log.line(
                    Level::Info,
                    ThreadId { pid, tid },
                    "logstats",
                    &instance.statistic.name,
                    &instance.text(value),
                );
            }
        }
    }

    #[inline]
    pub fn item(
        &mut self,
        block: &Block,
        names: &Names,
        item: Item,
        is_wanted: impl Fn(u32, Option<FrameNumber>) -> bool,
    ) {
        match item {
            Item::Call(index) if self.follows_calls => {
                let Some(call) = block.call(names, index) else { return };
                self.latest.insert(call.thread, (call.function, call.frame()));
                if self.has("trace")
                    && self.log.takes(Level::Info)
                    && is_wanted(call.thread.pid, call.frame())
                {
                    let mut text = String::new();
                    describe::write_call_as(&mut text, &call, &Labels::default(), false);
                    self.log.line(Level::Info, call.thread, "trace", "call", &text);
                }
            }
            Item::Event(thread, event) => {
                let (function, frame) = self.latest.get(&thread).copied().unzip();
                if let EventKind::Remark(remark) = &event.kind
                    && is_wanted(thread.pid, frame.flatten())
                {
                    self.remark(
                        thread,
                        function.and_then(|id| names.function(id)).map_or("a call", |known| &known.name),
                        remark,
                    );
                }
            }
            Item::Call(_) => {}
        }
    }

    fn remark(&mut self, thread: ThreadId, function: &str, remark: &Remark) {
        let text = remark.text.trim_end();
        let (level, set, event, message) = match remark.observation() {
            Observation::Error { code } if self.has("showerror") => {
                (Level::Notice, "showerror", "gl", format!("{} in {function}", error_name(code.into())))
            }
            Observation::Error { code } => (
                Level::Notice,
                "checks",
                "error",
                format!("{} in {function}; call will be ignored.", error_name(code.into())),
            ),
            Observation::Overrun { was_skipped } => (
                Level::Notice,
                "checks",
                "error",
                format!("{function}: {text}{}.", if was_skipped { "; call will be ignored" } else { "" }),
            ),
            Observation::IncompleteTexture { texture, unit } => (
                Level::Notice,
                "checks",
                "texture",
                format!("{function}: texture {texture} on unit {unit} is incomplete: {text}"),
            ),
            Observation::IncompleteFramebuffer { framebuffer, status } => (
                Level::Notice,
                "checks",
                "framebuffer",
                format!("{function}: framebuffer {framebuffer} is incomplete: {}", error_name(status.into())),
            ),
            Observation::Message { source, kind, severity, id } => {
                let Message { source, kind, severity, id } = Message::new(source, kind, severity, id);
                (
                    Level::ALL[severity],
                    "logdebug",
                    "message",
                    format!("{text} [source: {source} type: {kind} id: {id}]"),
                )
            }
            _ => return,
        };
        if self.has(set) {
            self.log.line(level, thread, set, event, &message);
        }
    }

    fn log_requirements(&mut self, capture: &Capture) {
        let survey = Survey::run(capture, &Scope { with_checks: true, ..Scope::of(None) });
        let Some(needs) = survey.requirements else { return };
        let pid = capture.pids().first().copied().unwrap_or(0);
        let thread = ThreadId { pid, tid: pid };
        for (api, version) in &needs.versions {
            let message = format!("Min {} version: {version}", api.to_uppercase());
            self.log.line(Level::Info, thread, "showextensions", api, &message);
        }
        let extensions: String = needs.extensions.iter().map(|name| format!(" {name}")).collect();
        self.log.line(
            Level::Info,
            thread,
            "showextensions",
            "ext",
            &format!("Required extensions:{extensions}"),
        );
    }

    /// `capture` is the whole capture, if it can be read.
    pub fn finish(&mut self, capture: Option<&Capture>) -> anyhow::Result<()> {
        if let Some(capture) = capture
            && self.has("showextensions")
        {
            self.log_requirements(capture);
        }
        self.log.close()
    }
}
