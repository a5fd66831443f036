//! Data that is uploaded again, shaders that are compiled mid-run, and readbacks that stall.

use super::tallies::{Case, Site, Tallies};
use framelight_api::{Waste, gl};
use framelight_capture::Call;
use rustc_hash::FxHashSet;

/// Loading is over after this many frames in a row in which nothing is compiled.
const QUIET_FRAMES: u64 = 3;
/// A readback that is quicker than this waited for nothing.
const STALL_NS: u64 = 100_000;
/// This many just fill a table of 1 MB. Forgetting only hides a repeat.
const MOST_HASHES: usize = 114_688;
/// Of either kind, in one frame.
const MOST_PENDING: usize = 1 << 12;

#[derive(Default)]
pub struct Process {
    hashes: FxHashSet<u64>,
    pub uploads_mid_run: u64,
    frames: u64,
    quiet_frames: u64,
    has_loaded: bool,
    /// This frame's, which count only if the program goes on to present it.
    links: Vec<Site>,
    compiling_ns: u64,
    stalls: Vec<Site>,
}

impl Process {
    pub fn add(&mut self, waste: Waste, call: &Call, packs_into_buffer: bool, tallies: &mut Tallies) {
        let site = Site::of(call);
        let reads = || {
            let access = call.named("access").map_or(0, |access| access.number.word() as u32);
            // `glMapBuffer` takes an enum, and the ranged forms a mask, whose bits are all lower.
            access == gl::READ_ONLY || access < gl::READ_ONLY && access & gl::MAP_READ_BIT != 0
        };
        match waste {
            Waste::Upload => {
                let Some(data) = call.arguments().find(|value| {
                    value.total_bytes().is_some() && value.number.word() != 0 || value.has_data()
                }) else {
                    return;
                };
                self.uploads_mid_run += u64::from(self.frames > 0);
                if !data.pieces().is_empty() {
                    let hash = data
                        .pieces()
                        .iter()
                        .fold(0u128, |hash, &piece| hash.rotate_left(1) ^ u128::from_le_bytes(piece));
                    self.add_upload(hash as u64, data.total_bytes().unwrap_or(0), site, tallies);
                }
            }
            Waste::Link if self.links.len() < MOST_PENDING => self.links.push(site),
            Waste::Link | Waste::Compile => {
                self.compiling_ns = self.compiling_ns.saturating_add(site.duration_ns)
            }
            Waste::Allocate | Waste::WaitIdle | Waste::Submit => {}
            Waste::ReadPixels if packs_into_buffer => {}
            Waste::Map if !reads() => {}
            Waste::ReadPixels | Waste::Read | Waste::Map => {
                if site.duration_ns >= STALL_NS && self.stalls.len() < MOST_PENDING {
                    self.stalls.push(site);
                }
            }
        }
    }

    pub fn add_upload(&mut self, hash: u64, bytes: u64, site: Site, tallies: &mut Tallies) {
        if self.hashes.len() >= MOST_HASHES {
            self.hashes.clear();
        }
        if !self.hashes.insert(hash)
            && let Some(tally) = tallies.add(Case::RepeatedUpload(site.function), site, String::new)
        {
            tally.bytes = tally.bytes.saturating_add(bytes);
        }
    }

    pub fn end_frame(&mut self, tallies: &mut Tallies) {
        self.frames += 1;
        self.quiet_frames = if self.links.is_empty() { self.quiet_frames + 1 } else { 0 };
        self.has_loaded |= self.quiet_frames >= QUIET_FRAMES;
        let mut other_ns = std::mem::take(&mut self.compiling_ns);
        for site in self.links.drain(..).filter(|_| self.has_loaded) {
            let duration_ns = site.duration_ns.saturating_add(std::mem::take(&mut other_ns));
            tallies.add(Case::MidRunCompile(site.function), Site { duration_ns, ..site }, String::new);
        }
        for site in self.stalls.drain(..) {
            // In the first frame the program is still loading.
            if self.frames > 1 {
                tallies.add(Case::Stall(site.function), site, String::new);
            }
        }
    }
}
