//! What limits a game on the simulated drivers, which wait where real ones do.
//!
//! The games keep real time, so these tests run alone. They still compare slow frames with what the simulated
//! display says was missed, and not with what was planted.

use crate::support::Lab;
use serde_json::json;

/// The game, its driver's variables, its arguments and the limiter. `P` is the display's period in milliseconds.
type Situation = (&'static str, &'static str, &'static str, &'static str);

const WITH_VSYNC: [Situation; 5] = [
    ("vk", "", "cpu=.25P gpu=.4P", "display"),
    ("vk", "ACQUIRE=returns", "cpu=.25P gpu=.4P", "display"),
    ("gl", "BACK_BUFFER=clear", "cpu=.25P gpu=.4P", "display"),
    ("gl", "WAIT=spin", "cpu=.25P gpu=.4P", "display"),
    ("gl", "BACK_BUFFER=clear GL_THREAD=on DRAW_US=.4P", "cpu=.2P gpu=.3P draws=500 flush=100", "display"),
];
const WITH_LIMITERS: [Situation; 4] = [
    ("gl", "", "vsync=off cpu=.25P gpu=.4P fps=HZ limiter=spin", "frame-limiter"),
    ("vk", "", "vsync=off cpu=.25P gpu=.4P fps=HZ limiter=sleep", "frame-limiter"),
    ("vk", "", "vsync=off cpu=.25P gpu=.4P fps=HZ limiter=reflex", "frame-limiter"),
    ("vk", "", "vsync=off cpu=.25P gpu=.4P fps=HZ limiter=antilag", "frame-limiter"),
];
const SATURATED: [Situation; 7] = [
    ("gl", "WAIT=spin", "vsync=off cpu=.25P gpu=1.3P", "gpu"),
    ("vk", "", "vsync=off cpu=.25P gpu=1.3P", "gpu"),
    ("vk", "", "vsync=off cpu=.25P gpu=1.3P queues=2", "gpu"),
    ("vk", "", "vsync=off cpu=.25P gpu=1.3P layout=dxvk", "gpu"),
    ("vk", "", "images=2 cpu=.25P gpu=1.08P", "gpu"),
    ("vk", "", "vsync=off cpu=1.3P gpu=.4P layout=dxvk", "cpu"),
    ("gl", "BACK_BUFFER=clear GL_THREAD=on DRAW_US=.6P", "vsync=off cpu=.1P gpu=.3P draws=2000", "driver"),
];

struct Bench {
    lab: Lab,
    gl_game: String,
    vk_game: String,
}

impl Bench {
    fn new() -> Self {
        let mut lab = Lab::undisturbed();
        Self { gl_game: lab.simulated_gl(), vk_game: lab.simulated_vulkan(), lab }
    }

    /// Records a situation, and returns how many refreshes each frame missed.
    fn record(&mut self, (game, variables, arguments, _): Situation, rate: u32, more: &str) -> Vec<u64> {
        let in_ms = |text: &str| {
            let mut words = Vec::new();
            for word in text.replace("HZ", &rate.to_string()).split_whitespace() {
                let (name, value) = word.rsplit_once(['=', ':']).unwrap();
                match value.strip_suffix('P') {
                    Some(periods) => {
                        let ms = periods.parse::<f64>().unwrap() * 1000.0 / f64::from(rate);
                        words.push(format!("{}{ms}", &word[..=name.len()]));
                    }
                    None => words.push(word.to_owned()),
                }
            }
            words.join(" ")
        };
        let defaults =
            format!("HZ={rate} ACQUIRE=blocks BACK_BUFFER=swap WAIT=sleep GL_THREAD=off DRAW_US=0");
        for setting in format!("{defaults} {}", in_ms(variables)).split_whitespace() {
            let (name, value) = setting.split_once('=').unwrap();
            self.lab.set(&format!("SIMULATED_{name}"), value);
        }
        let game = if game == "gl" { &self.gl_game } else { &self.vk_game };
        let ran = self.lab.record_game(&["-q"], game, &in_ms(&format!("{arguments} {more}")));
        ran.shown().iter().map(|frame| frame.missed).collect()
    }

    fn assert_limiters(&mut self, situations: &[Situation], rate: u32) {
        for &situation in situations {
            let missed = self.record(situation, rate, &format!("frames={rate}"));
            let report = self.lab.report();
            let context = format!("{situation:?} at {rate} Hz: {}", report["verdict"]);
            assert_eq!(report["typical_frame"]["limiter"], situation.3, "{context}");
            // The machine may stall a game for real.
            let usual = missed[missed.len() / 2..].iter().min().unwrap();
            let stalls = missed.iter().filter(|&missed| missed > usual).count();
            assert!(report["slow_frame_count"].as_u64().unwrap() <= stalls as u64, "{context}");
        }
    }
}

#[test]
fn the_display_limits_wherever_the_driver_waits_for_it() {
    Bench::new().assert_limiters(&WITH_VSYNC, 60);
}

#[test]
fn a_frame_limiter_limits_whether_it_sleeps_or_spins_or_is_the_drivers() {
    Bench::new().assert_limiters(&WITH_LIMITERS, 60);
}

#[test]
fn whatever_has_no_time_left_limits() {
    Bench::new().assert_limiters(&SATURATED, 60);
}

#[test]
fn a_frame_that_misses_two_refreshes_is_slow_with_its_cause() {
    assert_spikes_are_slow(60);
}

#[test]
#[ignore = "heavy: ./x test --all"]
fn all_of_that_holds_at_144_hz() {
    Bench::new().assert_limiters(&[&WITH_VSYNC[..], &WITH_LIMITERS, &SATURATED].concat(), 144);
    assert_spikes_are_slow(144);
}

fn assert_spikes_are_slow(rate: u32) {
    let mut bench = Bench::new();
    for situation in WITH_VSYNC {
        let missed =
            bench.record(situation, rate, "frames=80 spike=25:cpu:5P spike=45:sleep:5P spike=65:gpu:5P");
        assert!([25, 45, 65].iter().all(|&frame| missed[frame] >= 2), "{missed:?}");
        let planted = "SELECT DISTINCT cause_frame, cause FROM frames WHERE cause_frame IN (25, 45, 65)";
        let expected = json!([[25, "app-cpu"], [45, "app-blocked"], [65, "gpu"]]);
        assert_eq!(bench.lab.rows(planted), expected, "{situation:?} at {rate} Hz");

        // The heavy frame is not itself slow, and must not make the ordinary one look heavier.
        let gpu_ns = bench.lab.report()["typical_frame"]["gpu_ns"].as_f64().unwrap();
        assert!(gpu_ns * f64::from(rate) < 0.41e9, "{gpu_ns} for {situation:?}");
    }
}

#[test]
fn a_new_swapchain_and_a_loading_screen_are_told_apart_from_play() {
    let mut bench = Bench::new();
    bench.record(WITH_VSYNC[0], 144, "frames=80 recreate=40 spike=42:sleep:60");
    let phases = "SELECT frame, phase, slow FROM frames WHERE frame IN (40, 42)";
    assert_eq!(bench.lab.rows(phases), json!([[40, "loading", 0], [42, "steady", 1]]));

    bench.record(WITH_VSYNC[2], 144, "frames=80 loading=40");
    let loading = "SELECT min(frame), max(frame), sum(slow) FROM frames WHERE phase = 'loading'";
    assert_eq!(bench.lab.rows(loading), json!([[40, 49, 0]]));
}
