//! How a structure, and all that its pointers lead to, is kept in an attachment.
//!
//! Members follow one another with no padding. A pointer is replaced by a [`Mark`], and by what that says.
//! The counts are in the bytes, so a reader needs only each member's shape, and none of the API's rules.
//!
//! ```text
//! pointer = 00                            it is null
//!         | 01 address:u64                it was not followed
//!         | 02 count:u32 item*count
//!         | 03 count:u64                  the items are too many to keep
//!         | 04 bytes:u64 hash:u128*       the data is stored apart, in pieces that have these hashes
//! chain   = (02 structure | 05 sType:u32)* (00 | 01 address:u64)
//! choice  = place:u8 member | ff
//! ```
//!
//! A structure in a chain has an empty chain of its own. An array that is partly in use, and a string in an
//! array, are kept like a pointer's items.

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum Mark {
    Null,
    NotFollowed,
    Items,
    Counted,
    Stored,
    /// A link of a chain, of a type that the probe does not know.
    Unknown,
}

/// Stands for the member of a union whose selector names none.
pub const NO_CHOICE: u8 = 0xff;
/// How deep structures may lie inside one another. Vulkan's own go about half as deep.
pub const MOST_DEPTH: usize = 24;
/// A longer chain is taken for a loop.
pub const MOST_LINKS: usize = 500;
