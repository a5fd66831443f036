//! Parses the equations of Intel's metrics, such as `A 7 READ $EuCoresTotalCount UDIV`.
//!
//! They are in postfix order. `A 7 READ` is the raw counter 7 of bank A, and a name after `$` is a constant of
//! the device or another metric. An operator that begins with U gives an unsigned integer, and one that begins
//! with F a real number. Neither kind wraps or goes below 0, and a division by 0 gives 0.

use crate::expression::Value::{self, Real, Whole};
use crate::expression::{Expression, Operator, Step};

pub const MAX_TOKENS: usize = 10_000;

pub enum Operand<'a> {
    /// A bank of raw counters, and a counter's index in it.
    Raw(&'a str, usize),
    Named(&'a str),
}

/// If an operand is real, the result is rounded down and the operands are not.
fn rounded(a: Value, b: Value, whole: fn(u128, u128) -> u128, real: fn(f64, f64) -> f64) -> Value {
    Whole(if let (Whole(a), Whole(b)) = (a, b) { whole(a, b) } else { real(a.real(), b.real()) as u128 })
}

fn operator(token: &str) -> Option<fn(Value, Value) -> Value> {
    Some(match token {
        "UADD" => |a, b| rounded(a, b, u128::saturating_add, |a, b| a + b),
        "USUB" => |a, b| rounded(a, b, u128::saturating_sub, |a, b| a - b),
        "UMUL" => |a, b| rounded(a, b, u128::saturating_mul, |a, b| a * b),
        "UMIN" => |a, b| rounded(a, b, u128::min, f64::min),
        "UDIV" => |a, b| Whole(a.whole().checked_div(b.whole()).unwrap_or(0)),
        "FADD" => |a, b| Real(a.real() + b.real()),
        "FSUB" => |a, b| Real((a.real() - b.real()).max(0.0)),
        "FMUL" => |a, b| Real(a.real() * b.real()),
        "FMAX" => |a, b| Real(a.real().max(b.real())),
        "FDIV" => |a, b| Real(if b.real() == 0.0 { 0.0 } else { a.real() / b.real() }),
        "AND" => |a, b| Whole(a.whole() & b.whole()),
        "OR" => |a, b| Whole(a.whole() | b.whole()),
        "<<" => |a, b| Whole(a.whole() << b.whole().min(127)),
        ">>" => |a, b| Whole(a.whole() >> b.whole().min(127)),
        "UGT" => |a, b| Whole((a.whole() > b.whole()).into()),
        "UGTE" => |a, b| Whole((a.whole() >= b.whole()).into()),
        "ULT" => |a, b| Whole((a.whole() < b.whole()).into()),
        "ULTE" => |a, b| Whole((a.whole() <= b.whole()).into()),
        "==" => |a, b| Whole((a.whole() == b.whole()).into()),
        "&&" => |a, b| Whole((a.whole() != 0 && b.whole() != 0).into()),
        _ => return None,
    })
}

fn number(token: &str) -> Option<u128> {
    match token.strip_prefix("0x") {
        Some(digits) => u128::from_str_radix(digits, 16).ok(),
        None => token.parse().ok(),
    }
}

/// Parses the step that begins with `token`, and takes any further tokens of it off `rest`.
fn parse_step<V>(
    token: &str,
    rest: &mut &[&str],
    resolve: impl Fn(Operand) -> Option<Step<V>>,
) -> Option<Step<V>> {
    if let Some(name) = token.strip_prefix('$') {
        resolve(Operand::Named(name))
    } else if let Some(apply) = operator(token) {
        Some(Step::Apply(Operator::Other(apply)))
    } else if let Some(number) = number(token) {
        Some(Step::Number(Whole(number)))
    } else if let [index, "READ", further @ ..] = *rest {
        *rest = further;
        resolve(Operand::Raw(token, index.parse().ok()?))
    } else if token == "true" {
        Some(Step::Number(Whole(1)))
    } else {
        None
    }
}

/// `resolve` gives what an operand stands for: a variable or a number. The error says what is wrong.
pub fn parse<V>(text: &str, resolve: impl Fn(Operand) -> Option<Step<V>>) -> Result<Expression<V>, String> {
    let tokens: Vec<_> = text.split_whitespace().take(MAX_TOKENS + 1).collect();
    if tokens.len() > MAX_TOKENS {
        return Err(format!("it has over {MAX_TOKENS} tokens"));
    }
    let mut rest = &tokens[..];
    let mut steps = Vec::new();
    // This is how many values the steps so far would leave on the stack.
    let mut depth = 0usize;
    while let Some(token) = rest.split_off_first() {
        let step =
            parse_step(token, &mut rest, &resolve).ok_or_else(|| format!("{token} means nothing here"))?;
        if let Step::Apply(_) = step {
            depth = depth.checked_sub(2).ok_or_else(|| format!("{token} lacks an operand"))?;
        }
        depth += 1;
        steps.push(step);
    }
    if depth != 1 {
        return Err(format!("it leaves {depth} values"));
    }
    Ok(Expression(steps))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn value(text: &str) -> Result<Option<Value>, String> {
        let equation = parse(text, |operand| {
            Some(if let Operand::Raw(_, place) = operand {
                Step::Variable(place)
            } else {
                Step::Number(Real(2.5))
            })
        })?;
        Ok(equation.evaluate_on(&mut Vec::new(), |&place| Some(Whole(place as u128))))
    }

    #[test]
    fn each_operator_rounds_where_intels_does_and_nothing_wraps() {
        for (text, expected) in [
            ("$x 3 UMUL", Whole(7)),
            ("A 7 READ $x UDIV", Whole(3)),
            ("1 2 USUB", Whole(0)),
            ("1 0 FDIV true FADD", Real(1.0)),
            ("0x10000000001 1000000000 UMUL 1000000000 UDIV", Whole(0x100_0000_0001)),
        ] {
            assert_eq!(value(text), Ok(Some(expected)), "{text}");
        }
        assert!(["1 UADD", "1 2", "", "1 2 PLUS"].iter().all(|text| value(text).is_err()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn whatever_parses_has_a_value(text in r"((A 3 READ|READ|\$x|0|9999999999|UMUL|UDIV|FSUB|FDIV|<<|&&) ){0,9}") {
            prop_assert!(value(&text) != Ok(None));
        }
    }
}
