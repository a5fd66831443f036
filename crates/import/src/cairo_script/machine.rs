//! Runs a script's tokens: its stack, its names and its procedures.
//!
//! A script is a program, so it may never end. What its procedures do is therefore counted in steps, of which
//! it has a fixed allowance and more for each token. A recorded script runs no procedure twice, so it
//! never uses them up, however long it is.

use super::Outcome;
use super::calls::Calls;
use super::fonts::NewGlyph;
use super::item::{Array, Item};
use super::operators::{Action, OPERATORS, number_of};
use super::scanner::{Scanner, Token};
use framelight_api::Group;
use rustc_hash::FxHashMap;
use std::f32::consts;
use std::io::{self, Read, Write};
use std::rc::Rc;

pub const MAX_OPERANDS: usize = 1 << 20;
const MAX_DEPTH: usize = 200;
const FREE_STEPS: u64 = 5_000_000;
const STEPS_PER_TOKEN: u64 = 16;
/// A procedure's work on strings and images counts too.
pub const BYTES_PER_STEP: usize = 256;

/// The built-in constants. A script calls each of cairo's enumerants by its name without a prefix.
fn constants() -> Vec<(&'static str, Item)> {
    use Group::*;
    const PREFIXES: [&str; 7] =
        ["OPERATOR_COLOR_", "OPERATOR_", "FILL_RULE_", "CONTENT_", "FORMAT_", "FONT_", ""];
    let drawing = [CairoOperator, CairoFillRule, CairoAntialias, CairoLineCap, CairoLineJoin];
    let sources = [CairoContent, CairoFormat, CairoExtend, CairoFilter];
    let fonts = [CairoFontSlant, CairoFontWeight, CairoSubpixelOrder, CairoHintStyle, CairoHintMetrics];
    let mut constants = vec![
        ("FORWARD", Item::Integer(0)),
        ("BACKWARD", Item::Integer(1)),
        ("math.pi", Item::Real(consts::PI)),
        ("math.2pi", Item::Real(consts::TAU)),
        ("math.sqrt2", Item::Real(consts::SQRT_2)),
        ("math.ln2", Item::Real(consts::LN_2)),
    ];
    for (value, name) in drawing.into_iter().chain(sources).chain(fonts).flat_map(Group::members) {
        let short = PREFIXES.iter().find_map(|start| name.strip_prefix("CAIRO_")?.strip_prefix(start));
        if let Some(short) = short {
            constants.push((short, Item::Integer((value as i32).into())));
        }
    }
    constants
}

fn too_deep() -> String {
    format!("procedures nest more than {MAX_DEPTH} deep")
}

pub struct Machine<'a> {
    pub stack: Vec<Item>,
    pub calls: Calls<Box<dyn Write + 'a>>,
    pub built_in: FxHashMap<&'static str, Item>,
    /// What the script has defined, which hides what is built in.
    pub names: FxHashMap<Rc<str>, Item>,
    pub new_glyphs: Vec<NewGlyph>,
    pub has_lost_image: bool,
    /// The numbers of the functions that each operator may stand for.
    functions: Vec<Rc<[usize]>>,
    /// cairo 1.18 put `set-hairline` among the opcodes, which moved those after it.
    has_hairline_opcode: Option<bool>,
    hairline_index: usize,
    /// The containers that may hold themselves, by address. They are emptied in the end, so that they are freed.
    cycles: FxHashMap<usize, Item>,
    depth: usize,
    steps: u64,
    max_steps: u64,
}

impl<'a> Machine<'a> {
    pub fn new(out: impl Write + 'a) -> io::Result<Self> {
        let mut built_in: FxHashMap<_, _> = constants().into_iter().collect();
        let mut functions = Vec::new();
        for (index, (names, action)) in OPERATORS.iter().enumerate() {
            built_in.extend(names.iter().map(|&name| (name, Item::Operator(index))));
            functions.push(match action {
                Action::Call(names) => names.iter().filter_map(|name| number_of(name)).collect(),
                Action::Run(_) => Rc::default(),
            });
        }
        let out: Box<dyn Write + 'a> = Box::new(out);
        Ok(Self {
            stack: Vec::new(),
            calls: Calls::new(out)?,
            built_in,
            names: FxHashMap::default(),
            new_glyphs: Vec::new(),
            has_lost_image: false,
            functions,
            has_hairline_opcode: None,
            hairline_index: OPERATORS.iter().take_while(|(names, _)| names[0] != "set-hairline").count(),
            cycles: FxHashMap::default(),
            depth: 0,
            steps: 0,
            max_steps: FREE_STEPS,
        })
    }

    pub fn finish(self, failure: Option<String>) -> io::Result<()> {
        for container in self.cycles.values() {
            match container {
                Item::Array(array) | Item::Procedure(array) => array.clear(),
                Item::Dictionary(dictionary) => dictionary.clear(),
                _ => {}
            }
        }
        self.calls.finish(failure)
    }

    /// The container has been given something that may lead back to it.
    pub fn note_cycle(&mut self, container: &Item) {
        let address = match container {
            Item::Array(array) | Item::Procedure(array) => Rc::as_ptr(array).addr(),
            Item::Dictionary(dictionary) => Rc::as_ptr(dictionary).addr(),
            _ => return,
        };
        self.cycles.insert(address, container.clone());
    }

    pub fn run_all(&mut self, scanner: &mut Scanner<impl Read>) -> Outcome<()> {
        let mut procedures: Vec<Vec<Item>> = Vec::new();
        while let Some(token) = scanner.next()? {
            self.max_steps += STEPS_PER_TOKEN;
            let item = match token {
                Token::Integer(value) => Item::Integer(value),
                Token::Real(value) => Item::Real(value),
                Token::Bytes(bytes) => {
                    self.max_steps += (bytes.len() / BYTES_PER_STEP) as u64 * STEPS_PER_TOKEN;
                    Item::Bytes(bytes.into())
                }
                Token::Name(name) if procedures.is_empty() => {
                    self.run_name(&name)?;
                    continue;
                }
                Token::Name(name) => Item::Name(name.into()),
                Token::Literal(name) => Item::Literal(name.into()),
                Token::Constant(name) if procedures.is_empty() => {
                    self.run_name(&name)?;
                    continue;
                }
                Token::Constant(name) => self.look_up(&name)?,
                Token::Opcode { code, is_run: false } if procedures.is_empty() => {
                    self.push(Item::Opcode(code))?;
                    continue;
                }
                Token::Opcode { code, .. } => Item::Opcode(code),
                Token::Open if procedures.len() >= MAX_DEPTH => return Err(too_deep()),
                Token::Open => {
                    procedures.push(Vec::new());
                    continue;
                }
                Token::Close => Item::Procedure(Array::new(procedures.pop().ok_or("`}` closes nothing")?)),
            };
            match procedures.last_mut() {
                Some(body) if body.len() >= MAX_OPERANDS => return Err("a procedure is too long".into()),
                Some(body) => body.push(item),
                None => self.run(item)?,
            }
        }
        if procedures.is_empty() { Ok(()) } else { Err("the file is cut short inside a procedure".into()) }
    }

    fn look_up(&self, name: &str) -> Outcome<Item> {
        let found = self.names.get(name).or_else(|| self.built_in.get(name));
        found.cloned().ok_or_else(|| format!("there is no operator or constant `{name}`"))
    }

    fn run_name(&mut self, name: &str) -> Outcome<()> {
        match self.look_up(name)? {
            Item::Procedure(body) => self.run_procedure(&body),
            // Names can stand for each other in a ring.
            Item::Name(other) => self.nested(|machine| machine.run_name(&other)),
            item => self.run(item),
        }
    }

    fn run(&mut self, item: Item) -> Outcome<()> {
        match item {
            Item::Name(name) => self.run_name(&name),
            Item::Operator(index) => self.operate(index),
            Item::Opcode(code) => self.run_opcode(code),
            item => self.push(item),
        }
    }

    /// No script says which cairo numbered its operators, but its first late opcode fits only one numbering.
    fn run_opcode(&mut self, code: u8) -> Outcome<()> {
        let index = usize::from(code).wrapping_sub(1);
        match self.has_hairline_opcode {
            _ if index < self.hairline_index => self.operate(index),
            Some(true) => self.operate(index),
            Some(false) => self.operate(index.saturating_add(1)),
            None => {
                let operands = self.stack.clone();
                self.has_hairline_opcode = Some(false);
                if self.run_opcode(code).is_ok() {
                    return Ok(());
                }
                self.stack = operands;
                self.has_hairline_opcode = Some(true);
                self.run_opcode(code)
            }
        }
    }

    fn operate(&mut self, index: usize) -> Outcome<()> {
        let (names, action) = OPERATORS.get(index).ok_or("there is no operator with that opcode")?;
        let outcome = match action {
            Action::Call(_) => self.call_one_of(&self.functions[index].clone()),
            Action::Run(run) => run(self),
        };
        self.calls.end_dropped_objects();
        outcome.map_err(|problem| {
            if problem.starts_with("it ") { format!("`{}` failed: {problem}", names[0]) } else { problem }
        })
    }

    /// Counts work against the limit.
    pub fn spend(&mut self, steps: usize) -> Outcome<()> {
        self.steps += steps as u64;
        if self.steps > self.max_steps {
            return Err(format!("the script has taken {} steps, which is the limit", self.max_steps));
        }
        Ok(())
    }

    /// Counts work that a script of any length may ask for, as long as it does not loop over it.
    pub fn spend_in_procedure(&mut self, steps: usize) -> Outcome<()> {
        if self.depth == 0 { Ok(()) } else { self.spend(steps) }
    }

    pub fn nested(&mut self, work: impl FnOnce(&mut Self) -> Outcome<()>) -> Outcome<()> {
        if self.depth >= MAX_DEPTH {
            return Err(too_deep());
        }
        self.depth += 1;
        let outcome = work(self);
        self.depth -= 1;
        outcome
    }

    pub fn run_procedure(&mut self, body: &Array) -> Outcome<()> {
        self.spend(1)?;
        self.nested(|machine| {
            // The procedure may change while it runs.
            let mut index = 0;
            while let Some(item) = body.get(index) {
                machine.spend(1)?;
                machine.run(item)?;
                index += 1;
            }
            Ok(())
        })
    }

    pub fn push(&mut self, item: Item) -> Outcome<()> {
        if self.stack.len() >= MAX_OPERANDS {
            return Err(format!("the stack has more than {MAX_OPERANDS} operands"));
        }
        self.stack.push(item);
        Ok(())
    }

    /// Where the last so many operands begin.
    pub fn start_of_last(&self, count: usize) -> Outcome<usize> {
        self.stack.len().checked_sub(count).ok_or_else(|| "it has too few operands".into())
    }

    /// The operand that has so many above it.
    pub fn peek(&self, above: usize) -> Outcome<&Item> {
        Ok(&self.stack[self.start_of_last(above.saturating_add(1))?])
    }

    pub fn take<const N: usize>(&mut self) -> Outcome<[Item; N]> {
        let mut taken = self.stack.drain(self.start_of_last(N)?..);
        Ok(std::array::from_fn(|_| taken.next().unwrap_or(Item::Null)))
    }

    pub fn discard(&mut self, count: usize) -> Outcome<()> {
        self.stack.truncate(self.start_of_last(count)?);
        Ok(())
    }
}
