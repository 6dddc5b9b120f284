//! The code of the small processes that tollrun starts in its host's own memory.
//!
//! The *host* is the process that uses tollrun. A process that shares its memory starts quickly however
//! large the host is, and needs no helper program on disk.
//! There are four kinds, and [`Process`] starts them all:
//!
//! - **Init** builds a sandbox from a [`Plan`], starts the command in it, explains its denials and
//!   ends its processes. It leaves its [`Results`] in the [`Shared`] memory.
//! - The **timer** enforces the timeout of a command that has no sandbox. It agrees with the host,
//!   through a [`Deadline`], on who sends SIGTERM.
//! - A **reaper** is the first process of the [`PidNamespace`] that a session's runs share.
//! - A **helper** does one thing that a thread cannot, such as entering [`Namespaces`].
//!
//! The timer is the simplest. Here it ends a command, while the host does nothing but wait:
//!
//! ```
//! # #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))] {
//! use std::os::unix::process::CommandExt;
//! use std::{process::Command, sync::Arc, time::Duration};
//!
//! use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
//! use tollrun_init::{Deadline, Process};
//!
//! let mut sleep = Command::new("sleep").arg("60").process_group(0).spawn().unwrap();
//! let (leader, deadline) = (Pid::from_child(&sleep), Arc::new(Deadline::default()));
//! let timer = Process::start_timer(leader.as_raw_pid(), Duration::ZERO, deadline.clone()).unwrap();
//!
//! // The timer must be gone before the command is reaped, since its id could then pass to a stranger.
//! waitid(WaitId::Pid(leader), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
//! drop(timer);
//! assert!(deadline.timed_out() && !sleep.wait().unwrap().success());
//! # }
//! ```
//!
//! # What those processes must not do
//!
//! Neither libc nor std knows of them. They have no thread-local storage of their own, and they can
//! be killed at any moment, also while they would hold a lock that the host needs. So their code
//! must not allocate, free, lock, panic or call libc.
//!
//! Three things hold it to that. This crate is `no_std`, so std's locks and thread-locals are out of
//! its reach.
//! It runs no code of its callers, only data. And `cargo xtask init` links [`ENTRY_POINT`] alone, and
//! fails if that can reach the allocator, a panic or libc. The host's side, which makes plans and
//! owns processes, is free to allocate.
//!
//! The interface follows the needs of `tollrun-spawn` and `tollrun-sandbox`, which pin this crate's
//! exact version. Depend on those instead.

#![no_std]
#![warn(clippy::indexing_slicing)]
#![cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    expect(dead_code, reason = "only the deadline is used on other systems")
)]

extern crate alloc;
#[cfg(test)]
extern crate std;

mod deadline;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod linux;

pub use deadline::{Deadline, GRACE};
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use {
    libc::{sock_filter, timeval},
    linux::*,
    syscalls::{Errno, Sysno},
};
