//! The child's end of a session.

use super::job::{self, ANSWER_FILE, Answer, JOB_FILE, Job, PROGRESS_FILE, Question, SETUP_FILE, Setup};
use super::stepper::Stepper;
use crate::backend::{Backend, Inspectable};
use crate::gl::profile;
use crate::overlay::{Counting, Overlaid};
use crate::play::play;
use crate::tape::Tape;
use crate::{Error, Fidelity, PlayOptions, cairo, gl, vulkan};
use framelight_capture::Capture;
use framelight_gpu_queries::Request;
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::process::{Signal, set_parent_process_death_signal};
use serde_json::{Value, json};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::mpsc::channel;

/// Does the jobs that a [`Session`](super::Session) leaves in `folder`.
pub fn serve(folder: &Path) -> io::Result<()> {
    let setup: Setup = job::read(&folder.join(SETUP_FILE))?;
    let mut capture = Capture::open(&setup.capture).map_err(io::Error::other)?;
    if let Some(function) = &setup.frames_at {
        capture.end_frames_at(function);
    }
    // Nothing that a driver has made is ever dropped, since it may well crash at that too.
    let capture = Box::leak(capture.into());
    let progress = shared_number(&folder.join(PROGRESS_FILE))?;
    let worker = Box::leak(Box::new(Worker {
        capture,
        setup,
        progress,
        stepper: None,
        inspects: false,
        is_used: false,
    }));
    if worker.setup.is_single {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        return worker.answer(folder);
    }
    let (sender, jobs) = channel();
    std::thread::spawn(move || {
        while io::stdin().read_exact(&mut [0]).is_ok() && sender.send(()).is_ok() {}
        // The parent has gone, and the job in hand may be a long one.
        let _ = rustix::process::kill_process(rustix::process::getpid(), Signal::KILL);
    });
    for () in jobs {
        worker.answer(folder)?;
        rustix::io::write(io::stdin(), &[0])?;
    }
    Ok(())
}

fn shared_number(path: &Path) -> io::Result<&'static AtomicU64> {
    let file = File::options().read(true).write(true).open(path)?;
    let protection = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the mapping is new and never unmapped, and the parent has given the file eight bytes.
    unsafe { Ok(&*mmap(std::ptr::null_mut(), 8, protection, MapFlags::SHARED, file, 0)?.cast()) }
}

struct Worker {
    capture: &'static Capture,
    setup: Setup,
    progress: &'static AtomicU64,
    /// Present while more questions can be answered.
    stepper: Option<Stepper<'static>>,
    /// The stepper answers all questions, and not only those about states.
    inspects: bool,
    is_used: bool,
}

/// Does a job with a back end, which it leaves in place.
fn with<B: Backend + 'static>(
    backend: B,
    job: impl FnOnce(&mut B) -> Result<Value, Error>,
) -> Result<(Value, Fidelity), Error> {
    let backend = Box::leak(Box::new(backend));
    Ok((job(backend)?, backend.fidelity().clone()))
}

impl Worker {
    fn answer(&mut self, folder: &Path) -> io::Result<()> {
        let was_used = std::mem::replace(&mut self.is_used, true);
        let mut answer = match job::read(&folder.join(JOB_FILE))? {
            Job::Ask(question) if !was_used || self.stepper.is_some() => self.answer_question(&question),
            _ if was_used => None,
            job => Some(self.run_from_start(job, folder)),
        };
        if let Some(Ok((_, fidelity))) = &mut answer {
            fidelity.damage = self.capture.damage();
        }
        job::write(&folder.join(ANSWER_FILE), &answer)
    }

    fn tape(&self) -> Tape<'static> {
        Tape::new(self.capture, self.setup.pid)
    }

    fn gl(&self, in_window: bool) -> Result<gl::player::Player<'static>, Error> {
        gl::player::Player::new(self.capture, self.setup.pid, in_window, self.progress)
    }

    fn vulkan(&self, purpose: vulkan::Purpose) -> Result<vulkan::Player<'static>, Error> {
        vulkan::Player::new(self.tape(), purpose, self.progress)
    }

    fn new_stepper(&self) -> Result<Stepper<'static>, Error> {
        let steps_back = self.setup.steps_back;
        let backend: &mut dyn Inspectable = if self.setup.is_vulkan {
            Box::leak(Box::new(self.vulkan(vulkan::Purpose::for_questions(steps_back, self.inspects))?))
        } else {
            let mut player = self.gl(false)?;
            player.linked_shaders = Some(Default::default());
            player.history = steps_back.then(Default::default);
            Box::leak(Box::new(player))
        };
        Ok(Stepper::new(backend, self.tape(), steps_back))
    }

    fn answer_question(&mut self, question: &Question) -> Answer<Value> {
        let inspects = !matches!(question, Question::State { .. });
        if self.stepper.is_none() {
            self.inspects = inspects;
        } else if inspects && !self.inspects && self.setup.is_vulkan {
            return None;
        }
        let mut stepper = match self.stepper.take().map_or_else(|| self.new_stepper(), Ok) {
            Ok(stepper) => stepper,
            Err(error) => return Some(Err(error)),
        };
        let answer = stepper.answer(question).transpose()?;
        let fidelity = stepper.take_fidelity();
        if answer.as_ref().err().is_none_or(Error::is_about_question) {
            self.stepper = Some(stepper);
        }
        Some(answer.map(|answer| (answer, fidelity)))
    }

    fn play_with(
        &self,
        mut player: impl Counting + 'static,
        options: &PlayOptions,
    ) -> Result<(Value, Fidelity), Error> {
        let tape = self.tape();
        let edits = &self.setup.edits;
        // An edited replay is not meant to come out as the program's run did.
        if edits.overlay.is_some() || !edits.shaders.is_empty() {
            player.stop_checking();
        }
        match edits.overlay {
            Some(overlay) => with(Overlaid::new(player, overlay, options.in_window)?, |player| {
                Ok(json!(play(player, tape, options)?))
            }),
            None => with(player, |player| Ok(json!(play(player, tape, options)?))),
        }
    }

    fn play(&self, options: &PlayOptions) -> Result<(Value, Fidelity), Error> {
        let edits = &self.setup.edits;
        let in_window = options.in_window && edits.overlay.is_none();
        if self.setup.is_vulkan {
            let purpose = vulkan::Purpose::for_playing(self.capture, options, edits.overlay);
            let mut player = self.vulkan(vulkan::Purpose { in_window, ..purpose })?;
            player.replace_shaders(edits.shaders.clone());
            return self.play_with(player, options);
        }
        let mut player = self.gl(in_window)?;
        player.checks_pictures = true;
        player.replacements = edits.shaders.clone();
        self.play_with(player, options)
    }

    fn run_from_start(&self, job: Job, folder: &Path) -> Result<(Value, Fidelity), Error> {
        let parsed = |request: &str| Request::parse(request).ok_or(Error::MalformedRequest);
        let tape = self.tape();
        match job {
            Job::Cairo(options) => {
                let (result, fidelity) =
                    cairo::benchmark(self.capture, tape.pid, &options, folder, self.progress)?;
                Ok((json!(result), fidelity))
            }
            Job::Play(options) => self.play(&options),
            Job::Profile { out, request, frames } => with(self.gl(false)?, |player| {
                Ok(json!(profile::run(player, &out, &parsed(&request)?, frames.as_ref())?))
            }),
            Job::Experiment { experiment, request, frames } => with(self.gl(false)?, |player| {
                Ok(json!(profile::experiments::run(
                    player,
                    experiment,
                    parsed(&request)?.grouping,
                    frames.as_ref()
                )?))
            }),
            Job::Measured(experiment, frames) => {
                let player = self.vulkan(vulkan::Purpose::for_measuring(self.capture, experiment))?;
                with(player, |player| Ok(json!(vulkan::profile::run(player, tape, frames.as_ref())?)))
            }
            Job::Trim { frames, earlier_frames, out } => {
                let player = self.vulkan(vulkan::Purpose { is_tracked: true, ..Default::default() })?;
                with(player, |player| {
                    Ok(json!(vulkan::trim::write(player, tape, &frames, earlier_frames, &out)?))
                })
            }
            Job::Ask(_) => Err(Error::MalformedRequest),
        }
    }
}
