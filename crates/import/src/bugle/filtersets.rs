//! The filtersets that exist, and the options that each takes.

use super::key::Key;
use super::syntax::{self, Parsed, Placed, WrittenSet};
use framelight_formulas::{Mistake, Place, Text, suggest};

#[derive(Clone, Copy)]
enum Type {
    Words,
    Switch,
    Whole,
    Number,
    Keystroke,
    /// One of these, perhaps after a `!`. The value is its bit, negative after that mark.
    Bit(&'static [&'static str]),
}
use Type::*;

#[rustfmt::skip]
const KNOWN: [(&str, &[(&str, Type)]); 19] = [
    ("stats_basic", &[]), ("stats_calls", &[]), ("stats_calltimes", &[]), ("stats_primitives", &[]), ("stats_fragments", &[]),
    ("trace", &[]), ("error", &[]), ("showerror", &[]), ("checks", &[]), ("showextensions", &[]), ("wireframe", &[]), ("frontbuffer", &[]),
    ("logstats", &[("show", Words)]),
    ("showstats", &[("show", Words), ("graph", Words), ("time", Number), ("key_accumulate", Keystroke), ("key_noaccumulate", Keystroke)]),
    ("log", &[("filename", Words), ("flush", Switch), ("format", Words), ("file_level", Whole), ("stderr_level", Whole), ("stdout_level", Whole)]),
    ("logdebug", &[("sync", Switch)]),
    ("extoverride", &[("disable", Words), ("enable", Words), ("version", Number)]),
    ("contextattribs", &[
        ("major", Whole), ("minor", Whole), ("flag", Bit(&["debug", "forward", "robust"])), ("profile", Bit(&["core", "compatibility", "es2"])),
    ]),
    ("screenshot", &[
        ("filename", Words), ("key_screenshot", Keystroke), ("video", Switch), ("codec", Words), ("bitrate", Whole), ("allframes", Switch), ("lag", Whole),
    ]),
];

/// Those that buGLe loads by itself.
#[rustfmt::skip]
const INTERNAL: [&str; 9] = [
    "invoke", "procaddress", "stats", "classify", "trackcontext", "glbeginend", "gldisplaylist", "glextensions", "globjects",
];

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
    /// It switches the set on and off.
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
    /// About the sets that were left out.
    pub warnings: Vec<Mistake>,
}

/// As C's `strtol` with base 0.
fn whole(text: &str) -> Option<u32> {
    match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => u32::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

fn key(file: &Text, (text, place): &Placed) -> Parsed<Key> {
    Key::parse(text).ok_or_else(|| {
        file.mistake(
            *place,
            format!("`{text}` is not a key"),
            "write it like C-A-S-F12, for Control, Alt, Shift and an X keysym",
        )
    })
}

fn value(file: &Text, kind: Type, written: &Placed) -> Parsed<Value> {
    let lower = written.0.trim().to_lowercase();
    let (number, suggestion) = match kind {
        Words => return Ok(Value::Text(written.0.clone())),
        Keystroke => return key(file, written).map(Value::Key),
        Switch => (
            ["0", "1", "no", "yes", "false", "true"]
                .iter()
                .position(|known| *known == lower)
                .map(|place| (place % 2) as f64),
            "give yes or no".into(),
        ),
        Whole => (whole(&lower).map(f64::from), "give a whole number that is not negative".into()),
        Number => (
            lower.parse().ok().filter(|number| (0.0..1e9).contains(number)),
            "give a number such as \"1.5\"".into(),
        ),
        Bit(names) => {
            let (sign, name) = lower.strip_prefix('!').map_or((1.0, &*lower), |name| (-1.0, name));
            (
                names.iter().position(|known| *known == name).map(|bit| sign * f64::from(1 << bit)),
                suggest(name, names.iter().copied()),
            )
        }
    };
    number.map(Value::Number).ok_or_else(|| {
        file.mistake(written.1, format!("`{}` is not a value for this option", written.0), suggestion)
    })
}

impl Chain {
    /// The inner error lists the chains that the file does have.
    pub fn read(file: Text, name: &str) -> Parsed<Result<Self, Vec<String>>> {
        let all = syntax::parse(&file)?;
        let found = all
            .iter()
            .find(|chain| chain.name == name)
            .or_else(|| all.iter().find(|chain| chain.name.eq_ignore_ascii_case(name)));
        let Some(written) = found else { return Ok(Err(all.into_iter().map(|chain| chain.name).collect())) };
        let mut chain = Self { file, sets: Vec::new(), warnings: Vec::new() };
        written.sets.iter().try_for_each(|set| chain.add(set))?;
        Ok(Ok(chain))
    }

    pub fn set(&self, name: &str) -> Option<&Filterset> {
        self.sets.iter().find(|set| set.name == name)
    }

    fn add(&mut self, written: &WrittenSet) -> Parsed<()> {
        let (file, typed, place) = (&self.file, written.name.0.to_lowercase(), written.name.1);
        let Some(&(name, options)) = KNOWN.iter().find(|(name, _)| *name == typed) else {
            let warning = match RETIRED.iter().find(|(name, _)| *name == typed) {
                _ if INTERNAL.contains(&&*typed) => return Ok(()),
                Some((_, instead)) => {
                    file.mistake(place, format!("the filterset {typed} is retired, and is skipped"), *instead)
                }
                None => file.mistake(
                    place,
                    format!("there is no filterset {typed}, so it is skipped"),
                    suggest(&typed, KNOWN.map(|(name, _)| name)),
                ),
            };
            self.warnings.push(*warning);
            return Ok(());
        };
        let setting = |((option, place), given): &(Placed, Placed)| {
            let &(known, kind) =
                options.iter().find(|(known, _)| option.eq_ignore_ascii_case(known)).ok_or_else(|| {
                    let suggestion = if options.is_empty() {
                        "it takes none".into()
                    } else {
                        suggest(option, options.iter().map(|(known, _)| *known))
                    };
                    file.mistake(*place, format!("the filterset {name} has no option `{option}`"), suggestion)
                })?;
            Ok(Setting { name: known, value: value(file, kind, given)?, place: given.1 })
        };
        let settings = written.options.iter().map(setting).collect::<Parsed<_>>()?;
        let key = written.key.as_ref().map(|written| key(file, written)).transpose()?;
        match self.sets.iter_mut().find(|set| set.name == name) {
            Some(earlier) => earlier.settings.extend::<Vec<_>>(settings),
            None => self.sets.push(Filterset { name, key, is_active: written.is_active, settings }),
        }
        Ok(())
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
        let chain = read("filterset screenshot C-V inactive { video “Yes” bitrate 0x10 lag 010 } filterset eps filterset stats filterset LOG }").unwrap();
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
