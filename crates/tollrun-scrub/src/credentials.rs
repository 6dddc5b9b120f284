//! Recognises credentials whose values are not known beforehand, by their names and their shapes.

use std::ops::Range;

/// A name is a secret's if one of its words holds one of these.
const PARTS_OF_WORDS: [&str; 9] = [
    "token",
    "passw",
    "passphrase",
    "secret",
    "credential",
    "authoriz",
    "apikey",
    "accesskey",
    "privatekey",
];
/// These must be a whole word, or `author` and `keyring` would count.
const WHOLE_WORDS: [&str; 8] = ["auth", "bearer", "cookie", "key", "otp", "pass", "pat", "pwd"];

/// How the tokens of well-known services start.
const TOKEN_PREFIXES: [&str; 12] = [
    "ghp_",
    "gho_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "npm_",
    "pypi-",
    "rubygems_",
    "sk-",
    "xox",
    "AKIA",
];
const SHORTEST_TOKEN: usize = 20;

/// Whether a setting or an option with this name is likely to hold a secret, as `_authToken` and
/// `signing.password` do.
pub fn is_secret_name(name: &str) -> bool {
    let (mut spaced, mut follows_lower_case) = (String::new(), false);
    for character in name.chars() {
        if follows_lower_case && character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        follows_lower_case = character.is_ascii_lowercase();
        spaced.push(character.to_ascii_lowercase());
    }
    spaced.split(|it: char| !it.is_ascii_alphanumeric()).any(|word| {
        WHOLE_WORDS.contains(&word) || PARTS_OF_WORDS.iter().any(|part| word.contains(part))
    })
}

/// The text without the login in any URL, the value of any `name=value` that has a
/// [secret's name](is_secret_name), and any token of a well-known service.
///
/// ```
/// use tollrun_scrub::without_credentials;
///
/// assert_eq!(without_credentials("https://me:pw@example.com/simple"), "https://example.com/simple");
/// assert_eq!(without_credentials("-Xmx2g -Dhttp.proxyPassword=pw"), "-Xmx2g -Dhttp.proxyPassword=");
/// ```
pub fn without_credentials(text: &str) -> String {
    let mut found: Vec<Range<usize>> = Vec::new();
    found.extend(logins(text));
    found.extend(secret_values(text));
    found.extend(tokens(text));
    found.sort_by_key(|range| range.start);
    let (mut kept, mut copied) = (String::new(), 0);
    for Range { start, end } in found {
        kept += &text[copied..start.max(copied)];
        copied = copied.max(end);
    }
    kept + &text[copied..]
}

/// Each piece of the text between separators, with its offset.
fn pieces(text: &str, is_separator: fn(char) -> bool) -> impl Iterator<Item = (usize, &str)> {
    text.split(is_separator).map(|piece| (piece.as_ptr().addr() - text.as_ptr().addr(), piece))
}

/// Each `user:password@` or `token@`. ssh's user name is no secret, and is needed to connect.
fn logins(text: &str) -> impl Iterator<Item = Range<usize>> {
    let ends_a_host = |it: char| it.is_whitespace() || it == '/' || it == '"';
    pieces(text, ends_a_host).filter_map(|(start, authority)| {
        let (login, host) = authority.rsplit_once('@')?;
        let end = start + login.len() + 1;
        if let Some(scheme) = text[..start].strip_suffix("://") {
            return (login.contains(':') || !scheme.ends_with("ssh")).then_some(start..end);
        }
        // A proxy is often written without its scheme, but hardly without its port.
        let before_password = login.split_once(':')?.0;
        let user = before_password.rfind('=').map_or(0, |equals| equals + 1);
        (host.contains(':') && !text[..start].ends_with('/')).then_some(start + user..end)
    })
}

fn secret_values(text: &str) -> Vec<Range<usize>> {
    let ends_a_name = |it: char| !it.is_ascii_alphanumeric() && !"_-.".contains(it);
    let mut found: Vec<Range<usize>> = Vec::new();
    for (start, name) in pieces(text, ends_a_name) {
        let is_new = found.last().is_none_or(|last| last.end <= start);
        let Some(value) = text[start + name.len()..].strip_prefix('=') else { continue };
        // A reference to a variable gives nothing away.
        if !is_new
            || !is_secret_name(name.trim_start_matches("-D"))
            || value.trim_start_matches('"').starts_with('$')
        {
            continue;
        }
        let length = match value.chars().next() {
            Some(quote @ ('"' | '\'')) => value[1..].find(quote).map(|end| end + 2),
            _ => value.find(|it: char| it.is_whitespace() || "&;\"'".contains(it)),
        };
        let first = text.len() - value.len();
        let range = first..first + length.unwrap_or(value.len());
        found.extend((!["true", "false"].contains(&&text[range.clone()])).then_some(range));
    }
    found
}

fn tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    let ends_a_token = |it: char| !it.is_ascii_alphanumeric() && !"_-".contains(it);
    pieces(text, ends_a_token).filter_map(|(start, word)| {
        let end = start + word.len();
        if word.len() < SHORTEST_TOKEN || !word.contains(|it: char| it.is_ascii_digit()) {
            return None;
        }
        // A conda channel has its token in its path, as `/t/TOKEN/`.
        if text[..start].ends_with("/t/") {
            return Some(start - "/t/".len()..end);
        }
        // Random text has one long stretch, which a name such as `pypi-mirror-2-eu-west` lacks.
        let is_random = word.split(['_', '-']).any(|stretch| stretch.len() >= 12);
        let has_a_prefix = TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix));
        (is_random && has_a_prefix).then_some(start..end)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_told_by_the_words_of_its_name() {
        let secret =
            "_authToken _auth npmAuthIdent GITHUB_TOKEN signing.password signingKey apikey";
        assert!(secret.split(' ').all(is_secret_name));
        let plain = "init-author-name keyring-provider ignore-scripts PATH bypass signingkey";
        assert!(!plain.split(' ').any(is_secret_name));
    }

    #[test]
    fn credentials_go_and_the_rest_stays() {
        for (text, expected) in [
            ("https://u:p@ss@a/x,http://token@b", "https://a/x,http://b"),
            ("proxy=u:p@proxy:3128", "proxy=proxy:3128"),
            ("https://a/x?token=abc&v=1", "https://a/x?token=&v=1"),
            ("-Dpass='a b' -Dsecret=\"open", "-Dpass= -Dsecret="),
            ("https://a/t/tk-0123456789-0123456789/main", "https://a/main"),
            ("é ghp_0123456789abcdefghij é", "é  é"),
        ] {
            assert_eq!(without_credentials(text), expected);
        }
        for text in [
            "ssh://git@example.com/a git@example.com:a/b me@example.com",
            "https://a/@scope/b /opt/python@3.12/lib:/opt/b@2:/c",
            "password=$PW https://a/pypi-mirror-2-eu-west-1/simple",
        ] {
            assert_eq!(without_credentials(text), text);
        }
    }
}
