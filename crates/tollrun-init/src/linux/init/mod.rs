//! A run's init: the process that builds the sandbox, starts the command, explains its denials and
//! ends its processes.
//!
//! [`start_and_supervise`] is its life from top to bottom. All signals are blocked throughout.

mod absent;
mod command;
mod setup;
mod supervise;
mod watch;

pub use watch::call::is_watched;

use super::kernel::stack::Stack;
use super::kernel::sys::{self, Blank, Fd, RawFd};
use super::shared::results::{Consumed, Failure, cannot};
use super::shared::{Descriptors, Isolation, Message, Shared};
use supervise::EventLoop;

/// It is not inlined, so that the other programs do not get its large stack frame.
#[inline(never)]
pub(crate) fn run(shared: &Shared, command_stack: &Stack) {
    if let Err(failure) = start_and_supervise(shared, command_stack) {
        shared.results.failure.set(failure);
    }
    let mut usage = libc::rusage::blank();
    let _ = sys::usage_of_children(&mut usage);
    let (user, system, peak_kib) = (usage.ru_utime, usage.ru_stime, usage.ru_maxrss);
    shared.results.final_usage.set(Consumed { user, system, peak_kib });
    shared.notify_host();
}

fn start_and_supervise(shared: &Shared, command_stack: &Stack) -> Result<(), Failure> {
    // The host works the plan out while these two are done.
    leave_the_host(&shared.descriptors).map_err(cannot("close inherited descriptors"))?;
    isolate(shared)?;
    let (true, Some(plan)) = (shared.receive(Message::Start), shared.plan.get()) else {
        return Ok(());
    };

    let ruleset = plan.ruleset.as_ref().map(sys::landlock_create).transpose();
    let ruleset = ruleset.map_err(cannot("use Landlock"))?.map(Fd::from_result);
    setup::perform_all(&plan.actions, ruleset.as_ref())?;
    let event_loop = EventLoop::new(shared, plan).map_err(cannot("watch children"))?;
    let first = command::start(&shared.results, &plan.command, ruleset.as_ref(), command_stack)?;

    // Only the command may hold its pipes open, or their reader would never see the end.
    let _ = sys::close_range(0, 2);
    shared.notify_host();
    event_loop.run_until_empty(first);
    Ok(())
}

/// Lets go of all that init has inherited from the host, except for the memory.
fn leave_the_host(descriptors: &Descriptors) -> sys::Result<()> {
    for (from, to) in descriptors.stdio.into_iter().zip([0, 1, 2]) {
        sys::duplicate(from, to)?;
    }
    let &Descriptors { channel, host, host_root, joined_mounts, .. } = descriptors;
    close_all_but([channel, host, host_root, joined_mounts.unwrap_or(channel)])?;

    for signal in 1..=64 {
        // This fails for the two signals that cannot be caught.
        let _ = sys::set_default_action(signal);
    }
    sys::set_name(c"tollrun-init")?;
    // A signal to the host's process group must not end init before it has cleaned up.
    sys::setsid().map(drop)
}

/// The three standard streams stay open too.
fn close_all_but(kept: [RawFd; 4]) -> sys::Result<usize> {
    let mut first: RawFd = 3;
    while let Some(next) = kept.into_iter().filter(|&fd| fd >= first).min() {
        if first < next {
            sys::close_range(first, next.saturating_sub(1))?;
        }
        first = next.saturating_add(1);
    }
    sys::close_range(first, RawFd::MAX)
}

/// Makes the namespaces that init was not started in.
fn isolate(shared: &Shared) -> Result<(), Failure> {
    if shared.isolation == Isolation::LandlockOnly {
        // Without a PID namespace, orphans come to init only if it asks for them.
        return sys::become_subreaper().map(drop).map_err(cannot("adopt orphans"));
    }
    sys::unshare(libc::CLONE_NEWIPC).map_err(cannot("create an IPC namespace"))?;
    if !shared.has_host_network && shared.descriptors.joined_mounts.is_none() {
        sys::unshare(libc::CLONE_NEWNET).map_err(cannot("create a network namespace"))?;
        sys::raise_loopback().map_err(cannot("set up a loopback interface"))?;
    }
    Ok(())
}
