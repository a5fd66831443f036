//! A made-up source declares tracks that no reader knows, and gets tables and exports.

use crate::support::{Lab, Server};
use framelight_capture::{
    Cell, Column, EventKind, Exit, Fact, Flow, Point, Process, Recording, Shape, Slice, Stack, Symbol,
    ThreadId, ThreadWriter, Track, TrackId, ValueType, Writer,
};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

const BAKER: ThreadId = ThreadId { pid: 10, tid: 11 };
const BAKERY: ThreadId = ThreadId { pid: 10, tid: 0 };
/// Of a process that made no call.
const MILLER: ThreadId = ThreadId { pid: 20, tid: 21 };
const BAKES: TrackId = TrackId(7);
const HEAT: TrackId = TrackId(8);

fn slice_track(id: u32, table: &str, columns: Vec<Column>) -> Track {
    let shape = Shape::Slices { columns, flow: Some("supplier".into()), has_stacks: true };
    Track { id: TrackId(id), table: table.into(), title: "oven".into(), shape }
}

fn bake(start_ns: u64, duration_ns: u64, cells: Vec<Cell>, flow: Option<Flow>) -> EventKind {
    EventKind::Slice(Box::new(Slice { track: BAKES, start_ns, duration_ns, cells, flow }))
}

fn heat(time_ns: u64, value: f64) -> EventKind {
    EventKind::Point(Point { track: HEAT, time_ns, value })
}

/// The baker's slices come out of order, one lies inside another, one overlaps it, and the stack comes
/// a block later.
fn bakery(more_tracks: Vec<Track>) -> Lab {
    let mut writer = Writer::new(Vec::new(), Box::new(())).unwrap();
    writer.fact(Fact::Recording(Recording { follows_waits: true, ..Recording::default() }));
    writer.fact(Fact::Process(Process { pid: 10, command: vec!["bakery".into()] }));
    writer.fact(Fact::OtherProcess(Process { pid: 20, command: vec!["/bin/mill".into()] }));
    writer.fact(Fact::Exit(Exit { pid: 10, time_ns: 10_000, status: None, launched: true }));
    for (ThreadId { pid, tid }, name) in [(BAKER, "baker"), (MILLER, "miller")] {
        writer.fact(Fact::Thread { pid, tid, name: name.into() });
    }
    for (id, function) in [(0, Some("main")), (1, Some("knead")), (2, None)] {
        let function = function.map(String::from);
        writer.fact(Fact::Symbol(Symbol { id, function, library: "bakery".into(), ..Symbol::default() }));
    }
    let columns = vec![
        Column::choice("loaf", ["rye", "spelt"]),
        Column::new("order", ValueType::Integer),
        Column::new("kilos", ValueType::Real),
        Column::new("note", ValueType::Text),
    ];
    writer.fact(Fact::Track(slice_track(BAKES.0, "bakes", columns)));
    let shape = Shape::Counter { unit: "°C".into() };
    writer.fact(Fact::Track(Track { id: HEAT, table: "heat".into(), title: "crust".into(), shape }));
    for track in more_tracks {
        writer.fact(Fact::Track(track));
    }

    let full = vec![Cell::Integer(1), Cell::Integer(-3), Cell::Real(1.5), Cell::Text("=1+1".into())];
    let stack = Stack { time_ns: 1000, symbols: vec![2, 1, 0], variable: Some("dough".into()) };
    let events = [
        (BAKER, bake(2000, 500, vec![Cell::Integer(0)], None)),
        (BAKER, bake(4000, 2000, vec![Cell::Integer(9)], None)),
        (BAKER, bake(1000, 4000, full, Some(Flow { from: MILLER, time_ns: 4500 }))),
        (MILLER, bake(1000, 100, vec![Cell::Integer(0)], None)),
        (BAKERY, heat(3000, 220.5)),
        (BAKERY, heat(1000, -18.0)),
        (ThreadId::DEVICE, heat(2000, 30.0)),
        (BAKER, EventKind::Stack(Box::new(stack))),
    ];
    for (owner, event) in events {
        writer.event(&mut ThreadWriter::new(owner), event);
        writer.flush();
    }
    let lab = Lab::new();
    lab.write("out.frl", writer.finish().unwrap());
    lab
}

#[test]
fn a_declared_track_is_a_table() {
    let lab = bakery(Vec::new());
    let first = lab.framelight(&["query", "out.frl", "--json", "SELECT * FROM bakes WHERE kilos"]).exits(0);
    assert_eq!(
        first.json(),
        json!([{
            "pid": 10, "tid": 11, "start_ns": 1000, "dur_ns": 4000,
            "loaf": "spelt", "order": -3, "kilos": 1.5, "note": "=1+1",
            "supplier_pid": 20, "supplier_tid": 21, "supplier_ns": 4500,
            "stack": "main;knead;bakery", "variable": "dough",
        }])
    );
    assert_eq!(
        lab.rows("SELECT tid, start_ns, loaf, supplier_tid, stack FROM bakes WHERE kilos IS NULL ORDER BY 2"),
        json!([[21, 1000, "rye", null, null], [11, 2000, "rye", null, null], [11, 4000, null, null, null]])
    );
    assert_eq!(
        lab.rows("SELECT * FROM heat ORDER BY time_ns"),
        json!([
            [10, null, "crust", 1000, -18, "°C"],
            [null, null, "crust", 2000, 30, "°C"],
            [10, null, "crust", 3000, 220.5, "°C"],
        ])
    );
    let pids = ["query", "out.frl", "--pid", "10", "--json", "SELECT DISTINCT pid FROM bakes"];
    assert_eq!(lab.framelight(&pids).exits(0).rows(), json!([[10]]));
}

#[test]
fn the_built_in_tables_are_there_in_a_capture_that_lacks_their_tracks() {
    let lab = bakery(Vec::new());
    for (table, header) in [
        ("waits", "kind,object,timed_out,in_call,role,waker_pid,waker_tid,waker_ns,stack,variable"),
        ("thread_states", "state,running_percent,runnable_percent"),
    ] {
        let ran = lab.framelight(&["query", "out.frl", "--csv", &format!("SELECT * FROM {table}")]).exits(0);
        assert_eq!(ran.out.trim_end(), format!("pid,tid,start_ns,dur_ns,{header}"));
    }
}

#[test]
fn declared_tables_are_exported_and_badly_named_ones_are_left_out() {
    let text_column = |name| vec![Column::new(name, ValueType::Text)];
    let lab = bakery(vec![
        slice_track(20, "../escape", Vec::new()),
        slice_track(21, "frames", Vec::new()),
        slice_track(22, "quoted", text_column("a\" TEXT); DROP TABLE frames; --")),
        slice_track(23, "twice", text_column("supplier_ns")),
        slice_track(24, "bakes", text_column("other")),
        slice_track(25, "select", text_column("from")),
    ]);
    lab.framelight(&["export", "out.frl", "--to", "csv", "-o", "all/"])
        .exits(0)
        .says("\"../escape\" is left out: a name must be")
        .says("\"frames\" is left out: another table has its name")
        .says("\"quoted\" is left out: a name must be")
        .says("\"twice\" is left out: the column supplier_ns")
        .says("\"bakes\" is left out: its table has other columns");
    let csv = |table: &str| std::fs::read_to_string(lab.path(&format!("all/{table}.csv")));
    assert!(
        csv("bakes")
            .unwrap()
            .contains("10,11,1000,4000,spelt,-3,1.5,'=1+1,20,21,4500,main;knead;bakery,dough")
    );
    assert!(csv("select").unwrap().starts_with("pid,tid,start_ns,dur_ns,from,"));
    assert!(csv("frames").unwrap().starts_with("pid,surface,"));
    assert!(csv("../escape").is_err() && csv("quoted").is_err());
}

#[test]
fn declared_tables_join_a_parquet_data_set() {
    let lab = bakery(Vec::new());
    lab.framelight(&["export", "out.frl", "--to", "parquet", "-o", "fleet", "--tag", "own"]).exits(0);
    let sql = "SELECT count(*), sum(kilos), max(stack), (SELECT max(value) FROM heat) FROM bakes";
    assert_eq!(lab.duckdb_rows("own", sql), json!([[4, 1.5, "main;knead;bakery", 220.5]]));
}

#[test]
fn a_declared_track_reaches_perfetto_with_its_flows_and_counters() {
    let lab = bakery(Vec::new());
    let slices = "SELECT process.name AS process, thread.name AS thread, slice.name, ts, dur,
            extract_arg(slice.arg_set_id, 'debug.order') AS integer, extract_arg(slice.arg_set_id, 'debug.kilos') AS real,
            extract_arg(slice.arg_set_id, 'debug.stack') AS stack
        FROM slice JOIN thread_track ON track_id = thread_track.id JOIN thread USING (utid) JOIN process USING (upid)
        WHERE category = 'bakes' ORDER BY 1, ts";
    assert_eq!(
        lab.perfetto_rows(&[], slices),
        json!([
            ["bakery", "baker", "spelt", 1000, 4000, -3, 1.5, "main;knead;bakery"],
            ["bakery", "baker", "rye", 2000, 500, null, null, null],
            ["bakery", "baker", "oven", 4000, 2000, null, null, null],
            ["mill", "miller", "rye", 1000, 100, null, null, null],
        ])
    );
    let flows = "SELECT tid, source.ts AS from_ns, target.ts AS to_ns, parent.name
        FROM flow JOIN slice source ON source.id = slice_out JOIN slice target ON target.id = slice_in
        JOIN slice parent ON parent.id = target.parent_id
        JOIN thread_track ON source.track_id = thread_track.id JOIN thread USING (utid)";
    assert_eq!(lab.perfetto_rows(&[], flows), json!([[21, 4500, 5000, "spelt"]]));
    let points = "SELECT ts, value, name, pid FROM counter JOIN (SELECT id, name FROM track) own ON own.id = track_id
        LEFT JOIN (SELECT own.id, pid FROM process_counter_track own JOIN process USING (upid)) owned ON owned.id = track_id
        ORDER BY ts";
    assert_eq!(
        lab.perfetto_rows(&[], points),
        json!([[1000, -18, "crust", 10], [2000, 30, "crust", null], [3000, 220.5, "crust", 10]])
    );

    let counts = "SELECT count(*), min(ts), (SELECT count(*) FROM counter) AS points FROM slice";
    assert_eq!(lab.perfetto_rows(&["--pid", "10"], counts), json!([[3, 1000, 3]]));
    let span = ["--from", "0.0000015", "--till", "0.0000025"];
    assert_eq!(lab.perfetto_rows(&span, counts), json!([[1, 2000, 1]]));
}

#[test]
fn a_declared_track_has_rows_on_the_timeline() {
    let lab = bakery(Vec::new());
    let mut view = lab.command(&[crate::support::FRAMELIGHT, "view", "out.frl", "--no-open"]);
    let mut server = Server(view.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let url = BufReader::new(server.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let (host, token) = url.trim_start_matches("http://").split_once("/?").unwrap();
    let ask = |route: &str, query: &str| -> Value {
        let mut stream = std::net::TcpStream::connect(host).unwrap();
        write!(stream, "GET /api/{route}?{token}&{query} HTTP/1.0\r\nHost: {host}\r\n\r\n").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
    };
    let pick = |objects: &Value, names: &[&str]| -> Value {
        let members = |object: &Value| names.iter().map(|&name| object[name].clone()).collect::<Value>();
        objects.as_array().unwrap().iter().map(members).collect()
    };

    assert_eq!(
        pick(&ask("overview", "")["rows"], &["row", "process", "thread", "title", "lane"]),
        json!([
            [0, "bakery", null, "crust", 0],
            [1, "bakery", "baker", "oven", 0],
            [2, "bakery", "baker", "oven", 1],
            [3, "mill", "miller", "oven", 0],
            [4, null, null, "crust", 0],
        ])
    );
    let fine = ask("rows", "from=0&to=10000&width=1000&rows=0,2,99");
    assert_eq!(
        pick(&fine[0], &["start_ns", "end_ns", "value"]),
        json!([[1000, 3000, -18.0], [3000, 10_000, 220.5]])
    );
    assert_eq!(pick(&fine[1], &["start_ns", "label", "slice"]), json!([[2000, "rye", 0], [4000, "oven", 1]]));
    assert_eq!(fine[2], Value::Null);
    // Two slices share a pixel, and the longer stands for both.
    let coarse = ask("rows", "from=0&to=10000&width=2&rows=2");
    assert_eq!(pick(&coarse[0], &["start_ns", "end_ns", "count", "slice"]), json!([[2000, 6000, 2, 1]]));

    let details = ask("slice", "row=1&slice=0");
    assert_eq!(details["columns"], json!({ "loaf": "spelt", "order": -3, "kilos": 1.5, "note": "=1+1" }));
    assert_eq!(details["flow"]["thread"], "miller");
    assert_eq!(pick(&details["stack"], &["function"]), json!([["main"], ["knead"], [null]]));
}
