//! What is written is read back, and no damage to the file makes a wrong call.

use framelight_capture::*;
use framelight_wire::attachment::Attachment;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::BTreeMap;
use xxhash_rust::xxh3::xxh3_64;

/// Function 0 has a fixed size, 1 takes a string, and 2 returns one.
struct ThreeFunctions;

impl Vocabulary for ThreeFunctions {
    fn signature(&mut self, number: u16) -> Option<Signature> {
        let param = |form, meaning| Param { meaning, ..Param::plain("p", Scalar::U32, form) };
        let (value, text) =
            (param(Form::Value, Meaning::Named("g".into())), param(Form::Text, Meaning::Number));
        let (params, result) =
            [(vec![value.clone()], Some(value)), (vec![text.clone()], None), (vec![], Some(text))]
                [usize::from(number)]
            .clone();
        Some(Signature { name: format!("f{number}"), api: ApiName::Other("test".into()), params, result })
    }

    fn value_name(&self, _: &str, key: u64) -> Option<String> {
        Some(format!("V{key}"))
    }
}

#[derive(Clone, Debug)]
struct Step {
    thread: usize,
    function: u16,
    value: u32,
    wait_ns: u64,
    /// The call is still running when it is written.
    blocks: bool,
    presents: bool,
    flushes: bool,
}

fn steps(most: usize) -> impl Strategy<Value = Vec<Step>> {
    let wait_ns = prop_oneof![0..300u64, 0..1u64 << 40];
    let rarely = || prop::bool::weighted(0.15);
    let step = (0..4usize, 0..3u16, 0..40u32, wait_ns, rarely(), rarely(), rarely());
    let step = step.prop_map(|(thread, function, value, wait_ns, blocks, presents, flushes)| Step {
        thread,
        function,
        value,
        wait_ns,
        blocks,
        presents,
        flushes,
    });
    prop::collection::vec(step, most / 2..most)
}

#[derive(Clone, Debug, PartialEq)]
struct Seen {
    thread: ThreadId,
    frame: Option<u64>,
    start_ns: u64,
    duration_ns: Option<u64>,
    text: String,
}

/// Returns the file, and the calls that it should hold.
fn write(steps: &[Step]) -> (Vec<u8>, Vec<Seen>) {
    let mut writer = Writer::new(Vec::new(), Box::new(ThreeFunctions)).unwrap();
    let mut threads = [0, 1, 2, 3].map(|tid| ThreadWriter::new(ThreadId { pid: 10 + tid / 2, tid }));
    type Unfinished = (OpenCall, usize, Vec<u8>, String);
    let mut open: [Option<Unfinished>; 4] = Default::default();
    let mut calls = Vec::<Seen>::new();
    let mut frames = [0, 0];
    let mut now_ns = 0;
    for step in steps {
        now_ns += step.wait_ns;
        let thread = &mut threads[step.thread];
        if let Some((call, id, outputs, text)) = open[step.thread].take() {
            writer.close(thread, call, Some((now_ns, &outputs)));
            calls[id].duration_ns = Some(now_ns - calls[id].start_ns);
            calls[id].text += &text;
        }
        let word = step.value.to_string();
        let string =
            [&[1; 8][..], &Attachment::header(word.len() as u64, word.len() as u32), word.as_bytes()]
                .concat();
        let (inputs, outputs, before, after) = match step.function {
            0 => (
                step.value.to_le_bytes().into(),
                (step.value + 50).to_le_bytes().into(),
                format!(" V{word}"),
                format!(" V{}", step.value + 50),
            ),
            1 => (string, vec![], format!(" {word}"), String::new()),
            _ => (vec![], string, String::new(), format!(" {word}")),
        };
        let function = writer.function(step.function).unwrap();
        let frame = &mut frames[step.thread / 2];
        let mut seen = Seen {
            thread: thread.id(),
            frame: Some(*frame),
            start_ns: now_ns,
            duration_ns: None,
            text: format!("f{}{before}", step.function),
        };
        if step.blocks || step.presents {
            let call = writer.open(
                thread,
                function,
                now_ns,
                &inputs,
                step.presents.then_some(EventKind::Present { surface: 1 }),
            );
            open[step.thread] = Some((call, calls.len(), outputs, after));
            *frame += u64::from(step.presents);
        } else {
            writer.call(thread, function, now_ns, now_ns + 7, Row { inputs: &inputs, outputs: &outputs });
            seen.duration_ns = Some(7);
            seen.text += &after;
            now_ns += 7;
        }
        calls.push(seen);
        if step.flushes {
            writer.event(thread, EventKind::Usage(Usage { time_ns: now_ns, ..Usage::default() }));
            writer.flush();
        }
    }
    for (thread, open) in threads.iter_mut().zip(open) {
        if let Some((call, ..)) = open {
            writer.close(thread, call, None);
        }
    }
    for call in &mut calls {
        call.frame = call.frame.filter(|&frame| frame < frames[call.thread.tid as usize / 2]);
    }
    (writer.finish().unwrap(), calls)
}

fn open(bytes: &[u8]) -> Result<Capture, OpenError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Capture::open(file.path())
}

fn read(bytes: &[u8]) -> (BTreeMap<u64, Seen>, Vec<String>) {
    let capture = open(bytes).unwrap();
    let mut calls = BTreeMap::new();
    for block in capture.blocks() {
        for call in block.calls(capture.names()) {
            let mut text = call.signature.name.clone();
            for value in call.arguments().chain(call.result()) {
                text += &format!(
                    " {}",
                    call.names
                        .name_of(&value, value.number, 0)
                        .map_or(String::from_utf8_lossy(value.kept()), Into::into)
                );
            }
            calls.insert(
                call.id.0,
                Seen {
                    thread: call.thread,
                    frame: call.frame().map(|frame| frame.0),
                    start_ns: call.start_ns,
                    duration_ns: call.duration_ns,
                    text,
                },
            );
        }
    }
    (calls, capture.damage())
}

/// Where each record is, and its kind, by `docs/format.md`.
fn records(file: &[u8]) -> Vec<(std::ops::Range<usize>, u8)> {
    let record = |at: usize| {
        Some((at..at + 24 + u32::from_le_bytes(*file.get(at + 8..)?.first_chunk()?) as usize, file[at + 4]))
    };
    std::iter::successors(record(16), |(bytes, _)| record(bytes.end)).collect()
}

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(config(64))]

    #[test]
    fn calls_come_back_as_they_were_written(steps in steps(300)) {
        let (file, expected) = write(&steps);
        prop_assert_eq!(read(&file), ((0..).zip(expected).collect(), vec![]));
    }

    #[test]
    fn malformed_records_with_true_checksums_cause_no_panic(steps in steps(60), changes: [(prop::sample::Index, prop::sample::Index, u8); 30]) {
        let (whole, _) = write(&steps);
        for (record, at, byte) in changes {
            let (mut file, (bytes, _)) = (whole.clone(), record.get(&records(&whole)).clone());
            let (header, payload) = file[bytes].split_at_mut(24);
            *at.get_mut(payload) = byte;
            header[12..20].copy_from_slice(&xxh3_64(payload).to_le_bytes());
            let check = xxh3_64(&header[..20]) as u32;
            header[20..].copy_from_slice(&check.to_le_bytes());
            prop_assert!(read(&file).0.len() <= steps.len());
        }
    }
}

proptest! {
    #![proptest_config(config(1))]

    #[test]
    fn a_cut_or_a_flipped_bit_at_any_byte_gives_a_warning_and_no_wrong_call(steps in steps(40)) {
        let (file, expected) = write(&steps);
        let largest_block = open(&file).unwrap().summaries().map(|summary| CallId::each(summary.calls.clone()).count()).max().unwrap();
        for at in 0..file.len() {
            let mut flipped = file.clone();
            flipped[at] ^= 1 << (at % 8);
            let (calls, damage) = read(&flipped);
            prop_assert!(!damage.is_empty() && calls.len() + largest_block >= expected.len(), "flip at {}", at);
            prop_assert!(calls.iter().all(|(&id, call)| *call == expected[id as usize]), "flip at {}", at);

            let (calls, damage) = read(&file[..at.max(1)]);
            prop_assert!(!damage.is_empty(), "cut at {}", at);
            for (id, call) in calls {
                // A frame is unknown if the present that ends it was cut off.
                let whole = &expected[id as usize];
                prop_assert_eq!(&Seen { frame: call.frame.or(whole.frame), ..call }, whole, "cut at {}", at);
            }
        }
    }
}

#[test]
fn the_records_from_a_checkpoint_on_are_a_capture_of_their_own() {
    let step = |value: u32| Step {
        thread: 0,
        function: 0,
        value: value % 5,
        wait_ns: 9,
        blocks: false,
        presents: false,
        flushes: true,
    };
    let (file, expected) = write(&(0..100).map(step).collect::<Vec<_>>());
    let (checkpoint, _) = records(&file).into_iter().rfind(|&(_, kind)| kind == 1).unwrap();
    let (calls, _) = read(&[&file[..16], &file[checkpoint.start..]].concat());
    assert_eq!(calls, (0..).zip(expected).skip(63).collect());
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let start = [&b"\x89FRL\r\n\x1a\n"[..], &(VERSION + 1).to_le_bytes()].concat();
    let file = [&start[..], &(xxh3_64(&start) as u32).to_le_bytes()].concat();
    assert!(matches!(open(&file), Err(OpenError::TooNew { found, .. }) if found == VERSION + 1));
}

/// A reader holds the whole index in memory.
#[test]
fn calls_that_return_within_their_block_stay_out_of_the_index() {
    let step = |number: u32| Step {
        thread: number as usize % 4,
        function: 2,
        value: number,
        wait_ns: 10,
        blocks: true,
        presents: false,
        flushes: false,
    };
    let (bytes, _) = write(&(0..10_000).map(step).collect::<Vec<_>>());
    let index_offset = u64::from_le_bytes(*bytes.last_chunk().unwrap());
    assert!(bytes.len() as u64 - index_offset < 300);
}
