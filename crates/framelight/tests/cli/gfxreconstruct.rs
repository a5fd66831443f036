//! The structures of real programs, beside what gfxreconstruct makes of the same run.
//!
//! Its layer lies below the probe, so it sees each of the program's calls and some of the probe's. It numbers
//! handles where we keep their addresses, gives masks as numbers, and leaves out what it does not know.

use crate::compute::wheel;
use crate::support::{Lab, repository};
use serde_json::Value;
use std::collections::{HashMap, VecDeque};

/// The layer above it adds extensions to these, and may add to their chains.
const CHANGED_BY_PROBE: [&str; 2] = ["vkCreateInstance", "vkCreateDevice"];
const FEEDBACK: &str = "VK_STRUCTURE_TYPE_PIPELINE_CREATION_FEEDBACK_CREATE_INFO";

/// The program is stopped after some frames. The peer's layer is copied, so that it is found under another `/usr` too.
pub fn capture_too(lab: &mut Lab) {
    const LIBRARY: &str = "libVkLayer_gfxreconstruct.so";
    let manifest =
        std::fs::read_to_string("/usr/share/vulkan/explicit_layer.d/VkLayer_gfxreconstruct.json").unwrap();
    lab.write(
        ".local/share/vulkan/explicit_layer.d/peer.json",
        manifest.replace(LIBRARY, &lab.path(LIBRARY)),
    );
    for library in [LIBRARY, "liblz4.so.1"] {
        std::fs::copy(format!("/usr/lib/{}-linux-gnu/{library}", std::env::consts::ARCH), lab.path(library))
            .unwrap();
    }
    lab.set("LD_LIBRARY_PATH", &lab.path(""));
    let stopper = lab.explicit_layer("stopper");
    lab.set("VK_INSTANCE_LAYERS", &format!("{stopper}:VK_LAYER_LUNARG_gfxreconstruct"));
    lab.set("FRAMES", "40");
    lab.set("GFXRECON_CAPTURE_FILE", &lab.path("peer.gfxr"));
    lab.set("GFXRECON_CAPTURE_FILE_TIMESTAMP", "false");
    lab.set("GFXRECON_CAPTURE_FILE_FLUSH", "true");
    lab.set("GFXRECON_LOG_LEVEL", "fatal");
}

/// The constants of the system's header, which is as old as the peer, with the older names of enums.
fn header_constants() -> HashMap<String, u64> {
    let header = std::fs::read_to_string("/usr/include/vulkan/vulkan_core.h").unwrap();
    let mut constants = HashMap::new();
    for line in header.lines() {
        let Some((left, right)) = line.trim_end_matches([',', ';']).split_once(" = ") else { continue };
        let value = match right.trim_end_matches("ULL").strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex, 16).ok(),
            None => right.parse::<i32>().ok().map(|value| value.cast_unsigned().into()),
        };
        if let Some(value) = value.or_else(|| constants.get(right).copied()) {
            constants.insert(left.rsplit(' ').next().unwrap().to_owned(), value);
        }
    }
    constants
}

struct Judge {
    constants: HashMap<String, u64>,
    /// The address of each of the peer's numbers.
    handles: HashMap<u64, String>,
    values: usize,
}

impl Judge {
    /// The value of an enum or a mask, or of a plain number.
    fn number(&self, value: &Value) -> Option<u64> {
        let Some(names) = value.as_str() else { return value.as_u64().or(value.as_bool().map(u64::from)) };
        let mut all = 0;
        for name in names.split('|').map(str::trim) {
            let unnamed = name.strip_prefix("0x").and_then(|hex| u64::from_str_radix(hex, 16).ok());
            all |= unnamed.or_else(|| self.constants.get(name).copied())?;
        }
        Some(all)
    }

    /// Returns the path of the first difference.
    fn compare(&mut self, ours: &Value, theirs: &Value) -> Result<(), String> {
        let is_same = match (ours, theirs) {
            // The probe asks for feedback in its own copy of a pipeline's chain.
            (_, Value::Object(link))
                if ours["sType"] != FEEDBACK && link.get("sType").is_some_and(|own| own == FEEDBACK) =>
            {
                return self.compare(ours, &link["pNext"]);
            }
            (Value::Object(data), _) if data.contains_key("bytes") => return Ok(()),
            (Value::Object(members), Value::Object(known)) => {
                for (name, own) in members {
                    // It gives null for a sample mask, whose length is a formula that it cannot work out.
                    if let Some(other) = known.get(name).filter(|_| name != "pSampleMask") {
                        self.compare(own, other).map_err(|path| format!(".{name}{path}"))?;
                    }
                }
                return Ok(());
            }
            (Value::Array(items), Value::Array(known)) if items.len() == known.len() => {
                for (index, (own, other)) in items.iter().zip(known).enumerate() {
                    self.compare(own, other).map_err(|path| format!("[{index}]{path}"))?;
                }
                return Ok(());
            }
            // It joins the bytes of a UUID with hyphens.
            (Value::Array(bytes), Value::String(joined)) => {
                bytes.iter().map(Value::to_string).eq(joined.split('-'))
            }
            (Value::Array(items), Value::Null) => items.is_empty(),
            (Value::Null, _) => {
                theirs.is_null() || theirs == "VK_NULL_HANDLE" || theirs == 0 || theirs == "0x0"
            }
            // The peer follows some pointers that are ignored, and gives the addresses of others in its own memory.
            (Value::String(address), Value::Null | Value::String(_) | Value::Array(_) | Value::Object(_))
                if address.starts_with("0x") =>
            {
                return Ok(());
            }
            (Value::String(address), Value::Number(id)) if address.starts_with("0x") => {
                self.number(ours) == id.as_u64()
                    || self.handles.entry(id.as_u64().unwrap()).or_insert_with(|| address.clone()) == address
            }
            (Value::Number(own), Value::Number(other)) if own.is_f64() || other.is_f64() => {
                let own = own.as_f64().unwrap();
                // It prints six decimals.
                (own - other.as_f64().unwrap()).abs() <= 1e-6 + own.abs() * 1e-6
            }
            _ if ours == theirs => true,
            // A name that is newer than the peer cannot be compared.
            (Value::String(name), _) if name.starts_with("VK_") && self.number(ours).is_none() => {
                return Ok(());
            }
            _ => self.number(ours).is_some() && self.number(ours) == self.number(theirs),
        };
        self.values += 1;
        if is_same { Ok(()) } else { Err(format!(": {ours} here, and {theirs} there")) }
    }
}

/// The arguments of each function's calls, in order.
fn peers_calls(lab: &Lab) -> HashMap<String, VecDeque<Value>> {
    lab.run(&["gfxrecon-convert", "--output", "peer.jsonl", "peer.gfxr"]);
    let lines = std::fs::read(lab.path("peer.jsonl")).unwrap();
    let mut calls: HashMap<_, VecDeque<_>> = HashMap::new();
    for line in String::from_utf8_lossy(&lines).lines() {
        // It prints floats that are not numbers as C does, which is no JSON.
        let line = line.replace("-nan", "\"NaN\"").replace("nan,", "\"NaN\",").replace("nan]", "\"NaN\"]");
        let Ok(mut entry) = serde_json::from_str::<Value>(&line) else { continue };
        if let Some(name) = entry["vkFunc"]["name"].as_str().map(str::to_owned) {
            calls.entry(name).or_default().push_back(entry["vkFunc"]["args"].take());
        }
    }
    calls
}

/// Returns how many values agree. Each of our calls must be among the peer's, which may have more.
pub fn assert_structures_agree(lab: &Lab) -> usize {
    /// The calls of several threads may be in another order there.
    const LOOKAHEAD: usize = 64;
    let mut theirs = peers_calls(lab);
    let mut judge = Judge { constants: header_constants(), handles: HashMap::new(), values: 0 };
    let ours =
        lab.rows("SELECT id, name, structs FROM calls WHERE structs IS NOT NULL AND dur_ns IS NOT NULL");
    let mut differences = Vec::new();
    for row in ours.as_array().unwrap() {
        let name = row[1].as_str().unwrap();
        let Some(candidates) = theirs.get_mut(name).filter(|_| !CHANGED_BY_PROBE.contains(&name)) else {
            continue;
        };
        let own = serde_json::from_str(row[2].as_str().unwrap()).unwrap();
        let mut first_difference = None;
        let place = candidates.iter().take(LOOKAHEAD).position(|other| {
            let mut trial = Judge {
                constants: std::mem::take(&mut judge.constants),
                handles: judge.handles.clone(),
                values: 0,
            };
            let outcome = trial.compare(&own, other);
            judge.constants = trial.constants;
            if let Err(path) = outcome {
                first_difference.get_or_insert(path);
                return false;
            }
            judge.handles = trial.handles;
            judge.values += trial.values;
            true
        });
        match (place, first_difference) {
            (Some(place), _) => _ = candidates.remove(place),
            (None, Some(path)) => differences.push(format!("call {}, {name}{path}", row[0])),
            // The program was stopped before the peer wrote it.
            (None, None) => {}
        }
    }
    assert!(
        differences.is_empty(),
        "{} differ: {:#?}",
        differences.len(),
        &differences[..differences.len().min(12)]
    );
    judge.values
}

#[test]
fn the_structures_of_vkcube_and_direct3d_12_agree_with_gfxreconstruct() {
    let mut lab = Lab::on_x();
    capture_too(&mut lab);
    for program in ["vkcube", "vkd3d-gears"] {
        lab.record_with(&["-q", "--gpu", "off"], &[program]).exits(143);
        let values = assert_structures_agree(&lab);
        assert!(values > 1000, "{program:?}: {values}");
    }
}

/// On a current Mesa, wgpu uses features that make the peer crash.
#[test]
#[ignore = "needs several Python packages"]
fn the_structures_of_wgpu_agree_with_gfxreconstruct() {
    let mut lab = Lab::on_x();
    capture_too(&mut lab);
    let packages = [
        "wgpu==0.33.0",
        "rendercanvas==3.1.2",
        "glfw==2.11.1",
        "cffi==2.1.1",
        "pycparser==3.12",
        "numpy==2.4.6",
    ];
    lab.set("PYTHONPATH", &packages.map(wheel).join(":"));
    let script = repository("crates/framelight/tests/programs/current_vulkan/wgpu_triangle.py");
    lab.record_with(&["-q", "--gpu", "off"], &["python3", script.to_str().unwrap()]);
    let values = assert_structures_agree(&lab);
    assert!(values > 1000, "{values}");
}
