//! Records a program into a file, with whatever is to run beside it.

use crate::live::{CounterSampling, Flight, FlightWishes, Live};
use crate::terminal;
use anyhow::Context;
use framelight_capture::{CounterSample, Fact};
use framelight_files::create_locked;
use framelight_record::{Companion, Notice, Outcome, Picture, Probe, ProbeError, Program};
use framelight_vocabulary::ApiVocabulary;
use framelight_wire::control::Control;
use std::cell::RefCell;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

pub fn install_probe() -> Result<Probe, ProbeError> {
    Probe::install(include_bytes!(env!("FRAMELIGHT_EMBEDDED_PROBE")))
}

/// A file on a disk that was too full even to create it.
struct NoRoom(ErrorKind);

impl Write for NoRoom {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        Err(self.0.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Opens `chosen`, or else the first of `STEM.frl`, `STEM.1.frl` … that does not exist.
fn create(chosen: Option<&Path>, stem: &Path) -> anyhow::Result<(PathBuf, Box<dyn Write>)> {
    let (path, opened) = match chosen {
        Some(path) => (path.to_owned(), create_locked(path)),
        None => (0..)
            .map(|number| {
                let mut name = stem.file_name().unwrap_or_default().to_owned();
                name.push(if number == 0 { ".frl".into() } else { format!(".{number}.frl") });
                let path = PathBuf::from(name);
                let opened = File::create_new(&path).and_then(|_| create_locked(&path));
                (path, opened)
            })
            .find(|(_, opened)| !opened.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists))
            .context("every name is taken")?,
    };
    match opened {
        Ok(file) => Ok((path, Box::new(file))),
        Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
            Ok((path, Box::new(NoRoom(error.kind()))))
        }
        Err(error) => anyhow::bail!(
            "{}: cannot create the capture: {error}; choose another place with -o",
            path.display()
        ),
    }
}

/// Gives the capture's bytes to what runs beside the recording, as they are written.
struct Tee<'a> {
    out: &'a mut dyn Write,
    /// It takes them in place of `out`.
    flight: Option<&'a RefCell<Flight>>,
    live: Option<&'a RefCell<Live>>,
}

impl Write for Tee<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = match self.flight {
            Some(flight) => (flight.borrow_mut().feed(bytes), bytes.len()).1,
            None => self.out.write(bytes)?,
        };
        self.live.inspect(|live| live.borrow_mut().feed(&bytes[..written]));
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// What runs beside a recording.
#[derive(Default)]
pub struct Beside<'a> {
    pub live: Option<&'a RefCell<Live>>,
    pub counters: Option<CounterSampling>,
    pub flight: Option<&'a FlightWishes>,
}

struct Attendant<'a> {
    flight: Option<&'a RefCell<Flight>>,
    path: &'a Path,
    live: Option<&'a RefCell<Live>>,
    counters: Option<CounterSampling>,
}

impl Companion for Attendant<'_> {
    fn notice(&mut self, notice: Notice) {
        match notice {
            Notice::WaitingForLauncher { limit } => terminal::note(format_args!(
                "the program has ended with nothing recorded, but a child of it still runs; waiting up to {} s for its first call",
                limit.as_secs()
            )),
            Notice::AskedToSave => self.flight.into_iter().for_each(|flight| flight.borrow_mut().save_soon()),
            Notice::WriteFailed(error) => terminal::warning(format_args!(
                "{}: cannot write: {error}; the program runs on unrecorded",
                self.path.display()
            )),
        }
    }

    fn steer(&mut self, now_ns: u64, controls: &[(u32, &Control)]) {
        self.flight.inspect(|flight| flight.borrow_mut().tick(now_ns));
        self.live.inspect(|live| live.borrow_mut().steer(now_ns, controls));
    }

    fn contribute(&mut self, origin_ns: u64, is_last: bool) -> (Vec<Fact>, Vec<CounterSample>) {
        self.counters.as_mut().map(|counters| counters.take(origin_ns, is_last)).unwrap_or_default()
    }

    fn picture(&mut self, picture: Picture) {
        self.live.inspect(|live| live.borrow_mut().picture(picture));
    }
}

/// Records `program` into `chosen`, or a new file named after `stem`. Returns the file's path.
pub fn capture(
    program: &Program,
    chosen: Option<&Path>,
    stem: &Path,
    Beside { live, counters, flight }: Beside,
) -> anyhow::Result<(PathBuf, Outcome)> {
    chosen.map(|output| crate::commands::protect(program.path(), "the program", output)).transpose()?;
    let probe = install_probe()?;
    let (path, mut out) = create(chosen, stem)?;
    let recorder = flight.and_then(|wishes| Flight::new(wishes, &path)).map(RefCell::new);
    let flight = recorder.as_ref();
    let (tee, attendant) =
        (Tee { out: &mut out, flight, live }, &mut Attendant { path: &path, flight, live, counters });
    let Outcome { status, write_error } =
        framelight_record::record(program, &probe, tee, Box::<ApiVocabulary>::default(), attendant)?;
    let write_error =
        write_error.or(recorder.and_then(|flight| flight.into_inner().finish(status, out).err()));
    Ok((path, Outcome { status, write_error }))
}
