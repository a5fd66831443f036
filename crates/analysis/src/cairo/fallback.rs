//! Finds the draw that made cairo fall back to software.
//!
//! cairo does not say why it fell back. The probe sees only that pixman ran, and what each draw painted with.
//! So each draw that its back end may not support is kept as a *suspect*, with the likely reason.
//!
//! On X, pixman runs inside the guilty draw itself. A PDF, PostScript or SVG page is rasterised only when it
//! ends, so there the likeliest of the page's suspects is blamed.

use crate::calls::with_call;
use crate::findings::{Finding, kind};
use crate::units::{counted, duration, number};
use framelight_api::Group;
use framelight_api::cairo::{self, Paint};
use framelight_capture::{CallId, Capture, ThreadId};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

const MOST_SUSPECTS: usize = 1000;

/// Why a draw may have caused a fallback. The most certain reasons come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    Mesh,
    Operator(u32),
    Size(u32),
    Format(u32),
    Translucency,
    Unknown,
}

impl Reason {
    /// `None` if a page of this back end takes the draw as it is.
    fn of(backend: &str, Paint { operator, pattern, is_translucent, image }: Paint) -> Option<Self> {
        if pattern == cairo::MESH && !matches!(backend, "pdf" | "ps") {
            return Some(Self::Mesh);
        }
        let is_page = matches!(backend, "pdf" | "ps" | "svg");
        let supports_operator = match (backend, operator) {
            (_, cairo::OVER) | ("ps" | "xlib" | "xcb", cairo::SOURCE) => true,
            ("pdf", cairo::SOURCE) => !is_translucent,
            ("pdf", _) => operator >= cairo::MULTIPLY,
            _ => !is_page && operator < cairo::MULTIPLY,
        };
        if !supports_operator {
            return Some(Self::Operator(operator));
        }
        if is_page {
            return (backend == "ps" && is_translucent).then_some(Self::Translucency);
        }
        Some(match image {
            Some((_, side)) if side >= cairo::LONGEST_SIDE => Self::Size(side),
            Some((format, _)) if format > cairo::A1 => Self::Format(format),
            _ => Self::Unknown,
        })
    }

    /// The reason as it follows "because", and the advice.
    fn words(self) -> (String, &'static str) {
        match self {
            Self::Mesh => (
                "it paints with a mesh pattern".into(),
                "Use a linear or a radial gradient, or paint the mesh once into an image and keep that.",
            ),
            Self::Operator(operator) => (
                format!("its operator is {}", cairo::short_name(Group::CairoOperator, operator)),
                "Use OVER, or work the result out beforehand.",
            ),
            Self::Size(side) => {
                (format!("its source's size is too large, at {side} pixels"), "Cut the source into tiles.")
            }
            Self::Format(format) => (
                format!("its source's format is {}", cairo::short_name(Group::CairoFormat, format)),
                "Keep the source as ARGB32 or RGB24, in a surface that is similar to the target.",
            ),
            Self::Translucency => (
                "it is translucent (alpha under 1) over earlier drawing".into(),
                "Use opaque colours, or write PDF.",
            ),
            Self::Unknown => (
                "the back end could not do it, or had to convert its source".into(),
                "Keep sources in surfaces that are similar to the target. On X, check that the server has \
                 XRender.",
            ),
        }
    }
}

#[derive(Clone)]
struct Suspect {
    reason: Reason,
    call: CallId,
    caller: Option<String>,
}

#[derive(Default)]
struct Tally {
    count: u64,
    ns: u64,
    pixels: u64,
    calls: Vec<CallId>,
    /// The first call in which pixman ran.
    rasterised_in: CallId,
}

/// Fallbacks that agree in all of this make one finding.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    pid: u32,
    backend: String,
    reason: Reason,
    caller: Option<String>,
}

/// What pixman did in one fallback.
pub struct Rasterised {
    pub call: CallId,
    pub ns: u64,
    pub pixels: u64,
}

#[derive(Default)]
pub struct Fallbacks {
    /// The suspects since the last page ended, by process and surface.
    suspects: FxHashMap<(u32, u64), Vec<Suspect>>,
    /// For each thread that is ending a page: the surface, and the page's suspects.
    ending_pages: FxHashMap<ThreadId, (u64, Vec<Suspect>)>,
    /// The surface of each thread's latest suspect.
    suspect_surfaces: FxHashMap<ThreadId, u64>,
    /// The latest place in the program from which each thread called.
    callers: FxHashMap<ThreadId, String>,
    tallies: BTreeMap<Key, Tally>,
}

impl Fallbacks {
    pub fn forget(&mut self, pid: u32, surface: u64) {
        self.suspects.remove(&(pid, surface));
    }

    pub fn end_page(&mut self, thread: ThreadId, surface: u64) {
        let suspects = self.suspects.remove(&(thread.pid, surface)).unwrap_or_default();
        self.ending_pages.insert(thread, (surface, suspects));
    }

    pub fn add_paint(&mut self, thread: ThreadId, surface: u64, backend: &str, call: CallId, paint: Paint) {
        let suspects = self.suspects.entry((thread.pid, surface)).or_default();
        self.ending_pages.remove(&thread);
        let Some(reason) = Reason::of(backend, paint) else { return };
        if suspects.len() < MOST_SUSPECTS || suspects.iter().all(|known| known.reason > reason) {
            suspects.push(Suspect { reason, call, caller: None });
            self.suspect_surfaces.insert(thread, surface);
        }
    }

    pub fn add_caller(&mut self, thread: ThreadId, call: CallId, caller: &str) {
        if let Some(&surface) = self.suspect_surfaces.get(&thread)
            && let Some(suspects) = self.suspects.get_mut(&(thread.pid, surface))
            && let Some(latest) = suspects.last_mut()
            && latest.call == call
        {
            latest.caller = Some(caller.into());
        }
        self.callers.insert(thread, caller.into());
    }

    pub fn add(
        &mut self,
        thread: ThreadId,
        surface: u64,
        backend: &str,
        Rasterised { call, ns, pixels }: Rasterised,
    ) {
        let mut suspects = match self.ending_pages.remove(&thread) {
            Some((ended, suspects)) if ended == surface => suspects,
            _ => self.suspects.remove(&(thread.pid, surface)).unwrap_or_default(),
        };
        suspects.sort_by_key(|suspect| suspect.reason);
        let guilty = match suspects.first() {
            // Of several translucent draws, a later one more likely covers something.
            Some(first) if first.reason == Reason::Translucency => suspects[suspects.len() - 1].clone(),
            Some(first) => first.clone(),
            None => Suspect { reason: Reason::Unknown, call, caller: self.callers.remove(&thread) },
        };
        let key =
            Key { pid: thread.pid, backend: backend.into(), reason: guilty.reason, caller: guilty.caller };
        let tally =
            self.tallies.entry(key).or_insert_with(|| Tally { rasterised_in: call, ..Tally::default() });
        tally.count += 1;
        tally.ns = tally.ns.saturating_add(ns);
        tally.pixels = tally.pixels.saturating_add(pixels);
        tally.calls.push(guilty.call);
        tally.calls.extend(suspects.iter().map(|suspect| suspect.call).filter(|&other| other != guilty.call));
        tally.calls.truncate(MOST_SUSPECTS);
    }

    /// The costliest first.
    pub fn findings(self, capture: &Capture) -> Vec<Finding> {
        let mut findings: Vec<_> =
            self.tallies.into_iter().map(|(key, tally)| finding(capture, key, tally)).collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.cost_ns));
        findings
    }
}

fn finding(capture: &Capture, key: Key, tally: Tally) -> Finding {
    let Key { pid, backend, reason, caller } = key;
    let Tally { count, ns, pixels, calls, rasterised_in } = tally;
    let name_and_frame =
        |id| with_call(capture, id, |call| (call.signature.name.clone(), call.frame())).unwrap_or_default();
    let call = calls[0];
    let (name, frame) = name_and_frame(call);
    let (why, advice) = reason.words();
    let mut message = format!(
        "{name} (call {call}) made the {backend} back end fall back to software, likely because {why}. \
         pixman spent {} on {} pixels, in {}.",
        duration(ns),
        number(pixels),
        counted(count, "fallback")
    );
    if rasterised_in != call {
        let (later_name, _) = name_and_frame(rasterised_in);
        message += &format!(" That came in call {rasterised_in}, {later_name}.");
    }
    let finding = Finding {
        pid: Some(pid),
        frame,
        call: Some(call),
        count,
        calls,
        cost_ns: Some(ns),
        ..Finding::warning(kind::SOFTWARE_FALLBACK, name, message, advice)
    };
    finding.called_from(caller)
}
