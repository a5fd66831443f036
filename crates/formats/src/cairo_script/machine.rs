//! The language itself: its stack, names, procedures and arithmetic.

use super::calls::{Calls, Object};
use super::operators;
use super::scanner::{Outcome, Scanner, Token};
use framelight_api::Group;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead, Write};
use std::rc::Rc;

const MOST_OPERANDS: usize = 1 << 20;
const DEEPEST: usize = 200;
/// Of procedures. A recorded script has none.
const MOST_STEPS: u64 = 5_000_000;

#[derive(Clone)]
pub enum Item {
    Null,
    Mark,
    /// A truth value is 0 or 1.
    Integer(i64),
    Real(f64),
    Literal(Rc<str>),
    Operator(Rc<str>),
    Bytes(Rc<[u8]>),
    /// These three have how deep they nest.
    Array(Rc<[Item]>, usize),
    Procedure(Rc<[Item]>, usize),
    Dictionary(Rc<BTreeMap<Rc<str>, Item>>, usize),
    Matrix([f64; 6]),
    Object(Rc<Object>),
}

impl Item {
    pub fn number(&self) -> Outcome<f64> {
        match *self {
            Self::Integer(value) => Ok(value as f64),
            Self::Real(value) => Ok(value),
            _ => Err("it needs a number".into()),
        }
    }

    fn key(&self) -> Outcome<Rc<str>> {
        if let Self::Literal(name) = self { Ok(name.clone()) } else { Err("it needs a /name".into()) }
    }

    fn depth(&self) -> usize {
        if let Self::Array(_, depth) | Self::Procedure(_, depth) | Self::Dictionary(_, depth) = self {
            *depth
        } else {
            0
        }
    }
}

/// That of a container of these.
fn depth_round<'a>(items: impl IntoIterator<Item = &'a Item>) -> Outcome<usize> {
    Some(items.into_iter().map(Item::depth).max().unwrap_or(0) + 1)
        .filter(|&depth| depth <= DEEPEST)
        .ok_or_else(too_deep)
}

fn too_deep() -> String {
    format!("procedures nest more than {DEEPEST} deep, or arrays do")
}

/// By their names in scripts.
fn constants() -> impl Iterator<Item = (Rc<str>, Item)> {
    use Group::*;
    const DROPPED: [&str; 7] =
        ["OPERATOR_COLOR_", "OPERATOR_", "FILL_RULE_", "CONTENT_", "FORMAT_", "FONT_", ""];
    let groups = [
        CairoOperator,
        CairoFillRule,
        CairoContent,
        CairoFormat,
        CairoAntialias,
        CairoLineCap,
        CairoLineJoin,
        CairoExtend,
        CairoFilter,
    ];
    let members = groups
        .into_iter()
        .chain([CairoFontSlant, CairoFontWeight, CairoSubpixelOrder, CairoHintStyle, CairoHintMetrics])
        .flat_map(Group::members);
    let named = members.filter_map(|&(value, name)| {
        Some((DROPPED.iter().find_map(|start| name.strip_prefix("CAIRO_")?.strip_prefix(start))?, value))
    });
    named
        .chain([("FORWARD", 0), ("BACKWARD", 1), ("false", 0), ("true", 1)])
        .map(|(name, value)| (name.into(), Item::Integer((value as i32).into())))
}

pub struct Machine<W> {
    pub stack: Vec<Item>,
    pub calls: Calls<W>,
    /// The functions that each plain operator may stand for.
    pub plain: HashMap<&'static str, Rc<[usize]>>,
    names: HashMap<Rc<str>, Item>,
    steps: u64,
}

impl<W: Write> Machine<W> {
    pub fn new(out: W) -> io::Result<Self> {
        let mut plain = HashMap::<_, Rc<[usize]>>::new();
        for (name, number) in operators::all() {
            let known = plain.entry(name).or_default();
            *known = known.iter().copied().chain([number]).collect();
        }
        Ok(Self { stack: Vec::new(), calls: Calls::new(out)?, plain, names: constants().collect(), steps: 0 })
    }

    pub fn finish(self, failure: Option<String>) -> io::Result<()> {
        self.calls.finish(failure)
    }

    pub fn run_all(&mut self, scanner: &mut Scanner<impl BufRead>) -> Outcome<()> {
        let mut procedures: Vec<Vec<Item>> = Vec::new();
        while let Some(token) = scanner.next()? {
            let item = match token {
                Token::Integer(value) => Item::Integer(value),
                Token::Real(value) => Item::Real(value),
                Token::Bytes(bytes) => Item::Bytes(bytes.into()),
                Token::Name(name, 0) => Item::Operator(name.into()),
                Token::Name(name, 1) => Item::Literal(name.into()),
                Token::Name(name, _) => {
                    self.names.get(&*name).cloned().ok_or(format!("there is no constant {name}"))?
                }
                Token::Open if procedures.len() >= DEEPEST => return Err(too_deep()),
                Token::Open => {
                    procedures.push(Vec::new());
                    continue;
                }
                Token::Close => {
                    let body = procedures.pop().ok_or("`}` closes nothing")?;
                    Item::Procedure(body.as_slice().into(), depth_round(&body)?)
                }
            };
            match procedures.last_mut() {
                Some(body) if body.len() >= MOST_OPERANDS => return Err("a procedure is too long".into()),
                Some(body) => body.push(item),
                None => self.run(&item, 0)?,
            }
        }
        if procedures.is_empty() { Ok(()) } else { Err("the file is cut short inside a procedure".into()) }
    }

    fn run(&mut self, item: &Item, depth: usize) -> Outcome<()> {
        match item {
            _ if self.stack.len() >= MOST_OPERANDS => {
                return Err(format!("the stack has more than {MOST_OPERANDS} operands"));
            }
            Item::Operator(name) => match self.names.get(name).cloned() {
                Some(procedure @ Item::Procedure(..)) => self.perform(&procedure, depth)?,
                Some(value) => self.stack.push(value),
                None => self.operate(name, depth).map_err(|problem| {
                    if problem.starts_with("it ") { format!("`{name}` failed: {problem}") } else { problem }
                })?,
            },
            _ => self.stack.push(item.clone()),
        }
        self.calls.sweep();
        Ok(())
    }

    fn perform(&mut self, procedure: &Item, depth: usize) -> Outcome<()> {
        let Item::Procedure(body, _) = procedure else { return Err("it needs a procedure".into()) };
        self.steps += 1 + body.len() as u64;
        match (self.steps, depth) {
            (MOST_STEPS.., _) => Err(format!("procedures have taken {MOST_STEPS} steps, which is the limit")),
            (_, DEEPEST..) => Err(too_deep()),
            _ => body.iter().try_for_each(|item| self.run(item, depth + 1)),
        }
    }

    /// Where the last so many operands begin.
    pub fn last(&self, count: usize) -> Outcome<usize> {
        self.stack.len().checked_sub(count).ok_or_else(|| "it has too few operands".into())
    }

    pub fn take<const N: usize>(&mut self) -> Outcome<[Item; N]> {
        let mut taken = self.stack.drain(self.last(N)?..);
        Ok(std::array::from_fn(|_| taken.next().unwrap_or(Item::Null)))
    }

    fn take_marked(&mut self) -> Outcome<Vec<Item>> {
        let mark =
            self.stack.iter().rposition(|item| matches!(item, Item::Mark)).ok_or("it closes nothing")?;
        Ok(self.stack.drain(mark..).skip(1).collect())
    }

    fn operate(&mut self, name: &str, depth: usize) -> Outcome<()> {
        let count = |item: &Item| item.number().map(|count| count as usize);
        let result = match (name, self.stack.as_slice()) {
            ("[" | "<<" | "mark", _) => Item::Mark,
            ("null", _) => Item::Null,
            ("dict", _) => Item::Dictionary(Rc::default(), 1),
            ("array", _) => Item::Array(Rc::default(), 1),
            ("]", _) => self
                .take_marked()
                .and_then(|items| Ok(Item::Array(items.as_slice().into(), depth_round(&items)?)))?,
            (">>", _) => {
                let items = self.take_marked()?;
                let pairs = items.chunks_exact(2).map(|pair| Ok((pair[0].key()?, pair[1].clone())));
                Item::Dictionary(Rc::new(pairs.collect::<Outcome<_>>()?), depth_round(&items)?)
            }
            ("dup", _) => self.stack[self.last(1)?].clone(),
            ("index", _) => self
                .take()
                .and_then(|[place]| Ok(self.stack[self.last(count(&place)?.saturating_add(1))?].clone()))?,
            ("get", [.., Item::Dictionary(..) | Item::Array(..), _]) => {
                match (self.take()?, &self.stack[self.last(1)?]) {
                    ([key], Item::Dictionary(members, _)) => members.get(&key.key()?).cloned(),
                    ([place], Item::Array(items, _)) => items.get(count(&place)?).cloned(),
                    _ => None,
                }
                .ok_or("it finds no such member")?
            }
            ("set", [.., Item::Dictionary(..) | Item::Array(..), _, _]) => {
                let [mut container, key, value] = self.take()?;
                let least = depth_round([&value])?;
                match &mut container {
                    Item::Dictionary(members, own) => {
                        (_, *own) = (Rc::make_mut(members).insert(key.key()?, value), least.max(*own))
                    }
                    Item::Array(items, own) => {
                        (*Rc::make_mut(items).get_mut(count(&key)?).ok_or("it finds no such member")?, *own) =
                            (value, least.max(*own))
                    }
                    _ => {}
                }
                container
            }
            ("neg" | "not" | "cvi" | "integer" | "cvr", _) => match (name, self.take()?) {
                ("neg", [Item::Integer(value)]) => Item::Integer(value.wrapping_neg()),
                ("neg", [value]) => Item::Real(-value.number()?),
                ("not", [value]) => Item::Integer((value.number()? == 0.0).into()),
                ("cvr", [value]) => Item::Real(value.number()?),
                (_, [value]) => Item::Integer(value.number()? as i64),
            },
            (
                "add" | "sub" | "mul" | "div" | "mod" | "and" | "or" | "xor" | "bitshift" | "eq" | "ne"
                | "lt" | "le" | "gt" | "ge",
                _,
            ) => arithmetic(name, self.take()?)?,
            _ => return self.operate_without_result(name, depth),
        };
        self.stack.push(result);
        Ok(())
    }

    fn operate_without_result(&mut self, name: &str, depth: usize) -> Outcome<()> {
        match name {
            "bind" => {}
            "pop" | "=" => _ = self.take::<1>()?,
            "exch" => self.last(2).map(|start| self.stack[start..].reverse())?,
            "def" => self.take().and_then(|[key, value]| Ok(_ = self.names.insert(key.key()?, value)))?,
            "undef" => self.take().and_then(|[key]| Ok(_ = self.names.remove(&key.key()?)))?,
            "unset" => {
                let [key] = self.take()?;
                let Some(Item::Dictionary(members, _)) = self.stack.last_mut() else {
                    return Err("it needs a dictionary".into());
                };
                Rc::make_mut(members).remove(&key.key()?);
            }
            "copy" => self
                .take()
                .and_then(|[count]| self.last(count.number()? as usize))
                .map(|start| self.stack.extend_from_within(start..))?,
            "roll" => {
                let [count, turns] = self.take()?;
                let (start, turns) = (self.last(count.number()? as usize)?, turns.number()? as i64);
                let rolled = &mut self.stack[start..];
                rolled.rotate_right(turns.checked_rem_euclid(rolled.len() as i64).unwrap_or(0) as usize);
            }
            "if" => self.take().and_then(|[truth, then]| {
                if truth.number()? == 0.0 { Ok(()) } else { self.perform(&then, depth) }
            })?,
            "ifelse" => self.take().and_then(|[truth, then, otherwise]| {
                self.perform(if truth.number()? == 0.0 { &otherwise } else { &then }, depth)
            })?,
            "repeat" => self.take().and_then(|[count, body]| {
                (0..count.number()? as u64).try_for_each(|_| self.perform(&body, depth))
            })?,
            "for" => {
                let [first, step, last, body] = self.take()?;
                let (mut value, step, last) =
                    (first.number()? as i64, step.number()? as i64, last.number()? as i64);
                while if step < 0 { value >= last } else { value <= last } {
                    self.run(&Item::Integer(value), depth).and_then(|()| self.perform(&body, depth))?;
                    value = value.saturating_add(step);
                }
            }
            _ => self.draw(name)?,
        }
        Ok(())
    }
}

fn arithmetic(name: &str, [left, right]: [Item; 2]) -> Outcome<Item> {
    let (a, b, are_whole) =
        (left.number()?, right.number()?, matches!((&left, &right), (Item::Integer(_), Item::Integer(_))));
    let (whole_a, whole_b) = (a as i64, b as i64);
    let real = |value: f64| if are_whole { Item::Integer(value as i64) } else { Item::Real(value) };
    let order = a.total_cmp(&b);
    Ok(match name {
        "add" => real(a + b),
        "sub" => real(a - b),
        "mul" => real(a * b),
        "div" => real(a / b),
        "mod" => real(a % b),
        "and" => Item::Integer(whole_a & whole_b),
        "or" => Item::Integer(whole_a | whole_b),
        "xor" => Item::Integer(whole_a ^ whole_b),
        "bitshift" => Item::Integer(if whole_b < 0 {
            whole_a.wrapping_shr(whole_b.unsigned_abs() as u32)
        } else {
            whole_a.wrapping_shl(whole_b as u32)
        }),
        _ => Item::Integer(
            [
                ("eq", order.is_eq()),
                ("ne", order.is_ne()),
                ("lt", order.is_lt()),
                ("le", order.is_le()),
                ("gt", order.is_gt()),
                ("ge", order.is_ge()),
            ]
            .contains(&(name, true))
            .into(),
        ),
    })
}
