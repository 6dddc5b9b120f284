//! A token with its placeholder, and the swap of one for the other in a request.

use std::fmt;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

/// A shorter value would also be found in responses by chance.
const FEWEST_BYTES: usize = 8;
/// Few servers take a longer header.
const MOST_BYTES: usize = 16 << 10;
/// A placeholder starts so, if that leaves enough characters that cannot be guessed.
const PREFIX: &str = "tollrun_";
const FEWEST_AFTER_THE_PREFIX: usize = 16;
/// None of these needs quoting in a shell, a URL or JSON.
const ALPHABET: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";

/// A secret value, and the placeholder that stands for it. `Debug` shows only the name.
#[derive(Clone)]
pub struct Token {
    name: String,
    pub(crate) value: String,
    placeholder: String,
}

/// Why a value cannot be a token. The message names it, and never shows it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the credential {name} {fault}")]
pub struct InvalidToken {
    name: String,
    fault: &'static str,
}

impl Token {
    /// White space around `value` is dropped.
    ///
    /// The placeholder depends only on `key`, the name and the value's length. So it stays valid where a
    /// client has stored it, tells nothing of the value, and cannot be guessed without the key.
    ///
    /// # Errors
    /// The value is shorter than 8 bytes or longer than 16 KiB, or cannot stand in a header.
    pub fn new(name: &str, value: &[u8], key: &[u8; 32]) -> Result<Self, InvalidToken> {
        let fault = match str::from_utf8(value.trim_ascii()) {
            Ok(value) if value.len() < FEWEST_BYTES => {
                "has fewer than 8 characters, so removing it would mangle responses; use a longer one"
            }
            Ok(value) if value.len() > MOST_BYTES => {
                "is over 16 KiB, which no header can carry; pass it as a secret instead"
            }
            Ok(value) if !value.contains(char::is_control) => {
                let placeholder = placeholder(name, value.len(), key);
                return Ok(Self { name: name.to_owned(), value: value.to_owned(), placeholder });
            }
            _ => "is not one line of UTF-8, so no header can carry it; pass it as a secret instead",
        };
        Err(InvalidToken { name: name.to_owned(), fault })
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the client gets in place of the value. It is as long as that.
    pub fn placeholder(&self) -> &str {
        &self.placeholder
    }

    /// A header need not be UTF-8: many clients write a user's name in Latin-1.
    fn swap(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        if !bytes.utf8_chunks().any(|chunk| chunk.valid().contains(&self.placeholder)) {
            return None;
        }
        let mut swapped = Vec::new();
        for chunk in bytes.utf8_chunks() {
            swapped.extend(chunk.valid().replace(&self.placeholder, &self.value).bytes());
            swapped.extend(chunk.invalid());
        }
        Some(swapped)
    }

    fn swap_in_basic(&self, header: &HeaderValue) -> Option<Vec<u8>> {
        let (scheme, login) = header
            .to_str()
            .ok()?
            .split_once(' ')
            .filter(|it| it.0.eq_ignore_ascii_case("basic"))?;
        let login = self.swap(&STANDARD.decode(login.trim()).ok()?)?;
        Some(format!("{scheme} {}", STANDARD.encode(login)).into())
    }
}

/// Puts the value wherever a header has the placeholder, also inside `Basic` authorisation, but not
/// into headers that servers keep, such as `User-Agent`. It says whether there was one.
pub fn insert_token(token: &Token, headers: &mut HeaderMap) -> bool {
    let mut is_used = false;
    for (name, header) in headers.iter_mut().filter(|(name, _)| !is_kept_by_servers(name)) {
        let swapped = token.swap(header.as_bytes());
        let swapped =
            swapped.or_else(|| (name == AUTHORIZATION).then(|| token.swap_in_basic(header))?);
        if let Some(swapped) = swapped.and_then(|it| HeaderValue::try_from(it).ok()) {
            *header = swapped;
            // This keeps it out of HTTP/2's table of recent headers, and out of `Debug`.
            header.set_sensitive(true);
            is_used = true;
        }
    }
    is_used
}

/// These headers never carry a login. Servers log or store them, and a command could read them back from there.
fn is_kept_by_servers(name: &HeaderName) -> bool {
    let name = name.as_str();
    ["host", "user-agent", "referer", "origin", "from", "via", "forwarded"].contains(&name)
        || ["content-", "accept", "x-forwarded-for", "x-amz-meta-", "x-goog-meta-", "x-ms-meta-"]
            .iter()
            .any(|start| name.starts_with(start))
}

fn placeholder(name: &str, length: usize, key: &[u8; 32]) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key);
    let block =
        |number: u32| hmac::sign(&key, format!("{number} {name}").as_bytes()).as_ref().to_vec();
    let letters = (0..).flat_map(block).map(|byte| char::from(ALPHABET[usize::from(byte % 32)]));
    let prefix = if length >= PREFIX.len() + FEWEST_AFTER_THE_PREFIX { PREFIX } else { "" };
    prefix.chars().chain(letters).take(length).collect()
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("name", &self.name).finish_non_exhaustive()
    }
}
