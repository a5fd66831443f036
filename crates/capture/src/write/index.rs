//! The index in its stored form, which is all that a writer needs to keep.

use crate::encoding::bytes::put_varint;
use crate::model::summary::Summary;

#[derive(Default)]
pub struct IndexWriter(pub Vec<u8>);

impl IndexWriter {
    pub fn add(&mut self, kind: u32, offset: u64, block: Option<&Summary>) {
        put_varint(&mut self.0, kind.into());
        put_varint(&mut self.0, offset);
        if let Some(summary) = block {
            summary.put(&mut self.0);
        }
    }
}
