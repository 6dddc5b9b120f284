//! Serves what init cannot do alone while a command runs: its questions, and the calls that it hands over.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tollrun_init::{Answer, Message, Question, SocketCall};

use super::socket_calls::SocketCalls;
use super::tree::{RunningSandbox, lock};

/// Returns when init has ended.
pub(super) async fn serve(sandbox: Weak<RunningSandbox>, socket: Arc<AsyncFd<OwnedFd>>) {
    if serve_until_the_end(&sandbox, &socket).await.is_err() {
        // A call of the command's would otherwise wait for ever.
        sandbox.upgrade().inspect(|it| it.init.send(Message::Kill));
    }
}

async fn serve_until_the_end(
    sandbox: &Weak<RunningSandbox>,
    socket: &AsyncFd<OwnedFd>,
) -> io::Result<()> {
    let mut calls = SocketCalls::default();
    loop {
        let (message, descriptors) = socket.async_io(Interest::READABLE, receive).await?;
        let Some(running) = sandbox.upgrade().filter(|_| !message.is_empty()) else {
            return Ok(());
        };
        if let Some(call) = SocketCall::parse(&message) {
            calls.take(call, descriptors, &running.network)?;
            continue;
        }
        let (shared, account) = (Arc::clone(&running.init.shared), Arc::clone(&running.account));
        // Dropping the run must end it, also while this waits.
        drop(running);
        let answer = move || Some(lock(&account).answerer.answer(&message, shared.plan.get()?));
        let answer = tokio::task::spawn_blocking(answer).await.ok().flatten();
        sandbox
            .upgrade()
            .inspect(|it| it.init.send(Message::Answer(answer.unwrap_or(Answer::Refuse))));
    }
}

fn receive(socket: &OwnedFd) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
    let mut message = vec![0; Question::MAX_BYTES];
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut attached = RecvAncillaryBuffer::new(&mut room);
    let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
    let length = recvmsg(socket, &mut [IoSliceMut::new(&mut message)], &mut attached, flags)?.bytes;
    message.truncate(length);
    let descriptors = attached.drain().flat_map(|it| match it {
        RecvAncillaryMessage::ScmRights(descriptors) => descriptors.collect(),
        _ => Vec::new(),
    });
    Ok((message, descriptors.collect()))
}
