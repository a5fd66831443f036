//! The filtersets that exist, and the options that each takes.

use super::key::Key;
use super::syntax::{self, Parsed, Word, WrittenOption, WrittenSet};
use framelight_formulas::{Mistake, Place, Text, suggest};

#[derive(Clone, Copy)]
enum Type {
    AnyText,
    Switch,
    Whole,
    Number,
    Keystroke,
    /// The text is one of these names, perhaps after a `!`. The value is the name's bit, and negative after a `!`.
    Bit(&'static [&'static str]),
}
use Type::*;

/// Each filterset, with the name and the type of each of its options.
const KNOWN: [(&str, &[(&str, Type)]); 19] = [
    ("stats_basic", &[]),
    ("stats_calls", &[]),
    ("stats_calltimes", &[]),
    ("stats_primitives", &[]),
    ("stats_fragments", &[]),
    ("trace", &[]),
    ("error", &[]),
    ("showerror", &[]),
    ("checks", &[]),
    ("showextensions", &[]),
    ("wireframe", &[]),
    ("frontbuffer", &[]),
    ("logstats", &[("show", AnyText)]),
    (
        "showstats",
        &[
            ("show", AnyText),
            ("graph", AnyText),
            ("time", Number),
            ("key_accumulate", Keystroke),
            ("key_noaccumulate", Keystroke),
        ],
    ),
    (
        "log",
        &[
            ("filename", AnyText),
            ("flush", Switch),
            ("format", AnyText),
            ("file_level", Whole),
            ("stderr_level", Whole),
            ("stdout_level", Whole),
        ],
    ),
    ("logdebug", &[("sync", Switch)]),
    ("extoverride", &[("disable", AnyText), ("enable", AnyText), ("version", Number)]),
    (
        "contextattribs",
        &[
            ("major", Whole),
            ("minor", Whole),
            ("flag", Bit(&["debug", "forward", "robust"])),
            ("profile", Bit(&["core", "compatibility", "es2"])),
        ],
    ),
    (
        "screenshot",
        &[
            ("filename", AnyText),
            ("key_screenshot", Keystroke),
            ("video", Switch),
            ("codec", AnyText),
            ("bitrate", Whole),
            ("allframes", Switch),
            ("lag", Whole),
        ],
    ),
];

/// buGLe loads these filtersets by itself, so a chain that names one is asking for nothing.
const INTERNAL: [&str; 9] = [
    "invoke",
    "procaddress",
    "stats",
    "classify",
    "trackcontext",
    "glbeginend",
    "gldisplaylist",
    "glextensions",
    "globjects",
];

/// Each filterset that is gone, with what to use in its place.
const RETIRED: [(&str, &str); 6] = [
    ("stats_nv", "NVIDIA has withdrawn its library; use the statistic \"GPU busy\", or `framelight profile`"),
    (
        "eps",
        "feedback mode cannot see what shaders draw; use the filterset screenshot, or `framelight replay --screenshots`",
    ),
    (
        "camera",
        "shaders do their own viewing; use `framelight record --replayable`, then `framelight view` to look inside a frame",
    ),
    ("exe", "use `framelight record --replayable`, then `framelight replay` or `framelight trim`"),
    ("unwindstack", "every report names the call that a program crashed in; use `framelight report`"),
    ("debugger", "use `framelight record --replayable`, then `framelight state` or `framelight view`"),
];

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Text(String),
    /// A switch is 0 or 1.
    Number(f64),
    Key(Key),
}

#[derive(Debug)]
pub struct Setting {
    pub name: &'static str,
    pub value: Value,
    pub place: Place,
}

#[derive(Debug)]
pub struct Filterset {
    pub name: &'static str,
    /// This key switches the set on and off.
    pub key: Option<Key>,
    pub is_active: bool,
    pub settings: Vec<Setting>,
}

impl Filterset {
    fn last(&self, name: &str) -> Option<&Value> {
        Some(&self.settings.iter().rfind(|setting| setting.name == name)?.value)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        if let Value::Text(text) = self.last(name)? { Some(text) } else { None }
    }

    pub fn number(&self, name: &str) -> Option<f64> {
        if let Value::Number(number) = self.last(name)? { Some(*number) } else { None }
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.number(name) == Some(1.0)
    }

    pub fn key_for(&self, name: &str) -> Option<Key> {
        if let Value::Key(key) = self.last(name)? { Some(key.clone()) } else { None }
    }
}

pub struct Chain {
    pub file: Text,
    pub sets: Vec<Filterset>,
    /// There is a warning for each set that was left out.
    pub warnings: Vec<Mistake>,
}

/// Parses a number as C's `strtol` does with base 0.
fn whole(text: &str) -> Option<u32> {
    match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => u32::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

fn key(file: &Text, written: &Word) -> Parsed<Key> {
    Key::parse(&written.text).ok_or_else(|| {
        file.mistake(
            written.place,
            format!("`{}` is not a key", written.text),
            "write it like C-A-S-F12, for Control, Alt, Shift and an X keysym",
        )
    })
}

fn signed_bit(text: &str, names: &[&str]) -> Result<f64, String> {
    let (sign, name) = match text.strip_prefix('!') {
        Some(name) => (-1.0, name),
        None => (1.0, text),
    };
    match names.iter().position(|known| *known == name) {
        Some(bit) => Ok(sign * f64::from(1 << bit)),
        None => Err(suggest(name, names.iter().copied())),
    }
}

fn value(file: &Text, kind: Type, written: &Word) -> Parsed<Value> {
    let text = written.text.trim().to_lowercase();
    let number_or_suggestion = match kind {
        AnyText => return Ok(Value::Text(written.text.clone())),
        Keystroke => return key(file, written).map(Value::Key),
        Switch => match text.as_str() {
            "0" | "no" | "false" => Ok(0.0),
            "1" | "yes" | "true" => Ok(1.0),
            _ => Err("give yes or no".into()),
        },
        Whole => whole(&text).map(f64::from).ok_or("give a whole number that is not negative".into()),
        Number => match text.parse() {
            Ok(number) if (0.0..1e9).contains(&number) => Ok(number),
            _ => Err("give a number such as \"1.5\"".into()),
        },
        Bit(names) => signed_bit(&text, names),
    };
    number_or_suggestion.map(Value::Number).map_err(|suggestion: String| {
        file.mistake(written.place, format!("`{}` is not a value for this option", written.text), suggestion)
    })
}

/// `options` are those that the filterset with this name takes.
fn setting(
    file: &Text,
    filterset: &str,
    options: &[(&'static str, Type)],
    written: &WrittenOption,
) -> Parsed<Setting> {
    let typed = &written.name.text;
    let Some(&(name, kind)) = options.iter().find(|(known, _)| typed.eq_ignore_ascii_case(known)) else {
        let suggestion = if options.is_empty() {
            "it takes none".into()
        } else {
            suggest(typed, options.iter().map(|(known, _)| *known))
        };
        let problem = format!("the filterset {filterset} has no option `{typed}`");
        return Err(file.mistake(written.name.place, problem, suggestion));
    };
    Ok(Setting { name, value: value(file, kind, &written.value)?, place: written.value.place })
}

impl Chain {
    /// Reads the chain with this name. If there is none, the inner error lists the chains that the file has.
    pub fn read(file: Text, name: &str) -> Parsed<Result<Self, Vec<String>>> {
        let all = syntax::parse(&file)?;
        let found = all
            .iter()
            .find(|chain| chain.name == name)
            .or_else(|| all.iter().find(|chain| chain.name.eq_ignore_ascii_case(name)));
        let Some(written) = found else { return Ok(Err(all.into_iter().map(|chain| chain.name).collect())) };
        let mut chain = Self { file, sets: Vec::new(), warnings: Vec::new() };
        for set in &written.sets {
            chain.add(set)?;
        }
        Ok(Ok(chain))
    }

    pub fn set(&self, name: &str) -> Option<&Filterset> {
        self.sets.iter().find(|set| set.name == name)
    }

    /// A filterset that is named twice gets the settings of both.
    fn add(&mut self, written: &WrittenSet) -> Parsed<()> {
        let typed = written.name.text.to_lowercase();
        let Some(&(name, options)) = KNOWN.iter().find(|(name, _)| *name == typed) else {
            if !INTERNAL.contains(&typed.as_str()) {
                self.warn_of_skipped(&typed, written.name.place);
            }
            return Ok(());
        };
        let mut settings = Vec::new();
        for option in &written.options {
            settings.push(setting(&self.file, name, options, option)?);
        }
        let key = written.key.as_ref().map(|written| key(&self.file, written)).transpose()?;
        match self.sets.iter_mut().find(|set| set.name == name) {
            Some(earlier) => earlier.settings.extend(settings),
            None => self.sets.push(Filterset { name, key, is_active: written.is_active, settings }),
        }
        Ok(())
    }

    fn warn_of_skipped(&mut self, typed: &str, place: Place) {
        let warning = match RETIRED.iter().find(|(name, _)| *name == typed) {
            Some((_, instead)) => self.file.mistake(
                place,
                format!("the filterset {typed} is retired, and is skipped"),
                *instead,
            ),
            None => self.file.mistake(
                place,
                format!("there is no filterset {typed}, so it is skipped"),
                suggest(typed, KNOWN.map(|(name, _)| name)),
            ),
        };
        self.warnings.push(*warning);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn read(sets: &str) -> Parsed<Chain> {
        Chain::read(Text::new("filters", &format!("\u{feff}chain a {{}}\r\nChain b {{\r\n{sets}")), "b")
            .map(|found| found.ok().unwrap())
    }

    #[test]
    fn sets_have_keys_and_typed_options() {
        let sets = "filterset screenshot C-V inactive { video “Yes” bitrate 0x10 lag 010 } \
                    filterset eps filterset stats filterset LOG }";
        let chain = read(sets).unwrap();
        let [shot, log] = &chain.sets[..] else { panic!("{:?}", chain.sets) };
        assert_eq!(
            (&shot.key, shot.is_active, log.is_active),
            (&Some(Key { modifiers: [true, false, false], name: "V".into() }), false, true)
        );
        assert_eq!(["video", "bitrate", "lag"].map(|name| shot.number(name)), [1.0, 16.0, 8.0].map(Some));
        assert!(matches!(&chain.warnings[..], [retired] if retired.suggestion.contains("screenshot")));
    }

    #[test]
    fn a_mistake_has_its_place_and_a_suggestion() {
        for (sets, column, hint) in [
            ("filterset log { filename bugle.log } }", 26, "\"bugle.log\""),
            ("filterset log { filname x } }", 17, "\"filename\""),
            ("filterset log { flush maybe } }", 23, "yes or no"),
            ("filterset trace filtreset log }", 17, "\"filterset\""),
            ("filterset trace inactive }", 17, "a key"),
            ("filterset trace X-Y }", 17, "keysym"),
            ("filterset trace", 16, "close the chain b"),
        ] {
            let mistake = read(sets).err().unwrap();
            assert!(
                (mistake.line, mistake.column) == (3, column) && mistake.suggestion.contains(hint),
                "{mistake}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_is_read_or_refused_at_one_of_its_lines(sets in r#"((filterset|log|flush|inactive|chain|C-|[{}“”"\\#\n.é1]) ?){0,20}"#) {
            prop_assert!(read(&sets).err().is_none_or(|mistake| mistake.line <= 2 + sets.split('\n').count()));
        }
    }
}
