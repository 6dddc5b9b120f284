//! Keeps file-system calls off the async executor.

use std::io;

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
        runtime.spawn_blocking(move || drop(file));
    }
}
