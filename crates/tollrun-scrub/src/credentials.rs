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
const WHOLE_WORDS: &str =
    "auth bearer cookie key keypass oauth otp pass pat pw pwd smtppass storepass";
/// A name that ends in one of these says something about a secret, as `credential-provider` does.
const ABOUT_A_SECRET: &str = "algorithm alias authentication checking count dir enabled file format helper \
    length limit method mode path preference provider providers schemes size timeout tokens type url";
/// These make another thing of `key`.
const NO_SECRET_KEYS: [&str; 4] = ["cache", "primary", "public", "sort"];
/// These hosts have the token as the first name of a URL's path.
const TOKEN_IN_THE_PATH: [&str; 2] = ["-proxy.fury.io/", "//dl.cloudsmith.io/"];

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
    let words: Vec<&str> =
        spaced.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let is_in = |list: &str, word: &str| list.split_whitespace().any(|listed| listed == word);
    match words[..] {
        [.., "sonar", "login"] => true,
        [.., last] if is_in(ABOUT_A_SECRET, last) => false,
        [kind, "key"] if NO_SECRET_KEYS.contains(&kind) => false,
        _ => words.iter().any(|word| {
            is_in(WHOLE_WORDS, word) || PARTS_OF_WORDS.iter().any(|part| word.contains(part))
        }),
    }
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
    found.extend(logins_with_slashes(text));
    found.extend(tokens_in_paths(text));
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

/// A password that is not escaped can have a slash in it. What then seems to be a port is no number.
fn logins_with_slashes(text: &str) -> impl Iterator<Item = Range<usize>> {
    pieces(text, |it| it.is_whitespace() || it == ',').filter_map(|(start, word)| {
        let (scheme, rest) = word.split_once("://")?;
        let (host, port) = rest.split_once('/')?.0.split_once(':')?;
        let is_a_login =
            !host.contains(['@', '[']) && !port.contains('@') && port.parse::<u16>().is_err();
        let first = start + scheme.len() + "://".len();
        Some(first..first + rest.rfind('@').filter(|_| is_a_login)? + 1)
    })
}

fn tokens_in_paths(text: &str) -> impl Iterator<Item = Range<usize>> {
    TOKEN_IN_THE_PATH.iter().flat_map(|host| text.match_indices(host)).filter_map(
        |(start, host)| {
            let first = start + host.len();
            let (token, _) = text[first..].split_once('/')?;
            (token.len() >= 12 && !token.contains(char::is_whitespace))
                .then_some(first..first + token.len() + 1)
        },
    )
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
        found.extend(
            (!["true", "false", "yes", "no"].contains(&&text[range.clone()])).then_some(range),
        );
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
    fn a_secret_is_recognised_by_the_words_of_its_name() {
        let secret = "_authToken _auth npmAuthIdent GITHUB_TOKEN signing.password signingKey apikey \
            smtppass MYAPP_STOREPASS repoPw oauth sonar.login SECRET_KEY_BASE";
        assert!(secret.split(' ').all(is_secret_name));
        let plain = "init-author-name keyring-provider ignore-scripts PATH bypass signingkey \
            credential-provider http.auth.preference";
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
            ("http://u:a/2@p:80", "http://p:80"),
            ("https://npm-proxy.fury.io/0123456789abcdef/me/", "https://npm-proxy.fury.io/me/"),
            ("é ghp_0123456789abcdefghij é", "é  é"),
        ] {
            assert_eq!(without_credentials(text), expected);
        }
        for text in [
            "ssh://git@example.com/a git@example.com:a/b me@example.com",
            "https://a/@scope/b /opt/python@3.12/lib:/opt/b@2:/c",
            "-DMAX_TOKENS=100 -DKEY_SIZE=32 --sort-key=a https://a:1/@b http://[::1]/@b",
            "ssh -o StrictHostKeyChecking=accept-new -o PasswordAuthentication=no",
            "password=$PW https://a/pypi-mirror-2-eu-west-1/simple",
        ] {
            assert_eq!(without_credentials(text), text);
        }
    }
}
