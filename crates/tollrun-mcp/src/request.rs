//! Turns the arguments of `run_shell_command` into a request and its options.

use std::ffi::OsString;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tollrun::completion::Reason;
use tollrun::{
    PluginError, Policy, Request, Runner, Secret, SessionName, StartOptions, TerminalSize, Timeout,
};

use crate::arguments::Arguments;
use crate::granted::Granted;
use crate::reply::CallError;

pub(crate) const TAIL_CHARACTERS: usize = 1000;

type LoadPolicy = dyn Fn() -> Result<Policy, PluginError> + Send + Sync;

/// What the tools' owner gives every command. No argument can change it.
#[derive(Clone, Default)]
pub(crate) struct CallDefaults {
    pub(crate) session: Option<SessionName>,
    pub(crate) variables: Vec<(OsString, OsString)>,
    pub(crate) secrets: Vec<Secret>,
    pub(crate) load_policy: Option<Arc<LoadPolicy>>,
    pub(crate) granted: Granted,
}

impl CallDefaults {
    pub(crate) fn session(&self, arguments: &Arguments) -> Result<Option<SessionName>, CallError> {
        let named = arguments.text("session").map(SessionName::new).transpose();
        Ok(named.map_err(|error| format!("`session`: {error}"))?.or_else(|| self.session.clone()))
    }

    pub(crate) fn request(
        &self,
        arguments: &Arguments,
        is_in_a_session: bool,
    ) -> Result<Request, CallError> {
        let text = arguments.text("command").unwrap_or_default();
        let mut request = Request::shell(text)
            .with_cwd(arguments.text("cwd").unwrap_or_default())
            .with_tail(TAIL_CHARACTERS);
        let timeout = match arguments.seconds("timeout_seconds") {
            Some(Duration::ZERO) => Some(Timeout::Never),
            None => (is_in_a_session && arguments.flag("background")).then_some(Timeout::Never),
            Some(seconds) => Some(seconds.into()),
        };
        request = timeout.into_iter().fold(request, Request::with_timeout);
        if arguments.flag("tty") {
            request = request.with_terminal(TerminalSize::default());
        }
        if arguments.text("id").is_some() {
            request = request.with_id(arguments.id()?);
        }
        let mut words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let gets_secrets = !is_in_a_session
            || arguments.flag("secrets")
            || words.any(|word| self.secrets.iter().any(|secret| word == secret.name()));
        // A secret that is withheld is still taken out of the output.
        let secrets =
            self.secrets.iter().cloned().map(|it| if gets_secrets { it } else { it.withheld() });
        Ok(secrets.fold(request, Request::with_secret))
    }

    pub(crate) async fn options(&self, runner: &Runner, options: StartOptions) -> StartOptions {
        let options = options.with_inherited_variables(self.variables.iter().cloned());
        let loaded = match (self.load_policy.clone(), runner.policy()) {
            (Some(load), _) => {
                spawn_blocking(move || load()).await.map_err(PluginError::from).flatten()
            }
            (None, Some(fixed)) => Ok(fixed.clone()),
            (None, None) => return options,
        };
        match loaded.map(|policy| policy.with_grants(self.granted.all())) {
            Ok(policy) if runner.policy() == Some(&policy) => options,
            Ok(policy) => options.with_policy(policy).with_shared_environment(true),
            Err(error) => {
                let cause = Reason::from_error(&*error);
                let reason =
                    format!("the policy no longer loads; ask the user to mend it: {cause}");
                options.with_denial(reason.into())
            }
        }
    }
}

/// The variables' values are left out, because they are often credentials.
impl fmt::Debug for CallDefaults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallDefaults").field("session", &self.session).finish_non_exhaustive()
    }
}
