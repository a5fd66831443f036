//! What the probe and the recorder agree on: how they meet ([`address`]), the memory they share
//! ([`pool`]), the records that pass through it ([`record`]), the clock on them ([`clock`])
//! and the board on which all threads tell of their [`waits`].
//!
//! All of that is private to one build, apart from what also appears in capture files and so must never
//! change: the encoding of an [`attachment`], the topics and numbers of a [`remark`], the numbers of
//! [`waits::WaitKind`], and [`pipeline::ADDRESS_KEY`].

#![cfg_attr(not(test), no_std)]

pub mod address;
pub mod attachment;
pub mod clock;
pub mod compute;
pub mod control;
pub mod display;
pub mod options;
pub mod pipeline;
pub mod pool;
pub mod record;
pub mod remark;
pub mod structure;
pub mod tracepoint;
pub mod waits;
pub mod written_pages;
