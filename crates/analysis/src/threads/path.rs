//! A frame's critical path, and who on it is to blame.

use crate::cause::{Cause, Times};
use framelight_capture::{CallId, ThreadId, Wait, WaitKind};
use std::ops::Range;

/// A thread on the path, as it was reached from the presenter. One thread may be reached in several ways.
#[derive(Clone, Debug)]
pub struct Link {
    pub thread: ThreadId,
    /// The link that waited for this one, and its longest such wait. The presenter has none.
    pub waiter: Option<(usize, Wait)>,
}

#[derive(Clone, Debug)]
pub enum Doing {
    /// The program's own code, and calls too short to be told apart.
    Code,
    /// A long call, by its id.
    Call(CallId),
    /// A wait that leads no further.
    Waiting(Wait),
    /// The thread had been woken, and waited for a processor.
    Waking,
}

#[derive(Clone, Debug)]
pub struct Segment {
    /// The index of its thread in [`Path::links`].
    pub link: usize,
    pub span_ns: Range<u64>,
    pub doing: Doing,
    pub time: Times,
}

impl Segment {
    pub fn wait(&self) -> Option<&Wait> {
        match &self.doing {
            Doing::Waiting(wait) => Some(wait),
            _ => None,
        }
    }

    /// The thread had nothing to do, and could have been woken sooner.
    pub fn is_idle(&self) -> bool {
        self.wait().is_some_and(|wait| is_idle_wait(wait.kind))
    }
}

/// Whether an idle thread waits like this until it is given work. A sleep or a read is instead part of a
/// task.
pub fn is_idle_wait(kind: WaitKind) -> bool {
    matches!(kind, WaitKind::Condition | WaitKind::Futex | WaitKind::Poll | WaitKind::Semaphore)
}

#[derive(Clone, Debug)]
pub struct Path {
    /// The presenter is first.
    pub links: Vec<Link>,
    /// The segments cover the frame with no gap, the latest first.
    pub segments: Vec<Segment>,
}

/// The thread that spent most of a path's time on one cause.
pub struct Culprit<'a> {
    pub thread: ThreadId,
    /// The links from the presenter to it.
    pub chain: Vec<usize>,
    /// Its segments that have any of that cause.
    pub segments: Vec<&'a Segment>,
    /// Their time in that cause.
    pub ns: u64,
}

impl Path {
    pub fn time(&self) -> Times {
        let mut time = Times::default();
        for segment in &self.segments {
            time += segment.time;
        }
        time
    }

    pub fn leaves_presenter(&self) -> bool {
        self.links.len() > 1
    }

    pub fn thread_of(&self, segment: &Segment) -> ThreadId {
        self.links[segment.link].thread
    }

    /// A link, the one that waited for it, and so on to the presenter.
    fn lineage(&self, link: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(link), |&link| Some(self.links[link].waiter.as_ref()?.0))
    }

    /// The waits through which the path came to this segment's thread.
    pub fn waits_before(&self, segment: &Segment) -> impl Iterator<Item = &Wait> {
        self.lineage(segment.link).filter_map(|link| Some(&self.links[link].waiter.as_ref()?.1))
    }

    /// The time spent on a link and on all that it waited for.
    pub fn time_behind(&self, link: usize) -> u64 {
        let behind = self.segments.iter().filter(|segment| self.lineage(segment.link).any(|own| own == link));
        behind.map(|segment| segment.span_ns.end - segment.span_ns.start).sum()
    }

    pub fn culprit(&self, cause: Cause) -> Option<Culprit<'_>> {
        let mut by_link = vec![0; self.links.len()];
        for segment in &self.segments {
            by_link[segment.link] += segment.time[cause];
        }
        let links_of =
            |thread: ThreadId| (0..self.links.len()).filter(move |&link| self.links[link].thread == thread);
        let time_of = |thread| links_of(thread).map(|link| by_link[link]).sum::<u64>();
        let thread = self.links.iter().map(|link| link.thread).max_by_key(|&thread| time_of(thread))?;
        let ns = time_of(thread);
        if ns == 0 {
            return None;
        }
        let mut chain: Vec<_> = self.lineage(links_of(thread).max_by_key(|&link| by_link[link])?).collect();
        chain.reverse();
        let is_guilty = |segment: &&Segment| self.thread_of(segment) == thread && segment.time[cause] > 0;
        Some(Culprit { thread, chain, segments: self.segments.iter().filter(is_guilty).collect(), ns })
    }
}
