//! A user namespace, with a loopback and a `/tmp`, that exists apart from any run.
#![expect(unsafe_code, reason = "it takes over a descriptor that a helper process opened")]

use std::fs::File;
use std::io;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::libc;
use rustix::process::{PidfdFlags, getpid, pidfd_open};
use tokio::net::TcpSocket;
use tollrun_egress::Inside;
use tollrun_init::{Namespaces, Process};
use tollrun_spawn::unix::above_stdio;

use crate::linux::failure::{StartFailure, io_error};
use crate::linux::identity;

/// These descriptors keep the namespaces alive, so no process has to.
pub(crate) struct OpenNamespaces {
    user: OwnedFd,
    /// Without one, commands stay in the host's network.
    network: Option<OwnedFd>,
    /// The `/tmp` is mounted in this one. Each run mounts it again in its own.
    mounts: OwnedFd,
}

impl OpenNamespaces {
    pub(super) fn create(own_network: bool) -> Result<Self, StartFailure> {
        let cannot = |what| move |errno| StartFailure::of_the_system(what, io_error(errno));
        let made = Self::open(own_network)
            .map_err(|error| StartFailure::of_the_system("create user namespaces", error))?;
        made.descriptors().mount_tmp().map_err(cannot("mount tmpfs"))?;
        if own_network {
            made.descriptors().raise_loopback().map_err(cannot("set up a loopback interface"))?;
        }
        Ok(made)
    }

    fn open(own_network: bool) -> io::Result<Self> {
        let host = pidfd_open(getpid(), PidfdFlags::empty())?;
        let holder = Process::hold_namespaces(own_network, host.as_raw_fd()).map_err(io_error)?;
        let pid = holder.pid();
        identity::map(pid)?;
        let open = |kind: &str| above_stdio(File::open(format!("/proc/{pid}/ns/{kind}"))?.into());
        let network = own_network.then(|| open("net")).transpose()?;
        Ok(Self { user: open("user")?, network, mounts: open("mnt")? })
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

impl Inside for OpenNamespaces {
    fn socket_for(&self, address: IpAddr) -> io::Result<TcpSocket> {
        let family = if address.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
        let socket = self.descriptors().open_tcp_socket(family).map_err(io_error)?;
        // SAFETY: the helper has just opened it as a TCP socket, for us alone.
        Ok(unsafe { TcpSocket::from_raw_fd(socket) })
    }
}
