//! Counters, and the formulas that make statistics of them. It knows no capture and no API.

mod counters;
pub mod derived;
pub mod experiments;
mod expression;
pub mod postfix;
mod scanner;
pub mod speed_of_light;
mod statistic;
mod statistics_file;

pub use counters::{CounterNames, Readings};
pub use expression::{Expression, Operator, Step, Value};
pub use scanner::{Mistake, Place, Scanner, Text, closest, suggest};
pub use statistic::{Aspect, Counter, Instance, Statistic, Statistics};
