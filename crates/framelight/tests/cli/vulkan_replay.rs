//! Replayable recordings of Vulkan: their pixels, on this device and on others, and what `trim` and `profile` make of
//! them.

use crate::pictures::read_png;
use crate::support::{Lab, repository};
use framelight_capture::{Capture, Command, Copier, Fact, Row};
use serde_json::{Value, json};

pub const CUBE: [&str; 5] = ["vkcube", "--width", "120", "--height", "100"];
const SWIFTSHADER: &str = "/usr/lib/chromium/vk_swiftshader_icd.json";

impl Lab {
    pub fn engine_habits(&self) -> String {
        self.copy_vulkan_shaders();
        let shader = repository("crates/framelight/tests/programs/follow.comp");
        let compiler = [
            "glslangValidator",
            "-V",
            "--target-env",
            "vulkan1.2",
            "--vn",
            "follow_comp",
            "-o",
            "follow_comp.h",
        ];
        self.run(&[&compiler[..], &[shader.to_str().unwrap()]].concat()).exits(0);
        self.compile("vk_engine_habits.c", &["-I", &self.path(""), "-lvulkan"])
    }

    /// Replays with no display, expects no warning, and returns the JSON.
    #[track_caller]
    pub fn replay_cleanly(&self, file: &str, flags: &[&str]) -> Value {
        let ran =
            self.framelight(&[&["replay", file, "--backend", "headless", "--json"], flags].concat()).exits(0);
        assert!(!ran.err.contains("framelight: warning"), "{}", ran.err);
        ran.json()
    }
}

#[test]
fn vkcube_and_vkd3d_replay_to_what_they_sent_to_the_screen() {
    let lab = Lab::on_x();
    for program in [&["vkd3d-gears"][..], &CUBE] {
        let shown = lab.shown_while_recording(program, 8);
        assert_ne!(shown[0], shown[7], "{program:?}");
        assert_eq!(lab.replayed("out.frl")[..8], shown, "{program:?}");
        let trimmed = lab
            .framelight(&["trim", "out.frl", "--frames", "3,6", "-o", "cut.frl", "--json"])
            .exits(0)
            .json();
        assert_eq!(trimmed["is_identical"], true);
        assert_eq!(lab.replayed("cut.frl"), [shown[3], shown[6]], "{program:?}");
    }
    let shown = lab.replayed("out.frl");
    assert_eq!(
        lab.shown_by(
            &mut lab.command(&[crate::support::FRAMELIGHT, "replay", "out.frl", "--backend", "window"]),
            3
        ),
        shown[..3]
    );
}

#[test]
fn an_engines_habits_replay_with_and_without_the_kernels_help() {
    let lab = Lab::new();
    let program = lab.engine_habits();
    let without = lab.compile("without_call.c", &["-DREFUSED=SYS_userfaultfd"]);
    let checksum = lab.run(&[&program, "20"]).exits(0).printed("checksum").to_owned();
    for (words, readbacks) in
        [(&[&without, &*program, "20"][..], 21), (&[&program, "20", "early"], 1), (&[&program, "20"], 21)]
    {
        assert_eq!(lab.record_replayable(words).exits(0).printed("checksum"), checksum);
        assert_eq!(lab.replay_cleanly("out.frl", &[])["readbacks"], readbacks, "{words:?}");
    }
    lab.framelight(&["replay", "out.frl"]).exits(0).says("device addresses cannot be kept");
    lab.framelight(&["trim", "out.frl", "--frames", "15-16", "-o", "cut.frl"]).exits(0);
    let replayed = lab.replay_cleanly("cut.frl", &["--frames", "15-16", "--loop", "3"]);
    assert_eq!((&replayed["frames"], &replayed["loop"]["passes"]), (&json!(2), &json!(3)));
    assert!(replayed["readbacks"].as_u64() > Some(0), "{replayed}");
}

#[test]
fn a_device_with_other_memory_alignments_and_queues_gives_the_same_results() {
    let mut lab = Lab::on_x();
    lab.record_replayable(&[&CUBE[..], &["--c", "4"]].concat()).exits(0);
    std::fs::rename(lab.path("out.frl"), lab.path("cube.frl")).unwrap();
    let pictures = lab.replayed("cube.frl");
    lab.record_replayable(&[&lab.engine_habits(), "5"]).exits(0);

    let layer = lab.explicit_layer("discrete");
    lab.set("VK_INSTANCE_LAYERS", &layer);
    lab.set("TRANSFER_FAMILY_FIRST", "1");
    assert_eq!(lab.replayed("cube.frl"), pictures);
    assert_eq!(lab.replay_cleanly("out.frl", &[])["readbacks"], 6);
    lab.framelight(&["replay", "out.frl"]).says("mapped uncached memory");
}

#[test]
fn a_replayable_recording_never_reads_uncached_memory() {
    let mut lab = Lab::new();
    let program = lab.workload("ranges_vk");
    let layer = lab.explicit_layer("discrete");
    lab.set("VK_INSTANCE_LAYERS", &layer);
    let alone = lab.run(&[&program, "2"]).exits(0).says("mapped uncached memory");
    let recorded = lab.record_replayable(&[&program, "2"]).exits(0).says("mapped cached memory");
    assert!(!recorded.err.contains("uncached"), "{}", recorded.err);
    assert_eq!(recorded.printed("checksum"), alone.printed("checksum"));
    lab.set("VK_INSTANCE_LAYERS", "");
    assert_eq!(lab.replay_cleanly("out.frl", &[])["readbacks"], 1);
}

/// The share of their channels in which two pictures differ by more than rounding does.
pub fn share_that_differs(first: &str, second: &str) -> f64 {
    let (first, second) = (read_png(first), read_png(second));
    assert_eq!(first.len(), second.len());
    first.iter().zip(&second).filter(|(first, second)| first.abs_diff(**second) > 4).count() as f64
        / first.len() as f64
}

#[test]
#[ignore = "needs Debian's Chromium"]
fn swiftshader_draws_the_same_or_names_what_it_lacks() {
    let mut lab = Lab::on_x();
    lab.record_replayable(&[&CUBE[..], &["--c", "4"]].concat()).exits(0);
    std::fs::rename(lab.path("out.frl"), lab.path("cube.frl")).unwrap();
    lab.replayed("cube.frl");
    lab.shown_while_recording(&["vkd3d-gears"], 2);

    lab.set("VK_ICD_FILENAMES", SWIFTSHADER);
    let replayed = lab.replay_cleanly("cube.frl", &["--screenshots", "other"]);
    assert!(replayed["renderer"].as_str().unwrap().starts_with("SwiftShader"));
    let share = share_that_differs(&lab.path("shots/frame-000003.png"), &lab.path("other/frame-000003.png"));
    assert!(share < 0.02, "{share}");
    lab.framelight(&["replay", "out.frl", "--screenshots", "refused"]).exits(2).says("geometryShader");
    assert_eq!(std::fs::read_dir(lab.path("refused")).unwrap().count(), 0);
}

#[test]
fn a_capture_that_mixes_apis_replays_the_one_that_drew() {
    let lab = Lab::new();
    lab.copy_vulkan_shaders();
    let program = lab.compile("vk_after_gl.c", &["-I", &lab.path(""), "-lvulkan", "-lEGL", "-lOpenGL"]);
    assert_eq!(lab.record_replayable(&[&program]).exits(0).err, "");
    let calls = lab.number("SELECT count(*) FROM calls WHERE name GLOB 'vk*'");
    assert_eq!(lab.replay_cleanly("out.frl", &[])["calls"], calls);
}

#[test]
fn a_profile_counts_each_ranges_pixels_and_experiments_name_its_limiter() {
    let lab = Lab::new();
    let ran = lab.record_replayable(&[&lab.workload("ranges_vk"), "4"]).exits(0);
    lab.framelight(&["trim", "out.frl", "--frames", "2", "-o", "cut.frl"]).exits(0);
    for file in ["cut.frl", "out.frl"] {
        lab.framelight(&["profile", "-o", "profile.frl", file]).exits(0);
        let sql = "SELECT DISTINCT 'range=' || path || ' ', ' samples=' || value FROM ranges JOIN range_metrics ON id = range_id
            WHERE kind = 'label' AND name = 'gpu.samples_passed'";
        let counted = lab.framelight(&["query", "profile.frl", sql, "--json"]).rows();
        let is_true = |row: &Value| {
            ran.out.lines().any(|line| {
                line.contains(row[0].as_str().unwrap()) && line.ends_with(row[1].as_str().unwrap())
            })
        };
        assert!(
            counted.as_array().is_some_and(|rows| rows.len() == 3 && rows.iter().all(is_true)),
            "{file}: {counted}\n{}",
            ran.out
        );
    }
    let text = lab.framelight(&["profile", "-o", "profile.frl", "--experiments", "out.frl"]).exits(0).out;
    let under_a = text.lines().skip_while(|line| !line.trim_start().starts_with("A ")).nth(1);
    assert!(under_a.is_some_and(|line| line.contains("↳ fragment: It takes")), "{text}");
}

/// Copies a capture with one byte of one call's inputs changed, and with checksums that are right.
fn write_edited(lab: &Lab, capture: &Capture, seed: u64) {
    let mix = |number: u64| (seed * 4 + number + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    let pid = capture.pids()[0];
    let file = std::fs::File::create(lab.path("edited.frl")).unwrap();
    let mut copier = Copier::new(capture, pid, capture.facts().recording.clone(), file).unwrap();
    for context in &capture.facts().contexts {
        copier.writer.fact(Fact::Context(context.clone()));
    }
    let blocks: Vec<_> = capture.replayed_blocks().collect();
    let commands: Vec<_> = blocks.iter().flat_map(|block| block.commands(capture.names())).collect();
    let is_run =
        |command: &&Command| !capture.names().function(command.function).unwrap().name.starts_with("vkGet");
    let chosen: Vec<_> = commands.iter().filter(is_run).collect();
    let chosen = chosen[mix(0) as usize % chosen.len()];
    for command in &commands {
        let mut inputs = command.row.inputs.to_vec();
        if std::ptr::eq(command, chosen) && !inputs.is_empty() {
            let place = mix(1) as usize % inputs.len();
            inputs[place] ^= 1 << (mix(2) % 3);
        }
        copier.copy(&Command { row: Row { inputs: &inputs, ..command.row }, ..*command });
    }
    copier.writer.finish().unwrap();
}

#[test]
fn an_edited_capture_gives_a_result_or_an_error_and_never_ends_the_command() {
    let lab = Lab::new();
    lab.record_replayable(&[&lab.engine_habits(), "1"]).exits(0);
    let call = lab.number("SELECT max(id) FROM calls WHERE name = 'vkCmdDispatch'").to_string();
    let capture = Capture::open(lab.path("out.frl").as_ref()).unwrap();
    let mut noticed = 0;
    for seed in 0..24 {
        write_edited(&lab, &capture, seed);
        let words: &[&str] =
            if seed % 2 == 0 { &["replay", "edited.frl"] } else { &["state", "edited.frl", "--call", &call] };
        let ran = lab.framelight(words);
        assert!(
            ran.status == Some(0) || ran.status == Some(2) && ran.err.contains("framelight: error: "),
            "{seed}: {}",
            ran.err
        );
        assert!(!ran.err.contains("panicked"), "{seed}: {}", ran.err);
        noticed += usize::from(ran.status == Some(2) || ran.err.contains("warning"));
    }
    assert!(noticed > 4, "{noticed}");
}

#[test]
#[ignore = "heavy: ./x test --all"]
fn piglit_on_zink_reads_back_the_same_when_its_vulkan_is_replayed() {
    let mut lab = Lab::on_x().on_zink();
    let mut compared = 0;
    for program in lab.piglit_programs() {
        let alone = lab.run(&[&program, "-auto"]);
        let recorded = lab.record_with(&["-q", "--replayable", "--only-vulkan"], &[&program, "-auto"]);
        assert_eq!(
            (recorded.status, recorded.out.lines().last()),
            (alone.status, alone.out.lines().last()),
            "{program}"
        );
        assert_eq!(lab.number("SELECT count(*) FROM calls WHERE name NOT GLOB 'vk*'"), 0);
        let replayed = lab.framelight(&["replay", "out.frl", "--backend", "headless", "--json"]);
        assert!(
            replayed.status == Some(0) && !replayed.err.contains("framelight: warning"),
            "{program}: {}",
            replayed.err
        );
        compared += usize::from(replayed.json()["readbacks"] != 0);
    }
    assert!(compared > 50, "only {compared} programs read anything back");
}
