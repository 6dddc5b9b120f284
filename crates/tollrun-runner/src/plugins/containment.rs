//! Turns a plug-in's error, panic or hang into a reason.
//!
//! Give these functions an `async` block, so that making the plug-in's future is contained too.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use tollrun_completion::Reason;

/// Whatever a policy function or a completion hook fails with.
pub type PluginError = Box<dyn std::error::Error + Send + Sync>;

/// tokio has no error for a blocking pool that cannot start its first thread. It panics with this.
const NO_THREAD: &str = "OS can't spawn worker thread";

/// Contains a panic. `who` is what the reason calls the plug-in.
pub(crate) async fn unwinding<T>(who: &str, work: impl Future<Output = T>) -> Result<T, Reason> {
    let caught = AssertUnwindSafe(work).catch_unwind().await;
    caught.map_err(|panic| {
        let message = Reason::from_panic(&*panic);
        match message.as_str().strip_prefix(NO_THREAD) {
            Some(cause) => format!(
                "{who} could not start a thread{cause}; end some processes, or raise `ulimit -u`"
            ),
            None => format!("{who} panicked: {message}"),
        }
        .into()
    })
}

/// Contains a panic or a hang.
pub(crate) async fn bounded<T>(
    who: &str,
    limit: Duration,
    work: impl Future<Output = T>,
) -> Result<T, Reason> {
    unwinding(who, tokio::time::timeout(limit, work)).await?.map_err(|_| no_answer(who, limit))
}

/// The reason for a plug-in's error. It keeps that error as its source.
pub(crate) fn failure(who: &str, error: impl Into<PluginError>) -> Reason {
    let error = error.into();
    Reason::from(format!("{who} failed: {}", Reason::from_error(&*error))).with_source(error)
}

pub(crate) fn no_answer(who: &str, limit: Duration) -> Reason {
    format!("{who} did not answer within {limit:?}, the runner's plugin_timeout").into()
}
