//! Parses the file as it is written, without knowing which filtersets and options exist.
//!
//! ```text
//! file = ( "chain" WORD "{" set* "}" )*
//! set  = "filterset" WORD [ text [ "active" | "inactive" ] ] [ "{" ( WORD text )* "}" ]
//! text = WORD | STRING
//! ```

use framelight_formulas::{Mistake, Place, Scanner, Text, closest};

const KEYWORDS: [&str; 4] = ["chain", "filterset", "active", "inactive"];

pub type Parsed<T> = Result<T, Box<Mistake>>;

/// A word or a string, and where it is in the file.
pub struct Word {
    pub text: String,
    pub place: Place,
}

pub struct WrittenChain {
    pub name: String,
    pub sets: Vec<WrittenSet>,
}

pub struct WrittenSet {
    pub name: Word,
    pub key: Option<Word>,
    pub is_active: bool,
    pub options: Vec<WrittenOption>,
}

pub struct WrittenOption {
    pub name: Word,
    pub value: Word,
}

fn is_of_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// Takes the keyword if it comes next.
fn keyword(scanner: &mut Scanner, wanted: &str) -> bool {
    let is_next = scanner.peek(is_of_word).is_some_and(|word| word.eq_ignore_ascii_case(wanted));
    if is_next {
        scanner.take(is_of_word);
    }
    is_next
}

/// Takes a string, or a word that is no keyword.
fn text(scanner: &mut Scanner) -> Parsed<Option<Word>> {
    let place = scanner.place();
    if let Some(string) = scanner.string()? {
        return Ok(Some(Word { text: string, place }));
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
    Ok(if is_keyword { None } else { scanner.take(is_of_word).map(|word| Word { text: word.into(), place }) })
}

fn required(scanner: &mut Scanner, wanted: &str, suggestion: &str) -> Parsed<Word> {
    text(scanner)?.ok_or_else(|| scanner.expected(wanted, suggestion))
}

/// Makes the mistake of a missing keyword. The suggestion is `otherwise`, unless the keyword was misspelt.
fn lacking(scanner: &mut Scanner, keyword: &str, wanted: &str, otherwise: &str) -> Box<Mistake> {
    let meant = scanner.peek(is_of_word).and_then(|word| closest(word, [keyword]));
    scanner.expected(wanted, meant.map_or(otherwise.into(), |meant| format!("did you mean \"{meant}\"?")))
}

fn set(scanner: &mut Scanner) -> Parsed<WrittenSet> {
    let name = required(scanner, "a filterset's name", "write it like `filterset stats_basic`")?;
    // A misspelt keyword would pass for a key.
    let is_misspelt = scanner.peek(is_of_word).is_some_and(|word| closest(word, ["filterset"]).is_some());
    let key = if is_misspelt { None } else { text(scanner)? };
    // Only a set with a key may say whether it starts active.
    let is_active = key.is_none() || keyword(scanner, "active") || !keyword(scanner, "inactive");
    let mut options = Vec::new();
    if scanner.symbol(&['{']) {
        while !scanner.symbol(&['}']) {
            let option = required(
                scanner,
                "an option or `}`",
                &format!("close the options of {} with }}", name.text),
            )?;
            let value =
                required(scanner, &format!("a value for {}", option.text), "give it one, in double quotes")?;
            options.push(WrittenOption { name: option, value });
        }
    }
    Ok(WrittenSet { name, key, is_active, options })
}

pub fn parse(file: &Text) -> Parsed<Vec<WrittenChain>> {
    let scanner = &mut Scanner::new(file);
    let mut chains = Vec::new();
    while !scanner.is_at_end() {
        if !keyword(scanner, "chain") {
            return Err(lacking(
                scanner,
                "chain",
                "`chain`",
                "write each one like `chain NAME { filterset NAME }`",
            ));
        }
        let name = required(scanner, "a chain's name", "write it like `chain NAME { … }`")?.text;
        let mut sets = Vec::new();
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
