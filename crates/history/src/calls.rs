//! A list of calls that is held in memory, each as the two parts of its row in a capture.

use framelight_api::structures::Path;
use framelight_api::{Function, Kind};
use framelight_structures::native::bytes_at;
use framelight_structures::{Encoder, Limits, Moment, Program, Subpass};
use framelight_wire::attachment::{self, Attachment, Hash};
use std::rc::Rc;

/// Data that a call refers to by its hash.
pub type Piece = (Hash, Rc<[u8]>);

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub tid: u32,
    /// Its id in a capture, if it has one.
    pub id: Option<u64>,
    /// A number of `framelight_api`'s.
    pub function: u16,
    pub is_added: bool,
    pub inputs: &'a [u8],
    pub outputs: &'a [u8],
}

fn passed_bytes(kind: Kind) -> usize {
    if let Kind::Value(value) = kind { value.scalar.bytes() } else { size_of::<u64>() }
}

/// Where the attachments begin among a call's inputs.
pub(crate) fn scalar_bytes(function: &Function) -> usize {
    function.params.iter().map(|param| passed_bytes(param.kind)).sum()
}

fn word_of(bytes: &[u8], count: usize) -> u64 {
    let mut word = [0; size_of::<u64>()];
    if let Some(bytes) = bytes.get(..count) {
        word[..count].copy_from_slice(bytes);
    }
    u64::from_le_bytes(word)
}

impl<'a> Call<'a> {
    /// The argument at a position, or 0 if there is none.
    pub fn word(&self, function: &Function, position: usize) -> u64 {
        let Some(param) = function.params.get(position) else { return 0 };
        let offset = function.params[..position].iter().map(|earlier| passed_bytes(earlier.kind)).sum();
        word_of(self.inputs.get(offset..).unwrap_or_default(), passed_bytes(param.kind))
    }

    /// What lies behind the pointer at a position, if it is an input.
    pub fn attachment(&self, function: &Function, position: usize) -> Option<Attachment<'a>> {
        let mut rest = self.inputs.get(scalar_bytes(function)..)?;
        for param in function.params.get(..position)? {
            if !matches!(param.kind, Kind::Value(_)) && !param.kind.is_output() {
                Attachment::take(&mut rest);
            }
        }
        Attachment::take(&mut rest)
    }

    pub fn result(&self, function: &Function) -> u64 {
        function.result.map_or(0, |kind| word_of(self.outputs, passed_bytes(kind)))
    }
}

#[derive(Clone, Copy)]
struct Header {
    tid: u32,
    id: Option<u64>,
    function: u16,
    is_added: bool,
    start: usize,
    input_bytes: u32,
    output_bytes: u32,
}

#[derive(Clone, Default)]
pub struct Calls {
    headers: Vec<Header>,
    bytes: Vec<u8>,
    /// Those that came with the calls. The calls may also refer to pieces that their capture has.
    pub pieces: Vec<Piece>,
}

/// This process's own structures, which are valid.
struct OwnMemory;

impl Program for OwnMemory {
    fn bytes(&self, address: u64, len: usize) -> Option<&[u8]> {
        // SAFETY: by the promise of the caller of `add_with_structures`.
        Some(unsafe { bytes_at(address, len as u64) })
    }

    fn text(&self, _: u64, _: usize) -> Option<&[u8]> {
        None
    }

    fn is_secondary(&self) -> bool {
        false
    }

    fn subpass(&self, _: u64, _: u32) -> Subpass {
        Subpass::default()
    }
}

struct Encoded(Vec<u8>);

impl framelight_structures::Sink for Encoded {
    fn put(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn written(&self) -> usize {
        self.0.len()
    }
}

/// Takes a snapshot's calls, as those of one thread.
pub struct ThreadCalls<'a>(pub u32, pub &'a mut Calls);

impl framelight_snapshot::Sink for ThreadCalls<'_> {
    fn add(&mut self, function: usize, words: &[u64], data: &[(usize, &[u8])]) {
        self.1.add(self.0, function, words, data);
    }
}

impl Calls {
    #[inline]
    pub fn push(&mut self, call: Call, pieces: &mut Vec<Piece>) {
        self.headers.push(Header {
            tid: call.tid,
            id: call.id,
            function: call.function,
            is_added: call.is_added,
            start: self.bytes.len(),
            input_bytes: call.inputs.len() as u32,
            output_bytes: call.outputs.len() as u32,
        });
        self.bytes.extend_from_slice(call.inputs);
        self.bytes.extend_from_slice(call.outputs);
        self.pieces.append(pieces);
    }

    pub fn of(call: Call, pieces: &mut Vec<Piece>) -> Self {
        let mut calls = Self::default();
        calls.push(call, pieces);
        calls
    }

    pub fn append(&mut self, other: &Self) {
        let start = self.bytes.len();
        self.headers
            .extend(other.headers.iter().map(|header| Header { start: start + header.start, ..*header }));
        self.bytes.extend_from_slice(&other.bytes);
        self.pieces.extend_from_slice(&other.pieces);
    }

    pub fn clear(&mut self) {
        self.headers.clear();
        self.bytes.clear();
        self.pieces.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.headers.is_empty()
    }

    /// About how much memory it holds.
    pub(crate) fn bytes(&self) -> usize {
        let pieces: usize = self.pieces.iter().map(|(_, piece)| piece.len()).sum();
        size_of_val(&self.headers[..]) + self.bytes.len() + pieces
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Call<'_>> + ExactSizeIterator {
        self.headers.iter().map(
            |&Header { tid, id, function, is_added, start, input_bytes, output_bytes }| {
                let (inputs, rest) = self.bytes[start..].split_at(input_bytes as usize);
                Call { tid, id, function, is_added, inputs, outputs: &rest[..output_bytes as usize] }
            },
        )
    }

    /// Adds a call that the program did not make. `data` has what lies behind its pointers, by their positions.
    pub fn add(&mut self, tid: u32, number: usize, words: &[u64], data: &[(usize, &[u8])]) {
        let Some(function) = framelight_api::function(number) else { return };
        let start = self.bytes.len();
        for (param, word) in function.params.iter().zip(words) {
            self.bytes.extend_from_slice(&word.to_le_bytes()[..passed_bytes(param.kind)]);
        }
        for (position, param) in function.params.iter().enumerate() {
            match data.iter().find(|&&(own, _)| own == position) {
                Some((_, bytes)) => {
                    self.bytes.extend(Attachment::header(bytes.len() as u64, bytes.len() as u32));
                    self.bytes.extend_from_slice(bytes);
                }
                None if matches!(param.kind, Kind::Value(_)) => {}
                None => self.bytes.extend(attachment::UNKNOWN),
            }
        }
        let input_bytes = (self.bytes.len() - start) as u32;
        let function = number as u16;
        self.headers.push(Header {
            tid,
            id: None,
            function,
            is_added: true,
            start,
            input_bytes,
            output_bytes: 0,
        });
    }

    /// The same for a command of Vulkan's.
    ///
    /// # Safety
    /// `words` are valid arguments of that command.
    pub unsafe fn add_with_structures(&mut self, tid: u32, number: usize, words: &[u64]) {
        let Some(function) = framelight_api::function(number) else { return };
        let arguments: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let encode = |path: Path, position| {
            let mut encoded = Encoded(Vec::new());
            Encoder::new(&OwnMemory, &mut encoded, Limits::NEEDED_OUTPUT, Moment::BeforeCall)
                .parameter(path, &arguments, position);
            (position, encoded.0)
        };
        let mut attachments = Vec::new();
        for (position, param) in function.params.iter().enumerate() {
            if let Kind::Structure(&path, _) = param.kind {
                attachments.push(encode(path, position));
            }
        }
        let data: Vec<_> = attachments.iter().map(|(position, bytes)| (*position, &bytes[..])).collect();
        self.add(tid, number, words, &data);
    }
}
