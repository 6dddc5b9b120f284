//! Turns a plug-in's error, panic or hang into a reason.
//!
//! Give these functions an `async` block, so that making the plug-in's future is contained too.
//! They are not `async` themselves, because each such layer would double the size of that future.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use tollrun_completion::Reason;

/// Whatever a policy function or a completion hook fails with.
pub type PluginError = Box<dyn std::error::Error + Send + Sync>;

/// tokio has no error for a blocking pool that cannot start its first thread. It panics with this.
const NO_THREAD: &str = "OS can't spawn worker thread";

/// Contains a panic. `who` is what the reason calls the plug-in.
pub(crate) fn unwinding<T>(
    who: &str,
    work: impl Future<Output = T>,
) -> impl Future<Output = Result<T, Reason>> {
    let explain = move |panic: Box<dyn Any + Send>| reason_for_a_panic(who, &*panic);
    AssertUnwindSafe(work).catch_unwind().map(move |caught| caught.map_err(explain))
}

/// Contains a panic, or a hang beyond `limit` from now.
pub(crate) fn bounded<T>(
    who: &str,
    limit: Duration,
    work: impl Future<Output = T>,
) -> impl Future<Output = Result<T, Reason>> {
    let timed = unwinding(who, tokio::time::timeout(limit, work));
    timed.map(move |timed| timed?.map_err(|_| no_answer(who, limit)))
}

fn reason_for_a_panic(who: &str, panic: &(dyn Any + Send)) -> Reason {
    let message = Reason::from_panic(panic);
    match message.as_str().strip_prefix(NO_THREAD) {
        Some(cause) => {
            format!(
                "{who} could not start a thread{cause}; end some processes, or raise `ulimit -u`"
            )
        }
        None => format!("{who} panicked: {message}"),
    }
    .into()
}

/// The reason for a plug-in's error. It keeps that error as its source.
pub(crate) fn failure(who: &str, error: impl Into<PluginError>) -> Reason {
    let error = error.into();
    Reason::from(format!("{who} failed: {}", Reason::from_error(&*error))).with_source(error)
}

pub(crate) fn no_answer(who: &str, limit: Duration) -> Reason {
    format!("{who} did not answer within {limit:?}, the runner's plugin_timeout").into()
}
