//! Downloads debug files with elfutils' `debuginfod-find`, where the user has set `DEBUGINFOD_URLS`.
//!
//! The standard client brings TLS, proxies, signatures and the cache that GDB shares, including its memory
//! of failed requests. As a process of its own it can also be stopped at a deadline.

use std::env::var_os;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// All downloads together get this long, unless `DEBUGINFOD_MAXTIME` gives other seconds.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const MAX_AT_ONCE: usize = 8;
const POLLING_INTERVAL: Duration = Duration::from_millis(5);

/// Where the client keeps its files.
pub(super) fn cache_folders() -> Vec<PathBuf> {
    if let Some(folder) = var_os("DEBUGINFOD_CACHE_PATH") {
        return vec![folder.into()];
    }
    let home = PathBuf::from(var_os("HOME").unwrap_or_else(|| "/".into()));
    let caches = var_os("XDG_CACHE_HOME").map_or_else(|| home.join(".cache"), PathBuf::from);
    vec![home.join(".debuginfod_client_cache"), caches.join("debuginfod_client")]
}

pub fn is_set_up() -> bool {
    std::env::var("DEBUGINFOD_URLS").is_ok_and(|urls| !urls.trim().is_empty())
}

fn time_limit() -> Duration {
    match std::env::var("DEBUGINFOD_MAXTIME").ok().and_then(|text| text.parse::<u32>().ok()) {
        Some(seconds @ 1..) => Duration::from_secs(seconds.into()),
        _ => TIME_LIMIT,
    }
}

fn start(build_id: &str) -> Option<Child> {
    let mut command = Command::new("debuginfod-find");
    command.args(["debuginfo", build_id]);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().ok()
}

/// Brings these builds' debug files into the cache, in this order, as far as the time limit allows.
pub fn download(build_ids: &[String]) {
    let deadline = Instant::now() + time_limit();
    let mut waiting = build_ids.iter();
    let mut running = Vec::new();
    while Instant::now() < deadline {
        while running.len() < MAX_AT_ONCE
            && let Some(build_id) = waiting.next()
        {
            if let Some(client) = start(build_id) {
                running.push(client);
            }
        }
        if running.is_empty() {
            break;
        }
        std::thread::sleep(POLLING_INTERVAL);
        running.retain_mut(|client| matches!(client.try_wait(), Ok(None)));
    }
    for mut client in running {
        let _ = client.kill();
        let _ = client.wait();
    }
}
