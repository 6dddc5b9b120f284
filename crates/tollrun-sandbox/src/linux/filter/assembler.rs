//! Assembles the classic BPF programs that seccomp runs.
//!
//! A program is built from the inside out. Each function here returns [`Code`] in which every path
//! ends in a verdict, so two pieces can be put behind one test without any labels.
#![expect(clippy::cast_possible_truncation, reason = "opcodes and lengths are small")]

use std::collections::BTreeMap;

use nix::libc::{self, sock_filter};

/// Instructions in which every path ends in a verdict.
pub(super) type Code = Vec<sock_filter>;

/// A word of the kernel's `struct seccomp_data`, on a little-endian processor.
#[derive(Clone, Copy)]
pub(super) enum Word {
    CallNumber,
    Architecture,
    /// The low half of this argument. For an `int`, that is all that the kernel reads.
    Low(u32),
    High(u32),
}

#[derive(Clone, Copy)]
pub(super) enum Test {
    Equals(u32),
    AtLeast(u32),
    HasAnyBitOf(u32),
}

pub(super) fn verdict(action: u32) -> Code {
    vec![instruction(libc::BPF_RET, action)]
}

/// `if test(word) { then } else { otherwise }`.
pub(super) fn when(word: Word, test: Test, then: Code, otherwise: Code) -> Code {
    [load(word), branch(test, then, otherwise)].concat()
}

/// Chooses by the call's number, with a binary search. Numbers that are not listed get `default`.
pub(super) fn by_call_number(calls: &BTreeMap<u32, Code>, default: u32) -> Code {
    // Each entry holds from its number up to the next entry's.
    let mut ranges = BTreeMap::from([(0, verdict(default))]);
    for (&number, code) in calls {
        ranges.insert(number, code.clone());
        ranges.extend(number.checked_add(1).map(|next| (next, verdict(default))));
    }
    // Installing a filter takes time by its length, so neighbours with one verdict are joined.
    let mut ranges = Vec::from_iter(ranges);
    ranges.dedup_by(|(_, one), (_, other)| matches!((&**one, &**other), ([a], [b]) if a.k == b.k));
    [load(Word::CallNumber), search(&ranges)].concat()
}

/// `ranges` is never empty.
fn search(ranges: &[(u32, Code)]) -> Code {
    if let [(_, code)] = ranges {
        return code.clone();
    }
    let (low, high) = ranges.split_at(ranges.len() / 2);
    branch(Test::AtLeast(high[0].0), search(high), search(low))
}

/// Tests the word that was loaded last.
fn branch(test: Test, then: Code, otherwise: Code) -> Code {
    let jump = match test {
        Test::Equals(value) => instruction(libc::BPF_JMP | libc::BPF_JEQ, value),
        Test::AtLeast(value) => instruction(libc::BPF_JMP | libc::BPF_JGE, value),
        Test::HasAnyBitOf(bits) => instruction(libc::BPF_JMP | libc::BPF_JSET, bits),
    };
    let head = match u8::try_from(then.len()) {
        Ok(length) => vec![sock_filter { jf: length, ..jump }],
        // A test can skip only 255 instructions. So it lands on a jump that can skip any number.
        Err(_) => vec![
            sock_filter { jt: 1, ..jump },
            instruction(libc::BPF_JMP | libc::BPF_JA, then.len() as u32),
        ],
    };
    head.into_iter().chain(then).chain(otherwise).collect()
}

fn load(word: Word) -> Code {
    let offset = match word {
        Word::CallNumber => 0,
        Word::Architecture => 4,
        Word::Low(argument) => 16 + 8 * argument,
        Word::High(argument) => 20 + 8 * argument,
    };
    vec![instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset)]
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}
