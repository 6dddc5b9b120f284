//! Checks a request's secrets, and prepares them for scrubbing.

use tollrun_completion::{Reason, RunId};
use tollrun_request::{Request, Secret};
use tollrun_scrub::Secrets;

/// A request with bad secrets is denied, but its good ones are still scrubbed from the completion. At
/// most so many are looked at for that.
const MOST_SALVAGED: usize = 256;

pub(super) struct CheckedSecrets {
    pub(super) secrets: Secrets,
    /// The request's id, unless that gives a secret away. An id cannot be scrubbed, since the ledger
    /// finds the run by it.
    pub(super) id: Option<RunId>,
    /// Why the run must be denied.
    pub(super) refusal: Option<Reason>,
}

pub(super) fn check(request: &Request) -> CheckedSecrets {
    let (secrets, mut refusal) = match compile(request.secrets()) {
        Ok(secrets) => (secrets, None),
        Err(refusal) => {
            let good = request.secrets().take(MOST_SALVAGED).filter(|it| compile([*it]).is_ok());
            (compile(good).unwrap_or_default(), Some(refusal))
        }
    };
    let mut id = request.id().cloned();
    if let Some(telling) = id.take_if(|id| secrets.scrub(id.as_str()) != id.as_str()) {
        let scrubbed = secrets.scrub(telling.as_str());
        refusal = Some(format!("the id {scrubbed:?} holds a secret; choose another").into());
    }
    let secrets = if request.terminal().is_some() { secrets.on_a_terminal() } else { secrets };
    CheckedSecrets { secrets, id, refusal }
}

/// The request's secrets, which have passed [`check`], and the values of its policy's credentials.
pub(super) fn with_credentials(
    request: &Request,
    credentials: &[Secret],
) -> Result<Secrets, Reason> {
    let all = request.secrets().chain(credentials).filter_map(|it| Some((it.name(), it.expose()?)));
    let secrets = Secrets::new(all).map_err(|invalid| invalid.to_string())?;
    Ok(if request.terminal().is_some() { secrets.on_a_terminal() } else { secrets })
}

fn compile<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Result<Secrets, Reason> {
    let values: Vec<(&str, &[u8])> = secrets.into_iter().map(checked).collect::<Result<_, _>>()?;
    Secrets::new(values).map_err(|invalid| invalid.to_string().into())
}

fn checked(secret: &Secret) -> Result<(&str, &[u8]), String> {
    let name = secret.name();
    let (start, rest) = name.split_at(
        name.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(name.len()),
    );
    // `NAME=value` and `$NAME` are easy slips, so what may be a value is not shown.
    let is_random = |word: &str| word.len() >= 16 && word.contains(|it: char| it.is_ascii_digit());
    let start = if start.split('_').any(is_random) { &start[..4] } else { start };
    if start.is_empty() || !rest.is_empty() {
        return Err(format!(
            "the secret {start}… has no variable's name; give only letters, digits and _"
        ));
    }
    match secret.expose() {
        None if start != name => {
            Err(format!("the secret {start}… is not set; give a variable's name, not its value"))
        }
        None => Err(format!("the secret {name} is not set; export it, or give it a value")),
        Some(value) if value.contains(&0) && !secret.is_file() && !secret.is_withheld() => {
            Err(format!("the secret {name} holds a NUL byte, which no variable can; encode it"))
        }
        Some(value) => Ok((name, value)),
    }
}
