//! Serves what init cannot do alone while a command runs: its questions, and the calls that it hands over.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::io::Interest;
use tollrun_init::{Answer, Message, SocketCall};

use super::init::{receive, register};
use super::socket_calls::SocketCalls;
use super::tree::RunningSandbox;
use crate::linux::locking::lock;

/// How long a thread that has answered waits for more.
const NEXT_QUESTION: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };

/// Returns when init has ended.
pub(super) async fn serve(sandbox: Weak<RunningSandbox>, socket: Arc<OwnedFd>) {
    if serve_until_the_end(&sandbox, &socket).await.is_err() {
        // A call of the command's would otherwise wait for ever.
        sandbox.upgrade().inspect(|it| it.init.send(Message::Kill));
    }
}

async fn serve_until_the_end(
    sandbox: &Weak<RunningSandbox>,
    socket: &Arc<OwnedFd>,
) -> io::Result<()> {
    let (mut calls, mut received) = (SocketCalls::default(), None);
    // The executor watches the socket only while no thread does, or each question would wake both.
    let mut watched = None;
    loop {
        let (message, descriptors) = if let Some(received) = received.take() {
            received
        } else {
            let socket = watched.take().map_or_else(|| register(socket.try_clone()?), Ok)?;
            watched.insert(socket).async_io(Interest::READABLE, receive).await?
        };
        let Some(running) = sandbox.upgrade().filter(|_| !message.is_empty()) else {
            return Ok(());
        };
        if let Some(call) = SocketCall::parse(&message) {
            calls.take(call, descriptors, &running.network)?;
            continue;
        }
        // Dropping the run must end it, also while this waits.
        drop(running);
        watched = None;
        let (sandbox, socket) = (Weak::clone(sandbox), Arc::clone(socket));
        let answer = move || answer_while_they_come(&sandbox, &socket, message);
        received = tokio::task::spawn_blocking(answer).await?;
    }
}

/// Answers this question and those that follow closely, as they do under `rm -r`. A trip through the executor for
/// each would take longer than the work. It gives back any other message that it has received.
fn answer_while_they_come(
    sandbox: &Weak<RunningSandbox>,
    socket: &OwnedFd,
    mut message: Vec<u8>,
) -> Option<(Vec<u8>, Vec<OwnedFd>)> {
    loop {
        let (shared, account, tracking) = sandbox.upgrade().map(|it| {
            (Arc::clone(&it.init.shared), Arc::clone(&it.account), it.tracking.clone())
        })?;
        let answer = match shared.plan.get() {
            _ if tracking.is_some_and(|it| it.take(&message)) => Answer::GoOn,
            Some(plan) => lock(&account).answerer.answer(&message, plan),
            None => Answer::Refuse,
        };
        sandbox.upgrade()?.init.send(Message::Answer(answer));

        poll(&mut [PollFd::new(socket, PollFlags::IN)], Some(&NEXT_QUESTION)).ok()?;
        match receive(socket).ok()? {
            (next, descriptors) if next.is_empty() || SocketCall::parse(&next).is_some() => {
                return Some((next, descriptors));
            }
            (next, _) => message = next,
        }
    }
}
