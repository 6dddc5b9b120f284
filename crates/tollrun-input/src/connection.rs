//! A sender's way to one command's input.

use std::fs::File;
use std::io;

use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tollrun_completion::{Reason, TerminalSize};
use tollrun_socket::{frames, peer};

use crate::protocol::{Answer, Call, Greeting, Server, VERSION};
use crate::{Input, InputState, RunInput};

const MAX_KEYS: usize = 10_000;

/// A way to one running command's input. If one of its futures is dropped, drop it too.
#[derive(Debug)]
pub struct Connection(Way);

#[derive(Debug)]
enum Way {
    ThisProcess(Server),
    Socket(BufReader<UnixStream>),
}

/// Each fails if the command's host has gone.
#[expect(clippy::missing_errors_doc, reason = "said once, above")]
impl Connection {
    pub(crate) fn in_this_process(input: RunInput) -> Self {
        Self(Way::ThisProcess(Server { input, attached: None }))
    }

    /// It gives `None` if the host has hung up, as it does when its command ends.
    pub(crate) async fn through(stream: UnixStream, lock: &File) -> Result<Option<Self>, Reason> {
        if !peer::is_same_user(&stream) {
            return Err("the run is another user's".into());
        }
        let mut stream = BufReader::new(stream);
        let greet = async {
            peer::send_proof(stream.get_ref(), lock).await?;
            frames::read::<Greeting>(&mut stream).await
        };
        let Ok((greeting, _)) = greet.await else { return Ok(None) };
        if greeting? != VERSION {
            return Err("another release of tollrun runs this command; use that one".into());
        }
        Ok(Some(Self(Way::Socket(stream))))
    }

    /// Returns once all of it is in the command's input, or says how much of it is. It waits up to 5 s at a
    /// time for a command that does not read.
    pub async fn send(&mut self, Input { text, keys, eof }: Input) -> Result<InputState, Reason> {
        if text.len() > Input::MAX_BYTES || keys.len() > MAX_KEYS {
            let most = format!("{} MiB of text and {MAX_KEYS} keys", Input::MAX_BYTES >> 20);
            return Err(format!("one send takes at most {most}; send it in parts").into());
        }
        self.call(Call::Send { keys, eof }, text).await
    }

    /// Where the input stands.
    pub async fn state(&mut self) -> Result<InputState, Reason> {
        self.call(Call::State, Vec::new()).await
    }

    /// The same, and it asks the kernel whether the command waits.
    pub async fn examine(&mut self) -> Result<InputState, Reason> {
        self.call(Call::Examine, Vec::new()).await
    }

    /// Makes this the connection of a person's terminal, which is then to answer the command's questions.
    /// When it is dropped, the command's terminal gets its earlier size back. It fails for a pipe.
    pub async fn attach(&mut self) -> Result<InputState, Reason> {
        self.call(Call::Attach, Vec::new()).await
    }

    /// Passes on what a person has typed.
    pub async fn type_in(&mut self, keystrokes: &[u8]) -> Result<InputState, Reason> {
        self.call(Call::Keystrokes, keystrokes.into()).await
    }

    /// Changes the terminal's size.
    pub async fn resize(&mut self, size: TerminalSize) -> Result<InputState, Reason> {
        self.call(Call::Resize(size), Vec::new()).await
    }

    async fn call(&mut self, call: Call, text: Vec<u8>) -> Answer {
        let stream = match &mut self.0 {
            Way::ThisProcess(server) => return server.answer(call, text).await,
            Way::Socket(stream) => stream,
        };
        let exchange = async {
            stream.write_all(&frames::encode(&call, &text)?).await?;
            io::Result::Ok(frames::read::<Answer>(stream).await?.0)
        };
        let gone = "the run has ended or its host has gone, and the input may not have arrived";
        exchange.await.map_err(|error| Reason::from(gone).with_source(error))?
    }
}
