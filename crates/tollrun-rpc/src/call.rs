//! One call that has no result yet: its way to the client, and what the client has ordered for it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, oneshot, watch};
use tollrun::{Answer, RunId, Stream};

use crate::error::{Code, Error, Result};
use crate::params::Params;
use crate::wire::Outbox;

/// So many chunks may be on their way before the client has asked for more. That keeps its memory flat.
const CHUNKS_AHEAD: usize = 4;

/// The client's messages that are about an open call, and get no answer of their own.
pub(crate) const ORDERS: [&str; 5] = ["more", "cancel", "abort", "detach", "answer"];

pub(crate) struct Call {
    number: u64,
    outbox: Outbox,
    room: Semaphore,
    stop: watch::Sender<Stop>,
    questions: Mutex<Questions>,
    is_detached: AtomicBool,
    /// The run that this call has started, if it is a `run`.
    pub(crate) run: OnceLock<RunId>,
}

/// How hard the client wants a call to end.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Stop {
    No,
    WithGrace,
    AtOnce,
}

#[derive(Default)]
struct Questions {
    asked: u64,
    unanswered: HashMap<u64, oneshot::Sender<Answer>>,
    is_closed: bool,
}

impl Call {
    pub(crate) fn new(number: u64, outbox: Outbox) -> Self {
        Self {
            number,
            outbox,
            room: Semaphore::new(CHUNKS_AHEAD),
            stop: watch::Sender::new(Stop::No),
            questions: Mutex::default(),
            is_detached: AtomicBool::new(false),
            run: OnceLock::new(),
        }
    }

    /// Takes one of the [`ORDERS`].
    pub(crate) fn take_order(&self, order: &str, mut params: Params) {
        match order {
            "more" if self.room.available_permits() < CHUNKS_AHEAD => self.room.add_permits(1),
            "cancel" => self.stop(Stop::WithGrace),
            "abort" => self.stop(Stop::AtOnce),
            "detach" => self.is_detached.store(true, Relaxed),
            "answer" => {
                let number = params.required("question").unwrap_or_default();
                let answer = if params.required("allow").unwrap_or(false) {
                    Answer::Once
                } else {
                    let reason = params.required("reason");
                    Answer::Refuse(reason.unwrap_or("the answer was no".to_owned()).into())
                };
                // The run may have stopped waiting.
                self.questions().unanswered.remove(&number).map(|asker| asker.send(answer));
            }
            _ => {}
        }
    }

    /// Ends the call, unless it is a detached run. Nobody answers that one's questions from now on.
    pub(crate) fn lose_the_client(&self) {
        if self.is_detached() {
            self.take_no_more_questions();
        } else {
            self.stop(Stop::WithGrace);
        }
    }

    /// Those that are waiting for an answer get none.
    fn take_no_more_questions(&self) {
        *self.questions() = Questions { is_closed: true, ..Questions::default() };
    }

    /// Any other call than a run would have nobody to give its result to, so the order means nothing for that.
    pub(crate) fn is_detached(&self) -> bool {
        self.run.get().is_some() && self.is_detached.load(Relaxed)
    }

    pub(crate) fn stop(&self, how: Stop) {
        self.stop.send_modify(|stop| *stop = if how > *stop { how } else { *stop });
    }

    pub(crate) async fn until_stopped(&self, at_least: Stop) {
        // This fails only without a sender, and `self` has that.
        let _ = self.stop.subscribe().wait_for(|stop| *stop >= at_least).await;
    }

    /// This is for work that can be given up at any point.
    pub(crate) async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            done = work => done,
            () = self.until_stopped(Stop::WithGrace) => {
                Err(Error::new(Code::Cancelled, "the call was cancelled, or its client was closed"))
            }
        }
    }

    pub(crate) async fn tell(&self, key: &str, value: impl Serialize) {
        self.outbox.send(json!({"call": self.number, key: value}), &[]).await;
    }

    pub(crate) async fn finish(&self, result: Result<Value>) {
        // A job that the command has left may still be asking, and an answer could no longer reach it.
        self.take_no_more_questions();
        match result {
            Ok(result) => self.tell("result", result).await,
            Err(error) => self.tell("error", error).await,
        }
    }

    /// Waits until the client has room for it.
    pub(crate) async fn send_chunk(&self, stream: Stream, bytes: &[u8]) {
        if let Ok(room) = self.room.acquire().await {
            room.forget();
        }
        let stream = if stream == Stream::Stderr { "stderr" } else { "stdout" };
        let line = json!({"call": self.number, "chunk": stream, "bytes": bytes.len()});
        self.outbox.send(line, bytes).await;
    }

    /// It gives `None` if there is no client to ask.
    pub(crate) async fn ask(&self, mut question: Value) -> Option<Answer> {
        let (asker, answer) = oneshot::channel();
        {
            let mut questions = Some(self.questions()).filter(|it| !it.is_closed)?;
            let number = questions.asked + 1;
            (questions.asked, question["number"]) = (number, number.into());
            questions.unanswered.insert(number, asker);
        }
        self.tell("question", question).await;
        answer.await.ok()
    }

    fn questions(&self) -> MutexGuard<'_, Questions> {
        self.questions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
