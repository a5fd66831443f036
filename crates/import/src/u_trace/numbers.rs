//! Whole numbers as spreadsheets write them: `1000000.0`, `1.000001E+06`, `1,000,000` or `1.000.000,00`.

/// Any GPU's clock or frame count is far below this.
const MAX_NUMBER: u64 = 1 << 59;
/// These group digits in some country, and are a decimal mark in none.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

#[derive(Debug, PartialEq)]
pub enum Problem {
    NotWhole,
    /// The exponent stands for digits that were not written, which need not be zeros.
    Rounded,
    /// The number is like `1.000`, which may be one or a thousand.
    Ambiguous,
}

/// Reads one file's numbers, and learns from them which mark is the decimal one.
pub struct Numbers {
    delimiter: u8,
    decimal_mark: Option<char>,
}

/// Parses plain digits, as Mesa itself writes them.
pub fn number(digits: &str) -> Option<u64> {
    digits.parse().ok().filter(|&number| number < MAX_NUMBER)
}

fn other_mark(mark: char) -> char {
    if mark == '.' { ',' } else { '.' }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Takes the separators out of a number. Groups have three digits. In India all but the last have two.
fn ungrouped(text: &str, separator: char) -> Option<String> {
    let groups: Vec<_> =
        text.split(|character| character == separator || SPACERS.contains(&character)).collect();
    let is_regular = match &groups[..] {
        [first, middle @ .., last] => {
            (1..=3).contains(&first.len())
                && middle.iter().all(|group| (2..=3).contains(&group.len()))
                && last.len() == 3
        }
        _ => !text.is_empty(),
    };
    let digits = groups.concat();
    if is_regular && is_digits(&digits) { Some(digits) } else { None }
}

fn with_decimal_mark(text: &str, mark: char) -> Result<u64, Problem> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<u8>().map_err(|_| Problem::NotWhole)?),
        None => (text, 0),
    };
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    let whole =
        ungrouped(whole, other_mark(mark)).filter(|_| is_digits(fraction)).ok_or(Problem::NotWhole)?;
    let (raised, rest) = fraction.split_at_checked(exponent.into()).ok_or(Problem::Rounded)?;
    let number = (whole + raised).parse().ok();
    number
        .filter(|&number| number < MAX_NUMBER && rest.bytes().all(|digit| digit == b'0'))
        .ok_or(Problem::NotWhole)
}

impl Numbers {
    pub fn new(delimiter: u8) -> Self {
        Self { delimiter, decimal_mark: None }
    }

    pub fn whole(&mut self, text: &str) -> Result<u64, Problem> {
        if let Ok(number @ ..MAX_NUMBER) = text.parse() {
            return Ok(number);
        }
        match (with_decimal_mark(text, '.'), with_decimal_mark(text, ',')) {
            (Ok(with_point), Ok(with_comma)) if with_point == with_comma => Ok(with_point),
            (Ok(with_point), Ok(with_comma)) => match self.decimal_mark {
                Some('.') => Ok(with_point),
                Some(_) => Ok(with_comma),
                // Where commas are decimal marks, files have another delimiter.
                None if self.delimiter == b',' && text.contains(',') => Ok(with_point),
                None => Err(Problem::Ambiguous),
            },
            (Ok(number), Err(_)) => {
                self.decimal_mark = Some('.');
                Ok(number)
            }
            (Err(_), Ok(number)) => {
                self.decimal_mark = Some(',');
                Ok(number)
            }
            (Err(Problem::Rounded), _) | (_, Err(Problem::Rounded)) => Err(Problem::Rounded),
            _ => Err(Problem::NotWhole),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_read_exactly_or_refused() {
        for text in [
            "1234567.0",
            "1234567,00",
            "1.234567E+06",
            "1,23456700e6",
            "1,234,567",
            "1.234.567,0",
            "1 234 567",
            "12,34,567",
        ] {
            assert_eq!(Numbers::new(b';').whole(text), Ok(1_234_567), "{text}");
        }
        for (text, problem) in [
            ("1.23457E+06", Problem::Rounded),
            ("1.000", Problem::Ambiguous),
            ("12.5", Problem::NotWhole),
            ("-3", Problem::NotWhole),
            ("", Problem::NotWhole),
        ] {
            assert_eq!(Numbers::new(b';').whole(text), Err(problem), "{text}");
        }
    }

    #[test]
    fn an_earlier_number_settles_which_mark_is_decimal() {
        let mut numbers = Numbers::new(b';');
        assert_eq!(numbers.whole("2.000.000"), Ok(2_000_000));
        assert_eq!(numbers.whole("1.000"), Ok(1000));
        assert_eq!(numbers.whole("1,000"), Ok(1));
    }
}
