//! What a capture holds. Each type is beside the code that turns it into bytes and back, so the two stay in step.

pub mod api_name;
pub mod counters;
pub mod display;
pub mod event;
pub mod event_codec;
pub mod facts;
pub mod ids;
pub mod measurement;
pub mod names;
pub mod pipeline;
pub mod range;
pub mod signature;
pub mod structure;
pub mod summary;
pub mod threads;
pub mod track;
pub mod tree;
pub mod value;
pub mod walk;
