//! Works out whether a seccomp filter lets a system call through, by running the filter.
//!
//! A sandbox may kill the program for a call that the probe makes. So the probe tries each of its own
//! calls on every filter that the program installs, and from then on does without those that fail. A
//! filter is a program in classic BPF, whose input is the kernel's `struct seccomp_data`.

use libc::sock_filter;

const AUDIT_ARCH: u32 = if cfg!(target_arch = "aarch64") { 0xc000_00b7 } else { 0xc000_003e };
const SCRATCH_WORDS: usize = 16;

#[derive(Clone, Copy)]
pub struct SystemCall {
    pub number: libc::c_long,
    /// If it is the same every time.
    pub first_argument: Option<u64>,
}

impl SystemCall {
    /// The word at this offset in `seccomp_data`, if it is known.
    fn word(self, offset: u32) -> Option<u32> {
        match offset {
            0 => Some(self.number as u32),
            4 => Some(AUDIT_ARCH),
            16 => self.first_argument.map(|argument| argument as u32),
            20 => self.first_argument.map(|argument| (argument >> 32) as u32),
            _ => None,
        }
    }
}

/// How many filters a process is under, by its `/proc/PID/status`. Linux tells since 5.9.
pub fn count_filters(status: &[u8]) -> Option<u64> {
    let count =
        status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"Seccomp_filters:"))?;
    core::str::from_utf8(count).ok()?.trim().parse().ok()
}

/// False also if the answer depends on anything that is not known beforehand, such as a descriptor.
pub fn allows(filter: &[sock_filter], call: SystemCall) -> bool {
    run(filter, call)
        .is_some_and(|verdict| verdict & libc::SECCOMP_RET_ACTION_FULL == libc::SECCOMP_RET_ALLOW)
}

fn run(filter: &[sock_filter], call: SystemCall) -> Option<u32> {
    let mut accumulator = 0u32;
    let mut index = 0u32;
    let mut scratch = [0; SCRATCH_WORDS];
    let mut position = 0;
    // Jumps go only forward, so this ends.
    loop {
        let sock_filter { code, jt: if_true, jf: if_false, k: constant } = *filter.get(position)?;
        position += 1;
        let code = u32::from(code);
        let operand = if code & libc::BPF_X != 0 { index } else { constant };
        let load = || match code & 0xe0 {
            libc::BPF_ABS => call.word(constant),
            libc::BPF_IMM => Some(constant),
            libc::BPF_MEM => scratch.get(constant as usize).copied(),
            _ => None,
        };
        match (code & 0x07, code & 0xf0) {
            (libc::BPF_LD, _) => accumulator = load()?,
            (libc::BPF_LDX, _) => index = load()?,
            (libc::BPF_ST, _) => *scratch.get_mut(constant as usize)? = accumulator,
            (libc::BPF_STX, _) => *scratch.get_mut(constant as usize)? = index,
            (libc::BPF_ALU, operation) => accumulator = calculate(operation, accumulator, operand)?,
            (libc::BPF_JMP, libc::BPF_JA) => position += constant as usize,
            (libc::BPF_JMP, test) => {
                position += usize::from(if compare(test, accumulator, operand)? { if_true } else { if_false })
            }
            (libc::BPF_RET, libc::BPF_K) => return Some(constant),
            (libc::BPF_RET, libc::BPF_A) => return Some(accumulator),
            (libc::BPF_MISC, libc::BPF_TAX) => index = accumulator,
            (libc::BPF_MISC, libc::BPF_TXA) => accumulator = index,
            _ => return None,
        }
    }
}

fn calculate(operation: u32, left: u32, right: u32) -> Option<u32> {
    match operation {
        libc::BPF_ADD => Some(left.wrapping_add(right)),
        libc::BPF_SUB => Some(left.wrapping_sub(right)),
        libc::BPF_AND => Some(left & right),
        libc::BPF_OR => Some(left | right),
        libc::BPF_XOR => Some(left ^ right),
        libc::BPF_LSH => left.checked_shl(right),
        libc::BPF_RSH => left.checked_shr(right),
        _ => None,
    }
}

fn compare(test: u32, left: u32, right: u32) -> Option<bool> {
    match test {
        libc::BPF_JEQ => Some(left == right),
        libc::BPF_JGT => Some(left > right),
        libc::BPF_JGE => Some(left >= right),
        libc::BPF_JSET => Some(left & right != 0),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn step(code: u32, constant: u32, if_true: u8, if_false: u8) -> sock_filter {
        sock_filter { code: code as u16, jt: if_true, jf: if_false, k: constant }
    }

    #[test]
    fn a_call_is_allowed_only_if_all_that_the_filter_looks_at_is_known() {
        let load = libc::BPF_LD | libc::BPF_W | libc::BPF_ABS;
        let equals = libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K;
        // It allows call 39, and call 157 if its first argument is 16.
        let filter = [
            step(load, 0, 0, 0),
            step(equals, 39, 3, 0),
            step(equals, 157, 0, 3),
            step(load, 16, 0, 0),
            step(equals, 16, 0, 1),
            step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
            step(libc::BPF_RET, libc::SECCOMP_RET_KILL_PROCESS, 0, 0),
        ];
        let allows = |number, first_argument| allows(&filter, SystemCall { number, first_argument });
        assert!(allows(39, None) && allows(157, Some(16)));
        assert!(!allows(40, None) && !allows(157, Some(15)) && !allows(157, None));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_filter_that_never_returns_allows_nothing(steps: Vec<(u8, u8, u8, u8)>) {
            let steps = steps.into_iter().filter(|&(code, ..)| u32::from(code) & 0x07 != libc::BPF_RET);
            let filter: Vec<_> = steps.map(|(code, k, jt, jf)| step(code.into(), k.into(), jt % 4, jf % 4)).collect();
            let call = SystemCall { number: 39, first_argument: Some(0) };
            prop_assert!(!allows(&filter, call));
        }
    }
}
