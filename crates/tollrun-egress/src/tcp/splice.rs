//! Moves a fast stream from one socket to another through a pipe, so that the kernel need not copy it.

use std::io;

use tokio::net::TcpStream;

/// Which side of a copy has failed.
pub(crate) enum Failure {
    Reading(io::Error),
    Writing,
}

#[cfg(not(target_os = "linux"))]
#[expect(clippy::unused_async, reason = "it stands in for Linux's")]
pub(super) async fn while_it_flows(_: &TcpStream, _: &TcpStream, _: u64) -> Result<u64, Failure> {
    Ok(0)
}

/// Moves up to `most` bytes, and gives their number. It stops when `from` ends or pauses, and moves nothing if
/// no pipe can be had. The caller then goes on in the ordinary way.
#[cfg(target_os = "linux")]
pub(super) async fn while_it_flows(
    from: &TcpStream,
    to: &TcpStream,
    most: u64,
) -> Result<u64, Failure> {
    use std::sync::LazyLock;
    use std::time::Duration;

    use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
    use tokio::io::Interest;
    use tokio::sync::Semaphore;
    use tokio::time::timeout;

    const PIPE_BYTES: usize = 1 << 20;
    const PAUSE: Duration = Duration::from_millis(100);
    /// Large pipes count against an allowance that all of the user's programs share.
    static PIPES: Semaphore = Semaphore::const_new(8);
    /// Unlike `send`, `splice` raises that signal when the peer has gone. Rust programs ignore it by default.
    static MAY_SPLICE: LazyLock<bool> = LazyLock::new(|| ignores_sigpipe() == Some(true));

    let Some(_permit) = PIPES.try_acquire().ok().filter(|_| *MAY_SPLICE) else { return Ok(0) };
    let Ok((reader, writer)) = pipe_with(PipeFlags::CLOEXEC) else { return Ok(0) };
    // A smaller pipe is only slower.
    let _ = fcntl_setpipe_size(&writer, PIPE_BYTES);
    let mut moved = 0;
    while moved < most {
        let wanted = usize::try_from(most - moved).map_or(PIPE_BYTES, |left| left.min(PIPE_BYTES));
        let fill = || Ok(splice(from, None, &writer, None, wanted, SpliceFlags::NONBLOCK)?);
        let mut left = match timeout(PAUSE, from.async_io(Interest::READABLE, fill)).await {
            Err(_) | Ok(Ok(0)) => break,
            Ok(read) => read.map_err(Failure::Reading)?,
        };
        moved += left as u64;
        while left > 0 {
            let empty = || Ok(splice(&reader, None, to, None, left, SpliceFlags::NONBLOCK)?);
            left -= to.async_io(Interest::WRITABLE, empty).await.map_err(|_| Failure::Writing)?;
        }
    }
    Ok(moved)
}

#[cfg(target_os = "linux")]
fn ignores_sigpipe() -> Option<bool> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    let bit = 1 << (rustix::process::Signal::PIPE.as_raw() - 1);
    Some(u64::from_str_radix(ignored.trim(), 16).ok()? & bit != 0)
}
