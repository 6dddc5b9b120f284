//! Chooses a tier, and starts a command in it with all that it is to find around it.
//!
//! The runs of one environment share a user namespace, a `/tmp` and a loopback, which are made once.
//! In the landlock tier they share only the knowledge of which sockets are theirs.
//! They also share its forwarded ports, which are open while it has a run. See [`SharedNamespaces`].
//! A run that soon follows another takes over the overlays on its caches.
//! The runs of a session also share a PID namespace, or in the landlock tier a `TMPDIR`.
//!
//! The rest is renewed for each run. The [`Layout`] of mounts and rules is, because
//! protection follows the workspace: after `git init` in one run, the next must find the hooks
//! protected. The proxy's listener in [`RunNetwork`] is, so that each denial goes to the run that
//! earned it.

use std::sync::Arc;

use async_trait::async_trait;
use nix::errno::Errno;
use tollrun_completion::{Reason, Sandbox};
use tollrun_init::Isolation;
use tollrun_policy::{Policy, Tier};
use tollrun_request::Secret;
use tollrun_spawn::unix::proc_is_ours;
use tollrun_spawn::{
    Child, Environment, EnvironmentOptions, Launch, ProcessGroupSpawner, SpawnError, Spawner,
};

use super::failure::StartFailure;
use super::host::{CacheMethod, Host, LandlockVersion};
use super::layout::temporary::SessionDirectory;
use super::layout::{FromEarlierRuns, Layout};
use super::missing_tier::{self, MissingTier};
use super::network::{RunNetwork, SharedNamespaces};
use super::no_broker::NoBroker;
use super::run::{self, StartingRun};
use crate::diagnosis::no_sandbox;

/// How often a start is tried again because another run has merged away a layer of its caches. Among twenty
/// runs that start at once, that happens to about one retry in four.
const MOST_LOST_LAYERS: u32 = 16;

/// One tier of the sandbox, under each of its three names.
#[derive(Clone, Copy)]
pub(super) struct SandboxTier {
    pub(super) in_a_policy: Tier,
    pub(super) in_a_completion: Sandbox,
    pub(super) isolation: Isolation,
}

/// The tiers, from the strongest. [`Tier::Auto`] takes the first that this host has.
pub(super) const TIERS: [SandboxTier; 2] = [
    SandboxTier {
        in_a_policy: Tier::Full,
        in_a_completion: Sandbox::Full,
        isolation: Isolation::Namespaces,
    },
    SandboxTier {
        in_a_policy: Tier::Landlock,
        in_a_completion: Sandbox::Landlock,
        isolation: Isolation::LandlockOnly,
    },
];

/// In a session, even a command that nothing confines gets an init. Only that can adopt its daemons,
/// tell how they ended, and kill them when the host dies.
const UNCONFINED: SandboxTier = SandboxTier {
    in_a_policy: Tier::None,
    in_a_completion: Sandbox::None,
    isolation: Isolation::Unconfined,
};

#[derive(Clone)]
pub(super) struct SandboxEnvironment {
    host: Arc<Host>,
    /// This is `None` if the environment has only one run.
    shared: Option<Arc<SharedNamespaces>>,
    /// This is set if the environment is a session's.
    session: Option<Arc<SessionDirectory>>,
}

impl SandboxEnvironment {
    /// The environment of a launch that was given to the spawner itself. It has no other runs, unless
    /// the launch has `Commons`, as it does behind a wrapper that prepares no environment.
    pub(super) fn for_one(host: &Arc<Host>, launch: &Launch) -> Self {
        #[expect(deprecated, reason = "launches that have commons must go on sharing")]
        let shared = launch.commons().and_then(tollrun_spawn::Commons::state);
        Self { host: Arc::clone(host), shared, session: None }
    }

    pub(super) async fn prepare(
        host: &Arc<Host>,
        options: EnvironmentOptions,
    ) -> Result<Self, SpawnError> {
        let shared = Arc::new(SharedNamespaces::new(options.is_session()));
        let session = options.is_session().then(Arc::default);
        let environment = Self { host: Arc::clone(host), shared: Some(shared.clone()), session };
        on_a_blocking_thread(move || {
            let policy = options.policy();
            if tiers_for(policy)?.iter().any(|tier| tier.isolation == Isolation::Namespaces)
                && proc_is_ours()
                // A host without namespaces is no error yet. Each run then takes the next tier, or
                // says why there is none.
                && let Err(StartFailure::Final(error)) = shared.prepare(policy.network())
            {
                return Err(error);
            }
            Ok(environment)
        })
        .await
    }

    /// Starts the command in the strongest tier that the policy allows and the host has.
    fn start(&self, launch: &Launch) -> Result<Child, SpawnError> {
        let mut missing = Vec::new();
        for tier in tiers_for(launch.policy())? {
            match self.start_in(tier, launch)? {
                Ok(child) => return Ok(child),
                Err(why) => missing.push(format!("the {} tier {why}", tier.in_a_policy)),
            }
        }
        Err(no_sandbox(&missing.join(", and ")))
    }

    /// Starts the command in this tier, with the best way to give it package caches that works.
    pub(super) fn start_in(
        &self,
        tier: SandboxTier,
        launch: &Launch,
    ) -> Result<Result<Child, MissingTier>, SpawnError> {
        let mut method = match tier.isolation {
            Isolation::Namespaces => *self.host.cache_method(),
            Isolation::LandlockOnly | Isolation::Unconfined => CacheMethod::Variables,
        };
        let (mut retries, mut may_keep_overlays) = (0..MOST_LOST_LAYERS, true);
        loop {
            match self.start_once(tier, method, may_keep_overlays, launch) {
                Ok(child) => return Ok(Ok(child)),
                Err(StartFailure::MissingTier(why)) => return Ok(Err(why)),
                Err(StartFailure::Final(error)) => return Err(error),
                Err(StartFailure::Broker(errno)) => {
                    self.host.no_broker.get_or_init(|| NoBroker::Refused(errno));
                }
                Err(StartFailure::Masks(errno)) => {
                    self.host.no_fuse.get_or_init(|| errno);
                }
                Err(StartFailure::KeptOverlay) => may_keep_overlays = false,
                // Another run may have merged one of the layers away meanwhile.
                Err(StartFailure::Overlay(Errno::ENOENT)) if retries.next().is_some() => {}
                Err(StartFailure::Overlay(errno)) => {
                    method = method.next_best();
                    if errno != Errno::ENOENT && missing_tier::LASTING.contains(&errno) {
                        *self.host.cache_method() = method;
                    }
                }
            }
        }
    }

    /// One try at starting the command. It blocks while it examines files, and until the command runs.
    fn start_once(
        &self,
        tier: SandboxTier,
        method: CacheMethod,
        may_keep_overlays: bool,
        launch: &Launch,
    ) -> Result<Child, StartFailure> {
        let (host, isolation) = (&*self.host, tier.isolation);
        if isolation == Isolation::LandlockOnly && host.landlock == LandlockVersion::NONE {
            return Err(StartFailure::MissingTier(MissingTier::no_landlock()));
        }
        if !proc_is_ours() {
            let missing = Errno::ENOENT.into();
            return Err(StartFailure::of_the_system("find itself in /proc", missing));
        }
        // Another run could read a secret from a shared `/tmp`, or be sent one over the loopback.
        let is_harmless = |secret: &Secret| secret.is_withheld() && self.session.is_some();
        let may_share = launch.request().secrets().all(is_harmless);
        let shared = self.shared.as_ref().filter(|_| may_share);
        let session = self.session.as_deref().filter(|_| may_share);

        let network = RunNetwork::open(host, launch, isolation, shared)?;
        let keeper = network.overlay_keeper().filter(|_| may_keep_overlays);
        let overlays = keeper.as_ref().and_then(|keeper| keeper.take());
        // Init comes before the layout, so that it makes its namespaces while the files are examined.
        let run = StartingRun::spawn_init(host, launch, isolation, network, overlays.as_ref())?;
        let earlier = FromEarlierRuns { session, overlays };
        let layout =
            Layout::new(host, launch, isolation, method, run.network(), earlier, run.terminal())?;
        let job = session.map(|_| run::job_plan(launch));
        run.start_command(host, launch, layout, tier.in_a_completion, job, keeper.as_ref())
    }
}

#[async_trait]
impl Environment for SandboxEnvironment {
    async fn spawn(&self, launch: Launch) -> Result<Child, SpawnError> {
        if launch.policy().tier() == Tier::None && !(self.session.is_some() && proc_is_ours()) {
            return ProcessGroupSpawner::new().spawn(launch).await;
        }
        let environment = self.clone();
        on_a_blocking_thread(move || environment.start(&launch)).await
    }
}

fn tiers_for(policy: &Policy) -> Result<Vec<SandboxTier>, SpawnError> {
    let wanted = policy.tier();
    let tiers = TIERS.into_iter().filter(|tier| wanted == Tier::Auto || wanted == tier.in_a_policy);
    match tiers.collect::<Vec<SandboxTier>>() {
        tiers if !tiers.is_empty() => Ok(tiers),
        _ if wanted == Tier::None => Ok(vec![UNCONFINED]),
        _ => Err(SpawnError::refused(format!("this sandbox has no tier `{wanted}`; upgrade it"))),
    }
}

/// If this future is dropped, so is the child that `work` makes, and that kills it.
pub(super) async fn on_a_blocking_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, SpawnError> + Send + 'static,
) -> Result<T, SpawnError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| {
        let reason = Reason::from(format!("the sandbox could not be started: {error}"));
        SpawnError::Failed(reason.with_source(error))
    })?
}
