//! The files that commands write. None takes the place of a capture, unless it is one of the same format.

use anyhow::{Context, bail, ensure};
use framelight_files::Output;
use framelight_import::Format;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// `format` is that of what is to be written, if framelight can open that.
pub fn spare_captures(path: &Path, format: Option<Format>) -> anyhow::Result<()> {
    if let Some(found) = Format::of_file(path)
        && Some(found) != format
    {
        bail!(
            "{}: that is {}, and it would be lost; choose another name for the output, or remove the file first",
            path.display(),
            found.phrase()
        );
    }
    Ok(())
}

pub fn cannot_write(path: &Path) -> String {
    format!("{}: cannot write it", path.display())
}

pub fn create(path: &Path, format: Option<Format>) -> anyhow::Result<Output> {
    spare_captures(path, format)?;
    Output::create(path).with_context(|| cannot_write(path))
}

/// Lets `fill` write the file, which takes its place only if that succeeds.
pub fn write_with<T>(
    path: &Path,
    format: Option<Format>,
    fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<T>,
) -> anyhow::Result<T> {
    let output = create(path, format)?;
    let fill_and_finish = || {
        let mut out = BufWriter::new(output.file());
        let result = fill(&mut out)?;
        out.flush()?;
        drop(out);
        output.finish()?;
        io::Result::Ok(result)
    };
    fill_and_finish().with_context(|| cannot_write(path))
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) -> anyhow::Result<()> {
    write_with(path, None, |out| out.write_all(content.as_ref()))
}

/// Refuses an output that is, under any name, the input that is described as `what`.
pub fn protect(input: &Path, what: &str, output: &Path) -> anyhow::Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    ensure!(
        identity(output) != identity(input),
        "{}: that is {what} itself; choose another name",
        output.display()
    );
    Ok(())
}
