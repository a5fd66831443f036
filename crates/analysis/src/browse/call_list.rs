//! A list of calls of any length, of which a page can be had at once.

use super::Browser;
use crate::calls::{Search, Selection, describe};
use crate::cause::Cause;
use framelight_capture::Call;
use regex::RegexBuilder;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// A list by duration holds the longest calls, up to this many.
const MOST_LONGEST: usize = 10_000;
/// A search of arguments has to print every call, so it stops after this long, and says so.
const SEARCH_TIME: Duration = Duration::from_secs(3);
const ROW_CHARACTERS: usize = 400;

#[derive(Clone, PartialEq)]
pub struct CallQuery {
    pub starts_ns: RangeInclusive<u64>,
    pub pid: Option<u32>,
    /// A regular expression or, if it is not one, plain text. Letter case is ignored.
    pub search: String,
    pub longest_first: bool,
}

enum Order {
    /// Each block that has any of the calls, and how many come before it.
    ById(Vec<(usize, u64)>),
    ByDuration(Vec<u64>),
}

pub struct CallList {
    selection: Selection,
    search: Search,
    order: Order,
    rows: u64,
    matches: u64,
    /// The first call that a search ran out of time for.
    stopped_at: Option<u64>,
}

#[derive(Serialize)]
pub struct CallPage {
    /// The length of the list, and the number of calls that match. Only a list by duration is shorter.
    pub rows: u64,
    pub matches: u64,
    pub stopped_at: Option<u64>,
    pub offset: u64,
    pub calls: Vec<CallRow>,
}

#[derive(Serialize)]
pub struct CallRow {
    id: u64,
    pid: u32,
    tid: u32,
    frame: Option<u64>,
    frame_ns: Option<u64>,
    frame_cause: Option<Cause>,
    start_ns: u64,
    dur_ns: Option<u64>,
    name: String,
    text: String,
}

impl Browser {
    fn matching(&self, list: &CallList, number: usize, mut visit: impl FnMut(Call)) {
        self.with_block(number, |block| {
            let calls =
                list.selection.places(block).filter_map(|index| block.call(self.capture.names(), index));
            calls.filter(|call| list.selection.accepts(call) && list.search.finds(call)).for_each(&mut visit);
        });
    }

    fn make_list(&self, query: &CallQuery) -> CallList {
        let compile = |pattern: &str| RegexBuilder::new(pattern).case_insensitive(true).build().ok();
        let pattern = Some(query.search.trim()).filter(|text| !text.is_empty());
        let search = Search::new(
            self.capture.names(),
            pattern.and_then(|text| compile(text).or_else(|| compile(&regex::escape(text)))),
        );
        let selection = self.selection(query.starts_ns.clone(), query.pid);
        let mut list = CallList {
            selection,
            search,
            order: Order::ById(Vec::new()),
            rows: 0,
            matches: 0,
            stopped_at: None,
        };

        let deadline = Instant::now() + SEARCH_TIME;
        let (mut blocks, mut longest, mut matches, mut stopped_at) = (Vec::new(), BinaryHeap::new(), 0, None);
        for number in list.selection.blocks(&self.capture) {
            // The index knows how many calls of each function a block has, and the longest.
            let known = match (&list.search, self.whole_totals(number, &list.selection)) {
                (Search::Functions(wanted), Some(totals)) => {
                    Some(totals.of_functions(|function| wanted[usize::from(function)]))
                }
                (Search::Text(_), _) if Instant::now() > deadline => {
                    stopped_at = self.capture.summary(number).map(|summary| summary.calls.start);
                    break;
                }
                _ => None,
            };
            let admits = |longest: &BinaryHeap<(Reverse<u64>, u64)>, ns| {
                query.longest_first
                    && (longest.len() < MOST_LONGEST
                        || longest.peek().is_some_and(|&(Reverse(least), _)| ns > least))
            };
            let before = matches;
            match known {
                Some((count, worst_ns)) if count == 0 || !admits(&longest, worst_ns) => matches += count,
                _ => self.matching(&list, number, |call| {
                    matches += 1;
                    let ns = call.duration_ns.unwrap_or(0);
                    if admits(&longest, ns) {
                        longest.push((Reverse(ns), call.id));
                        if longest.len() > MOST_LONGEST {
                            longest.pop();
                        }
                    }
                }),
            }
            blocks.extend((matches > before).then_some((number, before)));
        }
        (list.matches, list.stopped_at) = (matches, stopped_at);
        (list.rows, list.order) = match query.longest_first {
            true => (
                longest.len() as u64,
                Order::ByDuration(longest.into_sorted_vec().into_iter().map(|(_, id)| id).collect()),
            ),
            false => (matches, Order::ById(blocks)),
        };
        list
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
            text: describe::call_text(&call, ROW_CHARACTERS),
        }
    }

    pub fn calls(&self, query: &CallQuery, offset: u64, limit: usize) -> CallPage {
        let list = self.lists.get(query.clone(), || self.make_list(query));
        let mut calls = Vec::new();
        match &list.order {
            Order::ByDuration(ids) => {
                calls.extend(
                    ids.iter()
                        .skip(offset as usize)
                        .take(limit)
                        .filter_map(|&id| self.with_call(id, |call| self.row(call))),
                );
            }
            Order::ById(blocks) => {
                let first = blocks.partition_point(|&(_, before)| before <= offset).saturating_sub(1);
                for &(number, mut place) in blocks[first..]
                    .iter()
                    .take_while(|&&(_, before)| before < offset.saturating_add(limit as u64))
                {
                    self.matching(&list, number, |call| {
                        if place >= offset && calls.len() < limit {
                            calls.push(self.row(call));
                        }
                        place += 1;
                    });
                }
            }
        }
        CallPage { rows: list.rows, matches: list.matches, stopped_at: list.stopped_at, offset, calls }
    }

    /// Where a call is in the list or, in a list by id, where it would be.
    pub fn place_of(&self, query: &CallQuery, id: u64) -> Option<u64> {
        let list = self.lists.get(query.clone(), || self.make_list(query));
        match &list.order {
            Order::ByDuration(ids) => ids.iter().position(|&listed| listed == id).map(|place| place as u64),
            Order::ById(blocks) => {
                let own = self.block_of(id);
                let &(number, mut place) = blocks.get(blocks.partition_point(|&(number, _)| number < own))?;
                self.matching(&list, number, |call| place += u64::from(call.id < id));
                Some(place)
            }
        }
    }
}
