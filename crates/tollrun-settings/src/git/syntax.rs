//! Reads and writes the syntax that git-config(1) describes.
//!
//! A key that this parser missed and git obeyed would get past the check on changes. So it is small
//! enough to review, and a test holds it against git itself on generated files.

use crate::error::{Unparsable, check_is_text};

/// One `name = value`, with the section that it stands in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Entry {
    /// In lower case, as `name` is.
    pub(crate) section: String,
    pub(crate) subsection: Option<Vec<u8>>,
    pub(crate) name: String,
    /// A name that stands alone has no value, and means true.
    pub(crate) value: Option<Vec<u8>>,
}

impl Entry {
    /// As `git config` takes it, such as `remote.origin.url`.
    pub(crate) fn key(&self) -> String {
        let subsection = self.subsection.as_deref().map(String::from_utf8_lossy);
        let middle = subsection.map(|it| format!(".{it}")).unwrap_or_default();
        format!("{}{middle}.{}", self.section, self.name)
    }

    /// The entry as two lines of a file.
    pub(crate) fn written(&self) -> Vec<u8> {
        let subsection = self.subsection.as_deref().map(|it| [&b" "[..], &quoted(it)].concat());
        let value = self.value.as_deref().map(|it| [&b" = "[..], &quoted(it)].concat());
        let (subsection, value) = (subsection.unwrap_or_default(), value.unwrap_or_default());
        let (section, name) = (self.section.as_bytes(), self.name.as_bytes());
        [b"[", section, &subsection, b"]\n\t", name, &value, b"\n"].concat()
    }
}

fn quoted(text: &[u8]) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for &byte in text {
        match byte {
            b'"' | b'\\' => quoted.extend([b'\\', byte]),
            b'\n' => quoted.extend(br"\n"),
            _ => quoted.push(byte),
        }
    }
    quoted.push(b'"');
    quoted
}

pub(crate) fn parse(content: &[u8]) -> Result<Vec<Entry>, Unparsable> {
    check_is_text(content)?;
    let mut parser = Parser { rest: content.strip_prefix(b"\xef\xbb\xbf").unwrap_or(content) };
    parser.entries().ok_or_else(|| {
        let read = &content[..(content.len() - parser.rest.len()).saturating_sub(1)];
        Unparsable::at_line(read.split(|&byte| byte == b'\n').count())
    })
}

struct Parser<'a> {
    rest: &'a [u8],
}

/// A header is kept as git keeps it: as one text, with a dot before its subsection.
type Header = Vec<u8>;

impl Parser<'_> {
    /// As in git, CRLF and the end of the file both read as a line feed.
    fn next(&mut self) -> u8 {
        if self.rest.starts_with(b"\r\n") {
            self.rest = &self.rest[1..];
        }
        self.rest.split_off_first().copied().unwrap_or(b'\n')
    }

    fn entries(&mut self) -> Option<Vec<Entry>> {
        let (mut entries, mut header) = (Vec::new(), None);
        while !self.rest.is_empty() {
            match self.next() {
                b'#' | b';' => self.skip_the_line(),
                b'[' => header = Some(self.header()?),
                byte if is_space(byte) => {}
                byte if byte.is_ascii_alphabetic() => {
                    entries.push(self.entry(header.as_ref()?, byte)?);
                }
                _ => return None,
            }
        }
        Some(entries)
    }

    fn skip_the_line(&mut self) {
        while self.next() != b'\n' {}
    }

    fn header(&mut self) -> Option<Header> {
        /// Each entry gets a copy of its header, so a long one would take memory out of all proportion.
        const LONGEST: usize = 1024;
        let mut header = Header::new();
        loop {
            match self.next() {
                b']' => break,
                b' ' | b'\t' | b'\r' => break self.subsection(&mut header)?,
                byte if is_in_a_name(byte) || byte == b'.' => {
                    header.push(byte.to_ascii_lowercase());
                }
                _ => return None,
            }
        }
        (1..=LONGEST).contains(&header.len()).then_some(header)
    }

    /// Reads through the header's `]`.
    fn subsection(&mut self, header: &mut Header) -> Option<()> {
        let mut byte = self.next();
        while is_space(byte) && byte != b'\n' {
            byte = self.next();
        }
        (byte == b'"').then(|| header.push(b'.'))?;
        loop {
            let byte = match self.next() {
                b'"' => return (self.next() == b']').then_some(()),
                b'\\' => self.next(),
                byte => byte,
            };
            (byte != b'\n').then(|| header.push(byte))?;
        }
    }

    fn entry(&mut self, header: &Header, first: u8) -> Option<Entry> {
        let (mut name, mut byte) = (String::new(), first);
        while is_in_a_name(byte) {
            name.push(byte.to_ascii_lowercase().into());
            byte = self.next();
        }
        while byte == b' ' || byte == b'\t' {
            byte = self.next();
        }
        let value = match byte {
            b'\n' => None,
            b'=' => Some(self.value()?),
            _ => return None,
        };
        let mut parts = header.splitn(2, |&byte| byte == b'.');
        let section = String::from_utf8_lossy(parts.next()?).into_owned();
        Some(Entry { section, subsection: parts.next().map(Vec::from), name, value })
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        // Blanks outside quotes count only if something follows them.
        let (mut value, mut blanks, mut is_quoted) = (Vec::new(), Vec::new(), false);
        loop {
            match self.next() {
                b'\n' => return (!is_quoted).then_some(value),
                b'#' | b';' if !is_quoted => {
                    self.skip_the_line();
                    return Some(value);
                }
                byte if is_space(byte) && !is_quoted => {
                    blanks.extend((!value.is_empty()).then_some(byte));
                }
                byte => {
                    value.append(&mut blanks);
                    match byte {
                        b'"' => is_quoted = !is_quoted,
                        b'\\' => self.escape(&mut value)?,
                        _ => value.push(byte),
                    }
                }
            }
        }
    }

    fn escape(&mut self, value: &mut Vec<u8>) -> Option<()> {
        match self.next() {
            b'\n' => {}
            b'n' => value.push(b'\n'),
            b't' => value.push(b'\t'),
            b'b' => value.push(0x08),
            byte @ (b'\\' | b'"') => value.push(byte),
            _ => return None,
        }
        Some(())
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}

fn is_in_a_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-'
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::fs;
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::{Config, RngSeed, TestRunner, contextualize_config};

    use super::*;

    const LINES: &[&str] =
        &["[core]", "[a \"B.c\"]", "[A.b]", "x = 1", "Y", "z=\"a b\" c", "\n", "\n", "\n", "\n"];
    const NOISE: &[&str] = &[
        "\\", "\\\n", "\\\r\n", "\"", "#", ";", "\r", "\r\n", " ", "\t", "[", "]", "=", ".", "\\n",
        "\u{c}", "é", "\u{feff}",
    ];

    /// git's versions differ in whether a tab within a value becomes a space.
    fn with_plain_blanks(listing: &[u8]) -> String {
        String::from_utf8_lossy(listing).replace(['\t', '\r'], " ")
    }

    #[test]
    fn what_is_parsed_here_means_the_same_to_git_and_so_does_what_is_written() {
        let (scratch, parsed) = (tempfile::tempdir().unwrap(), Cell::new(0));
        let listed_by_git = |content: &[u8]| {
            fs::write(scratch.path().join("config"), content).unwrap();
            let mut git = Command::new("git");
            git.args(["config", "--file", "config", "--list", "-z"]).current_dir(scratch.path());
            let output = git.env("HOME", scratch.path()).output().unwrap();
            output.status.success().then(|| with_plain_blanks(&output.stdout))
        };
        let piece = prop_oneof![3 => select(LINES), 1 => select(NOISE)];
        let texts =
            prop::collection::vec(piece, 0..10).prop_map(|it| format!("[s]{}", it.concat()));
        let config = Config {
            rng_seed: RngSeed::Fixed(18),
            failure_persistence: None,
            ..Config::with_cases(1000)
        };
        let verdict = TestRunner::new(contextualize_config(config)).run(&texts, |text| {
            let entries = parse(text.as_bytes()).ok();
            let line = |entry: &Entry| {
                let value = entry.value.as_deref().map(|it| format!("\n{}", with_plain_blanks(it)));
                format!(
                    "{}{}\0",
                    with_plain_blanks(entry.key().as_bytes()),
                    value.unwrap_or_default()
                )
            };
            let listed: Option<String> = entries.as_ref().map(|it| it.iter().map(line).collect());
            prop_assert_eq!(&listed, &listed_by_git(text.as_bytes()));
            if let Some(entries) = entries.filter(|entries| !entries.is_empty()) {
                parsed.set(parsed.get() + 1);
                let written: Vec<u8> = entries.iter().flat_map(Entry::written).collect();
                prop_assert_eq!(listed, listed_by_git(&written));
            }
            Ok(())
        });
        verdict.unwrap_or_else(|failure| panic!("{failure}"));
        assert!(parsed.get() > 200, "{parsed:?}");
    }
}
