//! Carries out one caller's run. If the caller goes away without detaching, the run is killed.

use std::future::pending;
use std::io::{self, Cursor};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{Mutex, Semaphore, mpsc, watch};
use tollrun_completion::{Status, Stream};
use tollrun_gate::{Answer, Approver, GateError, Proposal, Question};
use tollrun_policy::{GrantSource, Policy};
use tollrun_request::Request;
use tollrun_runner::{LiveOutput, Run, Session, StartOptions};
use tollrun_socket::frames::{self, Outbox};

use crate::protocol::{
    Answered, Ask, FromHolder, OUTPUT_WINDOW, RunCall, SecretWithValue, ToHolder,
};

pub(super) async fn carry_out(
    session: &Session,
    call: RunCall,
    mut reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let (outbox, write) = Outbox::new(writer);
    let ((answer, answers), (input, inputs)) = (watch::channel(None), mpsc::channel(1));
    let approver = CallersApprover { outbox: outbox.clone(), answers, asked: Mutex::new(0) };
    let stdin =
        CallersInput { outbox: outbox.clone(), inputs, chunk: Cursor::default(), has_asked: false };
    let mut run = start(session, call, approver, stdin)?;

    let (canceller, output) = (run.canceller(), run.take_output());
    let (window, mut is_detached) = (Semaphore::new(OUTPUT_WINDOW), false);
    let obey = async {
        while let Ok((message, bytes)) = frames::read(&mut reader).await {
            match message {
                ToHolder::Detach => is_detached = true,
                ToHolder::Cancel => canceller.cancel(),
                ToHolder::Kill => canceller.kill(),
                ToHolder::Answer(number, given) => drop(answer.send(Some((number, given)))),
                // Each piece of input was asked for, so there is room for it.
                ToHolder::Input => drop(input.try_send(Ok(bytes))),
                ToHolder::InputFailed(why) => drop(input.try_send(Err(io::Error::other(why)))),
                ToHolder::OutputTaken => window.add_permits(1),
                ToHolder::Run(_) | ToHolder::KeepAlive | ToHolder::End => break,
            }
        }
    };
    let inform = async {
        tokio::join!(report(&mut run, &outbox), forward(output, &window, &outbox));
        pending::<()>().await;
    };
    tokio::select! {
        () = obey => {}
        () = inform => {}
        () = write => {}
    }
    if is_detached {
        run.detach();
    }
    Ok(())
}

fn start(
    session: &Session,
    call: RunCall,
    approver: CallersApprover,
    stdin: CallersInput,
) -> io::Result<Run> {
    let secrets = call.secrets.into_iter().map(SecretWithValue::into_secret);
    let secrets: Vec<_> = secrets.collect::<Result<_, _>>()?;
    let mut policy = call.policy_source.into_iter().fold(call.policy, Policy::with_source);
    if let Some((directory, workspace)) = call.grant_source {
        let source = GrantSource::new(directory.into(), workspace.map(Into::into));
        policy = policy.with_grant_source(source);
    }
    let mut options = StartOptions::new()
        .with_policy(policy.with_grants(call.granted_paths))
        .with_default_id(call.default_id)
        .with_host_variables(false)
        .with_inherited_variables(call.inherited)
        .with_attached(call.is_attached)
        .with_sync(call.syncs)
        .with_live_output(call.wants_output)
        .with_approver(approver);
    if let Some(shell) = call.shell {
        options = options.with_shell(shell);
    }
    if let Some(reason) = call.denial {
        options = options.with_denial(reason);
    }
    if call.streams_input {
        options = options.with_stdin(stdin);
    }
    Ok(session.start_with(secrets.into_iter().fold(call.request, Request::with_secret), options))
}

async fn report(run: &mut Run, outbox: &Outbox) {
    if let Status::Running(running) = run.started().await {
        outbox.send(&FromHolder::Started(running.into()));
    }
    outbox.send(&FromHolder::Settled(run.wait().await.into()));
}

async fn forward(output: Option<LiveOutput>, window: &Semaphore, outbox: &Outbox) {
    let Some(mut output) = output else { return };
    while let Ok(room) = window.acquire().await
        && let Some(chunk) = output.next_chunk().await
    {
        room.forget();
        let message = match chunk.stream {
            Stream::Stdout => FromHolder::Stdout,
            Stream::Stderr => FromHolder::Stderr,
        };
        outbox.send_with(&message, &chunk.bytes);
    }
    outbox.send(&FromHolder::EndOfOutput(output.failure().cloned()));
}

/// Passes a question on to the caller.
struct CallersApprover {
    outbox: Outbox,
    answers: watch::Receiver<Option<(u64, Answered)>>,
    asked: Mutex<u64>,
}

#[async_trait]
impl Approver for CallersApprover {
    async fn approve(&self, proposal: &Proposal, question: &Question) -> Result<Answer, GateError> {
        let variables = proposal.request().env().map(|(name, value)| (name.into(), value.into()));
        let mut number = self.asked.lock().await;
        *number += 1;
        self.outbox.send(&FromHolder::Ask(Ask {
            number: *number,
            question: question.reason.clone(),
            host: question.host.clone(),
            workspace: proposal.directory().workspace().into(),
            directory: proposal.directory().path().into(),
            variables: variables.collect(),
        }));
        let mut answers = self.answers.clone();
        let answer = answers.wait_for(|it| it.as_ref().is_some_and(|(to, _)| *to == *number)).await;
        match answer.ok().and_then(|it| it.clone()).ok_or("its caller has gone")? {
            (_, Ok(answer)) => Ok(answer.map_or_else(Answer::Refuse, |()| Answer::Once)),
            (_, Err(why)) if question.host.is_none() => Ok(Answer::Refuse(why)),
            (_, Err(why)) => Err(why.to_string().into()),
        }
    }
}

/// Asks the caller for each piece of input, when the command has taken the one before.
struct CallersInput {
    outbox: Outbox,
    inputs: mpsc::Receiver<io::Result<Vec<u8>>>,
    chunk: Cursor<Vec<u8>>,
    has_asked: bool,
}

impl AsyncRead for CallersInput {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { outbox, inputs, chunk, has_asked } = self.get_mut();
        if chunk.position() == chunk.get_ref().len() as u64 {
            if !std::mem::replace(has_asked, true) {
                outbox.send(&FromHolder::WantInput);
            }
            let next = ready!(inputs.poll_recv(context));
            *chunk = Cursor::new(next.ok_or_else(|| io::Error::other("its caller has gone"))??);
            *has_asked = false;
        }
        Pin::new(chunk).poll_read(context, buffer)
    }
}
