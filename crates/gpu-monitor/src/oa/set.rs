//! One set of metrics, as it is on one GPU: its equations, and the registers that choose it.

use super::Device;
use super::layout::{A, B, C, CLOCK, Layout, Sums, TIME};
use framelight_capture::{CounterSet, Metric};
use framelight_formulas::postfix::{self, Operand};
use framelight_formulas::{Expression, Step, Value};
use roxmltree::Node;

/// Intel's go 3 deep.
const DEEPEST: i32 = 32;

#[derive(Clone, Copy)]
enum Variable {
    Raw(usize),
    Earlier(usize),
    Unknown,
}

struct Equation {
    name: String,
    formula: Expression<Variable>,
    is_whole: bool,
    /// One that this GPU lacks may still be used by another.
    is_available: bool,
}

pub struct Set {
    pub uuid: String,
    pub title: String,
    pub layout: Layout,
    pub described: CounterSet,
    /// Addresses and values, of the multiplexer, the boolean counters and the flexible ones.
    pub registers: [Vec<[u32; 2]>; 3],
    equations: Vec<Equation>,
}

fn parse(text: &str, device: &Device, earlier: &[Equation]) -> Result<Expression<Variable>, String> {
    let resolve = |operand: Operand| match operand {
        Operand::Raw("PERFCNT", _) => Some(Step::Variable(Variable::Unknown)),
        Operand::Raw(bank, place) => {
            let banks = [
                ("GPU_TIME", TIME, 1),
                ("GPU_CLOCK", CLOCK, 1),
                ("A", A, 64),
                ("PEC", A, 64),
                ("B", B, 8),
                ("C", C, 8),
            ];
            banks
                .into_iter()
                .find(|&(name, _, count)| name == bank && place < count)
                .map(|(_, first, _)| Step::Variable(Variable::Raw(first + place)))
        }
        Operand::Named(name) => {
            let own = || {
                earlier
                    .iter()
                    .rposition(|equation| equation.name == name)
                    .map(|place| Step::Variable(Variable::Earlier(place)))
            };
            device
                .variable(name)
                .map(|value| {
                    value.map_or(Step::Variable(Variable::Unknown), |value| Step::Number(Value::Whole(value)))
                })
                .or_else(own)
        }
    };
    postfix::parse(text, resolve).map_err(|cause| {
        format!("the equation \"{}\" is wrong: {cause}", text.chars().take(200).collect::<String>())
    })
}

fn is_available(node: Node, device: &Device) -> Result<bool, String> {
    let holds = |text| Ok(parse(text, device, &[])?.evaluate(|_| None).is_some_and(|value| value != 0.0));
    node.attribute("availability").map_or(Ok(true), holds)
}

/// The parser recurses for each level.
fn is_shallow(xml: &str) -> bool {
    let step = |tag: &str| match tag.split('"').step_by(2).find_map(|part| part.split_once('>')) {
        _ if tag.starts_with('/') => -1,
        Some((inside, _)) if inside.ends_with('/') || tag.starts_with(['!', '?']) => 0,
        _ => 1,
    };
    xml.split('<')
        .skip(1)
        .try_fold(0, |depth, tag| Some((depth + step(tag)).max(0)).filter(|&depth| depth <= DEEPEST))
        .is_some()
}

impl Set {
    /// `xml` is its element.
    pub fn parse(xml: &str, device: &Device) -> Result<Self, String> {
        if !is_shallow(xml) {
            return Err(format!("its elements nest more than {DEEPEST} deep"));
        }
        let document = roxmltree::Document::parse(xml).map_err(|cause| cause.to_string())?;
        let (root, text) =
            (document.root_element(), |node: Node, name| node.attribute(name).unwrap_or_default().to_owned());
        let layout = if text(root, "oa_format").starts_with("128B") {
            Layout::Media
        } else {
            Layout::of_generation(device.generation())
        };
        let described =
            CounterSet { device: device.name(), name: text(root, "symbol_name"), counters: Vec::new() };
        let mut set = Self {
            uuid: text(root, "hw_config_guid"),
            title: text(root, "name"),
            layout,
            described,
            registers: Default::default(),
            equations: Vec::new(),
        };
        let mut limits = Vec::new();
        for node in root.children().filter(|node| node.has_tag_name("counter")) {
            let (formula, is_available, unit) = (
                parse(&text(node, "equation"), device, &set.equations)?,
                is_available(node, device)?,
                text(node, "units"),
            );
            if is_available {
                let category = match &*unit {
                    "ns" | "us" | "cycles" => "timing",
                    "percent" | "utilization" | "hz" => "activity",
                    _ if unit == "gbps" || text(node, "semantic_type") == "ratio" => "throughput",
                    _ => "work",
                };
                let (name, description, sums) = (
                    text(node, "symbol_name"),
                    text(node, "description"),
                    matches!(category, "work" | "timing"),
                );
                set.described.counters.push(Metric {
                    name,
                    unit,
                    description,
                    category: category.into(),
                    sums,
                    ..Metric::default()
                });
                limits.push(node.attribute("max_equation"));
            }
            set.equations.push(Equation {
                name: text(node, "symbol_name"),
                formula,
                is_whole: text(node, "data_type") != "float",
                is_available,
            });
        }
        // The limits are for a second at the highest clock.
        let mut second = [0; 82];
        (second[TIME], second[CLOCK]) = (device.timestamp_hz, device.most_hz);
        let values = set.evaluate_all(&second);
        for (counter, limit) in set.described.counters.iter_mut().zip(limits) {
            let limit = limit.map(|text| parse(text, device, &set.equations)).transpose()?;
            counter.most = limit
                .and_then(|limit| {
                    limit.evaluate(|&variable| look_up(variable, &second, &values).map(Value::real))
                })
                .filter(|&most| most > 0.0);
        }
        for node in root.children().filter(|node| node.has_tag_name("register_config")) {
            let hex = |node: Node, name| {
                u32::from_str_radix(text(node, name).trim_start_matches("0x"), 16)
                    .map_err(|_| format!("a register's {name} is no number"))
            };
            if let Some(kind) = ["NOA", "OA", "FLEX"]
                .iter()
                .position(|&kind| kind == text(node, "type"))
                .filter(|_| is_available(node, device) == Ok(true))
            {
                set.registers[kind] = node
                    .children()
                    .filter(Node::is_element)
                    .map(|register| Ok([hex(register, "address")?, hex(register, "value")?]))
                    .collect::<Result<_, String>>()?;
            }
        }
        Ok(set)
    }

    fn evaluate_all(&self, sums: &Sums) -> Vec<Option<Value>> {
        let (mut values, mut stack) = (Vec::with_capacity(self.equations.len()), Vec::new());
        for Equation { formula, is_whole, .. } in &self.equations {
            let value = formula.evaluate_on(&mut stack, |&variable| look_up(variable, sums, &values));
            values.push(value.map(|value| {
                if *is_whole { Value::Whole(value.whole()) } else { Value::Real(value.real()) }
            }));
        }
        values
    }

    /// The value of each of `described`'s counters.
    pub fn evaluate(&self, sums: &Sums) -> impl Iterator<Item = Option<Value>> {
        self.evaluate_all(sums)
            .into_iter()
            .zip(&self.equations)
            .filter(|(_, equation)| equation.is_available)
            .map(|(value, _)| value)
    }
}

fn look_up(variable: Variable, sums: &Sums, earlier: &[Option<Value>]) -> Option<Value> {
    match variable {
        Variable::Raw(place) => Some(Value::Whole(sums[place].into())),
        Variable::Earlier(place) => earlier[place],
        Variable::Unknown => None,
    }
}
