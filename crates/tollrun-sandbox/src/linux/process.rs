//! The host's hold on a run's init.
#![expect(unsafe_code, reason = "it starts a process in the host's own memory")]

use std::ffi::c_void;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};
use std::{io, ptr, thread};

use nix::libc;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags};
use rustix::process::{PidfdFlags, Signal, WaitId, WaitIdOptions};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tollrun_spawn::kit::{CommandEnds, above_stdio};

use super::errand;
use super::init::{self, Descriptors, Order, Plan, Results, Shared, sys};
use super::namespaces::Namespaces;

const STACK_BYTES: usize = 256 << 10;
const GUARD_BYTES: usize = 4 << 10;

/// Dropping it ends the run.
pub(super) struct Init {
    pub(super) pid: i32,
    shared: Arc<Shared>,
    line: AsyncFd<OwnedFd>,
    /// Init's end. While it is open, a write to the line cannot raise SIGPIPE in the host.
    _other_end: OwnedFd,
    ended: AsyncFd<Arc<OwnedFd>>,
    tenancy: Tenancy,
}

/// What init uses, and so must stay until it is reaped.
struct Tenancy {
    pidfd: Arc<OwnedFd>,
    isolated: bool,
    held: Vec<Box<dyn Send + Sync>>,
}

impl Init {
    /// Init waits until it is [told to start](Self::start).
    pub(super) fn spawn(
        isolated: bool,
        unrestricted: bool,
        joined: Option<&Namespaces>,
        ends: &CommandEnds,
    ) -> io::Result<Self> {
        // Only `read` and `write` are used on it, since an outer sandbox may refuse socket calls.
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let theirs = above_stdio(theirs.into())?;
        let host = rustix::process::pidfd_open(rustix::process::getpid(), PidfdFlags::empty())?;
        let root = rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let (host, root) = (above_stdio(host)?, above_stdio(root)?);
        let stacks = Stacks::map()?;
        let shared = Arc::new(Shared {
            isolated,
            unrestricted,
            descriptors: Descriptors {
                line: theirs.as_raw_fd(),
                host: host.as_raw_fd(),
                host_root: root.as_raw_fd(),
                joined_mounts: joined.map(Namespaces::mounts),
                stdio: [&ends.stdin, &ends.stdout, ends.stderr()].map(AsRawFd::as_raw_fd),
            },
            command_stack: stacks.top_of(0),
            plan: OnceLock::new(),
            results: Results::default(),
        });

        // No exit signal: the host's own `SIGCHLD` handling and `waitpid(-1)` never see init.
        let clone = |flags: i32| {
            let (flags, mut pidfd) = (flags | libc::CLONE_PIDFD, -1);
            // SAFETY: both callers block signals, and the `Tenancy` keeps the stack and `shared`
            // until init has ended.
            let pid =
                unsafe { sys::clone(flags, stacks.top_of(1), &mut pidfd, init::main, &*shared) };
            pid.map(|pid| (pid, pidfd))
        };
        let own = libc::CLONE_NEWPID | libc::CLONE_NEWNS;
        // Nothing may return early from here until the tenancy exists.
        let (pid, pidfd) = match joined {
            Some(it) => errand::run(|| it.enter().and_then(|()| clone(own | libc::CLONE_PARENT)))?,
            None if isolated => errand::without_signals(|| clone(own | libc::CLONE_NEWUSER))?,
            None => errand::without_signals(|| clone(0))?,
        };
        // SAFETY: `clone` has just opened it, for us alone.
        let pidfd = Arc::new(unsafe { OwnedFd::from_raw_fd(pidfd) });
        let held: Vec<Box<dyn Send + Sync>> = vec![Box::new(stacks), Box::new(Arc::clone(&shared))];
        let tenancy = Tenancy { pidfd: Arc::clone(&pidfd), isolated, held };
        // Bound after the tenancy, so that a failure closes it first and init can end.
        let line: OwnedFd = ours.into();
        let (line, ended) = (watch(line)?, watch(pidfd)?);
        Ok(Self { pid, shared, line, _other_end: theirs, ended, tenancy })
    }

    /// Keeps `resource` until init has been reaped.
    pub(super) fn hold(&mut self, resource: impl Send + Sync + 'static) {
        self.tenancy.held.push(Box::new(resource));
    }

    pub(super) fn start(&self, plan: Plan) -> &Plan {
        let plan = self.shared.plan.get_or_init(|| plan);
        self.order(Order::Start);
        plan
    }

    /// Blocks until the command runs, or cannot.
    pub(super) fn wait_for_start(&self) {
        let mut sources = [self.line.as_fd(), self.ended.as_fd()]
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        if rustix::io::retry_on_intr(|| poll(&mut sources, None)).is_err() {
            self.order(Order::Kill);
        }
    }

    pub(super) fn is_isolated(&self) -> bool {
        self.shared.isolated
    }

    pub(super) fn results(&self) -> &Results {
        &self.shared.results
    }

    /// `None` until init was told to start.
    pub(super) fn plan(&self) -> Option<&Plan> {
        self.shared.plan.get()
    }

    pub(super) fn order(&self, order: Order) {
        // Once init has ended the line may fill up, and then there is nobody to tell.
        if rustix::io::write(&self.line, &[order as u8]).is_err_and(|it| it != Errno::AGAIN) {
            // An init that cannot be reached would wait for ever.
            let _ = rustix::process::pidfd_send_signal(&*self.tenancy.pidfd, Signal::KILL);
        }
    }

    /// Waits until there is this result. `None` if init ended without it.
    pub(super) async fn result<T: Copy>(&self, result: fn(&Results) -> &OnceLock<T>) -> Option<T> {
        let result = result(self.results());
        while result.get().is_none() {
            let hear = |line: &OwnedFd| Ok(rustix::io::read(line, &mut [0; 8])?);
            tokio::select! {
                biased;
                Ok(1..) = self.line.async_io(Interest::READABLE, hear) => {}
                () = self.ended() => break,
            }
        }
        result.get().copied()
    }

    pub(super) async fn ended(&self) {
        // It fails only when the runtime shuts down.
        let _ = self.ended.readable().await;
    }

    /// Blocks until an init that has reported a failure is gone.
    pub(super) fn reap(self) {
        self.tenancy.wait(WaitIdOptions::NOWAIT);
    }

    pub(super) fn has_ended(&self) -> bool {
        self.tenancy.wait(WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT)
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        self.order(Order::Kill);
    }
}

impl Tenancy {
    /// Whether init has ended.
    fn wait(&self, options: WaitIdOptions) -> bool {
        let any_child = WaitIdOptions::from_bits_retain(libc::__WALL.cast_unsigned());
        let options = options | WaitIdOptions::EXITED | any_child;
        loop {
            match rustix::process::waitid(WaitId::PidFd(self.pidfd.as_fd()), options) {
                Err(Errno::INTR) => {}
                Err(errno) => return errno == Errno::CHILD,
                Ok(status) => return status.is_some(),
            }
        }
    }

    fn release_when_ended(mut self) {
        if self.wait(WaitIdOptions::empty()) {
            self.held.clear();
        }
        // If that could not be told, a leak is the only safe end.
        std::mem::forget(std::mem::take(&mut self.held));
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        if self.held.is_empty() || self.wait(WaitIdOptions::NOHANG) {
            return;
        }
        if self.isolated {
            // The kernel then kills the rest, even if init is stuck on a dead file system.
            let _ = rustix::process::pidfd_send_signal(&*self.pidfd, Signal::KILL);
        }
        // The runtime may be going away, so a thread waits. Without one, this thread does.
        let held = std::mem::take(&mut self.held);
        let rest = Self { pidfd: Arc::clone(&self.pidfd), isolated: self.isolated, held };
        let (hand_over, handed) = std::sync::mpsc::channel();
        let reap = move || handed.recv().map(Self::release_when_ended);
        drop(thread::Builder::new().name("tollrun-reap".to_owned()).spawn(reap));
        if let Err(unsent) = hand_over.send(rest) {
            unsent.0.release_when_ended();
        }
    }
}

fn watch<T: AsRawFd>(owned: T) -> io::Result<AsyncFd<T>> {
    // SAFETY: both callers pass an `OwnedFd`, which stays open and the same while it lives.
    Ok(unsafe { AsyncFd::register_with_interest(owned, Interest::READABLE) }?)
}

/// The command's stack, and init's above it, each over a guard page.
struct Stacks {
    start: usize,
}

impl Stacks {
    fn map() -> io::Result<Self> {
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::STACK);
        // SAFETY: the kernel chooses unused addresses.
        let start =
            unsafe { rustix::mm::mmap_anonymous(ptr::null_mut(), 2 * STACK_BYTES, access, flags) }?;
        let stacks = Self { start: start.expose_provenance() };
        for guard in [0, STACK_BYTES] {
            // SAFETY: the page lies in the mapping that was just made.
            unsafe { rustix::mm::mprotect(stacks.at(guard), GUARD_BYTES, MprotectFlags::empty()) }?;
        }
        Ok(stacks)
    }

    fn top_of(&self, nth: usize) -> usize {
        self.start + (nth + 1) * STACK_BYTES
    }

    fn at(&self, offset: usize) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.start + offset)
    }
}

impl Drop for Stacks {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and init has ended or never began.
        let _ = unsafe { rustix::mm::munmap(self.at(0), 2 * STACK_BYTES) };
    }
}
