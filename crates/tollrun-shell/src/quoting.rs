//! Writes a value as a shell word, and reads the words that bash's `declare -p` writes.

/// A word that stands for exactly these bytes in every dialect.
pub(crate) fn quote(value: &[u8]) -> Vec<u8> {
    let pieces: Vec<&[u8]> = value.split(|&byte| byte == b'\'').collect();
    [b"'", pieces.join(&br"'\''"[..]).as_slice(), b"'"].concat()
}

/// Reads up to the next line feed that is not quoted, and gives the text without its quotes. It gives
/// `None` if a quote is not closed.
pub(crate) fn unquote_line(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    while let Some(byte) = next(rest) {
        match byte {
            b'\n' => break,
            b'"' => double_quoted(rest, &mut line)?,
            b'$' if rest.starts_with(b"'") => {
                next(rest);
                with_escapes(rest, &mut line)?;
            }
            byte => line.push(byte),
        }
    }
    Some(line)
}

fn next(rest: &mut &[u8]) -> Option<u8> {
    rest.split_off_first().copied()
}

fn double_quoted(rest: &mut &[u8], line: &mut Vec<u8>) -> Option<()> {
    loop {
        match next(rest)? {
            b'"' => return Some(()),
            b'\\' => line.push(next(rest)?),
            byte => line.push(byte),
        }
    }
}

/// Reads the rest of `$'…'`, which bash uses for a value that has unprintable bytes.
fn with_escapes(rest: &mut &[u8], line: &mut Vec<u8>) -> Option<()> {
    loop {
        line.push(match next(rest)? {
            b'\'' => return Some(()),
            b'\\' if rest.first()?.is_ascii_digit() => {
                u8::from_str_radix(str::from_utf8(rest.split_off(..3)?).ok()?, 8).ok()?
            }
            b'\\' => match next(rest)? {
                b'a' => 0x07,
                b'b' => 0x08,
                b't' => b'\t',
                b'n' => b'\n',
                b'v' => 0x0b,
                b'f' => 0x0c,
                b'r' => b'\r',
                b'E' | b'e' => 0x1b,
                itself => itself,
            },
            byte => byte,
        });
    }
}
