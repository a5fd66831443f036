//! Which of a cairo capture's surfaces stand for its output, and so take the back end under test.

use framelight_capture::Capture;
use std::collections::{HashMap, HashSet};

/// Numbers among a process's described surfaces, in order. They are those that are not images or, if it
/// has only images, those that it draws on.
pub fn cairo_targets(capture: &Capture, pid: u32) -> HashSet<usize> {
    let names = capture.names();
    let mut described = 0;
    let mut images = HashMap::new();
    let mut drawn = HashSet::new();
    let mut others = HashSet::new();
    for block in capture.blocks() {
        for command in block.commands(names).filter(|command| command.thread.pid == pid) {
            let Some(signature) = names.function(command.function) else { continue };
            let word = |position| command.row.scalar(signature, position).map_or(0, |number| number.word());
            match signature.name.as_str() {
                "flCairoSurface" => {
                    if word(1) == 0 {
                        images.insert(word(0), described);
                    } else {
                        others.insert(described);
                    }
                    described += 1;
                }
                "flCairoEnd" => {
                    images.remove(&word(0));
                }
                "cairo_create" => {
                    if let Some(&image) = images.get(&word(0)) {
                        drawn.insert(image);
                    }
                }
                _ => {}
            }
        }
    }
    if others.is_empty() { drawn } else { others }
}
