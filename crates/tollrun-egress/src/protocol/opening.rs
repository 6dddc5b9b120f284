//! Tells a tunnel's protocol by the first bytes that its client sends.

use rustls::server::Acceptor;

/// A `ClientHello` or a request line that is longer is not recognised.
const MAX_BYTES: usize = 32 << 10;
const TLS_HANDSHAKE: u8 = 22;
/// These are the names that ALPN has for them.
const HTTP1_0: &[u8] = b"http/1.0";
const HTTP1: &[u8] = b"http/1.1";
pub(crate) const HTTP2: &[u8] = b"h2";

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Opening {
    /// TLS that may carry HTTP, with the server's name and the versions of HTTP if the client has given them.
    Https {
        name: Option<String>,
        protocols: Vec<Vec<u8>>,
    },
    Http,
    Other,
}

impl Opening {
    /// It gives `None` if that takes more bytes.
    pub(crate) fn of(start: &[u8]) -> Option<Self> {
        match start.first()? {
            _ if start.len() > MAX_BYTES => Some(Self::Other),
            &TLS_HANDSHAKE => Self::of_tls(start),
            _ => Self::of_text(start),
        }
    }

    fn of_tls(mut start: &[u8]) -> Option<Self> {
        let mut acceptor = Acceptor::default();
        let accepted = loop {
            match (acceptor.read_tls(&mut start), acceptor.accept()) {
                (Ok(_), Ok(Some(accepted))) => break accepted,
                (Ok(0), Ok(None)) => return None,
                (Ok(_), Ok(None)) => {}
                _ => return Some(Self::Other),
            }
        };
        let hello = accepted.client_hello();
        let offered = || hello.alpn().into_iter().flatten();
        let protocols: Vec<Vec<u8>> =
            offered().filter(|it| [HTTP1, HTTP2].contains(it)).map(<[u8]>::to_vec).collect();
        // Many servers refuse the name of HTTP/1.0, so then no version is agreed, which comes to the same.
        if protocols.is_empty() && offered().any(|it| it != HTTP1_0) {
            return Some(Self::Other);
        }
        Some(Self::Https { name: hello.server_name().map(str::to_owned), protocols })
    }

    fn of_text(start: &[u8]) -> Option<Self> {
        let after_the_method = start.iter().position(|byte| !byte.is_ascii_uppercase())?;
        if after_the_method == 0 || start[after_the_method] != b' ' {
            return Some(Self::Other);
        }
        let line = start[..start.iter().position(|&byte| byte == b'\n')?].trim_ascii_end();
        let is_http = line.ends_with(b" HTTP/1.1") || line.ends_with(b" HTTP/1.0");
        Some(if is_http { Self::Http } else { Self::Other })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_http_and_tls_are_waited_for() {
        for (start, expected) in [
            ("", None),
            ("GET /a HTT", None),
            ("\x16\x03\x01\x02", None),
            ("GET /a HTTP/1.1\r\n", Some(Opening::Http)),
            ("GET key\r\n", Some(Opening::Other)),
            ("SSH-2.0", Some(Opening::Other)),
            ("\0\0\0\x08", Some(Opening::Other)),
            ("\x16\x09\x09\x09\x09\x09", Some(Opening::Other)),
        ] {
            assert_eq!(Opening::of(start.as_bytes()), expected, "{start:?}");
        }
    }
}
