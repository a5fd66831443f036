//! The tokens of a script. Binary tokens, which begin with a byte of 128 to 159, may stand among the text.

use super::Outcome;
use super::strings::{LONGEST_STRING, from_ascii85, from_lzo, from_zlib, too_long};
use base64::Engine;
use std::borrow::Cow;
use std::io::{BufRead, BufReader, ErrorKind, Read};

const LONGEST_NAME: usize = 4096;

pub enum Token<'a> {
    Integer(i64),
    /// cairo's interpreter has only single precision, which shows in the pixels.
    Real(f32),
    /// `name`, which is run.
    Name(Cow<'a, str>),
    /// `/name`
    Literal(Cow<'a, str>),
    /// `//name`, which is looked up at once.
    Constant(Cow<'a, str>),
    /// A binary script's operator.
    Opcode {
        code: u8,
        is_run: bool,
    },
    Bytes(Vec<u8>),
    Open,
    Close,
}

pub struct Scanner<R> {
    input: BufReader<R>,
    word: Vec<u8>,
    pub line: u64,
}

fn is_blank(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0
}

fn ends_name(byte: u8) -> bool {
    is_blank(byte) || matches!(byte, b'%' | b'(' | b')' | b'<' | b'>' | b'[' | b']' | b'{' | b'}' | b'/')
}

fn unreadable(cause: std::io::Error) -> String {
    if cause.kind() == ErrorKind::UnexpectedEof {
        "the file is cut short".into()
    } else {
        format!("the file is cut short or damaged ({cause})")
    }
}

fn cut_string() -> String {
    "the file is cut short inside a string".into()
}

fn from_hexadecimal(text: &[u8]) -> Vec<u8> {
    let digits: Vec<_> = text.iter().filter_map(|&byte| char::from(byte).to_digit(16)).collect();
    digits.chunks(2).map(|pair| (pair[0] << 4 | pair.get(1).unwrap_or(&0)) as u8).collect()
}

/// `#41` in a name stands for `A`.
fn unescape(word: &mut Vec<u8>) {
    let mut index = 0;
    while index + 3 <= word.len() {
        if word[index] == b'#' {
            let byte = from_hexadecimal(&word[index + 1..index + 3]);
            word.splice(index..index + 3, byte);
        }
        index += 1;
    }
}

/// Parses an integer, a real number, or an integer with its radix, as in `16!1f`.
pub fn number(word: &[u8]) -> Option<Token<'static>> {
    if !matches!(word.first()?, b'0'..=b'9' | b'+' | b'-' | b'.') {
        return None;
    }
    let word = str::from_utf8(word).ok()?;
    if let Ok(value) = word.parse() {
        return Some(Token::Integer(value));
    }
    if let Ok(value) = word.parse() {
        return Some(Token::Real(value));
    }
    let (radix, digits) = word.split_once('!')?;
    let radix: i32 = radix.parse().ok().filter(|radix: &i32| (2..=36).contains(&radix.unsigned_abs()))?;
    let value = i64::from_str_radix(digits, radix.unsigned_abs()).ok()?;
    Some(Token::Integer(value.wrapping_mul(radix.signum().into())))
}

impl<R: Read> Scanner<R> {
    pub fn new(input: R) -> Self {
        Self { input: BufReader::with_capacity(64 << 10, input), word: Vec::new(), line: 1 }
    }

    fn peek(&mut self) -> Outcome<Option<u8>> {
        Ok(self.input.fill_buf().map_err(unreadable)?.first().copied())
    }

    fn take_if(&mut self, is_wanted: impl Fn(u8) -> bool) -> Outcome<Option<u8>> {
        let byte = self.peek()?.filter(|&byte| is_wanted(byte));
        self.input.consume(byte.is_some().into());
        self.line += u64::from(byte == Some(b'\n'));
        Ok(byte)
    }

    /// Reads into `word`, and stops soon after it is longer than `longest`.
    fn read_word(&mut self, longest: usize, is_end: impl Fn(u8) -> bool) -> Outcome<()> {
        self.word.clear();
        while self.word.len() <= longest {
            let rest = self.input.fill_buf().map_err(unreadable)?;
            let end = rest.iter().position(|&byte| is_end(byte));
            let part = &rest[..end.unwrap_or(rest.len())];
            self.word.extend_from_slice(part);
            let length = part.len();
            self.input.consume(length);
            if end.is_some() || length == 0 {
                break;
            }
        }
        Ok(())
    }

    fn inside_string(&mut self) -> Outcome<u8> {
        self.take_if(|_| true)?.ok_or_else(cut_string)
    }

    /// The text of a string, up to its closing characters.
    fn encoded(&mut self, closing: &[u8]) -> Outcome<&[u8]> {
        let longest = 2 * LONGEST_STRING;
        self.read_word(longest, |byte| byte == closing[0])?;
        if self.word.len() > longest {
            return Err(too_long());
        }
        self.line += self.word.iter().filter(|&&byte| byte == b'\n').count() as u64;
        for _ in closing {
            self.inside_string()?;
        }
        Ok(&self.word)
    }

    /// What follows a backslash. cairo drops an escape that it does not know.
    fn escaped(&mut self) -> Outcome<Option<u8>> {
        Ok(Some(match self.inside_string()? {
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'b' => 0x08,
            b'f' => 0x0c,
            byte @ (b'\\' | b'(' | b')') => byte,
            first @ b'0'..=b'7' => {
                let mut value = first - b'0';
                for _ in 0..2 {
                    if let Some(digit) = self.take_if(|byte| matches!(byte, b'0'..=b'7'))? {
                        value = value << 3 | (digit - b'0');
                    }
                }
                value
            }
            _ => return Ok(None),
        }))
    }

    fn in_parentheses(&mut self) -> Outcome<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut depth = 1u64;
        while bytes.len() <= LONGEST_STRING {
            match self.inside_string()? {
                b'\\' => {
                    if let Some(byte) = self.escaped()? {
                        bytes.push(byte);
                    }
                }
                b')' if depth == 1 => return Ok(bytes),
                byte => {
                    if byte == b'(' {
                        depth += 1;
                    } else if byte == b')' {
                        depth -= 1;
                    }
                    bytes.push(byte);
                }
            }
        }
        Err(too_long())
    }

    /// Reads what follows a `<`: a second one, or a string in ASCII85, packed ASCII85, base64 or hexadecimal.
    fn after_angle(&mut self) -> Outcome<Token<'static>> {
        Ok(Token::Bytes(match self.take_if(|byte| matches!(byte, b'<' | b'~' | b'|' | b'{'))? {
            Some(b'<') => return Ok(Token::Name("<<".into())),
            Some(b'~') => from_ascii85(self.encoded(b"~>")?)?,
            // The plain length comes first.
            Some(b'|') => from_zlib(from_ascii85(self.encoded(b"~>")?)?.get(4..).unwrap_or_default())?,
            Some(_) => {
                let mut text = self.encoded(b"}>")?.to_vec();
                text.retain(|&byte| !is_blank(byte) && byte != b'=');
                let decoded = base64::engine::general_purpose::STANDARD_NO_PAD.decode(text);
                decoded.map_err(|cause| format!("a string of base64 is damaged ({cause})"))?
            }
            None => from_hexadecimal(self.encoded(b">")?),
        }))
    }

    fn name(&mut self) -> Outcome<()> {
        self.read_word(LONGEST_NAME, ends_name)?;
        if self.word.len() > LONGEST_NAME {
            return Err(format!("a name is over {LONGEST_NAME} bytes"));
        }
        unescape(&mut self.word);
        Ok(())
    }

    fn raw<const N: usize>(&mut self) -> Outcome<[u8; N]> {
        let mut bytes = [0; N];
        self.input.read_exact(&mut bytes).map_err(unreadable)?;
        Ok(bytes)
    }

    /// The kind says how the length is written, and an odd kind is a string that zlib has packed.
    fn binary_string(&mut self, kind: u8) -> Outcome<Vec<u8>> {
        const LZO: u8 = 154;
        let length = match kind & !1 {
            142 => u8::from_be_bytes(self.raw()?).into(),
            144 => u16::from_be_bytes(self.raw()?).into(),
            146 => u16::from_le_bytes(self.raw()?).into(),
            150 => u32::from_le_bytes(self.raw()?) as usize,
            _ => u32::from_be_bytes(self.raw()?) as usize,
        };
        if length > LONGEST_STRING {
            return Err(too_long());
        }
        let is_zlib = kind & 1 == 1;
        let plain_bytes = if is_zlib || kind == LZO { u32::from_be_bytes(self.raw()?) } else { 0 };
        let mut bytes = Vec::new();
        self.input.by_ref().take(length as u64).read_to_end(&mut bytes).map_err(unreadable)?;
        if bytes.len() < length {
            Err(cut_string())
        } else if is_zlib {
            from_zlib(&bytes)
        } else if kind == LZO {
            from_lzo(&bytes, plain_bytes as usize)
        } else {
            Ok(bytes)
        }
    }

    fn binary(&mut self, kind: u8) -> Outcome<Token<'static>> {
        let fixed = |value: i32, one: f32| Token::Real(value as f32 / one);
        Ok(match kind {
            128 => Token::Integer(i8::from_be_bytes(self.raw()?).into()),
            129 => Token::Integer(u8::from_be_bytes(self.raw()?).into()),
            130 => Token::Integer(i16::from_be_bytes(self.raw()?).into()),
            131 => Token::Integer(u16::from_be_bytes(self.raw()?).into()),
            132 => Token::Integer(i32::from_be_bytes(self.raw()?).into()),
            133 => Token::Integer(i16::from_le_bytes(self.raw()?).into()),
            134 => Token::Integer(u16::from_le_bytes(self.raw()?).into()),
            135 => Token::Integer(i32::from_le_bytes(self.raw()?).into()),
            136 => fixed(i32::from_be_bytes(self.raw()?), 65_536.0),
            137 => fixed(i32::from_le_bytes(self.raw()?), 65_536.0),
            138 => fixed(i32::from_be_bytes(self.raw()?), 256.0),
            139 => fixed(i32::from_le_bytes(self.raw()?), 256.0),
            140 => Token::Real(f32::from_be_bytes(self.raw()?)),
            141 => Token::Real(f32::from_le_bytes(self.raw()?)),
            142..=151 | 154 => Token::Bytes(self.binary_string(kind)?),
            152 | 153 => Token::Opcode { code: u8::from_be_bytes(self.raw()?), is_run: kind == 152 },
            _ => return Err(format!("no token begins with the byte {kind}")),
        })
    }

    pub fn next(&mut self) -> Outcome<Option<Token<'_>>> {
        loop {
            let Some(byte) = self.peek()? else { return Ok(None) };
            if !ends_name(byte) && !matches!(byte, 128..=159) {
                self.name()?;
                let name = || Token::Name(String::from_utf8_lossy(&self.word));
                return Ok(Some(number(&self.word).unwrap_or_else(name)));
            }
            self.input.consume(1);
            return Ok(Some(match byte {
                b'%' => {
                    while self.take_if(|byte| !matches!(byte, b'\n' | b'\r' | 0x0c))?.is_some() {}
                    continue;
                }
                b'(' => Token::Bytes(self.in_parentheses()?),
                b'<' => self.after_angle()?,
                b'>' if self.take_if(|byte| byte == b'>')?.is_some() => Token::Name(">>".into()),
                b')' | b'>' => return Err(format!("`{}` closes nothing", char::from(byte))),
                b'[' => Token::Name("[".into()),
                b']' => Token::Name("]".into()),
                b'{' => Token::Open,
                b'}' => Token::Close,
                b'/' => {
                    let is_constant = self.take_if(|byte| byte == b'/')?.is_some();
                    self.name()?;
                    let name = String::from_utf8_lossy(&self.word);
                    if is_constant { Token::Constant(name) } else { Token::Literal(name) }
                }
                128..=159 => self.binary(byte)?,
                _ => {
                    self.line += u64::from(byte == b'\n');
                    continue;
                }
            }));
        }
    }
}
