//! Metrics of a range that are worked out from its portable counters.

use crate::expression::{Expression, Operator, Step, Value};

pub struct Derived {
    pub name: &'static str,
    pub unit: &'static str,
    pub description: &'static str,
    pub category: &'static str,
    pub formula: Expression<&'static str>,
}

pub fn all() -> Vec<Derived> {
    let ratios = [
        ("gpu.vertices_per_draw", "", "How large the draws are", "work", "gpu.vertices", "gpu.draws", 1.0),
        (
            "gpu.fragments_per_primitive",
            "",
            "How large the primitives are on the screen",
            "work",
            "gpu.fragment_invocations",
            "gpu.primitives",
            1.0,
        ),
        (
            "gpu.primitives_per_second",
            "1/s",
            "Primitives, by the GPU's time",
            "throughput",
            "gpu.primitives",
            "gpu.time",
            1e9,
        ),
        (
            "gpu.samples_per_second",
            "1/s",
            "Samples that passed, by the GPU's time",
            "throughput",
            "gpu.samples_passed",
            "gpu.time",
            1e9,
        ),
    ];
    let derived = |(name, unit, description, category, over, under, factor)| {
        let steps = vec![
            Step::Variable(over),
            Step::Number(Value::Real(factor)),
            Step::Apply(Operator::Multiply),
            Step::Variable(under),
            Step::Apply(Operator::Divide),
        ];
        Derived { name, unit, description, category, formula: Expression(steps) }
    };
    ratios.map(derived).into()
}
