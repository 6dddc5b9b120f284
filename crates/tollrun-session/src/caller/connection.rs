//! A connection to a holder that has said hello.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::time::Duration;

use tokio::io::BufReader;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::time::timeout;
use tollrun_socket::{frames, peer};

use crate::error::SessionError;
use crate::protocol::{FromHolder, Hello, RELEASE, ToHolder, VERSION};

/// A holder that takes longer than this to say hello, to kill a run or to end is stopped or stuck.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);

pub(super) struct Connection {
    pub(super) hello: Hello,
    pub(super) reader: BufReader<OwnedReadHalf>,
    pub(super) writer: OwnedWriteHalf,
    is_trusted: bool,
}

impl Connection {
    /// It gives `None` if the holder went away first.
    pub(super) async fn open(
        stream: std::os::unix::net::UnixStream,
        lock: &File,
        patience: Duration,
    ) -> Result<Option<Self>, SessionError> {
        let stream = UnixStream::from_std(stream);
        let stream = stream.map_err(SessionError::cannot("reach the session's holder"))?;
        let pid = stream.peer_cred().ok().and_then(|peer| peer.pid()).unwrap_or_default();
        let is_trusted = peer::is_trusted(&stream);
        let greet = async {
            peer::send_proof(&stream, lock).await?;
            let (reader, writer) = stream.into_split();
            let mut reader = BufReader::new(reader);
            io::Result::Ok((frames::read(&mut reader).await?.0, reader, writer))
        };
        match timeout(patience, greet).await.map_err(|_| stuck(pid))? {
            Ok((FromHolder::Hello(hello), reader, writer)) => {
                Ok(Some(Self { hello, reader, writer, is_trusted }))
            }
            Ok((FromHolder::Refused(reason), ..)) => Err(SessionError(reason)),
            Err(error) if error.kind() != ErrorKind::InvalidData => Ok(None),
            _ => Err(SessionError::new(format!(
                "the session's holder (pid {pid}) speaks another protocol; kill it"
            ))),
        }
    }

    /// Checks that this holder would run a command just as this process would.
    pub(super) fn check_fits(&self, stores: &str) -> Result<(), SessionError> {
        let Hello { protocol, release, session, .. } = &self.hello;
        let fault = if (*protocol, release.as_str()) != (VERSION, RELEASE) {
            format!(
                "is held by tollrun {release} with protocol {protocol}, and this is {RELEASE} with \
                 protocol {VERSION}"
            )
        } else if self.hello.stores != stores {
            "was started with another ledger or spool store".to_owned()
        } else if !self.is_trusted {
            "was started from within a sandbox".to_owned()
        } else {
            return Ok(());
        };
        Err(SessionError::new(format!(
            "the session `{0}` {fault}; end it, or use another name",
            session.name
        )))
    }

    /// Returns when the holder has hung up.
    pub(super) async fn keep_alive(mut self) {
        if frames::write(&mut self.writer, &ToHolder::KeepAlive).await.is_ok() {
            drop(frames::read::<FromHolder>(&mut self.reader).await);
        }
    }

    /// Ends the session, and waits until its holder has gone.
    pub(super) async fn end(mut self) -> Result<(), SessionError> {
        let pid = self.hello.session.pid.cast_signed();
        let exit = Exit::of(pid);
        // An error means that the holder is going anyway.
        let _ = frames::write(&mut self.writer, &ToHolder::End).await;
        let closed = timeout(PATIENCE, frames::read::<FromHolder>(&mut self.reader)).await;
        drop(closed.map_err(|_| stuck(pid))?);
        drop(tokio::task::spawn_blocking(move || exit.wait()).await);
        Ok(())
    }
}

fn stuck(pid: i32) -> SessionError {
    SessionError::new(format!(
        "the session's holder (pid {pid}) does not answer; kill it, or continue it \
         if it is stopped"
    ))
}

/// A pidfd of a process, on a system that has those.
///
/// The id names another process if the holder has just died and its id has been reused, or if the holder is
/// in another pid namespace. The pidfd is only waited on, so that costs at most [`PATIENCE`].
struct Exit(Option<std::os::fd::OwnedFd>);

impl Exit {
    #[cfg(target_os = "linux")]
    fn of(pid: i32) -> Self {
        use rustix::process::{Pid, PidfdFlags, pidfd_open};
        Self(Pid::from_raw(pid.max(0)).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok()))
    }

    #[cfg(not(target_os = "linux"))]
    fn of(_pid: i32) -> Self {
        Self(None)
    }

    /// Blocks until the process has exited, or for as long as is worth waiting.
    fn wait(self) {
        use rustix::event::{PollFd, PollFlags, poll};
        if let Some(pidfd) = &self.0 {
            let _ =
                poll(&mut [PollFd::new(pidfd, PollFlags::IN)], PATIENCE.try_into().ok().as_ref());
        }
    }
}
