//! Builds and records the games of `tests/programs/simulated`, whose README lists their arguments and the
//! variables of their drivers. Set those with [`Lab::set`].

use crate::support::{Lab, Ran, repository};

/// A frame, as the simulated display showed it.
#[derive(Clone, Copy, Debug)]
pub struct Shown {
    /// By `CLOCK_MONOTONIC`.
    pub time_ns: u64,
    /// How many refreshes showed the frame before it again.
    pub missed: u64,
}

impl Lab {
    /// Returns the path of the GL game, which is linked to its driver.
    pub fn simulated_gl(&self) -> String {
        std::fs::create_dir_all(self.path("simulated")).unwrap();
        let driver = self.compile("simulated/gl_driver.c", &["-g", "-shared", "-fPIC", "-Wl,-Bsymbolic"]);
        self.compile("simulated/gl_game.c", &["-g", &driver])
    }

    /// Makes the simulated Vulkan driver the lab's only one.
    pub fn use_simulated_vulkan(&mut self) {
        const MANIFEST: &str = "simulated/vk_driver.json";
        let programs = repository("crates/framelight/tests/programs");
        self.write(MANIFEST, std::fs::read(programs.join(MANIFEST)).unwrap());
        self.set("VK_ICD_FILENAMES", &self.path(MANIFEST));
        self.compile("simulated/vk_driver.c", &["-g", "-shared", "-fPIC"]);
    }

    /// The same, and returns the path of the Vulkan game.
    pub fn simulated_vulkan(&mut self) -> String {
        self.use_simulated_vulkan();
        self.compile("simulated/vk_game.c", &["-g", "-lvulkan"])
    }

    /// Records a game with `record`'s flags, and its own arguments with spaces between them. It must succeed.
    #[track_caller]
    pub fn record_game(&self, flags: &[&str], game: &str, arguments: &str) -> Ran {
        let words: Vec<_> = [game].into_iter().chain(arguments.split_whitespace()).collect();
        self.record_with(flags, &words).exits(0)
    }
}

impl Ran {
    /// Each frame of a simulated game, from frame 0 on.
    pub fn shown(&self) -> Vec<Shown> {
        let mut frames = Vec::new();
        for line in self.out.lines().filter(|line| line.starts_with("shown ")) {
            let number =
                |key| line.split(' ').find_map(|pair| pair.strip_prefix(key)).unwrap().parse().unwrap();
            frames.push(Shown { time_ns: number("time_ns="), missed: number("missed=") });
        }
        frames
    }
}

#[test]
fn a_spike_in_either_game_makes_its_frame_miss_refreshes() {
    let mut lab = Lab::new();
    for game in [lab.simulated_gl(), lab.simulated_vulkan()] {
        let shown = lab.record_game(&[], &game, "frames=10 spike=6:sleep:100").shown();
        assert_eq!((shown.len(), lab.number("SELECT count(*) FROM frames")), (10, 10), "{game}");
        assert!(shown[6].missed >= 2, "{game}: {shown:?}");
    }
}
