//! What `/proc` says of the program's processes. Any of them may be gone by the time it is read.

use std::fs;
use std::os::unix::fs::FileExt;

/// A file of NUL-terminated words, such as `cmdline` or `environ`.
pub fn words(pid: u32, file: &str) -> Vec<String> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let words = bytes.split_inclusive(|&byte| byte == 0);
    words.map(|word| String::from_utf8_lossy(word.strip_suffix(&[0]).unwrap_or(word)).into_owned()).collect()
}

/// A field of `stat`, by its number in proc(5). The name, field 2, may hold anything.
pub fn stat_field(pid: u32, number: usize) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    Some(stat.rsplit_once(')')?.1.split_whitespace().nth(number - 3)?.to_owned())
}

fn schedstat_field(pid: u32, tid: u32, index: usize) -> Option<u64> {
    fs::read_to_string(format!("/proc/{pid}/task/{tid}/schedstat")).ok()?.split(' ').nth(index)?.parse().ok()
}

/// A thread's CPU clock, which lags by up to a tick of the scheduler while it runs.
pub fn thread_cpu_ns(pid: u32, tid: u32) -> Option<u64> {
    schedstat_field(pid, tid, 0)
}

/// How long a thread has waited for a processor, in all.
pub fn run_delay_ns(pid: u32, tid: u32) -> Option<u64> {
    schedstat_field(pid, tid, 1)
}

pub fn process_cpu_ns(pid: u32) -> Option<u64> {
    let mut clock = 0;
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: each function writes only the result that it is given a place for.
    let failed = unsafe {
        libc::clock_getcpuclockid(pid as _, &mut clock) != 0 || libc::clock_gettime(clock, &mut now) != 0
    };
    if failed { None } else { Some(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64) }
}

/// Reads as many of the bytes as are mapped. That takes the right to trace the process, which a parent has.
pub fn read_memory(pid: u32, address: u64, bytes: usize) -> Vec<u8> {
    let mut memory = vec![0; bytes];
    let read = fs::File::open(format!("/proc/{pid}/mem")).and_then(|file| file.read_at(&mut memory, address));
    memory.truncate(read.unwrap_or(0));
    memory
}

/// The id that a thread has in its own namespace.
pub fn innermost_id(pid: u32, tid: u32) -> Option<u32> {
    let status = fs::read(format!("/proc/{pid}/task/{tid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix("NSpid:"))?.split_whitespace().last()?.parse().ok()
}

/// The recorder's id for the thread that calls itself `inner_tid`. They differ inside a sandbox.
pub fn outer_tid(pid: u32, inner_tid: u32) -> Option<u32> {
    if innermost_id(pid, inner_tid) == Some(inner_tid) {
        return Some(inner_tid);
    }
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let mut tids: Vec<u32> = tasks.filter_map(|task| task.file_name().to_str()?.parse().ok()).collect();
    // The thread that is asked for is usually the newest.
    tids.reverse();
    tids.into_iter().find(|&tid| innermost_id(pid, tid) == Some(inner_tid))
}

/// The children of a process, then theirs, and so on.
pub fn descendants(ancestor: u32) -> Vec<u32> {
    const MAX_VISITED: usize = 1000;
    let mut found = vec![ancestor];
    let mut next = 0;
    while next < MAX_VISITED
        && let Some(&pid) = found.get(next)
    {
        for task in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(task.path().join("children")).unwrap_or_default();
            found.extend(children.split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
        }
        next += 1;
    }
    found.split_off(1)
}
