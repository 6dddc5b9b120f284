//! A run's credentials, ready for its proxy.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, io};

use tollrun_egress::{Authority, Domain, Roots, Token};
use tollrun_request::Secret;
use tollrun_spawn::{Launch, SpawnError};

use crate::linux::host::Host;
use crate::linux::locking::lock;
use crate::linux::state::placeholder_key;

pub(crate) struct Credentials {
    /// Each has the hosts that it may go to.
    pub(crate) tokens: Vec<(Token, Vec<Domain>)>,
    /// These are in the same order.
    pub(crate) values: Vec<Secret>,
    pub(crate) authority: Arc<Authority>,
    /// What the host trusts. A request's variables have no say in that.
    pub(crate) roots: Roots,
}

impl Credentials {
    /// It gives `None` if the policy has none.
    pub(super) fn of(host: &Host, launch: &Launch) -> Result<Option<Self>, SpawnError> {
        if launch.policy().credentials().next().is_none() {
            return Ok(None);
        }
        let key =
            placeholder_key::read_or_make(&host.make_state()?).map_err(|it| host.bad_state(it))?;
        let (given, mut tokens, mut values) = (launch.credentials()?, Vec::new(), Vec::new());
        for credential in launch.policy().credentials() {
            let name = credential.name();
            let value = given.iter().find(|it| it.name() == name);
            let value = value.ok_or_else(|| {
                SpawnError::refused(format!("the credential {name} has no value"))
            })?;
            let token = Token::new(name, value.expose().unwrap_or_default(), &key);
            tokens.push((
                token.map_err(|it| SpawnError::refused(it.to_string()))?,
                credential.hosts().to_vec(),
            ));
            values.push(value.clone());
        }
        let authority = authority_of(host).map_err(SpawnError::cannot_start)?;
        Ok(Some(Self { tokens, values, authority, roots: roots_of_the_host(launch) }))
    }
}

fn authority_of(host: &Host) -> io::Result<Arc<Authority>> {
    let mut kept = lock(&host.authority);
    let authority = kept.take().map_or_else(|| Authority::new().map(Arc::new), Ok)?;
    Ok(Arc::clone(kept.insert(authority)))
}

fn roots_of_the_host(launch: &Launch) -> Roots {
    let variable = |name| launch.host_variable(OsStr::new(name)).filter(|value| !value.is_empty());
    let (file, directories) = (variable("SSL_CERT_FILE"), variable("SSL_CERT_DIR"));
    let directories: Vec<PathBuf> = directories.iter().flat_map(env::split_paths).collect();
    Roots::of_the_system(file.as_deref().map(Path::new), directories.iter().map(PathBuf::as_path))
}
