//! What a client gets of a response that has a token in it.
#![cfg(test)]

use std::convert::Infallible;
use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use http::{HeaderMap, Response};
use http_body::Frame;
use http_body_util::{BodyExt, Empty, Full, StreamBody};
use tollrun_credentials::{Redactor, Token, insert_token};

const VALUE: &str = "to/ken+toto/ken=to";

fn token() -> Token {
    Token::new("A", VALUE.as_bytes(), &[0; 32]).unwrap()
}

fn redactor() -> Redactor {
    Redactor::new([&token()]).unwrap()
}

async fn through<'a>(
    coding: &str,
    pieces: impl Iterator<Item = &'a [u8]>,
) -> std::io::Result<String> {
    with_headers(&[("content-encoding", coding)], pieces).await
}

async fn with_headers<'a>(
    headers: &[(&str, &str)],
    pieces: impl Iterator<Item = &'a [u8]>,
) -> std::io::Result<String> {
    let frames = pieces.map(|it| Ok::<_, Infallible>(Frame::data(Bytes::copy_from_slice(it))));
    let body = StreamBody::new(futures_util::stream::iter(frames));
    let head = headers.iter().fold(Response::builder(), |head, it| head.header(it.0, it.1));
    let response = head.body(body).unwrap();
    let bytes = redactor().redact(response).unwrap().into_body().collect().await?.to_bytes();
    Ok(String::from_utf8(bytes.into()).unwrap())
}

#[tokio::test]
async fn the_result_is_the_same_however_the_body_is_cut_or_packed() {
    let mut random = fastrand::Rng::with_seed(20);
    for _ in 0..300 {
        let parts = [VALUE, &VALUE[..7], &VALUE[..17], &VALUE[2..], "to", " ", "x"];
        let text: String = (0..random.usize(..12)).map(|_| random.choice(parts).unwrap()).collect();
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(text.as_bytes()).and(zlib.write_all(text.as_bytes())).unwrap();
        for (coding, bytes) in [
            ("identity", text.clone().into()),
            ("GZIP", gzip.finish().unwrap()),
            ("deflate", zlib.finish().unwrap()),
        ] {
            let redacted = through(coding, bytes.chunks(random.usize(1..30))).await.unwrap();
            assert_eq!(redacted, text.replace(VALUE, token().placeholder()), "{text}");
        }
    }
}

#[tokio::test]
async fn each_common_encoding_is_replaced_by_text_of_its_length() {
    let in_base64 = ["", "a", "ab"].map(|before| STANDARD.encode(format!("{before}{VALUE}after")));
    let escaped = [
        "to%2Fken%2Btoto%2Fken%3Dto",
        "to%2fken%2btoto%2fken%3dto",
        "to/ken%2Btoto/ken%3Dto",
        "to\\/ken+toto\\/ken=to",
        "to/ken+toto/ken\\u003dto",
        "to/ken\\u002Btoto/ken=to",
    ]
    .map(str::to_owned);
    for echo in in_base64.into_iter().chain(escaped) {
        let redacted = through("identity", echo.as_bytes().chunks(1)).await.unwrap();
        let plain = STANDARD.decode(&redacted).unwrap_or_else(|_| redacted.clone().into());
        assert_eq!(redacted.len(), echo.len());
        assert!(
            String::from_utf8_lossy(&plain).contains(&token().placeholder()[1..17]),
            "{redacted}"
        );
    }
}

#[tokio::test]
async fn what_cannot_be_searched_is_refused() {
    for (status, name, value) in [
        (200, "content-encoding", "br"),
        (200, "content-encoding", "gzip, gzip"),
        (200, "transfer-encoding", "gzip, chunked"),
        (200, "grpc-encoding", "gzip"),
        (101, "upgrade", "h2c"),
    ] {
        let response = Response::builder()
            .status(status)
            .header(name, value)
            .body(Full::<Bytes>::from("body"));
        redactor().redact(response.unwrap()).unwrap_err();
    }
    let unchanged = Response::builder().status(304).header("content-encoding", "br");
    redactor().redact(unchanged.body(Empty::<Bytes>::new()).unwrap()).unwrap();
    assert_eq!(through("gzip", [].into_iter()).await.unwrap(), "");
    through("gzip", [VALUE.as_bytes()].into_iter()).await.unwrap_err();
    for frame in [&[0xc1, 1, 0][..], &[0x81, 0x81, 0, 0, 0, 0, 0]] {
        redactor().copy_websocket(frame, Vec::new()).await.unwrap_err();
    }
}

#[tokio::test]
async fn trailers_are_redacted_after_the_bytes_that_were_held_back() {
    let trailers = HeaderMap::from_iter([("x".try_into().unwrap(), VALUE.try_into().unwrap())]);
    let frames =
        [Frame::data(Bytes::from("to")), Frame::trailers(trailers)].map(Ok::<_, Infallible>);
    let response = Response::new(StreamBody::new(futures_util::stream::iter(frames)));
    let body = redactor().redact(response).unwrap().into_body().collect().await.unwrap();
    assert_eq!(body.trailers().unwrap()["x"], token().placeholder());
    assert_eq!(body.to_bytes(), "to");
}

#[tokio::test]
async fn a_very_long_websocket_frame_becomes_several_of_one_message() {
    let payload = "x".repeat((1 << 20) - 5) + VALUE;
    let frame =
        [&[0x82, 127][..], &(payload.len() as u64).to_be_bytes(), payload.as_bytes()].concat();
    let mut sent = Vec::new();
    redactor().copy_websocket(&frame[..], &mut sent).await.unwrap();
    // The first frame lacks as much of its end as the longest escape of the token could take.
    let held = VALUE.len() * 6;
    let (first, second) = sent.split_at(10 + (1 << 20) - held);
    let rest = "x".repeat(held - 5) + token().placeholder();
    assert_eq!(
        (&first[..2], second),
        (&[0x02, 127][..], &[&[0x80, 121], rest.as_bytes()].concat()[..])
    );
}

/// The sizes of the pieces that the client gets.
async fn sizes(content_type: &str, pieces: &[&[u8]]) -> Vec<usize> {
    let frames =
        pieces.iter().map(|it| Ok::<_, Infallible>(Frame::data(Bytes::copy_from_slice(it))));
    let body = StreamBody::new(futures_util::stream::iter(frames));
    let response = Response::builder().header("content-type", content_type).body(body).unwrap();
    let (mut body, mut sizes) = (redactor().redact(response).unwrap().into_body(), Vec::new());
    while let Some(frame) = body.frame().await {
        sizes.push(frame.unwrap().into_data().unwrap().len());
    }
    sizes
}

#[tokio::test]
async fn where_a_body_is_cut_does_not_tell_whether_a_guess_starts_the_token() {
    for length in 1..VALUE.len() {
        let [right, wrong] = [VALUE[..length].to_owned(), format!("{}Z", &VALUE[..length - 1])];
        for before in ["", " ", "word", &"long".repeat(99)] {
            let cuts = async |guess: &str| {
                sizes("text/plain", &[format!("{before}{guess}").as_bytes(), b"\n"]).await
            };
            assert_eq!(cuts(&right).await, cuts(&wrong).await, "{before}{right}");
        }
    }
}

#[tokio::test]
async fn an_event_or_a_message_is_passed_on_whole_and_at_once() {
    assert_eq!(
        sizes("text/event-stream", &[b"data: to\n\n", br#"{"a":"to"}"#, b"\n"]).await,
        [10, 10, 1]
    );
    let messages: [&[u8]; 3] = [b"\0\0\0\0\x02to", b"\0\0\0\0\x04to", b"to"];
    assert_eq!(sizes("application/grpc+proto", &messages).await, [7, 5, 4]);
}

const GRPC: [(&str, &str); 2] = [("content-type", "application/grpc"), ("grpc-encoding", "gzip")];

fn compressed_message(text: &[u8]) -> Vec<u8> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(text).unwrap();
    let packed = gzip.finish().unwrap();
    [&[1][..], &u32::try_from(packed.len()).unwrap().to_be_bytes(), &packed].concat()
}

#[tokio::test]
async fn a_compressed_message_is_unpacked_and_searched() {
    let body = [&compressed_message(VALUE.as_bytes())[..], b"\0\0\0\0\0\0\0\0\0\x01a"].concat();
    let expected = format!("\0\0\0\0\x12{}\0\0\0\0\0\0\0\0\0\x01a", token().placeholder());
    for size in 1..=body.len() {
        assert_eq!(with_headers(&GRPC, body.chunks(size)).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_body_of_broken_or_huge_messages_fails() {
    let huge = compressed_message(&vec![0; (16 << 20) + 1]);
    let cases: [(&[&[u8]], &str); 4] = [
        (&[b"\0\0\0\0\x05to/ke", b"n+toto/ken=to"], "not made of"),
        (&[b"\0\0\0\0\x05to"], "ends inside"),
        (&[b"\x01\xff\0\0\0"], "over 16 MiB"),
        (&[&huge], "over 16 MiB"),
    ];
    for (pieces, cause) in cases {
        let error = with_headers(&GRPC, pieces.iter().copied()).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_small_packed_body_is_never_unpacked_all_at_once() {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
    gzip.write_all(&vec![0; 4 << 20]).unwrap();
    let response = Response::builder()
        .header("content-encoding", "gzip")
        .body(Full::<Bytes>::from(gzip.finish().unwrap()));
    let mut body = redactor().redact(response.unwrap()).unwrap().into_body();
    assert!(body.frame().await.unwrap().unwrap().into_data().unwrap().len() < 400 << 10);
}

#[test]
fn a_token_with_spaces_or_with_many_escapes_is_found() {
    for (value, echo) in [
        ("made up word~*", "made+up+word%7E%2A".to_owned()),
        ("passw\u{f6}rd \u{1f511}", r"passw\u00f6rd \ud83d\udd11".to_owned()),
        (&"<".repeat(12_000), "\\u003c".repeat(12_000)),
    ] {
        let token = Token::new("A", value.as_bytes(), &[0; 32]).unwrap();
        let redacted = Redactor::new([&token]).unwrap().redact_whole(echo.as_bytes());
        assert!(
            redacted.starts_with(token.placeholder().as_bytes()) && redacted.len() == echo.len()
        );
    }
}

#[test]
fn a_token_never_goes_into_a_header_that_servers_keep() {
    for (name, takes_it) in [
        ("x-api-key", true),
        ("cookie", true),
        ("user-agent", false),
        ("content-type", false),
        ("x-amz-meta-a", false),
    ] {
        let mut headers = HeaderMap::from_iter([(
            name.try_into().unwrap(),
            token().placeholder().try_into().unwrap(),
        )]);
        assert_eq!(
            (insert_token(&token(), &mut headers), headers[name] == VALUE),
            (takes_it, takes_it)
        );
    }
}

#[test]
fn a_token_goes_into_a_login_and_a_header_that_are_not_utf_8() {
    let headers_with = |token: &str| {
        let login = [b"jos\xe9:", token.as_bytes()].concat();
        let basic = format!("Basic {}", STANDARD.encode(&login));
        HeaderMap::from_iter([
            (http::header::AUTHORIZATION, basic.try_into().unwrap()),
            (http::header::COOKIE, login.try_into().unwrap()),
        ])
    };
    let mut headers = headers_with(token().placeholder());
    assert!(insert_token(&token(), &mut headers));
    assert_eq!(headers, headers_with(VALUE));
}

#[test]
fn a_placeholder_depends_on_the_key_and_the_name_and_not_on_the_value() {
    let placeholder = |name, value: &str, key| {
        Token::new(name, value.as_bytes(), &[key; 32]).unwrap().placeholder().to_owned()
    };
    let usual = placeholder("A", "01234567", 0);
    assert_eq!(usual, placeholder("A", " abcdefgh\n", 0));
    assert!(usual != placeholder("B", "01234567", 0) && usual != placeholder("A", "01234567", 1));
    assert_eq!(placeholder("A", &"x".repeat(3000), 0).len(), 3000);
    assert!(!format!("{:?} {:?}", token(), redactor()).contains(VALUE));
}
