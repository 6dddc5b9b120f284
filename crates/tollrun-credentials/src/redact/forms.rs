//! The forms in which a server commonly echoes a token, each with its replacement.

use std::io;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use http::header::{HeaderMap, HeaderName, HeaderValue};

use super::escapes;
use super::prefilter::Prefilter;
use crate::Token;

pub(super) struct Forms {
    prefilter: Prefilter,
    searcher: AhoCorasick,
    all: Vec<Form>,
    lower_case_values: Vec<String>,
}

/// Both have the same length.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Form {
    found: Vec<u8>,
    replacement: Vec<u8>,
}

impl Forms {
    pub(super) fn of<'a>(tokens: impl IntoIterator<Item = &'a Token>) -> io::Result<Self> {
        let tokens: Vec<&Token> = tokens.into_iter().collect();
        let mut forms: Vec<Form> = tokens.iter().flat_map(|token| forms_of(token)).collect();
        forms.sort();
        forms.dedup();
        let searcher = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(forms.iter().map(|form| &form.found))
            .map_err(io::Error::other)?;
        let lower_case_values = tokens.iter().map(|token| token.value.to_lowercase()).collect();
        let prefilter = Prefilter::new(forms.iter().map(|form| form.found.as_slice()));
        Ok(Self { prefilter, searcher, all: forms, lower_case_values })
    }

    /// Gives each match's offset and its replacement, in order.
    pub(super) fn find<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = (usize, &'a [u8])> {
        let matches =
            self.searcher.find_iter(if self.prefilter.may_match(bytes) { bytes } else { &[] });
        matches.map(|it| (it.start(), self.all[it.pattern().as_usize()].replacement.as_slice()))
    }

    /// The first offset from which `bytes` could be the start of a form, if more were to follow.
    pub(super) fn start_of_a_partial_match(&self, bytes: &[u8]) -> usize {
        let start_of = |Form { found, .. }: &Form| {
            let mut offsets = (bytes.len() + 1).saturating_sub(found.len())..bytes.len();
            offsets.find(|&at| bytes[at] == found[0] && found.starts_with(&bytes[at..]))
        };
        self.all.iter().filter_map(start_of).min().unwrap_or(bytes.len())
    }

    pub(super) fn redact_whole(&self, bytes: &[u8]) -> Vec<u8> {
        let mut redacted = bytes.to_vec();
        for (at, replacement) in self.find(bytes) {
            redacted[at..at + replacement.len()].copy_from_slice(replacement);
        }
        redacted
    }

    pub(super) fn redact_headers(&self, headers: &mut HeaderMap) {
        let has_a_value =
            |name: &&HeaderName| self.lower_case_values.iter().any(|it| name.as_str().contains(it));
        for name in headers.keys().filter(has_a_value).cloned().collect::<Vec<HeaderName>>() {
            headers.remove(name);
        }
        for header in headers.values_mut().filter(|it| self.searcher.is_match(it.as_bytes())) {
            let redacted = HeaderValue::try_from(self.redact_whole(header.as_bytes()));
            *header = redacted.unwrap_or(HeaderValue::from_static(""));
        }
    }
}

fn forms_of(token: &Token) -> Vec<Form> {
    let (value, placeholder) = (token.value.as_str(), token.placeholder());
    let texts = [value.to_owned()]
        .into_iter()
        .chain(escapes::in_a_url(value))
        .chain(escapes::in_json(value));
    let texts = texts.map(|text| Form {
        replacement: format!("{placeholder:_<0$}", text.len()).into_bytes(),
        found: text.into_bytes(),
    });
    let encoded = in_base64(value).into_iter().zip(in_base64(placeholder));
    texts.chain(encoded.map(|(found, replacement)| Form { found, replacement })).collect()
}

/// Base64 turns three bytes into four characters, so text has three encodings, by where it starts. The
/// characters at its edges also depend on its neighbours, and are left out. In `Basic` authorisation the
/// neighbours are known, so that is also matched whole.
fn in_base64(text: &str) -> Vec<Vec<u8>> {
    let encode = |offset: usize, text: &str, is_the_end: bool| {
        let encoded = STANDARD_NO_PAD.encode("\0".repeat(offset) + text).into_bytes();
        let end = if is_the_end { encoded.len() } else { (offset + text.len()) * 8 / 6 };
        encoded[(offset * 8).div_ceil(6)..end].to_vec()
    };
    let (as_a_password, as_a_user) = (format!(":{text}"), format!("{text}:"));
    let anywhere = |offset| [encode(offset, text, false), encode(offset, &as_a_password, true)];
    (0..3).flat_map(anywhere).chain([encode(0, &as_a_user, false), encode(0, text, true)]).collect()
}
