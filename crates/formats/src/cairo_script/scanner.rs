//! The tokens of a script in its text form.

use std::io::{BufRead, Read};

/// The largest image of 8K fits twice.
pub const LONGEST_STRING: usize = 512 << 20;
const LONGEST_NAME: usize = 4096;

pub type Outcome<T> = Result<T, String>;

pub enum Token {
    Integer(i64),
    Real(f64),
    /// With the number of slashes before it.
    Name(String, usize),
    Bytes(Vec<u8>),
    Open,
    Close,
}

pub struct Scanner<R> {
    input: R,
    pub line: u64,
}

fn ends_name(byte: u8) -> bool {
    byte.is_ascii_whitespace() || b"\0%()<>[]{}/".contains(&byte)
}

impl<R: BufRead> Scanner<R> {
    pub fn new(mut input: R) -> Self {
        let mark = if input.fill_buf().is_ok_and(|start| start.starts_with(b"\xef\xbb\xbf")) { 3 } else { 0 };
        input.consume(mark);
        Self { input, line: 1 }
    }

    fn peek(&mut self) -> Outcome<Option<u8>> {
        self.input
            .fill_buf()
            .map(|rest| rest.first().copied())
            .map_err(|cause| format!("the file is cut short or damaged ({cause})"))
    }

    fn take_if(&mut self, wanted: impl Fn(u8) -> bool) -> Outcome<Option<u8>> {
        let byte = self.peek()?.filter(|&byte| wanted(byte));
        self.input.consume(byte.is_some().into());
        self.line += u64::from(byte == Some(b'\n'));
        Ok(byte)
    }

    /// Of a string that has this many bytes so far.
    fn inside(&mut self, bytes: usize) -> Outcome<u8> {
        if bytes > LONGEST_STRING {
            return Err(format!("a string is over {} MiB", LONGEST_STRING >> 20));
        }
        self.take_if(|_| true)?.ok_or_else(|| "the file is cut short inside a string".into())
    }

    fn text(&mut self) -> Outcome<Vec<u8>> {
        let (mut bytes, mut depth) = (Vec::new(), 1u64);
        loop {
            let byte = match self.inside(bytes.len())? {
                b'\\' => match self.inside(0)? {
                    b'\n' => continue,
                    mut digits @ b'0'..=b'7' => {
                        digits -= b'0';
                        for _ in 0..2 {
                            digits = self
                                .take_if(|byte| matches!(byte, b'0'..=b'7'))?
                                .map_or(digits, |digit| digits << 3 | (digit - b'0'));
                        }
                        digits
                    }
                    other => b"nrtbf"
                        .iter()
                        .position(|&letter| letter == other)
                        .map_or(other, |place| b"\n\r\t\x08\x0c"[place]),
                },
                b')' if depth == 1 => return Ok(bytes),
                byte => {
                    depth = depth + u64::from(byte == b'(') - u64::from(byte == b')');
                    byte
                }
            };
            bytes.push(byte);
        }
    }

    fn hexadecimal(&mut self) -> Outcome<Vec<u8>> {
        let mut digits = Vec::new();
        loop {
            match self.inside(digits.len())? {
                b'>' => {
                    return Ok(digits
                        .chunks(2)
                        .map(|pair: &[u8]| pair[0] << 4 | pair.get(1).unwrap_or(&0))
                        .collect());
                }
                byte => digits.extend(char::from(byte).to_digit(16).map(|digit| digit as u8)),
            }
        }
    }

    fn ascii85(&mut self) -> Outcome<Vec<u8>> {
        let (mut bytes, mut group, mut digits) = (Vec::new(), 0u32, 0);
        let add = |group: u32, digit: u8| group.wrapping_mul(85).wrapping_add(digit.into());
        loop {
            match self.inside(bytes.len())? {
                b'z' => bytes.extend([0; 4]),
                byte @ b'!'..=b'u' => (group, digits) = (add(group, byte - b'!'), digits + 1),
                b'~' => break,
                _ => {}
            }
            if digits == 5 {
                bytes.extend(group.to_be_bytes());
                (group, digits) = (0, 0);
            }
        }
        self.inside(0)?;
        bytes.extend(
            (digits..5)
                .fold(group, |group, _| add(group, 84))
                .to_be_bytes()
                .into_iter()
                .take(usize::saturating_sub(digits, 1)),
        );
        Ok(bytes)
    }

    fn word(&mut self, slashes: usize) -> Outcome<Token> {
        let mut word = String::new();
        while let Some(byte) = self.take_if(|byte| !ends_name(byte))? {
            if word.len() > LONGEST_NAME || !byte.is_ascii() {
                return Err("this is not the text form of a script".into());
            }
            word.push(byte.into());
        }
        let in_radix = || {
            word.split_once('!').and_then(|(radix, digits)| {
                i64::from_str_radix(digits, radix.parse().ok().filter(|radix| (2..=36).contains(radix))?).ok()
            })
        };
        let number = || {
            word.parse()
                .ok()
                .or_else(in_radix)
                .map(Token::Integer)
                .or_else(|| word.parse().ok().map(Token::Real))
        };
        Ok(word
            .starts_with(|first: char| slashes == 0 && (first.is_ascii_digit() || "+-.".contains(first)))
            .then(number)
            .flatten()
            .unwrap_or(Token::Name(word, slashes)))
    }

    pub fn next(&mut self) -> Outcome<Option<Token>> {
        loop {
            let Some(byte) = self.take_if(ends_name)? else {
                return self.peek()?.map(|_| self.word(0)).transpose();
            };
            let operator = |name: &str| Token::Name(name.into(), 0);
            return Ok(Some(
                match (
                    byte,
                    self.take_if(|next| [*b"<<", *b">>", *b"<~", *b"<|", *b"//"].contains(&[byte, next]))?,
                ) {
                    (b'%', _) => {
                        while self.take_if(|byte| byte != b'\n')?.is_some() {}
                        continue;
                    }
                    (b'(', _) => Token::Bytes(self.text()?),
                    (b'<', None) => Token::Bytes(self.hexadecimal()?),
                    (b'<', Some(b'~')) => Token::Bytes(self.ascii85()?),
                    (b'<', Some(b'|')) => {
                        Token::Bytes(inflated(self.ascii85()?.get(4..).unwrap_or_default())?)
                    }
                    (b'<', _) => operator("<<"),
                    (b'>', Some(_)) => operator(">>"),
                    (b'[', _) => operator("["),
                    (b']', _) => operator("]"),
                    (b'{', _) => Token::Open,
                    (b'}', _) => Token::Close,
                    (b'/', second) => self.word(1 + usize::from(second.is_some()))?,
                    (b')' | b'>', _) => return Err(format!("`{}` closes nothing", char::from(byte))),
                    _ => continue,
                },
            ));
        }
    }
}

pub fn inflated(packed: &[u8]) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    match flate2::read::ZlibDecoder::new(packed).take(LONGEST_STRING as u64 + 1).read_to_end(&mut bytes) {
        Ok(..=LONGEST_STRING) => Ok(bytes),
        _ => Err(format!("a packed string is damaged, or over {} MiB", LONGEST_STRING >> 20)),
    }
}
