use framelight_capture::{Capture, Writer};
use xxhash_rust::xxh3::xxh3_128;

/// More than the writer remembers, and several times what the reader holds in memory.
const PIECES: u64 = 300_000;

fn hash(number: u64) -> [u8; 16] {
    xxh3_128(&number.to_le_bytes()).to_le_bytes()
}

#[test]
fn every_piece_of_a_long_stream_is_found_in_any_order() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::new(file.as_file(), Box::new(())).unwrap();
    let texture = vec![7; 1 << 20];
    writer.piece(hash(u64::MAX), &texture);
    for number in 0..PIECES {
        writer.piece(hash(number), &number.to_le_bytes());
    }
    assert!(!writer.has_piece(&hash(0)), "the writer's memory grows with the capture");
    assert!(writer.has_piece(&hash(u64::MAX)), "small pieces pushed a large one out");
    writer.finish().unwrap();

    let capture = Capture::open(file.path()).unwrap();
    let mut payloads = capture.payloads();
    let scattered = (0..PIECES).map(|step| step * 104_729 % PIECES);
    for number in (0..PIECES).step_by(7).chain(scattered) {
        assert_eq!(*payloads.piece(&hash(number)).unwrap(), number.to_le_bytes());
    }
    assert_eq!(*payloads.piece(&hash(u64::MAX)).unwrap(), texture);
    assert!(payloads.piece(&hash(PIECES)).is_none());
}
