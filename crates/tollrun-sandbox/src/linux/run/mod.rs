//! A run: one process tree in an environment.
//!
//! Each run has an init of its own, whose code is in `tollrun-init`. A [`StartingRun`] has that init
//! and no command yet. Given a layout, it becomes a child with a [`SandboxTree`].

mod account;
mod advice;
mod census;
mod denials;
mod explain;
mod hosts_tmp;
mod init;
mod limits;
mod masks;
mod questions;
mod requests;
mod socket_calls;
mod tracking;
mod tree;

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use tollrun_completion::Sandbox;
use tollrun_init::{
    BoundPorts, Command, Confinement, Deadline, FailedAt, Failure, Isolation, JobPlan, KnownPaths,
    Plan, Zone, Zones,
};
use tollrun_request::Timeout;
use tollrun_spawn::unix::{Exec, Pipes, trace_of};
use tollrun_spawn::{Child, Launch, SpawnError};

use super::cgroup::Cgroup;
use super::failure::{StartFailure, io_error};
use super::filter::{self, FilterOptions, Watched};
use super::host::Host;
use super::identity;
use super::layout::Layout;
use super::layout::masks::Masks;
use super::layout::paths::c_path;
use super::network::RunNetwork;
use super::remedy::Wording;
use super::state::overlays::{MountedOverlays, OverlayKeeper};
use super::state::slot::Slot;
use account::Account;
use census::Census;
pub(super) use denials::NOT_REPORTED;
use hosts_tmp::MissedFiles;
use init::{Init, Lent};
use limits::Limits;
use masks::MaskServer;
use questions::Answerer;
use tracking::Tracking;
use tree::{RunningSandbox, SandboxTree};

pub(super) struct StartingRun {
    init: Init,
    network: RunNetwork,
    pipes: Pipes,
    /// The host's end of the socket pair for masked reads, if it may serve masks.
    masks: Option<OwnedFd>,
}

impl StartingRun {
    pub(super) fn spawn_init(
        host: &Host,
        launch: &Launch,
        isolation: Isolation,
        network: RunNetwork,
        overlays: Option<&MountedOverlays>,
    ) -> Result<Self, StartFailure> {
        let (pipes, ends) = Pipes::open(launch).map_err(SpawnError::cannot_start)?;
        let (has_host_network, joined) =
            (launch.policy().network().unrestricted, network.namespaces());
        let what = match isolation {
            Isolation::Namespaces => "create user namespaces",
            Isolation::LandlockOnly | Isolation::Unconfined => "start a process",
        };
        let pid_namespace = network.pid_namespace().map(|(namespace, _)| namespace);
        let journal = tracking::journal(launch, isolation);
        let sockets = host.may_serve_masks(launch, isolation).then(init::socket_pair).transpose();
        let (masks, inits_end) = sockets.map_err(SpawnError::cannot_start)?.unzip();
        let kept_overlays = overlays.map(|it| &it.namespace);
        let lent = Lent { journal: journal.as_ref(), masks: inits_end.as_ref(), kept_overlays };
        let init = Init::spawn(isolation, has_host_network, joined, pid_namespace, &ends, lent)
            .map_err(|error| StartFailure::of_the_system(what, error))?;
        let has_new_user_namespace = isolation == Isolation::Namespaces && joined.is_none();
        if has_new_user_namespace && let Err(error) = identity::map(init.pid) {
            // If init has already failed and exited, that is the real cause.
            return Err(match init.results().failure.get() {
                Some(&Failure { at: FailedAt::System(what), errno }) => {
                    StartFailure::of_the_system(what, io_error(errno))
                }
                _ => StartFailure::of_the_system("map user ids", error),
            });
        }
        Ok(Self { init, network, pipes, masks })
    }

    pub(super) fn network(&self) -> &RunNetwork {
        &self.network
    }

    pub(super) fn terminal(&self) -> Option<&Path> {
        self.pipes.terminal()
    }

    /// Blocks until the command runs, or cannot.
    pub(super) fn start_command(
        self,
        host: &Host,
        launch: &Launch,
        mut layout: Layout,
        sandbox: Sandbox,
        job: Option<JobPlan>,
        keeper: Option<&Arc<OverlayKeeper>>,
    ) -> Result<Child, StartFailure> {
        let Self { mut init, network, mut pipes, masks } = self;
        let isolation = init.shared.isolation;
        let exec = Exec::new(launch, &layout.variables, layout.shell_file.as_mut())?;
        let is_in_memory = |path: &&str| {
            isolation == Isolation::Namespaces && layout.zones.at(path.as_bytes()) == Zone::Private
        };
        let in_memory: Vec<&str> = ["/tmp", "/dev"].into_iter().filter(is_in_memory).collect();
        // Connecting to these ports is no denial. Other runs may have servers on a shared loopback, so
        // there init must also look unknown ports up.
        for port in network.ports().chain(network.is_shared.then_some(BoundPorts::UNKNOWN)) {
            init.results().bound_ports.insert(port);
        }

        layout.directories.cgroup = Cgroup::for_the_limits_of(launch.policy()).map(Arc::new);

        let missed_files =
            layout.masks.zip(masks).map(|(masks, socket)| serve(masks, socket, &init));
        let missed_files = missed_files.transpose().map_err(SpawnError::cannot_start)?;
        let tracking = Tracking::begin(launch, &init.shared, &layout.zones);
        let overlays = (keeper.zip(layout.reusable_overlays))
            .and_then(|(keeper, it)| it.prepare_to_keep(keeper, init.pid, &mut layout.actions));
        let plan = Plan {
            ruleset: layout.ruleset,
            broker: layout.broker,
            reports_denials: launch.policy().report_denials(),
            known_paths: tracking.as_ref().map(|_| KnownPaths::default()),
            handed_over: network.handed_over(launch.policy()),
            actions: layout.actions,
            command: command(
                launch,
                &exec,
                isolation,
                &network,
                &layout.zones,
                layout.directories.cgroup.as_deref(),
            ),
            zones: layout.zones,
            absent: layout.absent,
            copies: layout.copies,
            clues: layout.clues,
            overlaid_home: layout.overlaid_home,
            wait_before_sigterm: launch.timeout().map(Deadline::wait_before_sigterm),
            job,
        };
        let directories = Arc::new(layout.directories);
        let started = SystemTime::now();
        init.start(plan, Arc::clone(&directories));
        if let Some(trash) = directories.cache_slot.as_ref().and_then(Slot::trash) {
            tokio::task::spawn_blocking(move || trash.empty());
        }
        init.wait_for_start();

        if let Some(&failure) = init.results().failure.get() {
            let child = after_a_failure(init, failure, &exec, launch, sandbox)?;
            return Ok(child.with_unenforced(layout.unenforced));
        }

        layout.unenforced.extend(init.unenforced());
        if let Some((keeper, overlays)) = keeper.zip(overlays) {
            keeper.keep(overlays);
        }
        tracking.iter().for_each(Tracking::check_that_init_watches);
        let open_input = pipes.take_open_input(init.pid);
        let (stdin, output, pipes) = pipes.into_parts();
        let output = match &missed_files {
            Some(missed) => missed.listen_to(output),
            None => output,
        };
        let trace = trace_of(init.pid);
        let census = Census { init: init.pid, reaper: network.pid_namespace().map(|(_, id)| id) };
        let answerer = Answerer::new(layout.guarded, census, started);
        let account = Account::new(
            layout.snapshot,
            layout.remedies,
            Wording::of(launch.policy()),
            answerer,
            layout.notes,
            host.state.clone(),
        );
        let running = Arc::new(RunningSandbox {
            limits: Limits::new(
                launch.policy(),
                census,
                &in_memory,
                network.is_shared,
                directories.cgroup.clone(),
            ),
            init,
            network,
            census,
            tracking,
            account: Arc::new(Mutex::new(account)),
            missed_files,
        });
        tokio::spawn(requests::serve(
            Arc::downgrade(&running),
            Arc::clone(&running.init.questions),
        ));
        let tree = SandboxTree::new(running, pipes);
        let child = Child::new(tree, output, sandbox).with_stdin(stdin).with_trace(trace);
        let child = child.with_open_input(open_input);
        let child = child.with_unenforced(layout.unenforced).with_shell_file(layout.shell_file);
        Ok(match layout.secret_files {
            Some(files) => child.keeping(files),
            None => child,
        })
    }
}

/// A program that cannot be executed gives a child that fails as it would in a shell. Any other failure gives none.
fn after_a_failure(
    init: Init,
    failure: Failure,
    exec: &Exec,
    launch: &Launch,
    sandbox: Sandbox,
) -> Result<Child, StartFailure> {
    let child = match failure.at {
        FailedAt::Exec => exec.failed_child(&io_error(failure.errno), launch, sandbox),
        FailedAt::Interpreter => Some(exec.child_without_an_interpreter(launch, sandbox)),
        _ => None,
    };
    let actions = init.shared.plan.get().map_or(&[][..], |plan| &plan.actions);
    let child = child.ok_or_else(|| explain::failure(failure, actions, launch));
    init.reap();
    child
}

/// Init mounts the masks while it builds the sandbox, so this must come before its start.
fn serve(masks: Masks, socket: OwnedFd, init: &Init) -> io::Result<Arc<MissedFiles>> {
    let missed = Arc::default();
    tokio::spawn(MaskServer::new(masks, socket, init)?.serve(Arc::clone(&missed)));
    Ok(missed)
}

/// The terms for what this launch leaves running in a session. Only the policy's cap times that out.
pub(super) fn job_plan(launch: &Launch) -> JobPlan {
    let wait_before_sigterm = match launch.policy().timeout_for(Some(Timeout::Never)) {
        Timeout::After(timeout) => Some(Deadline::wait_before_sigterm(timeout)),
        Timeout::Never => None,
    };
    JobPlan { wait_before_sigterm }
}

fn command(
    launch: &Launch,
    exec: &Exec,
    isolation: Isolation,
    network: &RunNetwork,
    zones: &Zones,
    cgroup: Option<&Cgroup>,
) -> Command {
    let has_mounts = isolation == Isolation::Namespaces;
    let (has_host_network, reports) =
        (launch.policy().network().unrestricted, launch.policy().report_denials());
    let filter = |is_watched, has_a_proxy, broker| {
        let watched = match (is_watched, zones.has_served_masks) {
            (false, _) => Watched::Nothing,
            (true, true) => Watched::AllButReads,
            (true, false) => Watched::All,
        };
        filter::get(FilterOptions { isolation, has_host_network, watched, has_a_proxy, broker })
    };
    let (broker, has_a_proxy) =
        (network.brokered.as_ref().map(|it| it.landlock), network.proxy().is_some());
    // Without mounts, only a watched read can get the run's own `/etc/hosts`.
    let is_watched = reports || has_a_proxy && !has_mounts;
    Command {
        candidates: exec.candidates().into_iter().map(c_path).collect(),
        arguments: exec.arguments().to_vec().into(),
        variables: exec.variables().to_vec().into(),
        directory: c_path(launch.directory()),
        reopen_stdin: has_mounts && !launch.piped_stdin() && !launch.request().takes_input(),
        cgroup: cgroup.map(|it| c_path(it.list_of_processes())),
        has_terminal: launch.request().terminal().is_some(),
        confinement: (isolation != Isolation::Unconfined).then(|| Confinement {
            capabilities: identity::capabilities(isolation),
            filter: filter(false, false, None),
            watching_filter: (reports || has_a_proxy || broker.is_some())
                .then(|| filter(is_watched, has_a_proxy, broker)),
        }),
    }
}
