//! Each query against a model that holds the whole output, at every size of chunk and of block.

use std::fmt::Write;
use std::sync::Arc;

use bytes::Bytes;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tollrun_completion::Stream;
use tollrun_spool::{MemoryStore, SpoolKey, SpoolStore};

use crate::blocks::Blocks;
use crate::{Artifact, ArtifactWriter, Query, Search, index};

/// Bytes, and what they show.
const TOKENS: [(&[u8], &str); 13] = [
    (b"\n", "\n"),
    (b"\n", "\n"),
    (b"\r\n", "\r\n"),
    (b"\r", "\r"),
    (b"a", "a"),
    (b"ab", "ab"),
    (b"B.", "B."),
    (b" ", " "),
    ("é😀".as_bytes(), "é😀"),
    (b"\xff", "\u{fffd}"),
    (b"\x07", ""),
    (b"\xc2\x9b", ""),
    (b"\x1b[1m", ""),
];
const PATTERNS: [&str; 11] =
    [r"\Aa", r"b\z", "a", "ab", "^a", "b$", "^$", "", "b.", "É", r"\bab\b"];

type Output = Vec<(Stream, (&'static [u8], &'static str))>;

fn output(tokens: Vec<(&'static [u8], &'static str)>) -> impl Strategy<Value = Output> {
    let stream = prop::sample::select(vec![Stream::Stdout, Stream::Stdout, Stream::Stderr]);
    prop::collection::vec((stream, prop::sample::select(tokens)), 0..50)
}

fn search() -> impl Strategy<Value = Search> {
    let limits = (0..3_u64, prop_oneof![0..4_u64, Just(u64::MAX)], 0..6_u64);
    (prop::sample::select(&PATTERNS), any::<[bool; 2]>(), limits).prop_map(
        |(pattern, flags, limits)| {
            let search = if flags[0] { Search::literal(pattern) } else { Search::regex(pattern) };
            let search = search.with_ignore_case(flags[1]).with_context(limits.0);
            search.with_max_matches(limits.1).with_first_line(limits.2)
        },
    )
}

fn query() -> impl Strategy<Value = Query> {
    let number = || prop_oneof![4 => 0..14_u64, 1 => Just(u64::MAX)];
    prop_oneof![
        1 => number().prop_map(Query::Head),
        1 => number().prop_map(Query::Tail),
        1 => (number(), number()).prop_map(|(first, last)| Query::Lines(first..=last)),
        3 => search().prop_map(Query::Grep),
    ]
}

async fn stored(
    output: &Output,
    only: Option<Stream>,
    sizes: [usize; 2],
    indexed: bool,
) -> Artifact {
    let (store, key) = (Arc::new(MemoryStore::new()), SpoolKey::generate());
    let mut writer = ArtifactWriter::create(store.clone(), key.clone(), true).await.unwrap();
    writer.block_bytes = sizes[1];
    for stretch in output.chunk_by(|a, b| a.0 == b.0) {
        let bytes: Vec<u8> = stretch.iter().flat_map(|(_, (raw, _))| raw.to_vec()).collect();
        for chunk in bytes.chunks(sizes[0]) {
            writer.append(stretch[0].0, Bytes::copy_from_slice(chunk)).await.unwrap();
        }
    }
    if !indexed {
        store.delete(&index::key_beside(&key).unwrap()).await.unwrap();
    }
    Artifact::over(Blocks::open(store, key, only, sizes[1]).await.unwrap()).await.unwrap()
}

async fn whole(artifact: &mut Artifact, query: &Query) -> (String, Option<Query>) {
    let (mut answer, mut text) = (artifact.answer(query).await.unwrap(), String::new());
    while let Some(piece) = answer.next().await.unwrap() {
        text += &piece;
    }
    (text, answer.rest().await.unwrap())
}

/// The byte count, and each line with its line feed.
fn model(output: &Output, only: Option<Stream>) -> (u64, Vec<String>) {
    let chosen = output.iter().filter(|(stream, _)| only.is_none_or(|only| only == *stream));
    let bytes = chosen.clone().map(|(_, (raw, _))| raw.len() as u64).sum();
    // The mark keeps a last line that shows nothing.
    let shown: String = chosen.flat_map(|(_, (_, shown))| ["\0", shown]).collect();
    let lines = shown.split_inclusive('\n').map(|line| {
        let line = line.replace('\0', "");
        let last = line.trim_end_matches('\n').rsplit('\r').find(|it| !it.is_empty());
        last.unwrap_or("").to_owned() + if line.ends_with('\n') { "\n" } else { "" }
    });
    (bytes, lines.collect())
}

fn matching(lines: &[String], search: &Search) -> Vec<u64> {
    let pattern =
        if search.is_literal { regex::escape(&search.pattern) } else { search.pattern.clone() };
    let regex =
        regex::RegexBuilder::new(&pattern).case_insensitive(search.ignore_case).build().unwrap();
    let is_match = |(number, line): &(u64, &String)| {
        *number >= search.first_line && regex.is_match(line.trim_end_matches('\n'))
    };
    (1..).zip(lines).filter(is_match).map(|(number, _)| number).collect()
}

fn expected(lines: &[String], query: &Query) -> (String, Option<Query>) {
    let numbered = || (1_u64..).zip(lines);
    let range = match query.clone() {
        Query::Head(count) => 1..=count,
        Query::Tail(count) => (lines.len() as u64).saturating_sub(count) + 1..=u64::MAX,
        Query::Lines(range) | Query::Bytes(range) => range,
        Query::Grep(search) => {
            let mut hits = matching(lines, &search);
            let over = hits.split_off(hits.len().min(search.max_matches.try_into().unwrap()));
            let (mut text, mut last) = (String::new(), None);
            for (number, line) in numbered().take_while(|(it, _)| over.first() != Some(it)) {
                if hits.iter().any(|hit| hit.abs_diff(number) <= search.context) {
                    let is_apart = last.replace(number).is_some_and(|last| last + 1 < number);
                    text += if is_apart && search.context > 0 { "--\n" } else { "" };
                    let sign = if hits.contains(&number) { ':' } else { '-' };
                    writeln!(text, "{number}{sign}{}", line.trim_end_matches('\n')).unwrap();
                }
            }
            return (text, over.first().map(|&line| Query::Grep(search.with_first_line(line))));
        }
    };
    (numbered().filter(|(it, _)| range.contains(it)).map(|(_, line)| &**line).collect(), None)
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(250)
    })]

    #[test]
    fn each_query_agrees_with_the_model(
        output in output(TOKENS.into()),
        only in prop::sample::select(vec![None, Some(Stream::Stdout), Some(Stream::Stderr)]),
        queries in prop::collection::vec(query(), 3),
        indexed: bool,
    ) {
        let (bytes, lines) = model(&output, only);
        let all = usize::try_from(model(&output, None).0).unwrap() + 1;
        // A line, or a version of one, that is longer than a block is searched in windows.
        let chosen = output.iter().filter(|(stream, _)| only.is_none_or(|only| only == *stream));
        let shown: String = chosen.map(|(_, (_, shown))| *shown).collect();
        let longest = shown.split(['\r', '\n']).map(str::len).max().unwrap_or(0);
        let answers: Vec<_> = queries.iter().map(|query| expected(&lines, query)).collect();
        block_on(async {
            for size in 1..=all {
                let mut artifact = stored(&output, only, [all + 1 - size, size], indexed).await;
                assert_eq!((artifact.bytes(), artifact.lines()), (bytes, lines.len() as u64));
                for (query, answer) in queries.iter().zip(&answers) {
                    if size >= longest || !matches!(query, Query::Grep(_)) {
                        assert_eq!(&whole(&mut artifact, query).await, answer, "{size} {query:?}");
                    }
                }
                if size >= longest {
                    let everything = whole(&mut artifact, &Query::Bytes(0..=u64::MAX)).await.0;
                    assert_eq!(everything, lines.concat(), "{size}");
                }
            }
        });
    }

    #[test]
    fn a_search_in_windows_finds_the_same_lines(
        parts in prop::collection::vec(("[xé]{0,300}|x{0,600}", "(a|ab|B| ab |\n){0,2}"), 0..5),
        pattern in prop::sample::select(&PATTERNS),
        block in 96..200_usize,
    ) {
        let text: &str = parts.into_iter().map(|(filler, part)| filler + &part).collect::<String>().leak();
        let output = vec![(Stream::Stdout, (text.as_bytes(), text))];
        let search = Search::regex(pattern);
        let (found, _) = block_on(async {
            whole(&mut stored(&output, None, [50, block], true).await, &Query::Grep(search.clone())).await
        });
        let numbers: Vec<u64> = found.lines().map(|it| it.split(':').next().unwrap().parse().unwrap()).collect();
        let lines: Vec<String> = text.split_inclusive('\n').map(Into::into).collect();
        prop_assert_eq!(numbers, matching(&lines, &search));
    }

    #[test]
    fn a_line_no_longer_than_a_block_is_searched_exactly_wherever_it_lies(
        before in "x{0,200}",
        line in "a?x{0,60}[by]?x{0,60}",
        ending in "\n?",
        pattern in prop::sample::select(&["a.*b", "^x+$", "^ax+$"]),
        block in 122..200_usize,
    ) {
        let text: &str = format!("{before}\n{line}{ending}").leak();
        let output = vec![(Stream::Stdout, (text.as_bytes(), text))];
        let search = Search::regex(pattern).with_first_line(2);
        let (found, _) = block_on(async {
            whole(&mut stored(&output, None, [50, block], true).await, &Query::Grep(search)).await
        });
        prop_assert_eq!(!found.is_empty(), regex::Regex::new(pattern).unwrap().is_match(&line));
    }

    #[test]
    fn adjacent_byte_ranges_cut_no_character(
        output in output(vec![TOKENS[0], TOKENS[4], TOKENS[8], TOKENS[9]]),
        block in 1..40_usize,
    ) {
        let (bytes, lines) = model(&output, None);
        block_on(async {
            let mut artifact = stored(&output, None, [7, block], true).await;
            for cut in 0..bytes + 5 {
                let first = whole(&mut artifact, &Query::Bytes(1..=cut)).await.0;
                let second = whole(&mut artifact, &Query::Bytes(cut + 1..=bytes)).await.0;
                assert_eq!(first + &second, lines.concat(), "{cut}");
            }
        });
    }
}
