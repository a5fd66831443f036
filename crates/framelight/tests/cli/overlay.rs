//! `--hud` and `--live`.

use crate::support::{Lab, Ran, signal, wait_until};
use rustix::process::Signal;
use serde_json::json;
use std::process::Stdio;

/// Records until the overlay is on the screen, and then has `stop` end the program.
fn until_shown(lab: &Lab, program: &[&str], stop: impl FnOnce(u32)) -> Ran {
    let finder = lab.compile("find_overlay.c", &["-lX11"]);
    let recorder = lab
        .recorder_with(&["--hud", "--show", "draws per frame"], program)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("the overlay shows", || lab.run(&[&finder]).status == Some(0));
    stop(recorder.id());
    recorder.wait_with_output().unwrap().into()
}

#[test]
fn the_overlay_leaves_gl_as_it_was_and_stays_out_of_the_capture() {
    for version in ["4.5COMPAT", "2.1"] {
        let mut lab = Lab::on_x();
        lab.set("MESA_GL_VERSION_OVERRIDE", version);
        let program = lab.compile("awkward_state.c", &["-lGL", "-lX11"]);
        until_shown(&lab, &[&program], |_| std::fs::write(lab.path("stop"), "").unwrap()).exits(0);
        let sql = "SELECT DISTINCT name FROM calls WHERE frame > 0 ORDER BY 1";
        assert_eq!(
            lab.rows(sql),
            json!([
                ["glBindTexture"],
                ["glGetError"],
                ["glGetFloatv"],
                ["glGetTexLevelParameteriv"],
                ["glXSwapBuffers"]
            ])
        );
    }
}

#[test]
fn the_overlay_shows_on_es_and_on_vulkan_with_no_complaint_from_validation() {
    for program in ["es2gears_x11", "vkcube"] {
        let mut lab = Lab::on_x();
        lab.set("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation");
        let ran = until_shown(&lab, &["stdbuf", "-oL", program], |recorder| signal(recorder, Signal::TERM));
        assert!(!ran.out.contains("VUID") && !ran.err.contains("VUID"), "{}", ran.out);
        assert_eq!(lab.number("SELECT count(*) FROM calls WHERE name IN ('vkCmdCopyBufferToImage', 'glBlitFramebuffer') AND frame > 0"), 0);
    }
}

/// Runs `vk_window` until it finds the overlay in its own image.
fn vulkan_window(lab: &Lab, kind: &str) -> Ran {
    lab.copy_vulkan_shaders();
    let program = lab.compile("vk_window.c", &["-I", &lab.path(""), "-lvulkan", "-lX11"]);
    lab.record_with(&["--hud"], &[&program, kind]).exits(0)
}

#[test]
fn the_overlay_leaves_an_imageless_framebuffer_valid() {
    let mut lab = Lab::on_x();
    lab.set("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation");
    let ran = vulkan_window(&lab, "plain");
    assert!(!ran.out.contains("VUID"), "{}", ran.out);
    assert_eq!(["left", "bottom", "brightest"].map(|key| ran.printed(key)), ["0", "700", "255"]);
}

#[test]
fn the_overlay_follows_the_swapchains_colour_space_and_rotation_and_leaves_a_shared_image_alone() {
    let mut lab = Lab::on_x();
    let layer = lab.explicit_layer("display");
    lab.set("VK_INSTANCE_LAYERS", &layer);
    // White is 58% of the range of PQ, and not its 10,000 nits.
    assert_eq!(vulkan_window(&lab, "hdr").printed("brightest"), "148");

    let rotated = vulkan_window(&lab, "rotated");
    let [left, top, right, bottom] =
        ["left", "top", "right", "bottom"].map(|key| rotated.printed(key).parse::<u32>().unwrap());
    assert!((left, top) == (0, 0) && bottom > right, "{}", rotated.out);
    // The compositor must not be told that only the program's own pixel has changed.
    assert_eq!(rotated.printed("changed"), "all");

    assert_eq!(vulkan_window(&lab, "shared").out, "changed=1\n".repeat(5));
}

#[test]
fn the_live_line_names_the_last_slow_frames_cause_and_hidden_surfaces_keep_their_pixels() {
    let lab = Lab::new();
    let program = lab.workload("hitches");
    let ran =
        lab.record_with(&["-q", "--live", "--hud", "--show", "draws per frame"], &[&program, "1"]).exits(0);
    assert_eq!(ran.printed("checksum"), lab.run(&[&program, "1"]).printed("checksum"));
    let last =
        lab.rows("SELECT cause, frame FROM frames WHERE slow AND NOT startup ORDER BY frame DESC LIMIT 1");
    ran.says(" fps ")
        .says("draws/frame")
        .says(&format!("slow: {}", last[0][0].as_str().unwrap()))
        .says(&format!("(frame {})", last[0][1]));
}
