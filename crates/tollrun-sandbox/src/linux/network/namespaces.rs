//! A user namespace, with a loopback and a `/tmp`, that exists apart from any run. A session's has a
//! PID namespace too.
#![expect(unsafe_code, reason = "it takes over a descriptor that a helper process opened")]

use std::io;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::Arc;

use nix::libc;
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, getpid, pidfd_open};
use tokio::net::TcpSocket;
use tollrun_egress::Inside;
use tollrun_init::{Namespaces, PidNamespace, Process, ReaperLog};
use tollrun_spawn::unix::above_stdio;

use crate::linux::failure::{StartFailure, io_error};
use crate::linux::files::open_namespace;
use crate::linux::identity;
use crate::linux::state::overlays::OverlayKeeper;

/// These descriptors keep the namespaces alive, so no process has to.
pub(crate) struct OpenNamespaces {
    user: OwnedFd,
    /// Without one, commands stay in the host's network.
    network: Option<OwnedFd>,
    /// The `/tmp` is mounted in this one. Each run mounts it again in its own.
    mounts: OwnedFd,
    pids: Option<OpenPidNamespace>,
    /// They are kept here, since only a run in this user namespace can use them.
    pub(super) overlays: Arc<OverlayKeeper>,
}

struct OpenPidNamespace {
    namespace: OwnedFd,
    reaper_id: i32,
    reaper: OwnedFd,
    log: Arc<ReaperLog>,
    _event: OwnedFd,
}

impl OpenNamespaces {
    pub(super) fn create(own_network: bool) -> Result<Self, StartFailure> {
        let open = || {
            let host = pidfd_open(getpid(), PidfdFlags::empty())?;
            let first =
                Process::hold_namespaces(own_network, host.as_raw_fd()).map_err(io_error)?;
            Self::of(first.pid(), own_network)
        };
        open().map_err(cannot_create)?.furnished()
    }

    /// Also gives the reaper of the PID namespace. Dropping that kills every process in there.
    pub(super) fn create_for_a_session() -> Result<(Self, Process), StartFailure> {
        let open = || {
            let host = above_stdio(pidfd_open(getpid(), PidfdFlags::empty())?)?;
            let event = above_stdio(eventfd(0, EventfdFlags::CLOEXEC)?)?;
            let log = Arc::new(ReaperLog::new(event.as_raw_fd()));
            let process = Process::start_reaper(host.as_raw_fd(), log.clone()).map_err(io_error)?;
            let id = process.pid();
            let reaper = pidfd_open(Pid::from_raw(id).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
            let mut started = [&event, &reaper].map(|it| PollFd::new(it, PollFlags::IN));
            rustix::io::retry_on_intr(|| poll(&mut started, None))?;
            io::Result::Ok((process, above_stdio(reaper)?, log, event))
        };
        let (process, reaper, log, event) = open().map_err(cannot_create)?;
        let started = log.started.get().copied().unwrap_or(Err(tollrun_init::Errno::ECANCELED));
        started.map_err(cannot("mount proc"))?;

        let reaper_id = process.pid();
        let namespace = open_namespace(reaper_id, "pid").map_err(cannot_create)?;
        let pids = Some(OpenPidNamespace { namespace, reaper_id, reaper, log, _event: event });
        let made = Self { pids, ..Self::of(reaper_id, true).map_err(cannot_create)? };
        Ok((made.furnished()?, process))
    }

    fn of(first: i32, own_network: bool) -> io::Result<Self> {
        identity::map(first)?;
        let open = |kind: &str| open_namespace(first, kind);
        let network = own_network.then(|| open("net")).transpose()?;
        Ok(Self {
            user: open("user")?,
            network,
            mounts: open("mnt")?,
            pids: None,
            overlays: Arc::default(),
        })
    }

    /// Adds the `/tmp` and the loopback.
    fn furnished(self) -> Result<Self, StartFailure> {
        self.descriptors().mount_tmp().map_err(cannot("mount tmpfs"))?;
        if self.network.is_some() {
            self.descriptors().raise_loopback().map_err(cannot("set up a loopback interface"))?;
        }
        Ok(self)
    }

    /// The PID namespace, on the terms of [`descriptors`](Self::descriptors), and its reaper's id.
    pub(crate) fn pid_namespace(&self) -> Option<(PidNamespace, i32)> {
        let OpenPidNamespace { namespace, reaper_id, reaper, log, .. } = self.pids.as_ref()?;
        let (namespace, reaper) = (namespace.as_raw_fd(), reaper.as_raw_fd());
        Some((PidNamespace { namespace, reaper, log: Arc::clone(log) }, *reaper_id))
    }

    /// They are valid for as long as `self` exists.
    pub(crate) fn descriptors(&self) -> Namespaces {
        Namespaces {
            user: self.user.as_raw_fd(),
            network: self.network.as_ref().map(AsRawFd::as_raw_fd),
            mounts: self.mounts.as_raw_fd(),
        }
    }
}

fn cannot_create(error: io::Error) -> StartFailure {
    StartFailure::of_the_system("create user namespaces", error)
}

fn cannot(what: &str) -> impl Fn(tollrun_init::Errno) -> StartFailure {
    move |errno| StartFailure::of_the_system(what, io_error(errno))
}

impl Inside for OpenNamespaces {
    fn socket_for(&self, address: IpAddr) -> io::Result<TcpSocket> {
        let family = if address.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
        let socket = self.descriptors().open_tcp_socket(family).map_err(io_error)?;
        // SAFETY: the helper has just opened it as a TCP socket, for us alone.
        Ok(unsafe { TcpSocket::from_raw_fd(socket) })
    }
}
