//! Programs that were written for the released SDK still compile, and those already built still record.

use super::{fixture, framelight};
use crate::support::{Lab, repository};
use framelight_sdk::gpu::{Buffer, Queue, Timestamps};
use framelight_sdk::passes::Session;
use framelight_sdk::{Field, Range};
use serde_json::json;

#[test]
fn a_c_program_records_with_the_released_header_and_with_the_current_one() {
    for folder in [fixture("released"), repository("crates/sdk/include")] {
        let lab = Lab::new();
        lab.compile("released_sdk.c", &["-Wall", "-Werror", "-I", folder.to_str().unwrap()]);
        assert_eq!(lab.run(&["./released_sdk"]).exits(0).printed("on"), "0");
        assert_eq!(framelight(&lab, "record -o out.frl ./released_sdk").exits(0).printed("on"), "1");
        assert_eq!(
            lab.rows("SELECT name, frame, args FROM calls"),
            json!([
                ["one", 0, r#"{"count":7}"#],
                ["eight", 0, r#"{"a":-1,"b":2,"c":0.5,"d":true,"e":"five","f":6,"g":7,"h":8}"#],
                ["frame_mark", 0, "{}"]
            ])
        );
        assert_eq!(
            lab.rows("SELECT path, gpu_dur_ns NOT NULL FROM ranges WHERE kind = 'label' ORDER BY path"),
            json!([["cpu", 0], ["gpu", 1]])
        );
    }
}

struct Gpu;

impl Timestamps for Gpu {
    type Commands = Vec<u32>;

    fn write(&self, commands: &mut Vec<u32>, slot: u32) {
        commands.push(slot);
    }

    fn read(&self, _submission: u64, _slot: u32) -> Option<u64> {
        None
    }

    fn now(&self) -> u64 {
        0
    }
}

framelight_sdk::tracepoint!(spawned(kind: &str, count: u64));

fn is_field<T: Field>() {}

/// The compiler makes most of these checks.
#[test]
fn the_rust_crate_has_its_released_signatures() {
    let is_on: fn() -> bool = framelight_sdk::is_on;
    let _: fn() = framelight_sdk::frame_mark;
    let _: fn(&str) -> Range = framelight_sdk::range;
    let _: fn(&str, u64) = spawned;
    let _ = [is_field::<i32>, is_field::<i64>, is_field::<isize>, is_field::<u32>, is_field::<u64>];
    let _ = [is_field::<usize>, is_field::<f32>, is_field::<f64>, is_field::<bool>, is_field::<&str>];

    let _: fn(&'static Gpu) -> Queue<'static, Gpu> = Queue::new;
    let _: fn(&mut Queue<'static, Gpu>, &Buffer<Gpu>, u64) = Queue::submit;
    let _: fn(&mut Queue<'static, Gpu>) = Queue::poll;
    let _: fn(&'static Gpu) -> Buffer<'static, Gpu> = Buffer::new;
    let _: fn(&mut Buffer<'static, Gpu>, &mut Vec<u32>, &str) = Buffer::begin;
    let _: fn(&mut Buffer<'static, Gpu>, &mut Vec<u32>) = Buffer::end;

    let _: fn(&str) -> Session = Session::new;
    let _: fn(&mut Session) = Session::begin_pass;
    let _: fn(&mut Session, &str) = Session::push_range;
    let _: fn(&mut Session) = Session::pop_range;
    let _: fn(&mut Session) = Session::end_pass;
    let _: fn(&Session) -> bool = Session::is_ready;
    let _: fn(&Session) -> Vec<String> = Session::paths;
    let _: fn(&mut Session, usize, &str) -> Result<f64, String> = Session::value;

    assert!(!is_on());
}
