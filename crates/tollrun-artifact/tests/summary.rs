//! The tail and the counts, however the output is cut into pieces.
#![cfg(test)]

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tollrun_artifact::Summary;

fn summarize(output: &[u8], tail: usize, piece: usize) -> (String, u64) {
    let mut summary = Summary::new(tail);
    output.chunks(piece).for_each(|bytes| summary.push(bytes));
    assert_eq!(summary.bytes(), output.len() as u64);
    let lines = summary.lines();
    (summary.into_tail(), lines)
}

#[test]
fn the_tail_is_plain_text() {
    let cases: [(&[u8], &str, u64); 14] = [
        (b"", "", 0),
        (b"a\n\nb", "a\n\nb", 3),
        (b"a\xffb\x80c", "a\u{fffd}b\u{fffd}c", 1),
        (b"cut \xf0\x9f\nend \xe2\x82", "cut \u{fffd}\nend \u{fffd}", 2),
        ("éa€b".as_bytes(), "éa€b", 1),
        (b"dos\r\nline\r\r\n", "dos\nline\n", 2),
        (b"kept\n100%\r5%\r", "kept\n5%", 2),
        (b"\x1b[2K\r1\x1b[2K\r2", "2", 1),
        (b"\x1b[1;31mred\x1b[0m \x1b(Bplain", "red plain", 1),
        (b"\x1b]8;;file:///a\x1b\\link\x1b]8;;\x07", "link", 1),
        (b"\x1b]never ended\nerror\n", "\nerror\n", 2),
        (b"a\tb\x07\x08\x7f\xc2\x9bc", "a\tbc", 1),
        (b"a\0b", "a\u{fffd}b", 1),
        (b"a\x1b", "a", 1),
    ];
    for (output, tail, lines) in cases {
        assert_eq!(summarize(output, 100, 1), (tail.to_owned(), lines));
    }
}

#[test]
fn a_long_rewritten_line_does_not_push_out_the_lines_before_it() {
    let output = format!("first\n{}\rdone", "x".repeat(100_000));
    assert_eq!(summarize(output.as_bytes(), 20, 65_536).0, "first\ndone");
}

/// Pieces of output, each with what it shows.
fn token() -> impl Strategy<Value = (Vec<u8>, String)> {
    let text = |text: String| (text.clone().into_bytes(), text);
    let fixed: Vec<(&[u8], &str)> = vec![
        (b"\n", "\n"),
        (b"\r", "\r"),
        (b"\xff", "\u{fffd}"),
        (b"\xe2\x82x", "\u{fffd}x"),
        (b"\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07", ""),
        (b"\x1b[38;5;1m", ""),
        (b"\x1b[1mx\x1b[31my\x1b(Bz\x1b[0m", "xyz"),
        (b"\x1b]0;a title that is long enough to fill a short tail on its own\x07", ""),
    ];
    prop_oneof![
        "[a-zé€😀]{1,60}".prop_map(text),
        "😀{1,30}".prop_map(text),
        prop::sample::select(fixed.clone()).prop_map(|(raw, shown)| (raw.into(), shown.into())),
        prop::sample::select(fixed).prop_map(|(raw, shown)| (raw.into(), shown.into())),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(3000)
    })]

    #[test]
    fn the_tail_is_the_end_of_the_whole_rendering(
        tokens in prop::collection::vec(token(), 0..60),
        tail in prop_oneof![0..12_usize, 0..400_usize],
        piece in 1..300_usize,
    ) {
        let (raw, shown): (Vec<_>, String) = tokens.into_iter().unzip();
        let last_version = |line| str::rsplit(line, '\r').find(|text| !text.is_empty()).unwrap_or("");
        let whole = shown.split('\n').map(last_version).collect::<Vec<_>>().join("\n");
        let expected: String = whole.chars().skip(whole.chars().count().saturating_sub(tail)).collect();
        prop_assert_eq!(summarize(&raw.concat(), tail, piece).0, expected);
    }

    #[test]
    fn any_bytes_give_one_tail_without_control_characters(
        output in prop::collection::vec(any::<u8>(), 0..600),
        tail in 0..40_usize,
    ) {
        let whole = summarize(&output, tail, 600);
        prop_assert!(!whole.0.contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
        prop_assert_eq!(summarize(&output, tail, 1), whole);
    }
}
