//! Parses one line from the client into a message, or into the error to reply with.

use std::fmt;

use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId};
use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use crate::server::limits::{ID_BYTES, MESSAGE_BYTES, MESSAGE_VALUES, Weight};

#[expect(clippy::large_enum_variant, reason = "there is one at a time")]
pub(super) enum Line {
    Message(ClientJsonRpcMessage, Weight),
    /// A blank line, or a notification that cannot be used. Neither gets a reply.
    Ignored,
    Bad(ErrorData, Option<RequestId>),
    /// A malformed response. Its id belongs to a request of the server's, so the error that is sent
    /// back must not carry it.
    BadResponse(ErrorData, Option<RequestId>),
}

pub(super) fn parse(line: &[u8]) -> Line {
    let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    let parsed = if line.len() > MESSAGE_BYTES {
        Err(too_large(&format!("{MESSAGE_BYTES} bytes")))
    } else if text.is_empty() {
        Ok(Line::Ignored)
    } else {
        message(text)
    };
    parsed.unwrap_or_else(|error| {
        let mut envelope = Envelope::default();
        // This stops at the first fault that it cannot skip, and what it found until then stands.
        drop(serde_json::Deserializer::from_slice(text).deserialize_map(&mut envelope));
        if envelope.is_response {
            Line::BadResponse(error, envelope.id)
        } else {
            Line::Bad(error, envelope.id)
        }
    })
}

fn message(text: &[u8]) -> Result<Line, ErrorData> {
    let values = count_values(text);
    if values > MESSAGE_VALUES {
        return Err(too_large(&format!("{MESSAGE_VALUES} values")));
    }
    let mut value: Value = serde_json::from_slice(text).map_err(|error| {
        let why = format!("the line cannot be parsed: {error}; send one JSON object, in UTF-8");
        ErrorData::parse_error(why, None)
    })?;
    let invalid = |why: &'static str| Err(ErrorData::invalid_request(why, None));
    let Some(keys) = value.as_object() else {
        return invalid("a message must be one JSON object; send those of a batch on a line each");
    };
    let has_id = keys.contains_key("id");
    let is_long = |id: &Value| id.as_str().is_some_and(|id| id.len() > ID_BYTES);
    if is_long(&value["id"]) || is_long(&value["params"]["_meta"]["progressToken"]) {
        let why = format!("an id or a progress token may have at most {ID_BYTES} bytes");
        return Err(ErrorData::invalid_request(why, None));
    }
    let is_notification = !has_id && value["jsonrpc"] == "2.0" && value["method"].is_string();
    let is_result = value["result"].is_object() && !keys.contains_key("error");
    // rmcp would keep a cancellation's reason, however long, and nothing here reads it.
    if let Some(reason) = value.pointer_mut("/params/reason").filter(|_| is_notification) {
        *reason = "".into();
    }
    // rmcp takes the first kind of message that fits, whatever other keys there are.
    match serde_json::from_value(value) {
        Ok(JsonRpcMessage::Notification(_)) if has_id => {
            invalid("`id` must be a string or a whole number")
        }
        Ok(JsonRpcMessage::Response(_)) if !is_result => {
            invalid("a response must have either a `result` that is an object, or an `error`")
        }
        Ok(message) => Ok(Line::Message(message, Weight::of(text.len(), values))),
        Err(_) if is_notification => Ok(Line::Ignored),
        Err(_) => invalid(
            "a request must have `jsonrpc` \"2.0\", an `id`, a `method`, and an object as any `params`",
        ),
    }
}

/// The error for a line over a limit. Its code is "parse error", since the line is never parsed.
fn too_large(limit: &str) -> ErrorData {
    let why = format!("the line is past the limit of {limit} for a message; send less at once");
    ErrorData::parse_error(why, None)
}

/// Counts without building anything: each value but the outermost follows a bracket or a comma.
fn count_values(text: &[u8]) -> usize {
    let (mut bytes, mut in_string, mut count) = (text.iter(), false, 1);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => _ = bytes.next(),
            b'[' | b'{' | b',' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

/// What can still be learned from a line that was refused. The other values are skipped, which
/// works even if they are too deep or not UTF-8.
#[derive(Default)]
struct Envelope {
    id: Option<RequestId>,
    is_response: bool,
}

impl<'de> Visitor<'de> for &mut Envelope {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON-RPC message")
    }

    fn visit_map<Map: MapAccess<'de>>(self, mut map: Map) -> Result<(), Map::Error> {
        while let Some(key) = map.next_key::<String>()? {
            self.is_response |= key == "result" || key == "error";
            if key == "id" {
                self.id = Some(map.next_value_seed(Id)?);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

/// Reads an id. rmcp's own way first builds whatever value is there, however large.
struct Id;

impl<'de> DeserializeSeed<'de> for Id {
    type Value = RequestId;

    fn deserialize<Json: Deserializer<'de>>(self, json: Json) -> Result<RequestId, Json::Error> {
        json.deserialize_any(self)
    }
}

impl Visitor<'_> for Id {
    type Value = RequestId;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string or a whole number")
    }

    fn visit_i64<Error>(self, id: i64) -> Result<RequestId, Error> {
        Ok(RequestId::Number(id))
    }

    fn visit_u64<Error: serde::de::Error>(self, id: u64) -> Result<RequestId, Error> {
        id.try_into().map(RequestId::Number).map_err(Error::custom)
    }

    fn visit_str<Error>(self, id: &str) -> Result<RequestId, Error> {
        Ok(RequestId::String(id.into()))
    }
}
