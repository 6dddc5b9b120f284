//! Makes a copy of a settings file without its secrets.
//!
//! Each format has a module that finds the file's settings, and a [`Sieve`] decides on each of those.

mod lines;
mod sieve;
mod trees;
mod xml;

use std::string::FromUtf8Error;

use tollrun_scrub::{is_secret_name, without_credentials};

use crate::error::{Unparsable, check_is_text};
use crate::git::syntax::{self, Entry};
use sieve::Sieve;

/// The syntax of a settings file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// npm's and pnpm's `.npmrc`.
    Npm,
    /// Yarn 1's `.yarnrc`.
    YarnClassic,
    /// Python's kind of INI, as in `pip.conf`.
    Ini,
    /// Java's properties, as in `gradle.properties`.
    Properties,
    /// TOML, as in cargo's `config.toml`.
    Toml,
    /// YAML, as in `.yarnrc.yml`.
    Yaml,
    /// Bundler's YAML, in which a credential's name is its host's.
    Bundler,
    /// XML, as in Maven's `settings.xml`.
    Xml,
    /// git's configuration.
    Git,
}

/// A settings file without its secrets and its comments.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Redacted {
    /// The copy, in the same format.
    pub content: Vec<u8>,
    /// Whether a setting was left out or changed, or a comment seemed to hold a secret. If not, the
    /// original is as safe to show as the copy.
    pub differs: bool,
}

/// Gives a copy of the file that has its settings and not its secrets.
///
/// A secret is recognised by its setting's name, such as `_authToken`, or by its shape, such as the login in a
/// URL. `is_set` says whether the file's reader will have a variable. A secret that only refers to one of
/// those, as in `${NPM_TOKEN}`, stays.
///
/// # Errors
/// The file is not in this format, or is over [`MAX_BYTES`](crate::MAX_BYTES) long.
pub fn redact(
    format: Format,
    content: &[u8],
    is_set: &dyn Fn(&str) -> bool,
) -> Result<Redacted, Unparsable> {
    check_is_text(content)?;
    let text = String::from_utf8_lossy(content);
    let text = text.trim_start_matches('\u{feff}');
    let mut sieve = Sieve::new(is_set);
    let copy = match format {
        Format::Npm => lines::npm(text, &mut sieve)?.into(),
        Format::YarnClassic => lines::yarn(text, &mut sieve).into(),
        Format::Ini => lines::ini(text, &mut sieve)?.into(),
        Format::Properties => lines::properties(text, &mut sieve).into(),
        Format::Toml => trees::toml(text, &mut sieve)?.into(),
        Format::Yaml => trees::yaml(text, &mut sieve)?.into(),
        Format::Bundler => trees::bundler(text, &mut sieve)?.into(),
        Format::Xml => xml::redact(text, &mut sieve)?.into(),
        Format::Git => git(content, &mut sieve)?,
    };
    let differs = sieve.has_removed || format != Format::Xml && has_a_secret_comment(text);
    Ok(Redacted { content: copy, differs })
}

fn git(content: &[u8], sieve: &mut Sieve<'_>) -> Result<Vec<u8>, Unparsable> {
    let mut copy = Vec::new();
    for entry in syntax::parse(content)? {
        let value = String::from_utf8_lossy(entry.value.as_deref().unwrap_or(b"true"));
        let name = if entry.name == "extraheader" { "authorization" } else { &entry.name };
        // An alias can have any name.
        if entry.section != "alias" && sieve.is_secret(name, &value) {
            continue;
        }
        let mut clean = |bytes: Vec<u8>| {
            String::from_utf8(bytes)
                .map_or_else(FromUtf8Error::into_bytes, |it| sieve.clean(&it).into())
        };
        let (subsection, value) =
            (entry.subsection.clone().map(&mut clean), entry.value.clone().map(&mut clean));
        copy.extend(Entry { subsection, value, ..entry }.written());
    }
    Ok(copy)
}

/// People keep an old token by turning its line into a comment.
fn has_a_secret_comment(text: &str) -> bool {
    let mut comments = text.lines().filter_map(|line| Some(line.split_once(['#', ';', '!'])?.1));
    comments.any(|comment| {
        let name = comment.rsplit_once(['=', ':', '"']).map_or("", |(before, _)| before);
        is_secret_name(name) || without_credentials(comment) != comment
    })
}
