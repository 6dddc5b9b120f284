//! What a spawner is asked to start.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tollrun_changes::Recorder;
use tollrun_policy::{Credential, Policy};
use tollrun_request::{Request, Secret};
use tollrun_shell::ShellState;

#[expect(deprecated, reason = "a launch still carries it")]
use crate::Commons;
use crate::{HostApprover, SpawnError, credentials, variables};

/// What a [`Spawner`](crate::Spawner) is asked to start.
#[derive(Clone, Debug)]
#[must_use]
pub struct Launch {
    request: Arc<Request>,
    policy: Arc<Policy>,
    workspace: PathBuf,
    directory: PathBuf,
    checkout: Option<Checkout>,
    #[expect(deprecated, reason = "a launch still carries it")]
    commons: Option<Commons>,
    shell: Option<PathBuf>,
    shell_state: Option<Arc<ShellState>>,
    inherited: Inherited,
    has_host_variables: bool,
    piped_stdin: bool,
    timeout: Option<Duration>,
    hidden: Vec<PathBuf>,
    cancelled: Arc<AtomicBool>,
    tag: Option<String>,
    /// This is `None` until they have been read.
    credentials: Option<Vec<Secret>>,
    host_approver: Option<SharedApprover>,
    recorder: Option<Recorder>,
}

/// The wrapper keeps a launch usable inside `catch_unwind`. Nothing here changes the approver.
#[derive(Clone)]
struct SharedApprover(Arc<AssertUnwindSafe<Arc<dyn HostApprover>>>);

impl fmt::Debug for SharedApprover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("HostApprover")
    }
}

#[derive(Clone, Debug)]
struct Checkout {
    root: PathBuf,
    /// The workspace that it stands in for.
    origin: PathBuf,
}

#[derive(Clone, Default)]
struct Inherited(BTreeMap<OsString, OsString>);

/// The values are left out, because they are often credentials.
impl fmt::Debug for Inherited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.keys().fmt(f)
    }
}

impl Launch {
    /// Starts the request's command at the root of `workspace`, with its variables and its choice
    /// of split streams.
    ///
    /// The request's directory, input and timeout are the caller's to apply: see
    /// [`with_directory`](Self::with_directory), [`with_piped_stdin`](Self::with_piped_stdin) and
    /// [`with_timeout`](Self::with_timeout).
    pub fn new(
        request: impl Into<Arc<Request>>,
        policy: impl Into<Arc<Policy>>,
        workspace: impl AsRef<Path>,
    ) -> Self {
        let workspace = workspace.as_ref();
        let workspace = std::path::absolute(workspace).unwrap_or_else(|_| workspace.to_owned());
        Self {
            request: request.into(),
            policy: policy.into(),
            directory: workspace.clone(),
            workspace,
            checkout: None,
            commons: None,
            shell: None,
            shell_state: None,
            inherited: Inherited::default(),
            has_host_variables: true,
            piped_stdin: false,
            timeout: None,
            hidden: Vec::new(),
            cancelled: Arc::default(),
            tag: None,
            credentials: None,
            host_approver: None,
            recorder: None,
        }
    }

    /// Starts in this directory, absolute or relative to the workspace. It is not checked here.
    pub fn with_directory(self, directory: impl AsRef<Path>) -> Self {
        Self { directory: self.workspace.join(directory), ..self }
    }

    /// Says that the workspace lies in a checkout at `root`, and stands in for `origin`. The command
    /// must be able to read both, and the policy's relative restrictions hold in both.
    pub fn with_checkout(self, root: impl Into<PathBuf>, origin: impl Into<PathBuf>) -> Self {
        Self { checkout: Some(Checkout { root: root.into(), origin: origin.into() }), ..self }
    }

    /// Lets it share with the other launches that have these commons. Give them the same policy.
    #[deprecated(note = "spawn in an `Environment` instead")]
    #[expect(deprecated, reason = "it is deprecated too")]
    pub fn with_commons(self, commons: Option<Commons>) -> Self {
        Self { commons, ..self }
    }

    /// Runs shell text with this program, instead of `bash` or else `sh`. It must take `-c`.
    pub fn with_shell(self, shell: Option<PathBuf>) -> Self {
        Self { shell, ..self }
    }

    /// Gives the command the variables and functions of an earlier shell. For shell text, the child's
    /// [`Report`](crate::Report) then has the state in which this shell ended.
    ///
    /// The state's directory is the caller's to apply. The state came from a command, so a spawner
    /// must let it decide nothing about the sandbox. That is why [`variables`](Self::variables) leaves
    /// it out, and the spawner adds it last.
    pub fn with_shell_state(self, shell_state: Option<Arc<ShellState>>) -> Self {
        Self { shell_state, ..self }
    }

    /// Adds variables that the command gets as if it had inherited them from the host.
    pub fn with_inherited_variables(
        mut self,
        added: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Self {
        self.inherited.0.extend(added);
        self
    }

    /// Says whether the command inherits any of this process's variables. By default it does.
    pub fn with_host_variables(self, has_host_variables: bool) -> Self {
        Self { has_host_variables, ..self }
    }

    /// Gives the command a pipe as standard input, instead of end-of-file.
    pub fn with_piped_stdin(self, piped_stdin: bool) -> Self {
        Self { piped_stdin, ..self }
    }

    /// Has the command stopped after this long even if its host is stopped, starved or idle by
    /// then. [`Child::timed_out`](crate::Child::timed_out) says whether that happened.
    ///
    /// This is a second line of defence, which tollrun's own spawners have on Linux, on x86-64 and
    /// arm64. The caller
    /// still keeps a timer of its own, and calls [`Stopper::stop`](crate::Stopper::stop).
    pub fn with_timeout(self, timeout: Option<Duration>) -> Self {
        Self { timeout, ..self }
    }

    /// Adds paths that a sandbox must keep the command from reading and writing, whatever the
    /// policy says. They are the host's own, such as those of its stores.
    pub fn with_hidden(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.hidden.extend(paths.into_iter().map(|it| std::path::absolute(&it).unwrap_or(it)));
        self
    }

    /// Lets the spawner give up a long preparation, with an error, once `cancelled` is set.
    pub fn with_cancel_flag(self, cancelled: Arc<AtomicBool>) -> Self {
        Self { cancelled, ..self }
    }

    /// Marks the command's processes with text that no other run has, in the variable
    /// `TOLLRUN_TAG`, so that they can be found after the host has died.
    pub fn with_tag(self, tag: impl Into<String>) -> Self {
        Self { tag: Some(tag.into()), ..self }
    }

    /// Gives the values of the policy's credentials, so that they are not [read](Self::credentials) again.
    pub fn with_credentials(self, credentials: Vec<Secret>) -> Self {
        Self { credentials: Some(credentials), ..self }
    }

    /// Says who decides about unlisted hosts, if the policy says to ask. Without one, those are refused.
    pub fn with_host_approver(self, approver: impl HostApprover) -> Self {
        let approver = SharedApprover(Arc::new(AssertUnwindSafe(Arc::new(approver))));
        Self { host_approver: Some(approver), ..self }
    }

    /// Has the command's changes to files told to this recorder, if the spawner can see them. The caller finishes it.
    pub fn with_recorder(self, recorder: Option<Recorder>) -> Self {
        Self { recorder, ..self }
    }

    /// What is to be told of the command's changes. If a spawner leaves it alone, they count as untracked.
    pub fn recorder(&self) -> Option<&Recorder> {
        self.recorder.as_ref()
    }

    /// The values of the policy's credentials, each under its name. The command must never get them. Unless they
    /// were given, this reads the host's variables and files, and may block.
    ///
    /// # Errors
    /// One is not set, or its file cannot be read.
    pub fn credentials(&self) -> Result<Vec<Secret>, SpawnError> {
        let read_one = |it: &Credential| {
            credentials::read(it, self.host_variable(it.name().as_ref()), self.origin())
        };
        let read = || self.policy.credentials().map(read_one).collect();
        self.credentials.clone().map_or_else(read, Ok)
    }

    /// Who decides about unlisted hosts.
    pub fn host_approver(&self) -> Option<Arc<dyn HostApprover>> {
        self.host_approver.as_ref().map(|approver| Arc::clone(&approver.0.0))
    }

    /// A variable as the host has it. The request has no say in this.
    pub fn host_variable(&self, name: &OsStr) -> Option<OsString> {
        let of_this_process = || std::env::var_os(name).filter(|_| self.has_host_variables);
        self.inherited.0.get(name).cloned().or_else(of_this_process)
    }

    /// What the caller asked for.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// What to enforce.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The workspace's root.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// The root of the checkout that the workspace lies in, if it does.
    pub fn checkout(&self) -> Option<&Path> {
        self.checkout.as_ref().map(|checkout| checkout.root.as_path())
    }

    /// The user's own workspace: this one, or the one that a checkout stands in for.
    pub fn origin(&self) -> &Path {
        self.checkout.as_ref().map_or(&self.workspace, |checkout| &checkout.origin)
    }

    /// Where the command starts.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// What it may share. A command with secrets shares nothing.
    #[deprecated(note = "implement `Spawner::prepare` instead")]
    #[expect(deprecated, reason = "it is deprecated too")]
    pub fn commons(&self) -> Option<&Commons> {
        self.commons.as_ref().filter(|_| self.request.secrets().next().is_none())
    }

    /// How long the command may run, if that is to be enforced beside it.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// The host's own paths, which the command must not reach. They are absolute.
    pub fn hidden(&self) -> impl Iterator<Item = &Path> {
        self.hidden.iter().map(PathBuf::as_path)
    }

    /// Whether the caller no longer wants the command to start.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    /// What marks its processes.
    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    /// The shell, if one was chosen.
    pub fn shell(&self) -> Option<&Path> {
        self.shell.as_deref()
    }

    /// The state of an earlier shell, if the command is to start from one.
    pub fn shell_state(&self) -> Option<&ShellState> {
        self.shell_state.as_deref()
    }

    /// Whether the child must have an [`Input`](crate::Input). If its request takes input, it must have an
    /// [`OpenInput`](crate::OpenInput) instead.
    pub fn piped_stdin(&self) -> bool {
        self.piped_stdin && !self.request.takes_input()
    }

    /// All of the command's variables: those of the host that are on the built-in list, values
    /// that keep tools from waiting for a person, what the policy inherits, the request's own, and
    /// its secrets. Each of these overrides those before it. A secret that goes in a file is the
    /// spawner's to add, and so is a credential's placeholder.
    pub fn variables(&self) -> BTreeMap<OsString, OsString> {
        let hosts =
            variables::inherited_variables(&self.policy).filter(|_| self.has_host_variables);
        let inherited = hosts.chain(self.inherited.0.clone());
        let mut all = variables::build(&self.request, &self.directory, inherited);
        for credential in self.policy.credentials() {
            all.remove(OsStr::new(credential.name()));
        }
        all.extend(self.tag().map(|tag| (variables::TAG.into(), tag.into())));
        all
    }

    /// The earlier name of [`variables`](Self::variables).
    #[deprecated(note = "renamed to `variables`")]
    pub fn environment(&self) -> BTreeMap<OsString, OsString> {
        self.variables()
    }
}
