//! cairo's scripts, as cairo-trace writes them and cairo-perf-trace runs them.
//!
//! A script is a program in a language like PostScript. cairo's own interpreter would let it write any file, and
//! would only draw it. So the script is run here, without cairo, and each operator that draws becomes a call in a
//! capture. No operator here has a way to a file.
//!
//! The `scanner` gives tokens to the `machine`, which has the stack of `item`s and the limits on a script's work.
//! `operators` is the table of what each name does. Most operators are just a function of cairo's. The others
//! are methods of the machine, in `language`, `drawing`, `fonts` and `surfaces`. `calls` writes the capture, and
//! `state` follows those calls far enough to answer what a script may ask about cairo's objects.

mod calls;
mod drawing;
mod fonts;
mod item;
mod language;
mod machine;
pub mod operators;
pub mod pixels;
mod scanner;
mod state;
mod strings;
mod surfaces;

use framelight_files::text::narrowed;
use scanner::{Scanner, Token};
use std::io::{self, BufRead, Read, Write};

/// The error says what is wrong with the script. One that begins with "it" is about the current operator.
type Outcome<T> = Result<T, String>;

const FIRST_LINE: &[u8] = b"%!CairoScript";
/// This is enough for `xz -9`.
const MAX_DECODER_BYTES: u64 = 256 << 20;

/// A script may be packed by `lzma`, as by `cairo-trace --compress`, or by `xz`.
fn unpacked<'a>(mut input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    if !matches!(input.fill_buf()?, [0x5d, 0, 0, ..] | [0xfd, b'7', b'z', ..]) {
        return Ok(Box::new(input));
    }
    let stream = liblzma::stream::Stream::new_auto_decoder(MAX_DECODER_BYTES, 0)?;
    Ok(Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream)))
}

/// A binary script has no first line. It soon describes a surface or a font, with opcodes and no bare word.
fn is_binary(start: &[u8]) -> bool {
    const FIRST_KEYS: [&str; 5] = ["type", "width", "height", "content", "format"];
    let mut scanner = Scanner::new(start);
    let mut has_opcode = false;
    for _ in 0..32 {
        match scanner.next() {
            Ok(Some(Token::Opcode { .. })) => has_opcode = true,
            Ok(Some(Token::Literal(key))) if has_opcode && FIRST_KEYS.contains(&&*key) => return true,
            Ok(Some(Token::Name(_))) if !has_opcode => return false,
            Ok(Some(_)) => {}
            Ok(None) | Err(_) => return false,
        }
    }
    false
}

pub fn is_script(start: &[u8]) -> bool {
    let mut first = Vec::new();
    // The start of a compressed file ends in an error, after what it did give.
    let _ = unpacked(start).and_then(|input| narrowed(input).take(4096).read_to_end(&mut first));
    let line = first.trim_ascii_start();
    line.get(..FIRST_LINE.len()).is_some_and(|start| start.eq_ignore_ascii_case(FIRST_LINE))
        || is_binary(&first)
}

/// A script that goes wrong gives what it drew until then, and the capture says where.
pub fn import(input: impl BufRead, out: impl Write) -> io::Result<()> {
    let mut scanner = Scanner::new(narrowed(unpacked(input)?));
    let mut machine = machine::Machine::new(out)?;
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
    fn widths(script: impl AsRef<[u8]>) -> Result<Vec<f64>, String> {
        let start = "\u{feff}%!CairoScript\r\n<< /width 4 /height 4 >> image context ";
        widths_in_file(&[start.as_bytes(), script.as_ref()].concat())
    }

    fn widths_in_file(script: &[u8]) -> Result<Vec<f64>, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        import(script, file.as_file()).map_err(|cause| cause.to_string())?;
        let capture = Capture::open(file.path()).unwrap();
        let mut found = Vec::new();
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
    fn a_script_is_the_same_with_any_line_ends_and_in_utf_16() {
        let lines = ["%!CairoScript", "<< /width 4 /height 4 >> image context % one", "3 set-line-width", ""];
        let in_utf_16 =
            format!("\u{feff}{}", lines.join("\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
        for script in [lines.join("\n").into_bytes(), lines.join("\r").into_bytes(), in_utf_16] {
            assert!(is_script(&script));
            assert_eq!(widths_in_file(&script), Ok(vec![3.0]));
        }
    }

    #[test]
    fn the_stack_runs_as_in_cairos_own_interpreter() {
        for (script, expected) in [
            ("16!1f set-line-width -1.5e1 set-line-width", &[31.0, -15.0][..]),
            ("1 2 3 3 1 roll 10 mul add exch 100 mul add set-line-width", &[321.0]),
            ("/w { set-line-width } bind def 1 2 5 { w } for 2 { 7 w } repeat", &[1.0, 3.0, 5.0, 7.0, 7.0]),
            ("1 2 lt { 4 } { 5 } ifelse % )\n set-line-width //BURN set-line-width", &[4.0, 20.0]),
            ("dict /a [ 8 9 ] set /a get 1 get exch pop exch pop 7 2 div add set-line-width", &[12.0]),
            ("0.1 set-line-width math.pi set-line-width", &[0.1f32.into(), std::f32::consts::PI.into()]),
            ("/x array def x 3 7 set pop x 3 get exch pop set-line-width", &[7.0]),
            (
                "(2.5) cvr set-line-width <{Nw==}> cvi set-line-width (a) /b lt set-line-width",
                &[2.5, 7.0, 1.0],
            ),
            (
                "/w { 1 2 add } bind def /add { sub } def w set-line-width 1 2 add set-line-width",
                &[3.0, -1.0],
            ),
            ("2 2 scale 1 2 m 3 4 L 2 2 scale /current-point get add set-line-width", &[5.0]),
            (
                "0 0 1 1 linear set-source //EXTEND_REFLECT set-extend /source get /extend get exch pop set-line-width",
                &[2.0],
            ),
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
            ("0 0 1 { pop } for", "steps"),
            ("9999999999 { array 999999 null set pop } repeat", "steps"),
            ("/x { x } 0 get exch pop def x", "nest"),
        ] {
            assert!(
                widths(script).is_err_and(|found| found.contains(problem)),
                "{script}: {:?}",
                widths(script)
            );
        }
    }

    #[test]
    fn a_longer_script_may_take_more_steps() {
        let script = format!("/w {{ 20 {{ }} repeat }} def {} 3 set-line-width", "w ".repeat(300_000));
        assert_eq!(widths(script), Ok(vec![3.0]));
    }

    #[test]
    fn containers_may_nest_to_any_depth_and_hold_themselves() {
        let script = "array 200000 { [ exch ] } repeat pop array dup 0 exch set pop 3 set-line-width";
        assert_eq!(widths(script), Ok(vec![3.0]));
    }

    #[test]
    fn opcodes_are_read_as_cairo_1_16_or_1_18_numbers_them() {
        let place = operators::OPERATORS.iter().position(|(names, _)| names[0] == "sub").unwrap() as u8;
        for sub in [place, place + 1] {
            let operands = b"\x82\xff\xfe\x8b\x80\x01\x00\x00";
            let script = [&operands[..], &[152, sub], b"set-line-width"].concat();
            assert_eq!(widths(script), Ok(vec![-3.5]));
        }
    }

    /// A script of any operators, on operands of every kind.
    fn any_script() -> impl Strategy<Value = String> {
        let mut words: Vec<_> = operators::OPERATORS.iter().map(|(names, _)| names[0]).collect();
        let operands = [
            "0",
            "1",
            "-1",
            "2.5",
            "dup",
            "2 index",
            "/glyphs",
            "/source",
            "/target",
            "/matrix",
            "/current-point",
            "(a)",
            "[1 2 3 4]",
            "[1 0 0 1 0 0]",
            "{ fill }",
            "1 g",
            "<< /width 2 /height 2 >>",
            "<< /type 3 /glyphs [ << /render { [(a)] show-glyphs } >> ] >> font",
        ];
        words.extend(operands.repeat(10));
        prop::collection::vec(prop::sample::select(words), 0..8).prop_map(|words| words.join(" "))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..Default::default() })]

        #[test]
        fn any_operator_takes_its_operands_or_stops_at_a_line(script in any_script()) {
            prop_assert!(widths(script).err().is_none_or(|problem| problem.contains("of the script")));
        }

        #[test]
        fn any_binary_script_is_read_or_stopped(script in prop::collection::vec(prop_oneof![0..4u8, 128..160u8, any::<u8>()], 0..40)) {
            prop_assert!(widths(script).err().is_none_or(|problem| problem.contains("of the script")));
        }

        #[test]
        fn lzo_gives_the_promised_length_or_an_error(packed in prop::collection::vec(any::<u8>(), 0..40), length in 0..40usize) {
            prop_assert!(strings::from_lzo(&packed, length).ok().is_none_or(|bytes| bytes.len() == length));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..Default::default() })]

        #[test]
        fn any_script_is_read_or_stopped_at_a_line(script in r"((-?[0-9]|dup|roll|index|copy|get|set|m|fill|image|matrix|transform|show-glyphs|mod|<~|<\||~>|<<|>>|/a|[\[\]{}()<>\\]) ){0,25}") {
            prop_assert!(widths(script).err().is_none_or(|problem| problem.contains("of the script")));
        }
    }
}
