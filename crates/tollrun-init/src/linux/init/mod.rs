//! A run's init: the process that builds the sandbox, starts the command, explains its denials and
//! ends its processes.
//!
//! [`start_and_supervise`] is its life from top to bottom. All signals are blocked throughout.
//!
//! Init's working directory is a `/proc` that has the ids of init's own PID namespace, so its relative
//! paths start there. In a session, the `/proc` that is mounted for the command has other ids.

mod absent;
mod command;
mod first_program;
mod home;
mod masks;
mod members;
mod processes;
mod setup;
mod supervise;
mod waiting;
mod watch;

pub use watch::call::is_watched;

use super::kernel::inherited;
use super::kernel::stack::Stack;
use super::kernel::sys::{self, Fd};
use super::shared::broker::BrokerPlan;
use super::shared::results::{Consumed, Failure, cannot};
use super::shared::{Descriptors, Isolation, Message, Shared};
use supervise::EventLoop;

/// It is not inlined, so that the other programs do not get its large stack frame.
#[inline(never)]
pub(crate) fn run(shared: &Shared, command_stack: &Stack) {
    if let Err(failure) = start_and_supervise(shared, command_stack) {
        shared.results.failure.set(failure);
    }
    shared.results.final_usage.set(Consumed::by_children());
    shared.notify_host();
}

fn start_and_supervise(shared: &Shared, command_stack: &Stack) -> Result<(), Failure> {
    // The host works the plan out while these two are done.
    leave_the_host(shared).map_err(cannot("close inherited descriptors"))?;
    enter_proc()?;
    isolate(shared)?;
    let (Message::Start, Some(plan)) = (shared.receive(), shared.plan.get()) else {
        return Ok(());
    };

    // This comes before the rules, which put it out of reach. It goes through the host's mounts, since one with a
    // file open for writing cannot be made read-only.
    let open = |list| sys::open_in(shared.descriptors.host_root, list, libc::O_WRONLY, 0);
    let cgroup = plan.command.cgroup.as_deref().map(open).transpose();
    let cgroup = cgroup.map_err(cannot("join a cgroup"))?.map(Fd::from_result);
    let ruleset = plan.ruleset.as_ref().map(sys::landlock_create).transpose();
    let ruleset = ruleset.map_err(cannot("use Landlock"))?.map(Fd::from_result);
    let masks = setup::perform_all(&shared.descriptors, plan, ruleset.as_ref())?;
    if shared.has_own_pid_namespace() {
        // The actions have mounted a new one.
        enter_proc()?;
    }
    plan.broker.as_ref().map(confine_the_broker).transpose().map_err(cannot("use Landlock"))?;
    let event_loop = EventLoop::new(shared, plan, masks).map_err(cannot("watch children"))?;
    let first = command::start(shared, plan, ruleset.as_ref(), cgroup, command_stack)?;

    // Only the command may hold its pipes open, or their reader would never see the end.
    let _ = sys::close_range(0, 2);
    shared.notify_host();
    event_loop.run_until_empty(first);
    Ok(())
}

/// Keeps only the descriptors that init needs, and makes the command's streams its own.
fn leave_the_host(shared: &Shared) -> sys::Result<()> {
    let Descriptors {
        channel,
        host,
        questions,
        host_root,
        joined_mounts,
        kept_overlays,
        journal,
        masks,
        stdio,
    } = shared.descriptors;
    for (from, to) in stdio.into_iter().zip([0, 1, 2]) {
        sys::duplicate(from, to)?;
    }
    let [namespace, reaper, news] = (shared.pid_namespace.as_ref())
        .map_or([-1; 3], |session| [session.namespace, session.reaper, session.log.event]);
    let [joined_mounts, kept_overlays, journal, masks] =
        [joined_mounts, kept_overlays, journal, masks].map(|it| it.unwrap_or(-1));
    let kept = [
        channel,
        host,
        questions,
        host_root,
        joined_mounts,
        kept_overlays,
        journal,
        masks,
        namespace,
        reaper,
        news,
    ];
    inherited::leave_the_host(c"tollrun-init", &kept)
}

/// The command inherits these rules, and adds narrower ones.
fn confine_the_broker(plan: &BrokerPlan) -> sys::Result<usize> {
    let ruleset = Fd::from_result(sys::landlock_create(&plan.ruleset)?);
    for (path, rights) in &plan.grants {
        setup::grant(&ruleset, path, *rights)?;
    }
    sys::forgo_new_privileges()?;
    sys::landlock_restrict(ruleset.raw())
}

fn enter_proc() -> Result<(), Failure> {
    sys::chdir(c"/proc").map(drop).map_err(cannot("find itself in /proc"))
}

/// Makes or joins the namespaces that init was not started in.
fn isolate(shared: &Shared) -> Result<(), Failure> {
    if shared.isolation != Isolation::Namespaces {
        // Without a PID namespace, orphans come to init only if it asks for them.
        return sys::become_subreaper().map(drop).map_err(cannot("adopt orphans"));
    }
    if let Some(session) = &shared.pid_namespace {
        // This moves only init's future children.
        sys::setns(session.namespace, libc::CLONE_NEWPID)
            .map_err(cannot("join a PID namespace"))?;
    }
    sys::unshare(libc::CLONE_NEWIPC).map_err(cannot("create an IPC namespace"))?;
    if !shared.has_host_network && shared.descriptors.joined_mounts.is_none() {
        sys::unshare(libc::CLONE_NEWNET).map_err(cannot("create a network namespace"))?;
        sys::raise_loopback().map_err(cannot("set up a loopback interface"))?;
    }
    Ok(())
}
