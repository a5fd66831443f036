//! One set of metrics as it is on one GPU: its equations, and the registers that program the unit for it.
//!
//! In Intel's XML a `<set>` holds `<counter>` elements and `<register_config>` elements. A counter's equation
//! may use raw counters, constants of the device, and the counters before it. Either element may have an
//! `availability`, which is an equation that says whether this GPU has the parts that it needs.

use super::device::{Constant, Device};
use super::layout::{A, B, C, CLOCK, Layout, SUM_COUNT, Sums, TIME};
use framelight_capture::{CounterSet, Metric};
use framelight_formulas::postfix::{self, Operand};
use framelight_formulas::{Expression, Step, Value};
use roxmltree::Node;

/// The XML parser recurses for each level of elements. Intel's files go 3 deep.
const MAX_DEPTH: i32 = 32;
/// An error quotes this much of an equation.
const MAX_QUOTED_CHARACTERS: usize = 200;

#[derive(Clone, Copy)]
enum Variable {
    /// The sum with this index.
    Raw(usize),
    /// The value of the equation with this index.
    Earlier(usize),
    Unknown,
}

struct Equation {
    name: String,
    formula: Expression<Variable>,
    is_whole: bool,
    /// An equation for a part that this GPU lacks gives no counter, but later equations may still use it.
    is_available: bool,
}

/// Each list has pairs of a register's address and its value.
#[derive(Default)]
pub struct Registers {
    pub mux: Vec<[u32; 2]>,
    pub boolean: Vec<[u32; 2]>,
    pub flex: Vec<[u32; 2]>,
}

pub struct Set {
    pub uuid: String,
    pub title: String,
    pub layout: Layout,
    /// The set as a capture describes it, with only the counters that this GPU has.
    pub described: CounterSet,
    pub registers: Registers,
    equations: Vec<Equation>,
}

fn raw_counter(bank: &str, index: usize) -> Option<Variable> {
    let (first, count) = match bank {
        // These are registers that only a query can read.
        "PERFCNT" => return Some(Variable::Unknown),
        "GPU_TIME" => (TIME, 1),
        "GPU_CLOCK" => (CLOCK, 1),
        "A" | "PEC" => (A, 64),
        "B" => (B, 8),
        "C" => (C, 8),
        _ => return None,
    };
    (index < count).then(|| Variable::Raw(first + index))
}

fn resolve(operand: Operand, device: &Device, earlier: &[Equation]) -> Option<Step<Variable>> {
    let variable = match operand {
        Operand::Raw(bank, index) => raw_counter(bank, index)?,
        Operand::Named(name) => match device.constant(name) {
            Some(Constant::Known(value)) => return Some(Step::Number(Value::Whole(value))),
            Some(Constant::Unknown) => Variable::Unknown,
            None => Variable::Earlier(earlier.iter().rposition(|equation| equation.name == name)?),
        },
    };
    Some(Step::Variable(variable))
}

fn look_up(variable: Variable, sums: &Sums, earlier: &[Option<Value>]) -> Option<Value> {
    match variable {
        Variable::Raw(index) => Some(Value::Whole(sums[index].into())),
        Variable::Earlier(index) => earlier[index],
        Variable::Unknown => None,
    }
}

fn parse_equation(text: &str, device: &Device, earlier: &[Equation]) -> Result<Expression<Variable>, String> {
    postfix::parse(text, |operand| resolve(operand, device, earlier)).map_err(|cause| {
        let quoted: String = text.chars().take(MAX_QUOTED_CHARACTERS).collect();
        format!("the equation \"{quoted}\" is wrong: {cause}")
    })
}

fn attribute<'a>(node: Node<'a, '_>, name: &str) -> &'a str {
    node.attribute(name).unwrap_or_default()
}

fn is_available(node: Node, device: &Device) -> Result<bool, String> {
    let Some(text) = node.attribute("availability") else { return Ok(true) };
    let value = parse_equation(text, device, &[])?.evaluate(|_| None);
    Ok(value.is_some_and(|value| value != 0.0))
}

/// How a tag changes the depth. `tag` is the text from just after its `<`.
fn depth_change(tag: &str) -> i32 {
    if tag.starts_with('/') {
        return -1;
    }
    let mut outside_quotes = tag.split('"').step_by(2);
    match outside_quotes.find_map(|part| part.split_once('>')) {
        Some((before_end, _)) if before_end.ends_with('/') || tag.starts_with(['!', '?']) => 0,
        _ => 1,
    }
}

fn is_too_deep(xml: &str) -> bool {
    let mut depth = 0;
    for tag in xml.split('<').skip(1) {
        depth = (depth + depth_change(tag)).max(0);
        if depth > MAX_DEPTH {
            return true;
        }
    }
    false
}

fn describe_counter(counter: Node) -> Metric {
    let unit = attribute(counter, "units");
    let category = match unit {
        "ns" | "us" | "cycles" => "timing",
        "percent" | "utilization" | "hz" => "activity",
        _ if unit == "gbps" || attribute(counter, "semantic_type") == "ratio" => "throughput",
        _ => "work",
    };
    Metric {
        name: attribute(counter, "symbol_name").into(),
        unit: unit.into(),
        description: attribute(counter, "description").into(),
        category: category.into(),
        sums: matches!(category, "work" | "timing"),
        ..Metric::default()
    }
}

fn parse_hexadecimal(register: Node, name: &str) -> Result<u32, String> {
    let digits = attribute(register, name).trim_start_matches("0x");
    u32::from_str_radix(digits, 16).map_err(|_| format!("a register's {name} is no number"))
}

fn parse_registers(set: Node, device: &Device) -> Result<Registers, String> {
    let mut registers = Registers::default();
    for config in set.children().filter(|node| node.has_tag_name("register_config")) {
        let list = match attribute(config, "type") {
            "NOA" => &mut registers.mux,
            "OA" => &mut registers.boolean,
            "FLEX" => &mut registers.flex,
            _ => continue,
        };
        if is_available(config, device) != Ok(true) {
            continue;
        }
        // The last available config of a type is the one that counts.
        list.clear();
        for register in config.children().filter(Node::is_element) {
            list.push([parse_hexadecimal(register, "address")?, parse_hexadecimal(register, "value")?]);
        }
    }
    Ok(registers)
}

impl Set {
    /// `xml` is one `<set>` element. The error says what is wrong with it.
    pub fn parse(xml: &str, device: &Device) -> Result<Self, String> {
        if is_too_deep(xml) {
            return Err(format!("its elements nest more than {MAX_DEPTH} deep"));
        }
        let document = roxmltree::Document::parse(xml).map_err(|cause| cause.to_string())?;
        let root = document.root_element();
        let layout = if attribute(root, "oa_format").starts_with("128B") {
            Layout::Media
        } else {
            Layout::of_generation(device.generation())
        };
        let name = attribute(root, "symbol_name").into();
        let mut set = Self {
            uuid: attribute(root, "hw_config_guid").into(),
            title: attribute(root, "name").into(),
            layout,
            described: CounterSet { device: device.name(), name, counters: Vec::new() },
            registers: Registers::default(),
            equations: Vec::new(),
        };
        let mut max_equations = Vec::new();
        for counter in root.children().filter(|node| node.has_tag_name("counter")) {
            let equation = Equation {
                name: attribute(counter, "symbol_name").into(),
                formula: parse_equation(attribute(counter, "equation"), device, &set.equations)?,
                is_whole: attribute(counter, "data_type") != "float",
                is_available: is_available(counter, device)?,
            };
            if equation.is_available {
                set.described.counters.push(describe_counter(counter));
                max_equations.push(counter.attribute("max_equation"));
            }
            set.equations.push(equation);
        }
        set.add_maximums(&max_equations, device)?;
        set.registers = parse_registers(root, device)?;
        Ok(set)
    }

    /// Gives each described counter the most that it can reach in one second at the highest clock.
    fn add_maximums(&mut self, max_equations: &[Option<&str>], device: &Device) -> Result<(), String> {
        let mut one_second = [0; SUM_COUNT];
        one_second[TIME] = device.timestamp_hz;
        one_second[CLOCK] = device.max_hz;
        let values = self.evaluate_all(&one_second);
        for (counter, text) in self.described.counters.iter_mut().zip(max_equations) {
            let Some(text) = text else { continue };
            let formula = parse_equation(text, device, &self.equations)?;
            let maximum =
                formula.evaluate(|&variable| look_up(variable, &one_second, &values).map(Value::real));
            counter.most = maximum.filter(|&maximum| maximum > 0.0);
        }
        Ok(())
    }

    fn evaluate_all(&self, sums: &Sums) -> Vec<Option<Value>> {
        let mut values = Vec::with_capacity(self.equations.len());
        let mut stack = Vec::new();
        for Equation { formula, is_whole, .. } in &self.equations {
            let value = formula.evaluate_on(&mut stack, |&variable| look_up(variable, sums, &values));
            let in_own_type = |value: Value| {
                if *is_whole { Value::Whole(value.whole()) } else { Value::Real(value.real()) }
            };
            values.push(value.map(in_own_type));
        }
        values
    }

    /// Gives the value of each of the described counters.
    pub fn evaluate(&self, sums: &Sums) -> impl Iterator<Item = Option<Value>> {
        self.evaluate_all(sums)
            .into_iter()
            .zip(&self.equations)
            .filter(|(_, equation)| equation.is_available)
            .map(|(value, _)| value)
    }
}
