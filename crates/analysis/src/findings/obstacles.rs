//! Why a capture is empty.

use super::{Finding, kind};
use framelight_capture::{Facts, Obstacle, ObstacleKind, Status};

/// False if the recording began paused, and stayed so.
pub fn was_started(facts: &Facts) -> bool {
    facts.pauses.get(&0).is_none_or(|pause| pause.till_ns.is_some())
}

pub(crate) fn nothing_recorded(facts: &Facts) -> Vec<Finding> {
    let mut findings: Vec<_> = facts.obstacles.iter().filter_map(about_obstacle).collect();
    if findings.is_empty() && !was_started(facts) {
        findings.push(Finding::warning(
            kind::NOTHING_RECORDED,
            "paused",
            "The recording was paused from beginning to end.",
            "Run `framelight control start` while the program runs, or leave out `--paused`.",
        ));
    }
    if findings.is_empty() {
        let advice = match facts.exits.values().find(|exit| exit.launched).and_then(|exit| exit.status) {
            // `timeout` ends with 124 when it has stopped a program that was still running.
            Some(Status::Code(1..=123 | 125..)) => {
                "The program failed: read its own messages, and check that it runs without framelight."
            }
            _ => {
                "If it hands its work to a copy that is already running, quit that first. If a launcher \
                 resets LD_PRELOAD or the environment, put `framelight record --` inside the launcher. A \
                 toolkit may need telling to use OpenGL, as with GSK_RENDERER=gl or \
                 SDL_RENDER_DRIVER=opengl. GStreamer must be a shared library, built with tracer hooks. \
                 Lines and text that X11 itself draws are not recorded."
            }
        };
        findings.push(Finding::warning(
            kind::NOTHING_RECORDED,
            "no-graphics-calls",
            "The program made no graphics calls (OpenGL, Vulkan, cairo, CUDA or OpenCL) and no GStreamer \
             pipeline.",
            advice,
        ));
    }
    findings
}

pub fn about_obstacle(Obstacle { kind, subject: name }: &Obstacle) -> Option<Finding> {
    let (subject, message, advice) = match kind {
        ObstacleKind::Flatpak => (
            "flatpak",
            format!("{name} runs in a Flatpak sandbox, which the probe cannot enter from outside."),
            format!(
                "Record inside it: `cp \"$(command -v framelight)\" ~/framelight && flatpak run \
                 --filesystem=home --command=\"$HOME/framelight\" {name} record -- COMMAND`. `flatpak info \
                 -m {name}` gives COMMAND."
            ),
        ),
        ObstacleKind::Snap => (
            "snap",
            format!("{name} runs in a Snap sandbox, which the probe cannot enter from outside."),
            format!(
                "Record inside it: copy framelight to ~/snap/{name}/common, run `snap run --shell \
                 {name}`, and there `$SNAP_USER_COMMON/framelight record -- $SNAP/COMMAND`. \
                 $SNAP/meta/snap.yaml gives COMMAND."
            ),
        ),
        ObstacleKind::SteamContainer => (
            "steam",
            format!("{name} starts the game from Steam or in Steam's container, out of the probe's reach."),
            "Set the game's launch options to `PRESSURE_VESSEL_SHELL=instead %command%`, and in the \
             terminal that opens run `framelight record -- \"$@\"` with a copy of framelight under your \
             home folder. For a game that uses no container, set them to `framelight record -- \
             %command%`."
                .into(),
        ),
        ObstacleKind::ThirtyTwoBit => (
            "32-bit",
            format!("{name} is a 32-bit program, and the probe is 64-bit."),
            "Record a 64-bit build of it.".into(),
        ),
        ObstacleKind::Setuid => (
            "setuid",
            format!("{name} is setuid or setgid, or has file capabilities, so the loader ignores the probe."),
            format!("Record a copy without them: `cp {name} ./copy && framelight record -- ./copy`."),
        ),
        ObstacleKind::Static => (
            "static",
            format!("{name} is statically linked, so no library can be loaded into it."),
            "Link it dynamically: build without `-static`.".into(),
        ),
        ObstacleKind::Musl => (
            "musl",
            format!("{name} uses musl, and the probe needs glibc."),
            "Record a build that uses glibc.".into(),
        ),
        ObstacleKind::PreloadDropped => (
            "preload-dropped",
            format!("{name} draws, but a launcher removed the probe from its environment."),
            format!(
                "Make the launcher keep LD_PRELOAD and FRAMELIGHT_RECORDER, or put `framelight record \
                     --` in it, just before {name}."
            ),
        ),
        ObstacleKind::StillRunning => (
            "still-running",
            format!(
                "The launcher ended, and its child {name} had made no graphics calls when the wait \
                     ran out."
            ),
            format!("Record {name} itself, or make the launcher wait for it."),
        ),
        ObstacleKind::Unknown => return None,
    };
    Some(Finding::warning(kind::NOTHING_RECORDED, subject, message, advice))
}
