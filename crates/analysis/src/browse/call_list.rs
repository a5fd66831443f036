//! A list of calls of any length, of which a page can be had at once.
//!
//! A list by id keeps no calls. It keeps, for each block, how many matches come before it, so a page is
//! found by a binary search and costs a block or two. A search by function name is counted from the
//! blocks' totals, without decoding them. A list by duration keeps the ids of the longest calls, and skips
//! each block whose longest call could not get in.

use super::{Browser, cached};
use crate::calls::{Search, Selection, describe};
use crate::cause::Cause;
use framelight_capture::{Call, CallId, FrameNumber};
use regex::{Regex, RegexBuilder};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};
use ts_rs::TS;

/// A list by duration holds the longest calls, up to this many.
const MOST_LONGEST: usize = 10_000;
/// A search of arguments has to print every call, so it stops after this long, and says so.
const SEARCH_TIME: Duration = Duration::from_secs(3);
const ROW_CHARACTERS: usize = 400;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CallQuery {
    pub starts_ns: RangeInclusive<u64>,
    pub pid: Option<u32>,
    /// It matches both as a regular expression and as plain text. Letter case is ignored.
    pub search: String,
    pub longest_first: bool,
}

enum Order {
    /// Each block that has any of the calls, and how many come before it.
    ById(Vec<(usize, u64)>),
    ByDuration(Vec<CallId>),
}

struct Filter {
    selection: Selection,
    search: Search,
}

pub struct CallList {
    filter: Filter,
    order: Order,
    matches: u64,
    /// The first call that a search ran out of time for.
    stopped_at: Option<CallId>,
}

#[derive(Serialize, TS)]
pub struct CallPage {
    /// The length of the list, and the number of calls that match. Only a list by duration is shorter.
    pub rows: u64,
    pub matches: u64,
    pub stopped_at: Option<CallId>,
    pub offset: u64,
    pub calls: Vec<CallRow>,
}

#[derive(Serialize, TS)]
pub struct CallRow {
    id: CallId,
    pid: u32,
    tid: u32,
    frame: Option<FrameNumber>,
    frame_ns: Option<u64>,
    frame_cause: Option<Cause>,
    start_ns: u64,
    dur_ns: Option<u64>,
    name: String,
    text: String,
}

/// The longest calls so far, with the shortest of them on top.
#[derive(Default)]
struct Longest(BinaryHeap<(Reverse<u64>, CallId)>);

impl Longest {
    fn admits(&self, duration_ns: u64) -> bool {
        self.0.len() < MOST_LONGEST
            || self.0.peek().is_some_and(|&(Reverse(least_ns), _)| duration_ns > least_ns)
    }

    fn offer(&mut self, call: &Call) {
        let duration_ns = call.duration_ns.unwrap_or(0);
        if self.admits(duration_ns) {
            self.0.push((Reverse(duration_ns), call.id));
            if self.0.len() > MOST_LONGEST {
                self.0.pop();
            }
        }
    }

    fn ids(self) -> Vec<CallId> {
        self.0.into_sorted_vec().into_iter().map(|(_, id)| id).collect()
    }
}

/// A call's text is often a valid regular expression that does not match that text, so both readings are tried.
fn pattern_of(search: &str) -> Option<Regex> {
    let search = search.trim();
    if search.is_empty() {
        return None;
    }
    // The page cuts a long call short with an ellipsis, and shows a run of spaces as one.
    let uncut = search.strip_suffix('…').filter(|start| !start.is_empty()).unwrap_or(search);
    let words: Vec<_> = uncut.split_whitespace().map(regex::escape).collect();
    let literal = words.join(r"\s+");
    let compile = |pattern: &str| RegexBuilder::new(pattern).case_insensitive(true).build().ok();
    compile(&format!("{literal}|{search}")).or_else(|| compile(&literal))
}

impl Browser {
    fn matching(&self, filter: &Filter, number: usize, mut visit: impl FnMut(Call)) {
        let Some(block) = self.cached_block(number) else { return };
        for place in filter.selection.places(&block) {
            if let Some(call) = block.call(self.capture.names(), place)
                && filter.selection.accepts(&call)
                && filter.search.finds(&call, &self.survey.labels)
            {
                visit(call);
            }
        }
    }

    /// How many of a block's calls match, and the time of the longest, if the index can tell.
    fn indexed_matches(&self, filter: &Filter, number: usize) -> Option<(u64, u64)> {
        let Search::Functions(wanted) = &filter.search else { return None };
        let totals = self.whole_totals(number, &filter.selection)?;
        Some(totals.of_functions(|function| wanted[usize::from(function)]))
    }

    fn make_list(&self, query: &CallQuery) -> CallList {
        let filter = Filter {
            selection: self.selection(query.starts_ns.clone(), query.pid),
            search: Search::new(self.capture.names(), pattern_of(&query.search)),
        };
        let deadline = Instant::now() + SEARCH_TIME;
        let mut blocks = Vec::new();
        let mut longest = Longest::default();
        let mut matches = 0;
        let mut stopped_at = None;
        for number in filter.selection.blocks(&self.capture) {
            if matches!(filter.search, Search::Text(_)) && Instant::now() > deadline {
                stopped_at = self.capture.summary(number).map(|summary| summary.calls.start);
                break;
            }
            let before = matches;
            match self.indexed_matches(&filter, number) {
                Some((0, _)) => {}
                Some((count, worst_ns)) if !query.longest_first || !longest.admits(worst_ns) => {
                    matches += count
                }
                _ => self.matching(&filter, number, |call| {
                    matches += 1;
                    if query.longest_first {
                        longest.offer(&call);
                    }
                }),
            }
            if matches > before {
                blocks.push((number, before));
            }
        }
        let order = if query.longest_first { Order::ByDuration(longest.ids()) } else { Order::ById(blocks) };
        CallList { filter, order, matches, stopped_at }
    }

    fn list(&self, query: &CallQuery) -> Arc<CallList> {
        cached(&self.lists, query.clone(), || Arc::new(self.make_list(query)))
    }

    fn row(&self, call: Call) -> CallRow {
        let frame = call.frame();
        let brief =
            frame.and_then(|frame| self.indexes.frames.brief(call.thread.pid, frame)).map(|(_, brief)| brief);
        CallRow {
            id: call.id,
            pid: call.thread.pid,
            tid: call.thread.tid,
            frame,
            frame_ns: brief.and_then(|brief| brief.duration_ns),
            frame_cause: brief.and_then(|brief| brief.cause),
            start_ns: call.start_ns,
            dur_ns: call.duration_ns,
            name: call.signature.name.clone(),
            text: describe::call_text(&call, &self.survey.labels, ROW_CHARACTERS),
        }
    }

    pub fn calls(&self, query: &CallQuery, offset: u64, limit: usize) -> CallPage {
        let list = self.list(query);
        let mut calls = Vec::new();
        let rows = match &list.order {
            Order::ByDuration(ids) => {
                for &id in ids.iter().skip(offset as usize).take(limit) {
                    if let Some(row) = self.with_call(id, |call| self.row(call)) {
                        calls.push(row);
                    }
                }
                ids.len() as u64
            }
            Order::ById(blocks) => {
                let first = blocks.partition_point(|&(_, before)| before <= offset).saturating_sub(1);
                for &(number, mut place) in &blocks[first..] {
                    if place >= offset.saturating_add(limit as u64) {
                        break;
                    }
                    self.matching(&list.filter, number, |call| {
                        if place >= offset && calls.len() < limit {
                            calls.push(self.row(call));
                        }
                        place += 1;
                    });
                }
                list.matches
            }
        };
        CallPage { rows, matches: list.matches, stopped_at: list.stopped_at, offset, calls }
    }

    /// Where a call is in the list or, in a list by id, where it would be.
    pub fn place_of(&self, query: &CallQuery, id: CallId) -> Option<u64> {
        let list = self.list(query);
        match &list.order {
            Order::ByDuration(ids) => ids.iter().position(|&listed| listed == id).map(|place| place as u64),
            Order::ById(blocks) => {
                let own = self.block_of(id);
                let &(number, mut place) = blocks.get(blocks.partition_point(|&(number, _)| number < own))?;
                self.matching(&list.filter, number, |call| {
                    if call.id < id {
                        place += 1;
                    }
                });
                Some(place)
            }
        }
    }
}
