//! Other Vulkan layers in the program, such as overlays and frame limiters.

use crate::support::Lab;
use serde_json::{Value, json};

const CUBE: [&str; 7] = ["vkcube", "--c", "40", "--width", "64", "--height", "64"];
const COUNTS: &str =
    "SELECT name, count FROM functions WHERE name NOT GLOB 'vk*PhysicalDevice*' ORDER BY name";

impl Lab {
    /// Builds a layer of `tests/programs/layers`, and puts its manifest in that folder of the user's layers.
    fn install_layer(&self, file: &str, folder: &str) -> String {
        std::fs::create_dir_all(self.path("layers")).unwrap();
        let library = self.compile(&format!("layers/{file}.c"), &["-shared", "-fPIC", "-Wl,-Bsymbolic"]);
        let name = format!("VK_LAYER_TEST_{file}");
        let layer = json!({
            "name": name, "type": "GLOBAL", "library_path": library, "api_version": "1.4.0",
            "implementation_version": "1", "description": "", "disable_environment": { "NO_TEST_LAYER": "1" },
        });
        let manifest = json!({ "file_format_version": "1.0.0", "layer": layer });
        self.write(&format!(".local/share/vulkan/{folder}/{file}.json"), manifest.to_string());
        name
    }

    /// Returns the name by which to enable it.
    pub fn explicit_layer(&self, file: &str) -> String {
        self.install_layer(file, "explicit_layer.d")
    }

    /// Returns its name. Every Vulkan program in the lab then loads it.
    pub fn implicit_layer(&self, file: &str) -> String {
        self.install_layer(file, "implicit_layer.d")
    }
}

fn layer_findings(report: &Value) -> Vec<&Value> {
    report["findings"].as_array().unwrap().iter().filter(|finding| finding["kind"] == "other-layer").collect()
}

#[test]
fn an_implicit_layers_calls_are_not_the_programs_and_its_sleep_is_its_frame_limiter() {
    let lab = Lab::on_x();
    lab.record(&CUBE).exits(0);
    let alone = lab.rows(COUNTS);
    assert_eq!(lab.report()["capture"]["layers"], json!([]));
    std::fs::rename(lab.path("out.frl"), lab.path("alone.frl")).unwrap();

    let layer = lab.implicit_layer("limiter");
    lab.record(&CUBE)
        .exits(0)
        .says("a frame limiter in the Vulkan layer VK_LAYER_TEST_limiter sets the pace");
    assert_eq!(lab.rows(COUNTS), alone);
    let report = lab.report();
    assert_eq!(report["capture"]["layers"], json!([layer]));
    assert_eq!(report["typical_frame"]["limiter"], "frame-limiter");
    assert!(
        layer_findings(&report)[0]["message"].as_str().unwrap().contains("It slept there for"),
        "{report}"
    );
    let sleepers = "SELECT DISTINCT object FROM waits WHERE kind = 'sleep' AND in_call AND object NOT NULL";
    assert_eq!(lab.rows(sleepers), json!([[lab.path("layers/limiter")]]));
    assert!(lab.framelight(&["diff", "alone.frl", "out.frl", "--json"]).out.contains(&layer));
}

#[test]
fn mangohuds_draws_are_not_the_programs() {
    let mut lab = Lab::on_x();
    lab.record(&CUBE).exits(0);
    let alone = lab.rows(COUNTS);
    lab.set("MANGOHUD", "1");
    lab.record(&CUBE).exits(0);
    assert_eq!(lab.rows(COUNTS), alone);
    let report = lab.report();
    let subjects: Vec<_> =
        layer_findings(&report).iter().map(|finding| finding["subject"].to_string()).collect();
    assert!(subjects.len() == 1 && subjects[0].contains("VK_LAYER_MANGOHUD_overlay"), "{subjects:?}");
}

#[test]
fn the_probe_is_loaded_however_the_user_has_set_up_the_loader() {
    for (variable, value) in [
        ("VK_LOADER_LAYERS_DISABLE", "~implicit~"),
        ("VK_LOADER_LAYERS_ENABLE", "*validation"),
        ("VK_IMPLICIT_LAYER_PATH", "/nowhere"),
        ("XDG_CONFIG_DIRS", "/nowhere"),
    ] {
        let mut lab = Lab::new();
        lab.set(variable, value);
        lab.record(&[&lab.workload("ranges_vk"), "1"]).exits(0);
        assert_eq!(lab.number("SELECT count(*) FROM calls WHERE name = 'vkCmdDraw'"), 3, "{variable}");
        let layers = if value == "*validation" { json!(["VK_LAYER_KHRONOS_validation"]) } else { json!([]) };
        assert_eq!(lab.report()["capture"]["layers"], layers);
    }
}
