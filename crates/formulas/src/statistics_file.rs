//! buGLe's language for statistics.
//!
//! ```text
//! file      = ( STRING "=" sum "{" attribute* "}" )*
//! sum       = product ( ("+" | "-") product )*
//! product   = factor ( ("*" | "/") factor )*
//! factor    = NUMBER | ("d" | "a" | "s" | "e") "(" STRING ")" | "(" sum ")" | "-" factor
//! attribute = "precision" NUMBER | "label" STRING | "max" NUMBER | "substitute" NUMBER STRING
//! ```

use crate::counters::Aspect;
use crate::expression::{Expression, Operator, Step, Value};
use crate::scanner::{Mistake, Scanner, Text, suggest};
use crate::statistic::{Counter, Statistic};
use std::rc::Rc;

const MAX_DEPTH: usize = 200;
const MAX_DECIMALS: f64 = 20.0;
/// Typeset text has a minus sign or a dash in place of the hyphen.
const MINUS: &[char] = &['-', '−', '–'];
/// Each level binds more tightly than the one before it.
const OPERATORS: [[(&[char], Operator); 2]; 2] = [
    [(&['+'], Operator::Add), (MINUS, Operator::Subtract)],
    [(&['*', '×', '∗'], Operator::Multiply), (&['/'], Operator::Divide)],
];
const ASPECTS: [(&str, Aspect); 4] =
    [("d", Aspect::Difference), ("a", Aspect::Average), ("s", Aspect::Start), ("e", Aspect::End)];
const ATTRIBUTES: [&str; 4] = ["precision", "label", "max", "substitute"];
const EXAMPLE: &str = r#"write it like "fps" = d("frames") / d("seconds") { label "fps" }"#;

type Parsed<T> = Result<T, Box<Mistake>>;

pub fn parse(source: Rc<Text>) -> Parsed<Vec<Statistic>> {
    let scanner = &mut Scanner::new(&source);
    let mut statistics = Vec::new();
    while !scanner.is_at_end() {
        let name = string(scanner, "a statistic's name in double quotes")?;
        symbol(scanner, '=', EXAMPLE)?;
        let mut steps = Vec::new();
        operation(scanner, 0, 0, &mut steps)?;
        symbol(
            scanner,
            '{',
            "join the terms with + - * or /, and end the formula with braces, even empty ones: { }",
        )?;
        let mut statistic = Statistic {
            name,
            formula: Expression(steps),
            precision: 1,
            label: String::new(),
            max: None,
            substitutes: Vec::new(),
            source: source.clone(),
        };
        while !scanner.symbol(&['}']) {
            attribute(scanner, &mut statistic)?;
        }
        statistics.push(statistic);
    }
    Ok(statistics)
}

fn symbol(scanner: &mut Scanner, symbol: char, suggestion: &str) -> Parsed<()> {
    if !scanner.symbol(&[symbol]) {
        return Err(scanner.expected(&format!("`{symbol}`"), suggestion));
    }
    Ok(())
}

fn string(scanner: &mut Scanner, wanted: &str) -> Parsed<String> {
    scanner.string()?.ok_or_else(|| scanner.expected(wanted, EXAMPLE))
}

fn number(scanner: &mut Scanner) -> Parsed<f64> {
    let place = scanner.place();
    let sign = if scanner.symbol(MINUS) { -1.0 } else { 1.0 };
    let digits = scanner
        .take(|c| c.is_ascii_digit() || c == '.')
        .ok_or_else(|| scanner.expected("a number", "write it like 12 or 0.5, without quotes"))?;
    digits
        .parse()
        .map(|size: f64| sign * size)
        .map_err(|_| scanner.text.mistake(place, "this is not a number", "write it like 12 or 0.5"))
}

/// Parses a sum or a product, by its `level` in `OPERATORS`. `depth` counts the brackets and signs round it.
fn operation(
    scanner: &mut Scanner,
    level: usize,
    depth: usize,
    steps: &mut Vec<Step<Counter>>,
) -> Parsed<()> {
    let Some(operators) = OPERATORS.get(level) else { return factor(scanner, depth, steps) };
    operation(scanner, level + 1, depth, steps)?;
    while let Some(&(_, operator)) = operators.iter().find(|(symbols, _)| scanner.symbol(symbols)) {
        operation(scanner, level + 1, depth, steps)?;
        steps.push(Step::Apply(operator));
    }
    Ok(())
}

fn factor(scanner: &mut Scanner, depth: usize, steps: &mut Vec<Step<Counter>>) -> Parsed<()> {
    const COUNTER: &str = r#"write a counter like d("frames"), with d for its change, a for its average, s for its start or e for its end"#;
    let word = scanner.peek(char::is_alphabetic).unwrap_or_default();
    if depth > MAX_DEPTH {
        return Err(scanner.text.mistake(
            scanner.place(),
            format!("the formula is nested more than {MAX_DEPTH} deep"),
            "take out some brackets",
        ));
    }
    if scanner.symbol(MINUS) {
        factor(scanner, depth + 1, steps)?;
        steps.push(Step::Negate);
    } else if scanner.symbol(&['(']) {
        operation(scanner, 0, depth + 1, steps)?;
        symbol(scanner, ')', "close each bracket that is opened")?;
    } else if scanner.peek(|c| c.is_ascii_digit() || c == '.').is_some() {
        steps.push(Step::Number(Value::Real(number(scanner)?)));
    } else if let Some(&(_, aspect)) = ASPECTS.iter().find(|(letter, _)| word.eq_ignore_ascii_case(letter)) {
        scanner.take(char::is_alphabetic);
        symbol(scanner, '(', COUNTER)?;
        let place = scanner.place();
        let name = scanner
            .string()?
            .ok_or_else(|| scanner.expected("a counter's name in double quotes", COUNTER))?;
        symbol(scanner, ')', COUNTER)?;
        steps.push(Step::Variable(Counter { aspect, name, place }));
    } else {
        return Err(scanner.expected("a number or a counter", COUNTER));
    }
    Ok(())
}

fn attribute(scanner: &mut Scanner, statistic: &mut Statistic) -> Parsed<()> {
    let place = scanner.place();
    let word = scanner
        .take(char::is_alphabetic)
        .ok_or_else(|| scanner.expected("an attribute or `}`", "close the statistic with }"))?;
    let value_place = scanner.place();
    match word.to_lowercase().as_str() {
        "precision" => {
            let decimals = number(scanner)?;
            if !(0.0..=MAX_DECIMALS).contains(&decimals) {
                let suggestion = format!("give 0 to {MAX_DECIMALS} decimals");
                return Err(scanner.text.mistake(value_place, "this precision is out of range", suggestion));
            }
            statistic.precision = decimals as usize;
        }
        "label" => statistic.label = string(scanner, "a label in double quotes")?,
        "max" => statistic.max = Some(number(scanner)?),
        "substitute" => {
            let value = number(scanner)?;
            let text = string(scanner, "a text in double quotes")?;
            statistic.substitutes.push((value, text));
        }
        _ => {
            return Err(scanner.text.mistake(
                place,
                format!("`{word}` is not an attribute"),
                suggest(word, ATTRIBUTES),
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CounterNames, Readings};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// The lines of the first statistic, where `a:x` rose by 2, `a:y` by 0, `b:x` and `b:y` by 6, and `b:z` by 1.
    fn lines(file: &str) -> Parsed<Vec<String>> {
        let mut names = CounterNames::default();
        let mut end = Readings::default();
        for (name, amount) in [("a:y", 0.0), ("a:x", 2.0), ("b:x", 6.0), ("b:y", 6.0), ("b:z", 1.0)] {
            end.add(names.add(name), Some(amount), 0.0);
        }
        let first = parse(Text::new("file", file).into())?.into_iter().take(1);
        let instances = first.flat_map(|statistic| Rc::new(statistic).instances(&names));
        Ok(instances
            .filter_map(|instance| Some(instance.text(instance.value(&Readings::default(), &end)?)))
            .collect())
    }

    #[test]
    fn formulas_have_their_usual_values() {
        for (formula, expected) in [
            ("1 + 2 * 3 {}", &["7.0"][..]),
            ("8 / 4 / 2 -1 - -.5 { precision 2 }", &["0.50"]),
            ("-(1 - 1) { label \"a*b\" }", &["0.0 a*b"]),
            ("d(\"b:*\") / d(\"a:*\") { label \"* *\" }", &["3.0 x *"]),
            ("e(\"a:*\") { substitute 0 \"no *\" precision 0 }", &["2", "no y"]),
            ("1 / 0 {}", &[]),
            ("D(“a:x”) − 1 { Label “\\\r\nok” } # done\r\n", &["1.0 ok"]),
        ] {
            assert_eq!(lines(&format!("\u{feff}\"s\" = {formula}")).unwrap(), expected, "{formula}");
        }
    }

    #[test]
    fn a_mistake_has_its_place_and_a_suggestion() {
        let deep = format!("\"s\" = {}", "(".repeat(100_000));
        for (file, place, hint) in [
            ("\"s\" = 1 {\r\n  precison 2 }", (2, 3), "\"precision\""),
            ("# é\n“é” = d(frames) {}", (2, 9), "d(\"frames\")"),
            ("\"s\" = 1\n\"t\" = 2 {}", (2, 1), "braces"),
            ("\"s = 1 {}\n\"t\" = 2 {}", (1, 1), "end it"),
            (&deep, (1, 208), "brackets"),
        ] {
            let mistake = lines(file).unwrap_err();
            assert!(
                (mistake.line, mistake.column) == place && mistake.suggestion.contains(hint),
                "{mistake}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_is_parsed_or_refused_at_one_of_its_lines(file in r#"(("s"=)|[-+*/(){}1.“”"\\#\n é]|d\("a:\*"\)|label|max){0,30}"#) {
            prop_assert!(lines(&file).err().is_none_or(|mistake| mistake.line <= file.split('\n').count()));
        }

        #[test]
        fn operators_bind_as_in_rust(a in 0..99, b in 1..99, c in 1..99, d in 0..99) {
            let [a, b, c, d] = [a, b, c, d].map(f64::from);
            prop_assert_eq!(lines(&format!("\"s\"={a}-{b}/{c}*-{d}+({a}+{d})/{b}{{precision 9}}")).unwrap(), [format!("{:.9}", a - b / c * -d + (a + d) / b + 0.0)]);
        }
    }
}
