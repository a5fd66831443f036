//! Pipelines that stand still, or are seen only in part. The captures are made up, so every time is exact.

use crate::made_up::MS;
use crate::support::Lab;
use framelight_capture::{
    Activity, Element, ElementId, EventKind, Exit, Fact, Link, LinkId, Process, Recording, Role, Status,
    Step, StepKind, ThreadId, ThreadWriter, Transfer, Turn, Window, Writer,
};
use serde_json::{Value, json};

const PID: u32 = 10;
const SOURCE: usize = 0;
const FILTER: usize = 1;
const SINK: usize = 2;

/// `source ! filter ! sink`, live and on one thread, which only ever sleeps.
struct Chain {
    writer: Writer<Vec<u8>>,
    thread: ThreadWriter,
    elements: Vec<ElementId>,
    links: Vec<LinkId>,
    now_ns: u64,
}

impl Chain {
    fn new() -> Self {
        let mut writer = Writer::new(Vec::new(), Box::new(())).unwrap();
        writer.fact(Fact::Recording(Recording::default()));
        writer.fact(Fact::Process(Process { pid: PID, command: vec!["player".into()] }));
        let bin = writer.next_element_id();
        let pipeline = Element {
            id: bin,
            pid: PID,
            name: "pipeline".into(),
            factory: None,
            type_name: None,
            parent: None,
            is_bin: true,
            role: Some(Role::Filter),
            is_live: true,
            latency_ns: None,
        };
        writer.fact(Fact::Element(pipeline.clone()));
        let mut elements = Vec::new();
        for (name, role) in [("source", Role::Source), ("filter", Role::Filter), ("sink", Role::Sink)] {
            let id = writer.next_element_id();
            let (name, role) = (name.into(), Some(role));
            writer.fact(Fact::Element(Element {
                id,
                name,
                role,
                parent: Some(bin),
                is_bin: false,
                ..pipeline.clone()
            }));
            elements.push(id);
        }
        let mut links = Vec::new();
        for pair in elements.windows(2) {
            let id = writer.next_link_id();
            let [from, to] = [Some(pair[0]), Some(pair[1])];
            writer.fact(Fact::Link(Link {
                id,
                from,
                to,
                from_pad: None,
                to_pad: None,
                caps: None,
                time_shift_ns: None,
            }));
            links.push(id);
        }
        let thread = ThreadWriter::new(ThreadId { pid: PID, tid: PID });
        Self { writer, thread, elements, links, now_ns: 0 }
    }

    fn step(&mut self, kind: StepKind) {
        self.writer.event(&mut self.thread, EventKind::Step(Step { time_ns: self.now_ns, kind }));
    }

    fn enter(&mut self, place: usize) {
        let activity = if place == SOURCE { Activity::Task } else { Activity::Push };
        self.step(StepKind::Turn(Some(Turn { element: self.elements[place], activity, depth: place as u8 })));
    }

    fn push_into(&mut self, place: usize) {
        let link = self.links[place - 1];
        self.step(StepKind::Transfer(Transfer {
            link,
            buffers: 1,
            bytes: 1,
            key: self.now_ns,
            packet: None,
        }));
        self.enter(place);
    }

    fn sleep(&mut self, ms: u64) {
        self.now_ns += ms * MS;
        self.step(StepKind::Cpu { ns: 0, slept: true, own_ns: 0 });
    }

    /// Each buffer takes these times in the source, the filter and the sink.
    fn pass(&mut self, buffers: u64, times_ms: [u64; 3]) {
        for _ in 0..buffers {
            self.enter(SOURCE);
            self.sleep(times_ms[SOURCE]);
            for place in [FILTER, SINK] {
                self.push_into(place);
                self.sleep(times_ms[place]);
            }
            self.enter(FILTER);
            self.enter(SOURCE);
        }
    }

    /// One second of a healthy run.
    fn flow(&mut self) {
        self.pass(10, [98, 1, 1]);
    }

    fn exit(mut self) -> Lab {
        self.step(StepKind::Turn(None));
        let exit = Exit { pid: PID, time_ns: self.now_ns, status: Some(Status::Code(0)), launched: true };
        self.save(Fact::Exit(exit))
    }

    fn cut(self, from_ms: u64, till_ms: u64) -> Lab {
        self.save(Fact::Window(Window {
            from_ns: from_ms * MS,
            till_ns: till_ms * MS,
            reason: "a test".into(),
        }))
    }

    fn save(mut self, ending: Fact) -> Lab {
        self.writer.fact(ending);
        let lab = Lab::new();
        lab.write("out.frl", self.writer.finish().unwrap());
        lab
    }
}

fn report_of_span(lab: &Lab, from: &str, till: &str) -> Value {
    lab.framelight(&["report", "out.frl", "--json", "--from", from, "--till", till]).exits(0).json()
}

#[track_caller]
fn assert_verdict_has(report: &Value, part: &str) {
    assert!(report["verdict"].as_str().unwrap().contains(part), "{}", report["verdict"]);
}

#[test]
fn an_element_that_never_lets_its_first_buffer_go_is_named_and_breaks_its_budgets() {
    let mut chain = Chain::new();
    chain.enter(SOURCE);
    chain.sleep(100);
    chain.push_into(FILTER);
    chain.sleep(3900);
    let lab = chain.exit();
    assert_verdict_has(&lab.report(), "At 0.10 s, filter stalled for 3.90 s, and had not gone on");
    assert_eq!(
        lab.rows("SELECT kind, subject FROM findings ORDER BY 1"),
        json!([["limiting-element", "filter"], ["stalled-element", "filter"]])
    );
    let rules = "element:filter<5ms,element:filter<30%,element:pipeline<5ms";
    let checked = lab.framelight(&["check", "out.frl", "--json", "--budget", rules]).exits(1).json();
    let values: Vec<_> =
        checked["budgets"].as_array().unwrap().iter().map(|rule| rule["value"].as_f64()).collect();
    assert_eq!(values, [Some(3.9e9), Some(97.5), Some(3.9e9)]);
}

#[test]
fn a_stall_that_outlasts_a_window_is_named_though_its_thread_takes_no_step() {
    let mut chain = Chain::new();
    chain.flow();
    chain.push_into(FILTER);
    assert_verdict_has(
        &chain.cut(0, 5000).report(),
        "At 1.00 s, filter stalled for 3.00 s, and had not gone on",
    );
}

#[test]
fn a_stall_that_drops_nothing_is_named_even_in_a_span_inside_it() {
    let mut chain = Chain::new();
    chain.flow();
    chain.pass(1, [0, 400, 1]);
    chain.flow();
    let lab = chain.exit();
    let sentence = "At 1.00 s, filter stalled for 400 ms";
    assert_verdict_has(&lab.report(), sentence);
    let inside = report_of_span(&lab, "1.1", "1.3");
    assert_verdict_has(&inside, sentence);
    assert_eq!(inside["pipeline"]["streams"][0]["busy_ns"], 200 * MS);
    assert_eq!(report_of_span(&lab, "0", "0.9")["pipeline"]["stalls"], json!([]));
}

#[test]
fn waiting_for_data_or_the_clock_and_being_always_slow_are_no_stalls() {
    let mut waiting = Chain::new();
    waiting.flow();
    waiting.pass(1, [5000, 1, 5000]);
    waiting.flow();
    let mut slow = Chain::new();
    slow.pass(6, [1, 2000, 1]);
    for chain in [waiting, slow] {
        assert_eq!(chain.exit().report()["pipeline"]["stalls"], json!([]));
    }
}

#[test]
fn a_paused_span_is_not_taken_for_an_idle_pipeline() {
    let mut chain = Chain::new();
    chain.flow();
    chain.writer.pause(chain.now_ns);
    chain.now_ns += 2000 * MS;
    chain.writer.resume(chain.now_ns);
    chain.flow();
    let lab = chain.exit();
    let report = report_of_span(&lab, "1.5", "2.5");
    assert_verdict_has(&report, "Nothing was recorded.");
    assert_eq!(
        [&report["findings"][0]["kind"], &report["findings"][0]["subject"]],
        ["nothing-recorded", "paused"]
    );
    assert_eq!(lab.report()["findings"], json!([]));
}

#[test]
fn a_window_claims_no_end_for_the_run_or_its_drops_and_no_thread_for_half_a_push() {
    let mut chain = Chain::new();
    chain.now_ns = 1000 * MS;
    chain.push_into(FILTER);
    chain.sleep(1);
    chain.push_into(SINK);
    for _ in 0..10 {
        chain.pass(1, [98, 1, 1]);
        chain.step(StepKind::Dropped(chain.elements[SINK]));
    }
    let lab = chain.cut(1000, 2100);
    let report = lab.report();
    assert_verdict_has(&report, "From 1.10 s to at least 2.00 s, sink dropped 10 buffers");
    assert_eq!(report["pipeline"]["streams"].as_array().unwrap().len(), 1);
    let screen = lab.framelight(&["report", "out.frl"]).exits(0).out;
    assert!(screen.contains("from 1.00 s to 2.10 s · saved for"), "{screen}");
}
