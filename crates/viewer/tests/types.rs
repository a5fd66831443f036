//! Generates the page's types from the Rust, and checks that the committed ones are the same.

use framelight_analysis::browse::{CallPage, RowItems, SliceDetails, TrackItems};
use framelight_analysis::calls::functions::FunctionCost;
use framelight_analysis::explain::ExplainedFrame;
use framelight_analysis::findings::Finding;
use framelight_analysis::threads::samples::Flame;
use framelight_gpu_monitor::hub::SamplesResponse;
use framelight_gpu_monitor::{Sets, Snapshot};
use framelight_viewer::answers::{
    CallDetails, DrawnPipeline, Outcome, Overview, Recording, SqlRows, Standalone, Steered, Thumbnails,
};
use std::collections::BTreeMap;
use std::path::Path;
use ts_rs::{Config, TS, TypeVisitor};

const UPDATE: &str = "UPDATE_TYPES=1 cargo test --workspace --test types";

/// What each route under `/api/` answers.
#[derive(TS)]
#[expect(dead_code, reason = "only its type is wanted")]
struct Answers {
    overview: Overview,
    findings: Vec<Finding>,
    timeline: Vec<TrackItems>,
    rows: Vec<Option<RowItems>>,
    slice: Option<SliceDetails>,
    frame: Option<ExplainedFrame>,
    call: Option<CallDetails>,
    calls: CallPage,
    functions: Vec<FunctionCost>,
    flames: Vec<Flame>,
    pipeline: Option<DrawnPipeline>,
    /// The replayer's JSON has no type in Rust, for these five.
    #[ts(type = "unknown")]
    state: (),
    #[ts(type = "unknown")]
    outline: (),
    #[ts(type = "unknown")]
    pixel: (),
    #[ts(type = "unknown")]
    mesh: (),
    #[ts(type = "unknown")]
    preview: (),
    #[ts(rename = "state/file")]
    state_file: Option<String>,
    thumbnails: Outcome<Thumbnails>,
    schema: Outcome<Vec<(String, Vec<String>)>>,
    sql: Outcome<SqlRows>,
    recording: Option<Recording>,
    control: Outcome<Steered>,
    gpus: Snapshot,
    sets: Sets,
    counters: SamplesResponse,
}

/// The declarations of the types that are visited, and of all that they contain.
struct Declarations {
    config: Config,
    by_name: BTreeMap<String, String>,
}

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        // Numbers, lists and the like need no declaration.
        if T::output_path().is_none() {
            return;
        }
        let name = T::ident(&self.config);
        let declaration = format!("{}export {}\n", T::docs().unwrap_or_default(), T::decl(&self.config));
        match self.by_name.insert(name.clone(), declaration.clone()) {
            Some(known) => assert_eq!(known, declaration, "two types are called {name}"),
            None => T::visit_dependencies(self),
        }
    }
}

#[test]
fn the_pages_types_are_those_of_the_answers() {
    let config = Config::new().with_large_int("number");
    let mut declarations = Declarations { config, by_name: BTreeMap::new() };
    declarations.visit::<Answers>();
    declarations.visit::<Standalone>();
    let mut generated = format!("// What the server sends. Generated from the Rust by `{UPDATE}`.\n");
    for declaration in declarations.by_name.values() {
        generated.push('\n');
        for line in declaration.lines() {
            generated += line.trim_end();
            generated.push('\n');
        }
    }

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("web/core/types.d.ts");
    if std::env::var_os("UPDATE_TYPES").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == generated,
        "{} is stale; run `{UPDATE}`",
        path.display()
    );
}
