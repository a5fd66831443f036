//! The file as it is written.
//!
//! ```text
//! file = ( "chain" WORD "{" set* "}" )*
//! set  = "filterset" WORD [ text [ "active" | "inactive" ] ] [ "{" ( WORD text )* "}" ]
//! text = WORD | STRING
//! ```

use framelight_formulas::{Mistake, Place, Scanner, Text, closest};

const KEYWORDS: [&str; 4] = ["chain", "filterset", "active", "inactive"];

pub type Parsed<T> = Result<T, Box<Mistake>>;
pub type Placed = (String, Place);

pub struct WrittenChain {
    pub name: String,
    pub sets: Vec<WrittenSet>,
}

pub struct WrittenSet {
    pub name: Placed,
    pub key: Option<Placed>,
    pub is_active: bool,
    pub options: Vec<(Placed, Placed)>,
}

fn is_of_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

fn keyword(scanner: &mut Scanner, wanted: &str) -> bool {
    scanner.peek(is_of_word).is_some_and(|word| word.eq_ignore_ascii_case(wanted))
        && scanner.take(is_of_word).is_some()
}

/// A string, or a word that is no keyword.
fn text(scanner: &mut Scanner) -> Parsed<Option<Placed>> {
    let place = scanner.place();
    if let Some(string) = scanner.string()? {
        return Ok(Some((string, place)));
    }
    let bare = scanner.peek(|c| !c.is_whitespace() && !"{}#\"“".contains(c)).unwrap_or_default();
    if !bare.chars().all(is_of_word) {
        let suggestion = match bare.trim_matches(['\'', '‘', '’', ';', ',']) {
            "" | "=" | ":" => "take it out".into(),
            inner => format!("put it in double quotes: \"{inner}\""),
        };
        return Err(scanner.text.mistake(
            place,
            format!("`{bare}` is not a word, which has only letters, digits, _ and -"),
            suggestion,
        ));
    }
    let is_keyword = KEYWORDS.iter().any(|known| bare.eq_ignore_ascii_case(known));
    Ok(if is_keyword { None } else { scanner.take(is_of_word).map(|word| (word.into(), place)) })
}

fn required(scanner: &mut Scanner, wanted: &str, suggestion: &str) -> Parsed<Placed> {
    text(scanner)?.ok_or_else(|| scanner.expected(wanted, suggestion))
}

/// Says that `keyword` should come next.
fn lacking(scanner: &mut Scanner, keyword: &str, wanted: &str, otherwise: &str) -> Box<Mistake> {
    let meant = scanner.peek(is_of_word).and_then(|word| closest(word, [keyword]));
    scanner.expected(wanted, meant.map_or(otherwise.into(), |meant| format!("did you mean \"{meant}\"?")))
}

fn set(scanner: &mut Scanner) -> Parsed<WrittenSet> {
    let name = required(scanner, "a filterset's name", "write it like `filterset stats_basic`")?;
    // A misspelt keyword would pass for a key.
    let is_misspelt = scanner.peek(is_of_word).is_some_and(|word| closest(word, ["filterset"]).is_some());
    let key = if is_misspelt { None } else { text(scanner)? };
    let is_active = key.is_none() || keyword(scanner, "active") || !keyword(scanner, "inactive");
    let mut options = Vec::new();
    if scanner.symbol(&['{']) {
        while !scanner.symbol(&['}']) {
            let option =
                required(scanner, "an option or `}`", &format!("close the options of {} with }}", name.0))?;
            let value =
                required(scanner, &format!("a value for {}", option.0), "give it one, in double quotes")?;
            options.push((option, value));
        }
    }
    Ok(WrittenSet { name, key, is_active, options })
}

pub fn parse(file: &Text) -> Parsed<Vec<WrittenChain>> {
    let (scanner, mut chains) = (&mut Scanner::new(file), Vec::new());
    while !scanner.is_at_end() {
        if !keyword(scanner, "chain") {
            return Err(lacking(
                scanner,
                "chain",
                "`chain`",
                "write each one like `chain NAME { filterset NAME }`",
            ));
        }
        let (name, mut sets) =
            (required(scanner, "a chain's name", "write it like `chain NAME { … }`")?.0, Vec::new());
        if !scanner.symbol(&['{']) {
            return Err(scanner.expected("`{`", "put the chain's filtersets between braces"));
        }
        while !scanner.symbol(&['}']) {
            if !keyword(scanner, "filterset") {
                let otherwise = match scanner.peek(is_of_word) {
                    Some("active" | "inactive") => "put a key before it, such as C-V".into(),
                    _ => format!("begin each set with `filterset`, and close the chain {name} with }}"),
                };
                return Err(lacking(scanner, "filterset", "`filterset` or `}`", &otherwise));
            }
            sets.push(set(scanner)?);
        }
        chains.push(WrittenChain { name, sets });
    }
    Ok(chains)
}
