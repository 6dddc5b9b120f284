//! Calls into plug-ins, so that a panic or a hang comes back as a reason.
//!
//! Give these functions an `async` block, so that making the plug-in's future is contained too.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use tollrun_completion::Reason;

use crate::PluginError;
use crate::builder::Setup;

pub(crate) const LEDGER: &str = "the ledger";
/// tokio has no error for a blocking pool that cannot start its first thread. It panics with this.
const NO_THREAD: &str = "OS can't spawn worker thread";

/// Contains a panic.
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
    setup: &Setup,
    work: impl Future<Output = T>,
) -> Result<T, Reason> {
    let timed = unwinding(who, tokio::time::timeout(setup.plugin_timeout, work)).await?;
    timed.map_err(|_| silence(who, setup))
}

/// Contains an error, a panic or a hang.
pub(crate) async fn call<T>(
    who: &str,
    setup: &Setup,
    work: impl Future<Output = Result<T, impl Into<PluginError>>>,
) -> Result<T, Reason> {
    bounded(who, setup, work).await?.map_err(|error| failure(who, error))
}

pub(crate) fn failure(who: &str, error: impl Into<PluginError>) -> Reason {
    format!("{who} failed: {}", Reason::from_error(&*error.into())).into()
}

pub(crate) fn silence(who: &str, setup: &Setup) -> Reason {
    let limit = setup.plugin_timeout;
    format!("{who} did not answer within {limit:?}, the runner's plugin_timeout").into()
}
