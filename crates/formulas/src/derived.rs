//! Metrics of a range that are worked out from its portable counters.

use crate::expression::{Expression, Operator, Step, Value};

pub struct Derived {
    pub name: &'static str,
    pub unit: &'static str,
    pub description: &'static str,
    pub category: &'static str,
    pub formula: Expression<&'static str>,
}

/// The formula `numerator * factor / denominator`.
fn ratio(numerator: &'static str, factor: f64, denominator: &'static str) -> Expression<&'static str> {
    Expression(vec![
        Step::Variable(numerator),
        Step::Number(Value::Real(factor)),
        Step::Apply(Operator::Multiply),
        Step::Variable(denominator),
        Step::Apply(Operator::Divide),
    ])
}

pub fn all() -> Vec<Derived> {
    const NS_PER_SECOND: f64 = 1e9;
    vec![
        Derived {
            name: "gpu.vertices_per_draw",
            unit: "",
            description: "How large the draws are",
            category: "work",
            formula: ratio("gpu.vertices", 1.0, "gpu.draws"),
        },
        Derived {
            name: "gpu.fragments_per_primitive",
            unit: "",
            description: "How large the primitives are on the screen",
            category: "work",
            formula: ratio("gpu.fragment_invocations", 1.0, "gpu.primitives"),
        },
        Derived {
            name: "gpu.primitives_per_second",
            unit: "1/s",
            description: "Primitives, by the GPU's time",
            category: "throughput",
            formula: ratio("gpu.primitives", NS_PER_SECOND, "gpu.time"),
        },
        Derived {
            name: "gpu.samples_per_second",
            unit: "1/s",
            description: "Samples that passed, by the GPU's time",
            category: "throughput",
            formula: ratio("gpu.samples_passed", NS_PER_SECOND, "gpu.time"),
        },
    ]
}
