//! Records a program into a file, with whatever is to run beside it.

use crate::capture_key::CaptureKey;
use crate::control;
use crate::counters::CounterSampling;
use crate::flight::{Flight, FlightOptions};
use crate::watcher::Watcher;
use framelight_capture::{CounterSample, Fact};
use framelight_files::create_locked;
use framelight_record::{Notice, Observer, Order, Outcome, Picture, Probe, Program, Standing};
use framelight_vocabulary::ApiVocabulary;
use framelight_wire::control::Control;
use std::cell::RefCell;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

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

/// Creates the first of `STEM.frl`, `STEM.1.frl` … that does not exist.
fn create_numbered(stem: &Path) -> (PathBuf, io::Result<File>) {
    let mut number = 0;
    loop {
        let mut name = stem.file_name().unwrap_or_default().to_owned();
        name.push(if number == 0 { ".frl".into() } else { format!(".{number}.frl") });
        let path = PathBuf::from(name);
        match File::create_new(&path).and_then(|_| create_locked(&path)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            opened => return (path, opened),
        }
    }
}

fn create(chosen: Option<&Path>, stem: &Path) -> anyhow::Result<(PathBuf, Box<dyn Write>)> {
    let (path, opened) = match chosen {
        Some(path) => (path.to_owned(), create_locked(path)),
        None => create_numbered(stem),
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

/// What runs beside a recording.
#[derive(Default)]
pub struct Extras<'a> {
    pub watcher: Option<&'a mut Watcher>,
    pub counters: Option<CounterSampling>,
    pub flight: Option<FlightOptions>,
    pub capture_key: Option<CaptureKey>,
    /// Whether `control` can steer it.
    pub is_steerable: bool,
    /// Is given the capture's path once the file is there, before the program starts.
    pub on_created: Option<OnCreated<'a>>,
}

type OnCreated<'a> = &'a mut dyn FnMut(&Path) -> anyhow::Result<()>;

/// The extras while they run. The recorder reaches them both as its output and as its observer, by turns.
struct Running<'a> {
    watcher: Option<&'a mut Watcher>,
    counters: Option<CounterSampling>,
    flight: Option<Flight>,
}

/// Shows the capture's bytes to the extras as they are written.
struct Tee<'a, 'b> {
    out: &'a mut dyn Write,
    running: &'a RefCell<Running<'b>>,
}

impl Write for Tee<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut running = self.running.borrow_mut();
        // A flight recorder writes the file itself, at the end.
        let written = if let Some(flight) = &mut running.flight {
            flight.feed(bytes);
            bytes.len()
        } else {
            self.out.write(bytes)?
        };
        if let Some(watcher) = &mut running.watcher {
            watcher.feed(&bytes[..written]);
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Passes the recorder's news on to the extras.
struct Relay<'a, 'b> {
    path: &'a Path,
    control: Option<control::Server>,
    capture_key: Option<CaptureKey>,
    running: &'a RefCell<Running<'b>>,
}

impl Observer for Relay<'_, '_> {
    fn notice(&mut self, notice: Notice) {
        match notice {
            Notice::WaitingForLauncher { limit } => log::info!(
                "the program has ended with nothing recorded, but a child of it still runs; waiting up to {} s for its first call",
                limit.as_secs()
            ),
            Notice::AskedToSave => {
                if let Some(flight) = &mut self.running.borrow_mut().flight {
                    flight.save_soon("SIGUSR1");
                }
            }
            Notice::WriteFailed(error) => {
                log::warn!("{}: cannot write: {error}; the program runs on unrecorded", self.path.display());
                if let Some(control) = &mut self.control {
                    control.write_error = Some(error.to_string());
                }
            }
        }
    }

    fn steer(&mut self, now_ns: u64, controls: &[(u32, &Control)]) {
        let mut running = self.running.borrow_mut();
        if let Some(flight) = &mut running.flight {
            flight.tick(now_ns);
        }
        if let Some(watcher) = &mut running.watcher {
            watcher.steer(now_ns, controls);
        }
        if let Some(key) = &mut self.capture_key {
            key.update_overlays(controls);
        }
    }

    fn next_order(&mut self, standing: Standing) -> Option<Order> {
        if self.capture_key.as_mut().is_some_and(|key| key.was_pressed(standing)) {
            return Some(Order::Capture);
        }
        self.control.as_mut()?.next_order(standing, self.running.borrow_mut().flight.as_mut())
    }

    fn contribute(&mut self, origin_ns: u64, is_last: bool) -> (Vec<Fact>, Vec<CounterSample>) {
        match &mut self.running.borrow_mut().counters {
            Some(counters) => counters.take(origin_ns, is_last),
            None => (Vec::new(), Vec::new()),
        }
    }

    fn picture(&mut self, picture: Picture) {
        if let Some(watcher) = &mut self.running.borrow_mut().watcher {
            watcher.picture(picture);
        }
    }
}

/// Records `program` into `chosen`, or a new file named after `stem`. Returns the file's path.
pub fn record_to_file(
    program: &Program,
    probe: &Probe,
    chosen: Option<&Path>,
    stem: &Path,
    Extras { watcher, counters, flight, capture_key, is_steerable, on_created }: Extras,
) -> anyhow::Result<(PathBuf, Outcome)> {
    if let Some(output) = chosen {
        framelight_export::output::protect(program.path(), "the program", output)?;
    }
    let (path, mut out) = create(chosen, stem)?;
    let mut control = None;
    if is_steerable {
        match control::Server::open(program, &path) {
            Ok(server) => control = Some(server),
            Err(error) if program.starts_paused => {
                anyhow::bail!("cannot listen for `framelight control`: {error}; record without --paused")
            }
            Err(error) => log::warn!("cannot listen for `framelight control`: {error}"),
        }
    }
    if let Some(on_created) = on_created {
        on_created(&path)?;
    }
    let flight = flight.map(|options| Flight::new(options, &path));
    let running = RefCell::new(Running { watcher, counters, flight });
    let tee = Tee { out: &mut out, running: &running };
    let mut relay = Relay { path: &path, control, capture_key, running: &running };
    let mut outcome =
        framelight_record::record(program, probe, tee, Box::<ApiVocabulary>::default(), &mut relay)?;
    let control = relay.control;
    if let Some(flight) = running.into_inner().flight
        && let Err(error) = flight.finish(outcome.status, &mut out)
    {
        outcome.write_error.get_or_insert(error);
    }
    // Whoever waits for the recording's end must find the file closed.
    drop(out);
    if let Some(mut control) = control {
        control.write_error = outcome.write_error.as_ref().map(ToString::to_string);
        control.finish();
    }
    Ok((path, outcome))
}
