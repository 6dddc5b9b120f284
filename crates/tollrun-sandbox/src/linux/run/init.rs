//! The host's handle on a run's init.
#![expect(unsafe_code, reason = "tokio cannot know that a descriptor stays open")]

use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, mem, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SocketFlags, SocketType,
    recvmsg, socketpair,
};
use rustix::process::{Pid, PidfdFlags, Signal, getpid, pidfd_open, pidfd_send_signal};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tollrun_init::{
    Descriptors, Isolation, Message, Namespaces, PidNamespace, Plan, Process, Question, Results,
    SetOnce, Shared,
};
use tollrun_spawn::unix::{CommandEnds, above_stdio};

use crate::linux::failure::io_error;
use crate::linux::layout::RunDirectories;

/// When a command makes calls faster than the host takes them, init waits. A host that is stopped must not keep it
/// from the timeout, though.
const WAIT_FOR_THE_HOST: Duration = Duration::from_millis(500);

/// Dropping it ends the run.
pub(super) struct Init {
    pub(super) pid: i32,
    pub(super) shared: Arc<Shared>,
    channel: AsyncFd<OwnedFd>,
    /// This is init's end. While it is open, a write to the channel cannot raise SIGPIPE in the host.
    _other_end: OwnedFd,
    pidfd: AsyncFd<OwnedFd>,
    /// The host's end of the socket pair for init's questions.
    pub(super) questions: Arc<OwnedFd>,
    /// This is `None` only while `self` is being dropped.
    process: Option<Process>,
    directories: Option<Arc<RunDirectories>>,
}

/// The [`Descriptors`] that only some runs have.
#[derive(Clone, Copy)]
pub(super) struct Lent<'a> {
    pub(super) journal: Option<&'a OwnedFd>,
    pub(super) masks: Option<&'a OwnedFd>,
    pub(super) kept_overlays: Option<&'a OwnedFd>,
}

/// What must stay until init has ended.
struct InitResources {
    process: Process,
    directories: Option<Arc<RunDirectories>>,
}

impl Init {
    /// Starts init, which then waits until it is [given a plan](Self::start).
    pub(super) fn spawn(
        isolation: Isolation,
        has_host_network: bool,
        joined: Option<Namespaces>,
        pid_namespace: Option<PidNamespace>,
        ends: &CommandEnds,
        Lent { journal, masks, kept_overlays }: Lent<'_>,
    ) -> io::Result<Self> {
        // Only `read` and `write` are used on it, since an outer sandbox may refuse socket calls.
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let (channel, theirs) = (register(ours.into())?, above_stdio(theirs.into())?);
        let (questions, asking_end) = socket_pair()?;
        let host = above_stdio(pidfd_open(getpid(), PidfdFlags::empty())?)?;
        let root =
            above_stdio(rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)?;
        let shared = Arc::new(Shared {
            isolation,
            has_host_network,
            descriptors: Descriptors {
                channel: theirs.as_raw_fd(),
                host: host.as_raw_fd(),
                questions: asking_end.as_raw_fd(),
                host_root: root.as_raw_fd(),
                joined_mounts: joined.map(|namespaces| namespaces.mounts),
                kept_overlays: kept_overlays.map(AsRawFd::as_raw_fd),
                journal: journal.map(AsRawFd::as_raw_fd),
                masks: masks.map(AsRawFd::as_raw_fd),
                stdio: ends.stdio().map(|end| end.as_raw_fd()),
            },
            pid_namespace,
            plan: SetOnce::default(),
            results: Results::default(),
        });

        // An error from here on drops the process, which kills it before its memory is freed. It has
        // no plan yet, so it has started nothing.
        let process = Process::start_init(Arc::clone(&shared), joined).map_err(io_error)?;
        let pid = process.pid();
        let pidfd = pidfd_open(Pid::from_raw(pid).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
        Ok(Self {
            pid,
            shared,
            channel,
            _other_end: theirs,
            pidfd: register(pidfd)?,
            questions: Arc::new(questions),
            process: Some(process),
            directories: None,
        })
    }

    /// Has init build the sandbox and start the command. The directories are kept until it has ended.
    pub(super) fn start(&mut self, plan: Plan, directories: Arc<RunDirectories>) {
        self.directories = Some(directories);
        self.shared.plan.set(plan);
        self.send(Message::Start);
    }

    /// Blocks until the command runs, or cannot.
    pub(super) fn wait_for_start(&self) {
        let mut sources = [self.channel.as_fd(), self.pidfd.as_fd()]
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        if rustix::io::retry_on_intr(|| poll(&mut sources, None)).is_err() {
            self.send(Message::Kill);
        }
    }

    pub(super) fn results(&self) -> &Results {
        &self.shared.results
    }

    /// The promise that init has found it cannot keep, once the command has started.
    pub(super) fn unenforced(&self) -> Option<&'static str> {
        // Without Landlock, a session's other runs can look into the process before init has killed it.
        let is_open_to_others = self.shared.pid_namespace.is_some()
            && self.shared.plan.get().is_some_and(|plan| plan.ruleset.is_none());
        (!*self.results().is_traced.get()? || is_open_to_others).then_some("own-program")
    }

    pub(super) fn send(&self, message: Message) {
        // Once init has ended the channel may fill up, and then there is nobody to tell.
        if rustix::io::write(&self.channel, &[message.to_byte()])
            .is_err_and(|it| it != Errno::AGAIN)
        {
            // An init that cannot be reached would wait for ever.
            let _ = pidfd_send_signal(&self.pidfd, Signal::KILL);
        }
    }

    /// Waits until there is this result. It gives `None` if init ended without it.
    pub(super) async fn result<T: Copy>(&self, result: fn(&Results) -> &SetOnce<T>) -> Option<T> {
        let result = result(self.results());
        while result.get().is_none() {
            let read = |channel: &OwnedFd| Ok(rustix::io::read(channel, &mut [0; 8])?);
            tokio::select! {
                biased;
                Ok(1..) = self.channel.async_io(Interest::READABLE, read) => {}
                () = self.ended() => break,
            }
        }
        result.get().copied()
    }

    pub(super) async fn ended(&self) {
        // This fails only when the runtime shuts down.
        let _ = self.pidfd.readable().await;
    }

    pub(super) fn has_ended(&self) -> bool {
        self.process.as_ref().is_none_or(Process::has_ended)
    }

    pub(super) fn directories(&self) -> Option<Arc<RunDirectories>> {
        self.directories.clone()
    }

    /// Blocks until an init that has reported a failure is gone.
    pub(super) fn reap(self) {
        self.process.as_ref().map(Process::wait_until_ended);
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        let Some(process) = self.process.take() else { return };
        let directories = self.directories.take();
        if process.has_ended() {
            return;
        }
        self.send(Message::Kill);
        // In its own PID namespace the kernel kills the rest, even if init is stuck on a dead file system.
        // Elsewhere init has to do that itself, so it must be left to live.
        if self.shared.has_own_pid_namespace() {
            let _ = pidfd_send_signal(&self.pidfd, Signal::KILL);
        }
        // The runtime may be going away, so a thread waits. If none can be started, this one does.
        let (sender, receiver) = mpsc::channel();
        let release = move || receiver.recv().map(InitResources::release_when_ended);
        drop(thread::Builder::new().name("tollrun-reap".to_owned()).spawn(release));
        if let Err(mpsc::SendError(unsent)) = sender.send(InitResources { process, directories }) {
            unsent.release_when_ended();
        }
    }
}

impl InitResources {
    fn release_when_ended(self) {
        if self.process.wait_until_ended() {
            drop(self.directories);
        } else {
            // Init may still be using them.
            mem::forget(self);
        }
    }
}

/// Gives the host's end and init's of a pair of sockets for messages.
pub(super) fn socket_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let (hosts_end, inits_end) =
        socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    set_socket_timeout(&inits_end, Timeout::Send, Some(WAIT_FOR_THE_HOST))?;
    Ok((hosts_end, above_stdio(inits_end)?))
}

pub(super) fn register(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` keeps its descriptor open and the same for as long as it lives.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?)
}

/// Takes one message from init, with the descriptors that came with it.
pub(super) fn receive(socket: &OwnedFd) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
    let mut message = vec![0; Question::MAX_BYTES];
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut attached = RecvAncillaryBuffer::new(&mut room);
    let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
    let length = recvmsg(socket, &mut [IoSliceMut::new(&mut message)], &mut attached, flags)?.bytes;
    message.truncate(length);
    let descriptors = attached.drain().flat_map(|it| match it {
        RecvAncillaryMessage::ScmRights(descriptors) => descriptors.collect(),
        _ => Vec::new(),
    });
    Ok((message, descriptors.collect()))
}
