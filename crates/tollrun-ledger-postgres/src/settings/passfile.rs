//! Reads libpq's password file, whose lines are `host:port:database:user:password`.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A file that does not exist is empty. The error says why the file must be ignored.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, &'static str> {
    let unreadable = "the password file was ignored, as it cannot be read: check passfile";
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Ok(file) if file.is_file() && file.mode() & 0o077 != 0 => {
            Err("the password file was ignored, as others have access to it: `chmod 600` it")
        }
        Ok(file) if file.is_file() => fs::read(path).map_err(|_| unreadable),
        _ => Err(unreadable),
    }
}

/// The password on the first line that matches the host, the port, the database and the user.
pub(super) fn find(file: &[u8], wanted: [&[u8]; 4]) -> Option<Vec<u8>> {
    let lines = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file).split(|&it| it == b'\n');
    lines.filter(|line| !line.starts_with(b"#")).find_map(|line| {
        let mut rest = line.strip_suffix(b"\r").unwrap_or(line);
        for wanted in wanted {
            let (field, after) = first_field(rest);
            // An escaped star is no wildcard.
            if !rest.starts_with(b"*:") && field != wanted {
                return None;
            }
            rest = after?;
        }
        let (password, _) = first_field(rest);
        Some(password)
    })
}

/// The first field without its escapes, and what follows its colon if it has one.
fn first_field(mut text: &[u8]) -> (Vec<u8>, Option<&[u8]>) {
    let mut field = Vec::new();
    loop {
        match text {
            [] => return (field, None),
            [b':', rest @ ..] => return (field, Some(rest)),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => {
                field.push(*byte);
                text = rest;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_line_that_matches_gives_the_password() {
        for (file, password) in [
            ("\\:\\:1:5432:runs:me:a\\:b\\\\c:comment", Some("a:b\\c")),
            ("\u{feff}*:*:*:*:first\r\n*:*:*:*:second", Some("first")),
            ("#*:*:*:*:no\n\n*:1:*:*:no\n*:*:*:me\n*:*:runs:me: yes\\", Some(" yes\\")),
            ("\\*:*:*:*:no\n*:*:run*:*:no\n*:*:*:ME:no", None),
        ] {
            let found = super::find(file.as_bytes(), [b"::1", b"5432", b"runs", b"me"]);
            assert_eq!(found.as_deref(), password.map(str::as_bytes), "{file}");
        }
    }
}
