//! The numbers in a trace's stream, as apitrace's `docs/FORMAT.markdown` gives them. The export uses them too.

/// The newest version of the stream, which is the one that is written.
pub const VERSION: u64 = 6;

/// The byte that begins an event.
pub mod event {
    pub const ENTER: u8 = 0;
    pub const LEAVE: u8 = 1;
}

/// The byte that begins each part of an event.
pub mod detail {
    pub const END: u8 = 0;
    pub const ARGUMENT: u8 = 1;
    pub const RESULT: u8 = 2;
    pub const THREAD: u8 = 3;
    pub const BACKTRACE: u8 = 4;
    pub const FLAGS: u8 = 5;
    pub const IS_FAKE: u64 = 1;
}

/// The byte that begins a value.
pub mod tag {
    pub const NULL: u8 = 0;
    pub const FALSE: u8 = 1;
    pub const TRUE: u8 = 2;
    pub const NEGATIVE: u8 = 3;
    pub const UNSIGNED: u8 = 4;
    pub const SINGLE: u8 = 5;
    pub const DOUBLE: u8 = 6;
    pub const TEXT: u8 = 7;
    pub const BLOB: u8 = 8;
    pub const ENUM: u8 = 9;
    pub const MASK: u8 = 10;
    pub const ARRAY: u8 = 11;
    pub const STRUCT: u8 = 12;
    pub const POINTER: u8 = 13;
    /// A value for people is followed by the same value for machines.
    pub const TWO_FORMS: u8 = 14;
    pub const WIDE_TEXT: u8 = 15;
}
