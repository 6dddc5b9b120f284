//! One try at starting a command in one tier.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use nix::errno::Errno;
use tollrun_completion::Sandbox;
use tollrun_spawn::kit::{Pipes, Unrunnable, cannot_start, failed};
use tollrun_spawn::{Child, Launch, SpawnError};

use super::caches::Method;
use super::caches::slot::Slot;
use super::gap::Gap;
use super::init::{Failure, Stage, Step};
use super::landlock::Version;
use super::limits::Limits;
use super::network::Links;
use super::plan::{self, Prepared};
use super::process::Init;
use super::quarantine::Quarantine;
use super::tree::Tree;
use super::zones::Zone;
use super::{Host, identity};

/// Why nothing ran.
pub(super) enum Setback {
    /// This host does not have the tier.
    Gap(Gap),
    /// The package caches need another method.
    Overlay(Errno),
    Final(SpawnError),
}

impl From<SpawnError> for Setback {
    fn from(error: SpawnError) -> Self {
        Self::Final(error)
    }
}

/// Blocks while it examines files, and until the command runs.
pub(super) fn start(
    host: &Host,
    launch: &Launch,
    sandbox: Sandbox,
    method: Method,
) -> Result<Child, Setback> {
    let isolated = sandbox == Sandbox::Full;
    if !isolated && host.landlock == Version::NONE {
        return Err(Setback::Gap(Gap::no_landlock()));
    }
    if !tollrun_spawn::kit::proc_is_ours() {
        return Err(system("find itself in /proc", Errno::ENOENT.into()));
    }
    let (pipes, ends) = Pipes::open(launch).map_err(|error| cannot_start(&error))?;
    let what = if isolated { "create user namespaces" } else { "start a process" };
    let links = Links::open(&host.egress, launch, isolated)?;
    let (unrestricted, joined) =
        (launch.policy().network().unrestricted, links.namespaces.as_deref());
    let init = Init::spawn(isolated, unrestricted, joined, &ends);
    let mut init = init.map_err(|error| system(what, error))?;
    drop(ends);
    if isolated
        && joined.is_none()
        && let Err(error) = identity::map(init.pid)
    {
        return Err(match init.results().failure.get() {
            Some(&Failure(Stage::System(what), errno)) => system(what, errno.into()),
            _ => system("map user ids", error),
        });
    }

    let Prepared { plan, image, unenforced, tripwires, secret_files, resources } =
        plan::prepare(host, launch, &links, isolated, method)?;
    let resources = Arc::new(resources);
    init.hold(Arc::clone(&resources));
    // Port 0 stands for one that has to be looked up, as those of other runs do.
    for port in links.ports().into_iter().chain(links.is_shared.then_some(0)) {
        init.results().journal.ports.note_bind(port);
    }
    let plan = init.start(plan);
    resources.0.iter().for_each(Slot::empty_trash);
    init.wait_for_start();
    if let Some(&Failure(stage, errno)) = init.results().failure.get() {
        let unrunnable = Unrunnable::of(errno).filter(|_| matches!(stage, Stage::Exec));
        let child = unrunnable.map(|it| it.into_child(&image, launch, sandbox));
        let child = child.ok_or_else(|| setback(stage, errno, &plan.steps, launch));
        init.reap();
        return Ok(child?.with_unenforced(unenforced));
    }

    let is_scratch = |path: &&str| isolated && plan.zones.at(Path::new(path)) == Zone::Private;
    let scratch: Vec<&str> = ["/tmp", "/dev"].into_iter().filter(is_scratch).collect();
    let limits = Limits::new(launch.policy(), init.pid, &scratch, links.is_shared);
    let (stdin, output, pipes) = pipes.into_parts();
    let trace = tollrun_spawn::kit::trace_of(init.pid);
    let (quarantine, leftovers) = (Quarantine::new(&host.state), OnceLock::new());
    let tree = Tree { init, links, limits, tripwires, quarantine, leftovers, _pipes: pipes };
    Ok(Child::new(tree, output, sandbox)
        .with_stdin(stdin)
        .with_unenforced(unenforced)
        .with_trace(trace)
        .keeping(secret_files))
}

fn setback(stage: Stage, errno: Errno, steps: &[Step], launch: &Launch) -> Setback {
    let (directory, why) = (launch.directory(), errno.desc());
    let path = match stage {
        Stage::System(what) => return system(what, errno.into()),
        Stage::Exec => return cannot_start(&errno.into()).into(),
        _ if errno == Errno::EMFILE => return cannot_start(&errno.into()).into(),
        Stage::Directory => {
            return failed(format!("{directory:?} cannot be entered: {why}; choose another"))
                .into();
        }
        Stage::Step(index) => match &steps[index] {
            Step::Overlay { .. } => return Setback::Overlay(errno),
            Step::FetchTmp { .. } => return system("share a /tmp", errno.into()),
            Step::Mount { kind, target, .. } if is_fixed(target.to_bytes()) => {
                return system(&format!("mount {}", kind.to_string_lossy()), errno.into());
            }
            // Whether mounts can be made at all shows at the first step.
            _ if errno == Errno::ENOSYS || errno == Errno::EPERM && is_first(steps, index) => {
                return system("make mounts", errno.into());
            }
            Step::Detach { source: path, .. }
            | Step::Mount { target: path, .. }
            | Step::Attach { target: path, .. }
            | Step::Cover { target: path, .. }
            | Step::Restrict { target: path, .. }
            | Step::MakeDirectory { path, .. }
            | Step::MakeFile(path)
            | Step::MakeLink { path, .. }
            | Step::Grant { path, .. } => path,
        },
    };
    let remedy = "nothing ran, so it is safe to try again";
    failed(format!("the sandbox cannot set up {path:?}: {why}; {remedy}")).into()
}

fn is_fixed(target: &[u8]) -> bool {
    matches!(target, b"/proc" | b"/tmp" | b"/dev" | b"/dev/pts")
}

fn is_first(steps: &[Step], index: usize) -> bool {
    index == 0 && !matches!(steps[index], Step::Grant { .. })
}

pub(super) fn system(what: &str, error: io::Error) -> Setback {
    match Gap::of(what, error) {
        Ok(gap) => Setback::Gap(gap),
        Err(error) if error.raw_os_error() == Some(Errno::ENOSPC as i32) => {
            let remedy = "run fewer commands at once, or raise the user.max_*_namespaces sysctls";
            failed(format!("the sandbox cannot {what}: too many exist; {remedy}")).into()
        }
        Err(error) => cannot_start(&error).into(),
    }
}
