//! Reads and writes `.frl` captures. `docs/format.md` gives the bytes.
//!
//! ```no_run
//! let capture = framelight_capture::Capture::open("game.frl".as_ref())?;
//! for block in capture.blocks() {
//!     for call in block.calls(capture.names()) {
//!         println!("{} {} {:?}", call.id, call.signature.name, call.duration_ns);
//!     }
//! }
//! for message in capture.damage() {
//!     eprintln!("warning: {message}");
//! }
//! # Ok::<(), framelight_capture::OpenError>(())
//! ```
//!
//! Invariants: whatever is returned passed a checksum, and what did not is named in
//! [`Capture::damage`]. Neither reading nor writing holds more than one block of calls.

mod block;
mod builder;
mod bytes;
mod columns;
mod container;
mod copier;
mod counters;
mod event;
mod facts;
mod hindsight;
mod index;
mod measurement;
mod names;
mod naming;
mod payloads;
mod pipeline;
mod range;
mod reader;
mod recent;
mod signature;
mod summary;
mod tail;
mod targets;
mod threads;
mod track;
mod value;
mod writer;

pub use block::{Block, Call, Command, Ending, Item};
pub use builder::ThreadWriter;
pub use container::VERSION;
pub use copier::Copier;
pub use counters::{ContextRun, CounterSample, CounterSet, CounterTotals};
pub use event::{AddedCall, Event, EventKind, Remark, Sample, Usage};
pub use facts::{
    Context, Exit, Fact, Facts, Obstacle, ObstacleKind, Process, Recording, Sampling, Status, Symbol, Window,
};
pub use framelight_wire::remark::Topic;
pub use measurement::{Counts, Difference, KernelSamples, Limiter, Measurement, Metric, Passes, Reading};
pub use names::{FunctionId, Names, Vocabulary};
pub use payloads::{Data, Payloads};
pub use pipeline::{Activity, Element, ElementId, Link, LinkId, Step, StepKind, Transfer, Turn};
pub use range::{Drawn, GpuTime, Range, RangeKind, Unavailable};
pub use reader::{Capture, OpenError};
pub use recent::{Excerpt, Recent};
pub use signature::{Form, Layout, Meaning, Param, Scalar, Signature};
pub use summary::{FrameSpan, Progress, Summary, ThreadId};
pub use tail::Tail;
pub use targets::cairo_targets;
pub use threads::{ThreadState, Wait, WaitKind, built_in_tracks};
pub use track::{Cell, Column, Flow, Point, Shape, Slice, Stack, Track, TrackId, ValueType};
pub use value::{Number, Row, Value};
pub use writer::{OpenCall, Writer};
