//! One call of a block.

use super::block::Block;
use crate::model::ids::{CallId, FrameNumber};
use crate::model::names::{FunctionId, Names};
use crate::model::signature::Signature;
use crate::model::summary::ThreadId;
use crate::model::value::{Row, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Returned {
        duration_ns: u64,
    },
    Never,
    /// The part of the file that told is damaged.
    Lost,
    /// Another tool added it, so it is no call of the program's.
    Added,
}

/// A call, the program's or an added one, as replay needs it.
#[derive(Clone, Copy)]
pub struct Command<'a> {
    /// Its id or, if it has none, that of the next call.
    pub id: CallId,
    pub has_id: bool,
    pub ending: Ending,
    pub start_ns: u64,
    pub thread: ThreadId,
    /// The frame that its process was in.
    pub frame: FrameNumber,
    /// The surface, if it ends that frame.
    pub presents: Option<u64>,
    pub function: FunctionId,
    pub row: Row<'a>,
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub id: CallId,
    pub thread: ThreadId,
    pub function: FunctionId,
    pub signature: &'a Signature,
    pub start_ns: u64,
    /// `None` if it never returned.
    pub duration_ns: Option<u64>,
    pub names: &'a Names,
    pub(super) block: &'a Block,
}

impl<'a> Call<'a> {
    fn index(&self) -> usize {
        (self.id - self.block.first_call) as usize
    }

    /// Its start and its duration, as far as they were measured.
    pub fn times(&self) -> [Option<u64>; 2] {
        [Some(self.start_ns), self.duration_ns].map(|ns| ns.filter(|_| self.block.is_timed))
    }

    /// `None` after the process's last present.
    pub fn frame(&self) -> Option<FrameNumber> {
        self.block.frame_of(self.index())
    }

    /// The first use in a block unpacks the arguments of all its calls.
    pub fn row(&self) -> Row<'a> {
        self.block.row(self.names, self.index())
    }

    /// An argument's bits, as it was passed.
    pub fn word(&self, position: usize) -> Option<u64> {
        Some(self.row().scalar(self.signature, position)?.word())
    }

    pub fn named(&self, param: &str) -> Option<Value<'a>> {
        self.arguments().nth(self.signature.position(param)?)
    }

    pub fn arguments(&self) -> impl Iterator<Item = Value<'a>> + use<'a> {
        self.row().arguments(self.signature)
    }

    pub fn result(&self) -> Option<Value<'a>> {
        self.signature.result.as_ref().and_then(|_| self.row().result(self.signature))
    }
}
