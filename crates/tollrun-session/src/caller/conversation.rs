//! Passes orders, answers, input and output between a caller and a holder that has its call.

use std::future::pending;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{Notify, mpsc};
use tokio::time::sleep;
use tollrun_completion::{Completion, Reason, RunId, Stream};
use tollrun_gate::{Proposal, Question, Workspace};
use tollrun_policy::Policy;
use tollrun_runner::{Chunk, Order, OutputRelay, Relay};
use tollrun_socket::frames::{self, Outbox};

use super::connection::{Connection, PATIENCE};
use super::holders::on_a_blocking_thread;
use crate::protocol::{Answered, Ask, FromHolder, ToHolder};

const INPUT_BYTES: usize = 64 << 10;

pub(super) type Stdin = Pin<Box<dyn AsyncRead + Send>>;

/// How a conversation ends.
pub(super) enum Ending {
    Settled(Box<Completion>),
    /// The run goes on without this caller.
    Detached,
    /// The holder has not taken the call, because its session is ending.
    TryAgain,
    Refused(Reason),
    /// The holder has gone. If it reported that the command runs, this is the run's id.
    Broken(Option<RunId>),
}

pub(super) struct Conversation<'a> {
    pub(super) relay: &'a Relay,
    pub(super) policy: &'a Arc<Policy>,
    pub(super) stdin: &'a mut Option<Stdin>,
    /// It is taken from here when the first output comes.
    pub(super) output: &'a mut Option<OutputRelay>,
}

impl Conversation<'_> {
    /// Output that is still to come when this returns is passed on by a task of its own. So a slow reader
    /// does not delay the completion.
    pub(super) async fn hold(self, Connection { reader, writer, .. }: Connection) -> Ending {
        let Self { relay, policy, stdin, output } = self;
        let (outbox, write) = Outbox::new(writer);
        let (events, mut incoming) = mpsc::unbounded_channel();
        let (chunks, queued) = mpsc::unbounded_channel();
        let connection = tokio::spawn(async move {
            tokio::select! {
                () = listen(reader, events, chunks) => {}
                () = write => {}
            }
        });

        let (wants_input, has_started) = (Notify::new(), Notify::new());
        let ((ask, mut questions), mut started) = (mpsc::channel(1), None);
        let (has_streams, mut queued) = (stdin.is_some() || output.is_some(), Some(queued));
        let follow = async {
            while let Some(message) = incoming.recv().await {
                match message {
                    FromHolder::Ending => return Ending::TryAgain,
                    FromHolder::Refused(reason) => return Ending::Refused(reason),
                    _ => {}
                }
                if let Some((output, queued)) = output.take().zip(queued.take()) {
                    tokio::spawn(deliver(output, queued, outbox.clone()));
                }
                match message {
                    FromHolder::Settled(completion) => return Ending::Settled(completion),
                    FromHolder::Ask(question) => drop(ask.try_send(question)),
                    FromHolder::WantInput => wants_input.notify_one(),
                    FromHolder::Started(running) => {
                        started = Some(running.details().id.clone());
                        relay.note_start(*running);
                        has_started.notify_one();
                    }
                    _ => {}
                }
            }
            Ending::Broken(started)
        };
        let answer = async {
            while let Some::<Ask>(question) = questions.recv().await {
                outbox.send(&ToHolder::Answer(question.number, put(question, relay, policy).await));
            }
            pending().await
        };
        let ending = tokio::select! {
            ending = follow => ending,
            ending = give_orders(relay, &outbox, (!has_streams).then_some(&has_started)) => ending,
            never = answer => never,
            never = feed(stdin, &wants_input, &outbox) => never,
        };
        // The connection closes with the last clone of the outbox, after all that is queued there.
        drop(outbox);
        if matches!(ending, Ending::Detached) {
            drop(connection.await);
        }
        ending
    }
}

/// Sorts the holder's messages. Output goes to `chunks`, where an error stands for a failed end. `events`
/// also hears of that, but gets no bytes.
async fn listen(
    mut reader: impl AsyncRead + Unpin,
    events: mpsc::UnboundedSender<FromHolder>,
    chunks: mpsc::UnboundedSender<Result<Chunk, Reason>>,
) {
    let mut chunks = Some(chunks);
    while let Ok((message, bytes)) = frames::read(&mut reader).await {
        let queued = match &message {
            FromHolder::Stdout => chunks.clone().zip(Some(Ok(Chunk::new(Stream::Stdout, bytes)))),
            FromHolder::Stderr => chunks.clone().zip(Some(Ok(Chunk::new(Stream::Stderr, bytes)))),
            FromHolder::EndOfOutput(failure) => chunks.take().zip(failure.clone().map(Err)),
            _ => None,
        };
        // Either receiver may have lost interest.
        drop(queued.map(|(chunks, chunk)| chunks.send(chunk)));
        drop(events.send(message));
    }
}

/// It goes on taking output if the reader has gone, so that the command is not held up.
async fn deliver(
    output: OutputRelay,
    mut chunks: mpsc::UnboundedReceiver<Result<Chunk, Reason>>,
    outbox: Outbox,
) {
    while let Some(chunk) = chunks.recv().await {
        match chunk {
            Ok(chunk) => output.send(chunk).await,
            Err(reason) => return output.fail(reason),
        };
        outbox.send(&ToHolder::OutputTaken);
    }
}

/// Returns when the caller has detached and is needed no more, which it is until `has_started`. Without
/// that, it has input or output to serve to the end. It also returns if the holder ignores a kill.
async fn give_orders(relay: &Relay, outbox: &Outbox, has_started: Option<&Notify>) -> Ending {
    let mut order = relay.next_order(None).await;
    loop {
        outbox.send(&match order {
            Order::Detach => ToHolder::Detach,
            Order::Cancel => ToHolder::Cancel,
            _ => ToHolder::Kill,
        });
        let leave = async {
            match (order, has_started) {
                (Order::Detach, Some(has_started)) => {
                    has_started.notified().map(|()| Ending::Detached).await
                }
                (Order::Kill, _) => sleep(PATIENCE).map(|()| Ending::Broken(None)).await,
                _ => pending().await,
            }
        };
        tokio::select! {
            biased;
            next = relay.next_order(Some(order)) => order = next,
            ending = leave => return ending,
        }
    }
}

/// Puts the holder's question to the caller's approver.
async fn put(ask: Ask, relay: &Relay, policy: &Arc<Policy>) -> Answered {
    let (workspace, directory) = (Workspace::at(ask.workspace), PathBuf::from(ask.directory));
    let resolved = on_a_blocking_thread(move || Ok(workspace.resolve_path(&directory))).await;
    let directory = resolved.map_err(|error| error.0)?.map_err(|refusal| refusal.to_string())?;
    let variables = ask.variables.into_iter();
    let request =
        variables.fold(relay.request().clone(), |it, (name, value)| it.with_env(name, value));
    let proposal = Proposal::new(request, Arc::clone(policy), directory);
    let question = ask.host.into_iter().fold(Question::new(ask.question), Question::with_host);
    relay.ask(&proposal, &question).await
}

async fn feed<Never>(stdin: &mut Option<Stdin>, is_wanted: &Notify, outbox: &Outbox) -> Never {
    let Some(stdin) = stdin else { return pending().await };
    let mut buffer = vec![0; INPUT_BYTES];
    loop {
        is_wanted.notified().await;
        match stdin.read(&mut buffer).await {
            Ok(count) => outbox.send_with(&ToHolder::Input, &buffer[..count]),
            Err(error) => outbox.send(&ToHolder::InputFailed(error.to_string())),
        }
    }
}
