//! What a checking probe said of a call.

use super::tallies::{Case, Site, Tallies};
use framelight_api::{Group, gl};
use framelight_capture::{CallId, Observation, Remark};

pub fn error_name(code: u64) -> String {
    Group::Gl.name_of(code as u32).map_or_else(|| format!("{code:#x}"), Into::into)
}

/// The numbers of a driver's message.
pub struct Message {
    pub source: &'static str,
    pub kind: &'static str,
    /// From 0 for the highest to 3 for a mere notification.
    pub severity: usize,
    pub id: u64,
}

impl Message {
    pub fn new(source: u32, kind: u32, severity: u32, id: u32) -> Self {
        const SOURCES: [&str; 5] = ["API", "window system", "shader compiler", "third party", "application"];
        const KINDS: [&str; 5] =
            ["error", "deprecated behavior", "undefined behavior", "portability", "performance"];

        let name = |names: [&'static str; 5], value: u32, first| {
            *names.get(value.wrapping_sub(first) as usize).unwrap_or(&"other")
        };
        Self {
            source: name(SOURCES, source, gl::DEBUG_SOURCE_API),
            kind: name(KINDS, kind, gl::DEBUG_TYPE_ERROR),
            severity: severity.wrapping_sub(gl::DEBUG_SEVERITY_HIGH).min(3) as usize,
            id: id.into(),
        }
    }
}

pub(super) fn tally(
    remark: &Remark,
    pid: u32,
    site: Option<Site>,
    explanation: &mut Option<(CallId, String)>,
    tallies: &mut Tallies,
) {
    let text = remark.text.trim_end();
    match (remark.observation(), site) {
        (Observation::Message { source, kind, severity, id }, _) => {
            match (Message::new(source, kind, severity, id), site) {
                (Message { source: "API", kind: "error", .. }, Some(site)) => {
                    *explanation = Some((site.call, text.into()))
                }
                (Message { kind, severity, id, .. }, _) => {
                    let case = Case::Message { is_minor: severity >= 2, kind, id };
                    match site {
                        Some(site) => {
                            tallies.add(case, site, || text.into());
                        }
                        None => tallies.entry(pid, case, || text.into()).count += 1,
                    }
                }
            }
        }
        (Observation::Error { code }, Some(site)) => {
            // The driver refused it before it read anything.
            tallies.retract(Case::Overrun { function: site.function, is_skipped: false }, site);
            let words = explanation.take().filter(|(call, _)| *call == site.call);
            tallies.add(Case::Error(site.function, code), site, || {
                words.map(|(_, words)| words).unwrap_or_default()
            });
        }
        (Observation::Caller { .. }, Some(site)) => tallies.add_caller(site.call, text),
        (Observation::Overrun { was_skipped }, Some(site)) => {
            tallies.add(Case::Overrun { function: site.function, is_skipped: was_skipped }, site, || {
                text.into()
            });
        }
        (Observation::IncompleteTexture { texture, unit }, Some(site)) => {
            tallies
                .add(Case::IncompleteTexture, site, || format!("texture {texture} on unit {unit}: {text}"));
        }
        (Observation::IncompleteFramebuffer { framebuffer, status }, Some(site)) => {
            tallies.add(Case::IncompleteFramebuffer, site, || {
                format!("framebuffer {framebuffer}: {}", error_name(status.into()))
            });
        }
        _ => {}
    }
}
