//! The command line: it parses, connects the parts and prints.

mod commands;
mod recording;
mod scene;
mod terminal;

use clap::Parser;
use commands::{
    check, control, counters, demo, diff, doctor, dump, export, follow, manual, monitor, profile, query,
    record, replay, report, serve, stats, top, view,
};
use std::io;
use std::process::ExitCode;

const FOUND: u8 = 1;
const BAD_INPUT: u8 = 2;

/// Records an unmodified program and says where each frame went, and what to change
#[derive(Parser)]
#[command(name = "framelight", version, max_term_width = 100)]
#[command(after_help = "Start with `framelight demo`, or `framelight record -- ./game`.")]
enum Command {
    Demo(demo::Demo),
    Record(record::Record),
    Control(control::Control),
    Report(report::Report),
    View(view::View),
    Dump(dump::Dump),
    Query(query::Query),
    Check(check::Check),
    Diff(diff::Diff),
    Stats(stats::Stats),
    Replay(replay::Replay),
    State(replay::State),
    Pixel(replay::Pixel),
    Mesh(replay::Mesh),
    Profile(profile::Profile),
    Counters(counters::Counters),
    Monitor(monitor::Monitor),
    Top(top::Top),
    Serve(serve::Serve),
    Trim(replay::Trim),
    Export(export::Export),
    Doctor(doctor::Doctor),
    Completions(manual::Completions),
    Man(manual::Man),
    #[command(hide = true)]
    Scene(scene::Scene),
    #[command(hide = true)]
    Player(replay::Player),
    #[command(hide = true)]
    Follower(follow::Follower),
    #[command(hide = true)]
    Catalogue(counters::catalogue::Child),
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn main() -> ExitCode {
    terminal::show_library_messages();
    let outcome = match Command::parse() {
        Command::Record(command) => return command.run(),
        Command::Check(command) => return gate(command.run()),
        Command::Diff(command) => return gate(command.run()),
        Command::Stats(command) => command.run(),
        Command::Control(command) => command.run(),
        Command::Demo(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::View(command) => command.run(),
        Command::Dump(command) => command.run(),
        Command::Query(command) => command.run(),
        Command::Replay(command) => command.run(),
        Command::State(command) => command.run(),
        Command::Pixel(command) => command.run(),
        Command::Mesh(command) => command.run(),
        Command::Profile(command) => command.run(),
        Command::Counters(command) => command.run(),
        Command::Monitor(command) => command.run(),
        Command::Top(command) => command.run(),
        Command::Serve(command) => command.run(),
        Command::Catalogue(command) => command.run(),
        Command::Trim(command) => command.run(),
        Command::Player(command) => command.run(),
        Command::Follower(command) => command.run(),
        Command::Export(command) => command.run(),
        Command::Doctor(command) => command.run(),
        Command::Completions(command) => command.run(),
        Command::Man(command) => command.run(),
        Command::Scene(command) => command.run(),
    };
    gate(outcome.map(|()| true))
}

/// `has_passed` is false if a command found what it gates on.
fn gate(has_passed: anyhow::Result<bool>) -> ExitCode {
    match has_passed {
        Ok(false) => ExitCode::from(FOUND),
        Err(error) if !is_closed_pipe(&error) => {
            terminal::failure(&error);
            ExitCode::from(BAD_INPUT)
        }
        _ => ExitCode::SUCCESS,
    }
}
