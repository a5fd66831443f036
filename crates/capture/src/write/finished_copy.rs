//! Saves a capture that is still growing.

use crate::model::facts::{Fact, Window};
use crate::read::reader::Capture;
use crate::write::writer::Writer;
use std::io::{self, Write};

impl Capture {
    /// Writes all that has been read so far as a finished capture. `reason` is that of its [`Window`].
    pub fn write_finished(&self, out: impl Write, reason: &str) -> io::Result<()> {
        let mut writer = Writer::continuing(self, out)?;
        writer.fact(Fact::Window(Window { from_ns: 0, till_ns: self.duration_ns(), reason: reason.into() }));
        writer.finish().map(drop)
    }
}
