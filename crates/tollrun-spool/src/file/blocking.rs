//! Keeps file-system calls off the async executor.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tokio::runtime::Handle;

/// Does `work` on a blocking thread, and waits for it.
pub(super) async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// Closes a file or a directory on a blocking thread. Closing can take long: it frees the blocks of
/// a deleted file, and a network file system flushes its writes then. Outside a runtime there is no
/// executor to block, so it is closed at once.
pub(super) fn close_in_background(file: impl Send + 'static) {
    if let Ok(runtime) = Handle::try_current() {
        // tokio panics if it has no thread and cannot start one, and a destructor must not. The work
        // stays in its queue all the same.
        let _ = catch_unwind(AssertUnwindSafe(|| runtime.spawn_blocking(move || drop(file))));
    }
}
