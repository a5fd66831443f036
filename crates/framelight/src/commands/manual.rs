use super::print;
use crate::Command;
use anyhow::Context;
use clap::{CommandFactory, ValueHint};
use std::path::{Path, PathBuf};

/// Prints a completion script for a shell
#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

/// Prints the man page, as roff
#[derive(clap::Args)]
pub struct Man {
    /// Write that page and one for each command into this folder instead
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    output: Option<PathBuf>,
}

/// The command line without what is only for framelight's own use.
fn public_commands() -> clap::Command {
    let all = Command::command();
    let public = clap::Command::new("framelight").version(env!("CARGO_PKG_VERSION"));
    public
        .about(all.get_about().cloned().unwrap_or_default())
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()).cloned())
}

impl Completions {
    pub fn run(self) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut public_commands(), "framelight", &mut script);
        print(|out| Ok(out.write_all(&script)?))
    }
}

impl Man {
    pub fn run(self) -> anyhow::Result<()> {
        let command = public_commands().disable_help_subcommand(true);
        let Some(folder) = self.output else {
            return print(|out| Ok(clap_mangen::Man::new(command).render(out)?));
        };
        write_pages(command, &folder)
            .with_context(|| format!("{}: cannot write the man pages", folder.display()))
    }
}

/// The library writes in place, so it is given a folder of its own.
fn write_pages(command: clap::Command, folder: &Path) -> std::io::Result<()> {
    let drafts = tempfile::tempdir()?;
    clap_mangen::generate_to(command, &drafts)?;
    std::fs::create_dir_all(folder)?;
    for draft in std::fs::read_dir(&drafts)? {
        let draft = draft?;
        framelight_files::write(&folder.join(draft.file_name()), std::fs::read(draft.path())?)?;
    }
    Ok(())
}
