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

mod encoding;
mod model;
mod read;
mod write;

pub use encoding::container::VERSION;
pub use framelight_wire::pipeline::Packet;
pub use framelight_wire::remark::{Observation, Origin, Topic};
pub use model::api_name::ApiName;
pub use model::counters::{ContextRun, CounterSample, CounterSet, CounterTotals};
pub use model::display::{Input, InputKind, Pacing, PresentMode, Presentation, Refresh, VideoFrame};
pub use model::event::{AddedCall, CreationStack, Event, EventKind, Remark, Sample, Usage};
pub use model::facts::{
    Context, Exit, Fact, Facts, Layer, Obstacle, ObstacleKind, Pause, Process, Recording, Sampling, Status,
    Symbol, Window,
};
pub use model::ids::{CallId, FrameNumber};
pub use model::measurement::{
    Counts, Difference, KernelSamples, Limiter, Measurement, Metric, Passes, Reading,
};
pub use model::names::{FunctionId, Names, Vocabulary};
pub use model::pipeline::{Activity, Element, ElementId, Link, LinkId, Role, Step, StepKind, Transfer, Turn};
pub use model::range::{Drawn, GpuTime, Range, RangeKind, Unavailable};
pub use model::signature::{Form, Layout, Meaning, Param, Scalar, Signature};
pub use model::structure::{Arrangement, Member, Step as MemberStep, Structure, StructureId};
pub use model::summary::{FrameSpan, Progress, Summary, ThreadId};
pub use model::threads::{ThreadState, Wait, WaitKind, WaitRole, built_in_tracks};
pub use model::track::{Cell, Column, Flow, Point, Shape, Slice, Stack, Track, TrackId, ValueType};
pub use model::tree::Node;
pub use model::value::{Number, Row, Value};
pub use read::block::{Block, Item};
pub use read::call::{Call, Command, Ending};
pub use read::payloads::{Data, Payloads};
pub use read::reader::{Capture, OpenError};
pub use read::tail::Tail;
pub use write::builder::ThreadWriter;
pub use write::copier::Copier;
pub use write::recent::{Excerpt, Recent};
pub use write::writer::{OpenCall, Writer};
