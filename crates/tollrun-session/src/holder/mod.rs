//! The process that has one session, and serves its callers.

mod call;

use std::fs::File;
use std::future::pending;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::io::Errno;
use tokio::io::{AsyncReadExt, BufReader};
use tokio::net::unix::pipe::Receiver;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tollrun_policy::Policy;
use tollrun_runner::{RunnerBuilder, Session};
use tollrun_socket::{frames, peer};

use crate::directory::{self, Address, Bound};
use crate::error::SessionError;
use crate::info::{SessionInfo, fresh_start};
use crate::protocol::{FromHolder, Hello, RELEASE, Startup, ToHolder, VERSION};

/// How long a new connection may take to prove its rights.
const PROOF_TIMEOUT: Duration = Duration::from_secs(10);
/// How long callers get to read their last messages, once the session is over.
const FAREWELL: Duration = Duration::from_secs(2);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);
/// A holder that has had no call for this long gives back the memory that it can.
const SHRINK_AFTER: Duration = Duration::from_secs(2);
const UNTRUSTED: &str = "the session's holder takes no call from a sandbox or from another user; \
    call from outside, or keep state in another directory";

struct Holder {
    session: Session,
    workspace: PathBuf,
    stores: String,
    lock: File,
    was_told_to_end: AtomicBool,
}

/// Makes this process the holder of the session that [`Holders`](crate::Holders) has started it for. It
/// returns when that session is over, or at once if another holder has it. `stop` ends the session.
///
/// It takes the session's name and workspace from standard input, and answers on standard output. The
/// runner must have the callers' ledger and store. Before this, leave the caller's terminal with `setsid`,
/// and close all other inherited descriptors. Afterwards, exit. Use a runtime with one thread.
///
/// # Errors
/// The session could not be started. Write the error to standard error, where the caller reads it.
pub async fn hold(
    runner: RunnerBuilder,
    stop: impl Future<Output = ()>,
) -> Result<(), SessionError> {
    let (startup, mut input) =
        read_startup().await.map_err(SessionError::cannot("read which session to hold"))?;
    let (directory, workspace) = (Path::new(&startup.directory), PathBuf::from(startup.workspace));
    // Nothing else runs yet, so it does no harm that these block.
    let lock = directory::open_lock(directory)?;
    let bound = Address::of(directory, &workspace, &startup.name).bind(&lock)?;
    // If the caller has gone, the session only waits for the next.
    let _ = io::stdout().write_all(b"\n");
    let Some(Bound { listener, file, earlier_end }) = bound else { return Ok(()) };
    let listener = UnixListener::from_std(listener).map_err(SessionError::cannot("listen"))?;

    let policy = Policy::default().with_session_idle(startup.idle_limit);
    let runner = runner.workspace(&workspace).policy(policy).build();
    let above = directory::namesake_above(directory, &workspace, &startup.name);
    let session = runner.session(startup.name);
    if let Some(why) = earlier_end {
        session.add_notice(fresh_start(why));
    }
    if let Some(above) = above {
        session.add_notice(format!(
            "[session] this is a new one, for the workspace {workspace:?}; the one of the same name \
             belongs to {above:?}"
        ));
    }
    let (stores, was_told_to_end) = (startup.stores, AtomicBool::new(false));
    let holder = Arc::new(Holder { session, workspace, stores, lock, was_told_to_end });

    let starter_ends = async {
        if !startup.is_tied {
            drop(input);
            return pending().await;
        }
        drop(input.read(&mut [0]).await);
    };
    let mut connections = JoinSet::new();
    let why = tokio::select! {
        why = holder.session.until_ending() => {
            Some(why.to_string()).filter(|_| !holder.was_told_to_end.load(Ordering::Relaxed))
        }
        () = starter_ends => None,
        () = stop => Some("its holder was told to stop".to_owned()),
        never = accept(&listener, &holder, &mut connections) => never,
    };
    file.remove(why.as_deref());
    drop(listener);
    holder.session.end().await;
    drop(timeout(FAREWELL, connections.join_all()).await);
    runner.shutdown().await;
    Ok(())
}

async fn read_startup() -> io::Result<(Startup, Receiver)> {
    let mut input = Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?;
    let (startup, _) = frames::read::<Startup>(&mut input).await?;
    if startup.protocol != VERSION {
        return Err(io::Error::other("the caller is from another build of tollrun; restart it"));
    }
    Ok((startup, input))
}

async fn accept<Never>(
    listener: &UnixListener,
    holder: &Arc<Holder>,
    connections: &mut JoinSet<io::Result<()>>,
) -> Never {
    let mut is_small = false;
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(connections.spawn(Arc::clone(holder).serve(stream))),
                Err(_) => sleep(PAUSE_AFTER_FAILURE).await,
            },
            Some(_) = connections.join_next() => is_small = false,
            () = sleep(SHRINK_AFTER), if !is_small && connections.is_empty() => {
                tollrun_spawn::unix::release_idle_memory();
                is_small = true;
            }
        }
    }
}

impl Holder {
    /// An error means only that this caller has gone.
    async fn serve(self: Arc<Self>, mut stream: UnixStream) -> io::Result<()> {
        // This comes first, while the caller's process id is least likely to have been reused.
        let is_trusted = peer::is_trusted(&stream);
        let proof = timeout(PROOF_TIMEOUT, peer::receive_proof(&stream, &self.lock)).await?;
        let pid = std::process::id();
        let refusal = match proof {
            // With no descriptor to spare, the holder cannot have read the caller's filters either.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::MFILE) => Some(format!(
                "the session's holder (pid {pid}) has too many open files; end some of its runs or jobs"
            )),
            Err(error) => return Err(error),
            Ok(_) if !is_trusted => Some(UNTRUSTED.to_owned()),
            Ok(false) => Some(format!(
                "the session's holder (pid {pid}) has another lock file than this call; kill it"
            )),
            Ok(true) => None,
        };
        if let Some(refusal) = refusal {
            return frames::write(&mut stream, &FromHolder::Refused(refusal.into())).await;
        }
        let hello = Hello {
            protocol: VERSION,
            release: RELEASE.to_owned(),
            stores: self.stores.clone(),
            session: SessionInfo::of(&self.session, &self.workspace),
        };
        frames::write(&mut stream, &FromHolder::Hello(hello)).await?;

        let (reader, mut writer) = stream.into_split();
        let mut reader = BufReader::new(reader);
        let refusal = match frames::read(&mut reader).await {
            Ok((ToHolder::End, _)) => {
                self.was_told_to_end.store(true, Ordering::Relaxed);
                self.session.end().await;
                return Ok(());
            }
            Ok(_) if self.session.ending().is_some() => FromHolder::Ending,
            Ok((ToHolder::Run(run), _)) => {
                return call::carry_out(&self.session, *run, reader, writer).await;
            }
            Ok((ToHolder::KeepAlive, _)) => {
                let byte = &mut [0];
                return tokio::select! {
                    hung_up = reader.read(byte) => hung_up.map(drop),
                    () = self.session.keep_alive() => Ok(()),
                };
            }
            Ok(_) => FromHolder::Refused("the session's holder expected a call".into()),
            Err(error) => FromHolder::Refused(
                format!("the session's holder cannot read the call: {error}; end the session")
                    .into(),
            ),
        };
        frames::write(&mut writer, &refusal).await
    }
}
