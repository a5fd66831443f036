use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::io::Write;

type Entry = (u64, u64, String);

fn entries() -> impl Strategy<Value = Vec<Entry>> {
    prop::collection::vec((0..40u64, 0..20u64, "[a-z]([a-zé :~*()]{0,20}[a-z])?"), 0..12)
}

fn perf_map(entries: &[Entry]) -> Vec<u8> {
    let mut text = Vec::new();
    for (start, bytes, name) in entries {
        let prefix = if start % 2 == 0 { "0x" } else { "" };
        writeln!(text, "{prefix}{start:x} {prefix}{bytes:x} {name}").unwrap();
    }
    text
}

fn record(kind: u32, words: &[u64], rest: &[u8]) -> Vec<u8> {
    let time_and_thread = [0; 16];
    let words: Vec<_> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
    let bytes = (24 + words.len() + rest.len()) as u32;
    [&kind.to_ne_bytes()[..], &bytes.to_ne_bytes(), &time_and_thread, &words, rest].concat()
}

fn jitdump(entries: &[Entry]) -> Vec<u8> {
    let mut dump = [0x4a69_5444u32, 1, 40, 62, 0, 0, 0, 0, 0, 0].map(u32::to_ne_bytes).concat();
    for (start, bytes, name) in entries {
        let unwinding_information = record(4, &[1, 2], &[0xff; 3000]);
        dump.extend(unwinding_information);
        let name_and_code = [name.as_bytes(), &[0], &vec![0x90; *bytes as usize]].concat();
        dump.extend(record(0, &[*start, *start, *bytes, 0], &name_and_code));
    }
    dump
}

/// Follows a file that is written in pieces of this size.
fn follow(content: &[u8], format: LogFormat, piece_bytes: usize) -> CodeLog {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let mut log = CodeLog::new(file.reopen().unwrap(), format);
    for piece in content.chunks(piece_bytes) {
        file.write_all(piece).unwrap();
        log.name_at(0);
    }
    log
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn an_address_has_its_last_name_however_the_log_was_cut(entries in entries(), piece_bytes in 1..50usize) {
        let mut map = follow(&perf_map(&entries), LogFormat::PerfMap, piece_bytes);
        let mut dump = follow(&jitdump(&entries), LogFormat::Jitdump, piece_bytes * 17);
        for address in 0..60 {
            let last = entries.iter().rfind(|(start, bytes, _)| (*start..start + bytes).contains(&address));
            let name = last.map(|(_, _, name)| name.clone());
            prop_assert_eq!(&map.name_at(address), &name);
            prop_assert_eq!(&dump.name_at(address), &name);
        }
    }

    #[test]
    fn a_line_after_any_rubbish_is_read(rubbish in prop::collection::vec(any::<u8>(), 0..300), long in 0..9000usize) {
        let content = [&rubbish[..], &vec![b'x'; long], b"\n10 4 name\n"].concat();
        prop_assert_eq!(follow(&content, LogFormat::PerfMap, 1000).name_at(0x13), Some("name".into()));
    }

    #[test]
    fn rubbish_in_a_jitdump_leaves_what_came_before(words: Vec<u64>, rubbish: Vec<u8>, kind in 0..3u32) {
        let content = [jitdump(&[(16, 4, "name".into())]), record(kind, &words, &[]), rubbish].concat();
        prop_assert_eq!(follow(&content, LogFormat::Jitdump, 1000).name_at(19), Some("name".into()));
    }
}

#[test]
fn moved_code_keeps_its_name() {
    let content = [jitdump(&[(16, 4, "name".into())]), record(1, &[64, 16, 64, 4, 0], &[])].concat();
    assert_eq!(follow(&content, LogFormat::Jitdump, 1000).name_at(67), Some("name".into()));
}
