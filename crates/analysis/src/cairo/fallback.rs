//! Finds the draw behind each fallback. On X that is the call itself. A page is rasterised when it ends,
//! so there it is the likeliest of the page's draws.

use crate::calls::with_call;
use crate::findings::{Finding, kind};
use crate::units::{counted, duration, number};
use framelight_api::Group;
use framelight_api::cairo::{self, Paint};
use framelight_capture::{Capture, ThreadId};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

const MOST_SUSPECTS: usize = 1000;

/// The surest first.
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
    /// `None` if a page of this back end takes it as it is.
    fn of(backend: &str, Paint { operator, pattern, is_translucent, image }: Paint) -> Option<Self> {
        let is_page = matches!(backend, "pdf" | "ps" | "svg");
        let takes_operator = match (backend, operator) {
            (_, cairo::OVER) | ("ps" | "xlib" | "xcb", cairo::SOURCE) => true,
            ("pdf", cairo::SOURCE) => !is_translucent,
            ("pdf", _) => operator >= cairo::MULTIPLY,
            _ => !is_page && operator < cairo::MULTIPLY,
        };
        Some(match image {
            _ if pattern == cairo::MESH && !matches!(backend, "pdf" | "ps") => Self::Mesh,
            _ if !takes_operator => Self::Operator(operator),
            _ if is_page => (backend == "ps" && is_translucent).then_some(Self::Translucency)?,
            Some((_, side)) if side >= cairo::LONGEST_SIDE => Self::Size(side),
            Some((format, _)) if format > cairo::A1 => Self::Format(format),
            _ => Self::Unknown,
        })
    }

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
                "Keep sources in surfaces that are similar to the target. On X, check that the server has XRender.",
            ),
        }
    }
}

#[derive(Clone)]
struct Suspect {
    reason: Reason,
    call: u64,
    caller: Option<String>,
}

#[derive(Default)]
struct Tally {
    count: u64,
    ns: u64,
    pixels: u64,
    calls: Vec<u64>,
    /// The first call in which pixman ran.
    rasterised_in: u64,
}

#[derive(Default)]
pub struct Fallbacks {
    /// By process and surface, since its last page.
    suspects: FxHashMap<(u32, u64), Vec<Suspect>>,
    /// By thread: those of the page that its call is ending, the surface of its last suspect, and its last caller.
    ending: FxHashMap<ThreadId, (u64, Vec<Suspect>)>,
    suspected: FxHashMap<ThreadId, u64>,
    callers: FxHashMap<ThreadId, String>,
    tallies: BTreeMap<(u32, String, Reason, Option<String>), Tally>,
}

impl Fallbacks {
    pub fn forget(&mut self, pid: u32, surface: u64) {
        self.suspects.remove(&(pid, surface));
    }

    pub fn end_page(&mut self, thread: ThreadId, surface: u64) {
        self.ending
            .insert(thread, (surface, self.suspects.remove(&(thread.pid, surface)).unwrap_or_default()));
    }

    pub fn add_paint(&mut self, thread: ThreadId, surface: u64, backend: &str, call: u64, paint: Paint) {
        let suspects = self.suspects.entry((thread.pid, surface)).or_default();
        self.ending.remove(&thread);
        if let Some(reason) = Reason::of(backend, paint).filter(|&reason| {
            suspects.len() < MOST_SUSPECTS || suspects.iter().all(|known| known.reason > reason)
        }) {
            suspects.push(Suspect { reason, call, caller: None });
            self.suspected.insert(thread, surface);
        }
    }

    pub fn add_caller(&mut self, thread: ThreadId, call: u64, caller: &str) {
        let last = self
            .suspected
            .get(&thread)
            .and_then(|&surface| self.suspects.get_mut(&(thread.pid, surface))?.last_mut());
        last.filter(|suspect| suspect.call == call)
            .into_iter()
            .for_each(|suspect| suspect.caller = Some(caller.into()));
        self.callers.insert(thread, caller.into());
    }

    pub fn add(&mut self, thread: ThreadId, surface: u64, backend: &str, call: u64, [ns, pixels]: [u64; 2]) {
        let of_page =
            self.ending.remove(&thread).filter(|(ended, _)| *ended == surface).map(|(_, suspects)| suspects);
        let mut suspects =
            of_page.or_else(|| self.suspects.remove(&(thread.pid, surface))).unwrap_or_default();
        suspects.sort_by_key(|suspect| suspect.reason);
        // Of several translucent draws, a later one more likely covers something.
        let guilty = suspects
            .first()
            .map(
                |first| {
                    if first.reason == Reason::Translucency { &suspects[suspects.len() - 1] } else { first }
                },
            )
            .cloned();
        let guilty = guilty.unwrap_or_else(|| Suspect {
            reason: Reason::Unknown,
            call,
            caller: self.callers.remove(&thread),
        });
        let key = (thread.pid, backend.into(), guilty.reason, guilty.caller);
        let tally =
            self.tallies.entry(key).or_insert_with(|| Tally { rasterised_in: call, ..Tally::default() });
        (tally.count, tally.ns, tally.pixels) =
            (tally.count + 1, tally.ns.saturating_add(ns), tally.pixels.saturating_add(pixels));
        let others = suspects.iter().map(|suspect| suspect.call).filter(|&other| other != guilty.call);
        tally.calls.extend([guilty.call].into_iter().chain(others).take(MOST_SUSPECTS - tally.calls.len()));
    }

    pub fn findings(self, capture: &Capture) -> Vec<Finding> {
        let described = |id| {
            with_call(capture, id, |call| (call.signature.name.clone(), call.frame())).unwrap_or_default()
        };
        let finding = |((pid, backend, reason, caller), tally): ((u32, String, Reason, _), Tally)| {
            let Tally { count, ns, pixels, calls, rasterised_in } = tally;
            let (call, (why, advice)) = (calls[0], reason.words());
            let (name, frame) = described(call);
            let later = if rasterised_in == call {
                String::new()
            } else {
                format!(" That came in call {rasterised_in}, {}.", described(rasterised_in).0)
            };
            let message = format!(
                "{name} (call {call}) made the {backend} back end fall back to software, likely because {why}. pixman spent {} on {} pixels, in {}.{later}",
                duration(ns),
                number(pixels),
                counted(count, "fallback")
            );
            Finding {
                pid: Some(pid),
                frame,
                call: Some(call),
                count,
                calls,
                cost_ns: Some(ns),
                ..Finding::warning(kind::SOFTWARE_FALLBACK, name, message, advice)
            }
            .called_from(caller)
        };
        let mut findings: Vec<_> = self.tallies.into_iter().map(finding).collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.cost_ns));
        findings
    }
}
