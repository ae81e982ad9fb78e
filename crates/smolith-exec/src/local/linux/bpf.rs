//! Writes seccomp programs.
//!
//! The kernel compiles a program anew for each guest, in time that grows with its length. Allowing runs of
//! numbers at once keeps this one short, and unlike a library's it can give each refusal its own error.

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_long};

pub(super) const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;

/// The call fails with `errno`. With 0 it seems to succeed, and does nothing.
pub(super) const fn fail(errno: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}

/// The low 32 bits of an argument, under a mask, are one of these values.
#[derive(Clone)]
pub(super) struct Test {
    offset: u32,
    mask: u32,
    values: Vec<u32>,
}

pub(super) fn argument(index: u32, values: &[u32]) -> Test {
    masked(index, u32::MAX, values)
}

pub(super) fn masked(index: u32, mask: u32, values: &[u32]) -> Test {
    Test { offset: 16 + 8 * index, mask, values: values.to_vec() }
}

/// Both halves of a pointer are 0.
pub(super) fn null(index: u32) -> [Test; 2] {
    [argument(index, &[0]), Test { offset: 20 + 8 * index, ..argument(index, &[0]) }]
}

#[derive(Default)]
pub(super) struct Assembler(Vec<u8>);

impl Assembler {
    /// Refuses the calls of any other architecture, whose numbers mean other things.
    pub fn new(architecture: u32) -> Self {
        let mut program = Self::default();
        program.load(4);
        program.jump(BPF_JEQ, architecture, 1, 0);
        program.give(fail(libc::ENOSYS));
        program.load(0);
        program
    }

    pub fn always(&mut self, calls: &[c_long], verdict: u32) {
        let mut calls = calls.to_vec();
        calls.sort_unstable();
        calls.dedup();
        for run in calls.chunk_by(|a, b| a + 1 == *b) {
            if let [first, .., last] = run {
                self.jump(BPF_JGE, *first as u32, 0, 2);
                self.jump(BPF_JGT, *last as u32, 1, 0);
            } else {
                self.jump(BPF_JEQ, run[0] as u32, 0, 1);
            }
            self.give(verdict);
        }
    }

    /// `call` gets `then` if it passes all `tests`, and else `otherwise`.
    pub fn when(&mut self, call: c_long, tests: &[Test], then: u32, otherwise: u32) {
        let mut body = Self::default();
        for test in tests {
            body.load(test.offset);
            if test.mask != u32::MAX {
                body.push(BPF_ALU | BPF_AND, 0, 0, test.mask);
            }
            for (at, value) in test.values.iter().enumerate() {
                body.jump(BPF_JEQ, *value, (test.values.len() - at) as u8, 0);
            }
            body.give(otherwise);
        }
        body.give(then);
        self.jump(BPF_JEQ, call as u32, 0, (body.0.len() / 8) as u8);
        self.0.extend(body.0);
    }

    /// Every other call, x32's among them, seems not to exist.
    pub fn finish(mut self) -> Vec<u8> {
        self.give(fail(libc::ENOSYS));
        self.0
    }

    fn load(&mut self, offset: u32) {
        self.push(BPF_LD | BPF_W | BPF_ABS, 0, 0, offset);
    }

    fn jump(&mut self, comparison: u32, value: u32, if_true: u8, if_false: u8) {
        self.push(BPF_JMP | comparison, if_true, if_false, value);
    }

    fn give(&mut self, verdict: u32) {
        self.push(BPF_RET, 0, 0, verdict);
    }

    fn push(&mut self, code: u32, if_true: u8, if_false: u8, value: u32) {
        self.0.extend((code as u16).to_ne_bytes());
        self.0.extend([if_true, if_false]);
        self.0.extend(value.to_ne_bytes());
    }
}
