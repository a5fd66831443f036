//! cairo's scripts, as cairo-trace writes them and cairo-perf-trace runs them.
//!
//! A script is read by running its stack here, and each operator that draws becomes a call in a capture.
//! None has a way to a file, so a script can write none.

mod calls;
mod drawing;
mod export;
mod machine;
mod operators;
mod pixels;
mod scanner;

pub use export::export;

use std::io::{self, BufRead, BufReader, Read, Write};

const FIRST_LINE: &[u8] = b"%!CairoScript";
/// Enough for `xz -9`.
const MOST_DECODER_BYTES: u64 = 256 << 20;

/// It may be packed by `lzma`, as by `cairo-trace --compress`, or by `xz`.
fn unpacked<'a>(mut input: impl BufRead + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
    if !matches!(input.fill_buf()?, [0x5d, 0, 0, ..] | [0xfd, b'7', b'z', ..]) {
        return Ok(Box::new(input));
    }
    let stream = liblzma::stream::Stream::new_auto_decoder(MOST_DECODER_BYTES, 0)?;
    Ok(Box::new(BufReader::new(liblzma::bufread::XzDecoder::new_stream(input, stream))))
}

pub fn is_script(start: &[u8]) -> bool {
    let mut first = Vec::new();
    let _ = unpacked(start).and_then(|input| input.take(64).read_to_end(&mut first));
    let line = first.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&first).trim_ascii_start();
    line.get(..FIRST_LINE.len()).is_some_and(|start| start.eq_ignore_ascii_case(FIRST_LINE))
}

/// A script that goes wrong gives what it drew until then, and the capture says where.
pub fn import(input: impl BufRead, out: impl Write) -> io::Result<()> {
    let (mut scanner, mut machine) = (scanner::Scanner::new(unpacked(input)?), machine::Machine::new(out)?);
    let failure = machine
        .run_all(&mut scanner)
        .err()
        .map(|problem| format!("line {} of the script: {problem}", scanner.line));
    machine.finish(failure)
}

#[cfg(test)]
mod tests {
    use super::*;
    use framelight_capture::Capture;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// The last argument of each `set-line-width`, or what went wrong.
    fn widths(script: &str) -> Result<Vec<f64>, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let script = format!("\u{feff}%!CairoScript\r\n<< /width 4 /height 4 >> image context {script}");
        import(script.as_bytes(), file.as_file()).map_err(|cause| cause.to_string())?;
        let (capture, mut found) = (Capture::open(file.path()).unwrap(), Vec::new());
        for block in capture.blocks() {
            found.extend(
                block
                    .calls(capture.names())
                    .filter(|call| call.signature.name == "cairo_set_line_width")
                    .map(|call| f64::from_bits(call.word(1).unwrap())),
            );
        }
        capture.damage().pop().map_or(Ok(found), Err)
    }

    #[test]
    fn the_stack_runs_as_in_cairos_own_interpreter() {
        for (script, expected) in [
            ("16!1f set-line-width -1.5e1 set-line-width", &[31.0, -15.0][..]),
            ("1 2 3 3 1 roll 10 mul add exch 100 mul add set-line-width", &[321.0]),
            ("/w { set-line-width } bind def 1 2 5 { w } for 2 { 7 w } repeat", &[1.0, 3.0, 5.0, 7.0, 7.0]),
            ("1 2 lt { 4 } { 5 } ifelse % )\n set-line-width //BURN set-line-width", &[4.0, 20.0]),
            ("dict /a [ 8 9 ] set /a get 1 get exch pop exch pop 7 2 div add set-line-width", &[12.0]),
        ] {
            assert_eq!(widths(script).as_deref(), Ok(expected), "{script}");
        }
    }

    #[test]
    fn a_script_that_would_never_end_is_stopped_with_its_line() {
        for (script, problem) in [
            ("\n/f { f } def f", "line 3 of the script: procedures nest"),
            ("9999999999 { 1 } repeat", "stack"),
            (&"{".repeat(9999), "nest"),
            ("1 fill", "fill"),
        ] {
            assert!(
                widths(script).is_err_and(|found| found.contains(problem)),
                "{script}: {:?}",
                widths(script)
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..Default::default() })]

        #[test]
        fn any_script_is_read_or_stopped_at_a_line(script in r"((-?[0-9]|dup|roll|index|copy|get|set|m|fill|image|matrix|transform|show-glyphs|mod|<~|<\||~>|<<|>>|/a|[\[\]{}()<>\\]) ){0,25}") {
            prop_assert!(widths(&script).err().is_none_or(|problem| problem.contains("of the script")));
        }
    }
}
