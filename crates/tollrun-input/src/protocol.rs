//! What a sender and a command's host say to each other.
//!
//! The sender proves its rights, and the host answers with a [`Greeting`]. After that, each [`Call`] gets
//! one [`Answer`].

use serde::{Deserialize, Serialize};
use tollrun_completion::{Reason, TerminalSize};

use crate::{Attached, Input, InputState, Key, RunInput};

pub(crate) const VERSION: u32 = 1;

/// The host's version of this protocol, or why it refuses the sender. This form never changes.
pub(crate) type Greeting = Result<u32, Reason>;
pub(crate) type Answer = Result<InputState, Reason>;

/// Text comes as the frame's bytes.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Call {
    State,
    /// The same, and find out whether the command waits.
    Examine,
    Send {
        keys: Vec<Key>,
        eof: bool,
    },
    /// The sender is a person's terminal, until it hangs up.
    Attach,
    Keystrokes,
    Resize(TerminalSize),
}

/// The host's side of one connection.
#[derive(Debug)]
pub(crate) struct Server {
    pub(crate) input: RunInput,
    pub(crate) attached: Option<Attached>,
}

impl Server {
    pub(crate) async fn answer(&mut self, call: Call, text: Vec<u8>) -> Answer {
        let (input, mut is_waiting) = (&self.input, false);
        match call {
            Call::State => {}
            Call::Examine => is_waiting = input.is_waiting().await,
            Call::Send { keys, eof } => input.send(Input { text, keys, eof }).await?,
            Call::Attach => {
                self.attached =
                    Some(input.attach().ok_or("the run has no terminal; send it input")?);
            }
            Call::Keystrokes => input.type_in(text).await?,
            Call::Resize(size) => input.resize(size),
        }
        Ok(InputState { is_waiting, ..input.state() })
    }
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;

    use super::*;

    #[test]
    fn the_greeting_is_as_it_was_in_version_1() {
        for (greeting, text) in [(Ok(1), r#"{"Ok":1}"#), (Err("why".into()), r#"{"Err":"why"}"#)] {
            assert_eq!(serde_json::from_str::<Greeting>(text).unwrap(), greeting);
            assert_eq!(serde_json::to_string::<Greeting>(&greeting).unwrap(), text);
        }
    }

    fn is_read_and_written_back<T: Serialize + DeserializeOwned>(text: &str) {
        let message: T = serde_json::from_str(text).unwrap();
        assert_eq!(serde_json::to_string(&message).unwrap(), text);
    }

    #[test]
    fn each_call_and_answer_is_as_it_was_in_version_1() {
        for call in [
            r#""state""#,
            r#""examine""#,
            r#"{"send":{"keys":["enter","ctrl-c"],"eof":true}}"#,
            r#""attach""#,
            r#""keystrokes""#,
            r#"{"resize":"80x24"}"#,
        ] {
            is_read_and_written_back::<Call>(call);
        }
        for answer in [
            r#"{"Ok":{"terminal":"80x24","lastInputAtByte":7,"isWaiting":true}}"#,
            r#"{"Ok":{"terminal":null,"lastInputAtByte":null,"isWaiting":false}}"#,
            r#"{"Err":"why"}"#,
        ] {
            is_read_and_written_back::<Answer>(answer);
        }
    }
}
