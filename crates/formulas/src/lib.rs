//! Counters, and the formulas that make statistics of them. This crate knows no capture and no API.
//!
//! An [`Expression`] is arithmetic over variables of any kind. Two languages are parsed into one: buGLe's
//! [`Statistics`], whose variables are running totals ([`Readings`]), and the [`postfix`] equations of Intel's
//! metrics. [`derived`] has the ratios that every GPU range gets.
//!
//! [`experiments`] and [`speed_of_light`] are the two rules that name what limits a range.

mod counters;
pub mod derived;
pub mod experiments;
mod expression;
pub mod postfix;
mod scanner;
pub mod speed_of_light;
mod statistic;
mod statistics;
mod statistics_file;

pub use counters::{Aspect, CounterNames, Readings};
pub use expression::{Expression, Operator, Step, Value};
pub use scanner::{Mistake, Place, Scanner, Text, closest, suggest};
pub use statistic::{Counter, Instance, Statistic};
pub use statistics::Statistics;
