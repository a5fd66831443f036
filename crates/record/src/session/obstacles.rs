//! Finds out what keeps the probe out of a program, for when nothing is recorded.

use crate::procfs;
use framelight_capture::{Obstacle, ObstacleKind};
use object::elf::{FileHeader64, PT_INTERP};
use object::read::elf::{FileHeader, ProgramHeader};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// This much of a file holds the headers and the interpreter's name in any ordinary program.
const HEAD_BYTES: u64 = 64 << 10;

/// What is wrong with a program file, if anything.
fn of_file(path: &Path) -> Option<ObstacleKind> {
    let metadata = path.metadata().ok()?;
    let user = rustix::process::getuid();
    let group = rustix::process::getgid();
    let changes_identity = metadata.mode() & libc::S_ISUID != 0 && metadata.uid() != user.as_raw()
        || metadata.mode() & libc::S_ISGID != 0 && metadata.gid() != group.as_raw();
    let gains_capabilities =
        !user.is_root() && rustix::fs::getxattr(path, "security.capability", &mut [0u8; 64]).is_ok();
    if changes_identity || gains_capabilities {
        return Some(ObstacleKind::Setuid);
    }
    let mut head = Vec::new();
    File::open(path).ok()?.take(HEAD_BYTES).read_to_end(&mut head).ok()?;
    if head.starts_with(b"\x7fELF\x01") {
        return Some(ObstacleKind::ThirtyTwoBit);
    }
    let header = FileHeader64::<object::Endianness>::parse(&*head).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, &*head).ok()?;
    let Some(interpreter) = segments.iter().find(|segment| segment.p_type(endian) == PT_INTERP) else {
        let is_loader = path.canonicalize().ok()?.file_name()?.to_string_lossy().starts_with("ld-");
        return (!is_loader).then_some(ObstacleKind::Static);
    };
    let interpreter = String::from_utf8_lossy(interpreter.interpreter(endian, &*head).ok()??);
    interpreter.contains("ld-musl").then_some(ObstacleKind::Musl)
}

/// The container that a command line starts, if any.
fn of_command(words: &[String]) -> Option<Obstacle> {
    let (program, arguments) = words.split_first()?;
    let name = program.rsplit('/').next()?;
    let operand =
        || arguments.iter().skip_while(|word| *word != "run").skip(1).find(|word| !word.starts_with('-'));
    let (kind, subject) = match name {
        "flatpak" => (ObstacleKind::Flatpak, operand().map_or("APP", String::as_str)),
        "snap" => (ObstacleKind::Snap, operand().map_or("NAME", String::as_str)),
        _ if program.contains("/flatpak/exports/bin/") => (ObstacleKind::Flatpak, name),
        _ if program.contains("/snap/bin/") => (ObstacleKind::Snap, name),
        _ if name == "steam" || name == "_v2-entry-point" || name.starts_with("pressure-vessel-") => {
            (ObstacleKind::SteamContainer, name)
        }
        _ if program.contains("SteamLinuxRuntime") => (ObstacleKind::SteamContainer, name),
        _ => return None,
    };
    Some(Obstacle { kind, subject: subject.to_owned() })
}

/// What is in the way of the program that `record` starts, if anything.
pub fn of_program(path: &Path, words: &[String]) -> Option<Obstacle> {
    let subject = path.to_string_lossy().into_owned();
    let command = [std::slice::from_ref(&subject), &words[1..]].concat();
    of_command(&command).or_else(|| Some(Obstacle { kind: of_file(path)?, subject }))
}

/// The loader of such a program would complain of the probe, or refuse to start.
pub fn forbids_preload(obstacle: &Obstacle) -> bool {
    matches!(obstacle.kind, ObstacleKind::ThirtyTwoBit | ObstacleKind::Musl)
}

fn of_process(pid: u32, probe: &Path) -> Option<Obstacle> {
    let command = procfs::words(pid, "cmdline");
    if let Some(container) = of_command(&command) {
        return Some(container);
    }
    // A script's name is the second word, after its shell's.
    if let [shell, script @ ..] = &command[..]
        && shell.ends_with("sh")
        && let Some(container) = of_command(script)
    {
        return Some(container);
    }
    let executable = format!("/proc/{pid}/exe");
    let path = fs::read_link(&executable).ok().or_else(|| command.first().map(Into::into))?;
    let subject = path.to_string_lossy().into_owned();
    if let Some(kind) = of_file(executable.as_ref()).or_else(|| of_file(&path)) {
        return Some(Obstacle { kind, subject });
    }
    let maps = String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/maps")).ok()?).into_owned();
    let draws = ["/libGL.so", "/libEGL.so", "/libGLX.so", "/libvulkan.so"]
        .iter()
        .any(|library| maps.contains(library));
    let has_probe = maps.contains(&*probe.file_name()?.to_string_lossy());
    if draws && !has_probe { Some(Obstacle { kind: ObstacleKind::PreloadDropped, subject }) } else { None }
}

/// Adds what is in the way of the program's processes as they are now.
pub fn scan_descendants(probe: &Path, found: &mut BTreeSet<Obstacle>) {
    const MAX_OBSTACLES: usize = 32;
    let room = MAX_OBSTACLES.saturating_sub(found.len());
    let descendants = procfs::descendants(std::process::id());
    found.extend(descendants.into_iter().filter_map(|pid| of_process(pid, probe)).take(room));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn container(command: &str) -> Option<(ObstacleKind, String)> {
        let words: Vec<_> = command.split(' ').map(str::to_owned).collect();
        of_command(&words).map(|obstacle| (obstacle.kind, obstacle.subject))
    }

    #[test]
    fn a_container_is_named_with_the_program_inside_it() {
        assert_eq!(
            container("/usr/bin/flatpak run --user org.a.Game x"),
            Some((ObstacleKind::Flatpak, "org.a.Game".into()))
        );
        assert_eq!(container("/snap/bin/game --fast"), Some((ObstacleKind::Snap, "game".into())));
        assert_eq!(
            container("/s/SteamLinuxRuntime_sniper/run game").unwrap().0,
            ObstacleKind::SteamContainer
        );
        assert_eq!(container("/usr/bin/snapshot run"), None);
    }
}
