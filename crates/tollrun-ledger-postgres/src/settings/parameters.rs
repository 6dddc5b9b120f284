//! Gathers connection parameters as libpq does: from the URL, the service file and `PG*` variables.
//!
//! The first of those to set a parameter wins. No message quotes a value or an unknown name, because
//! a mistyped password can end up anywhere.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

/// Every parameter that is known, with its variable if it has one.
const KNOWN: &[(&str, &str)] = &[
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("client_encoding", ""),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("fallback_application_name", ""),
    ("gssdelegation", ""),
    ("gssencmode", "PGGSSENCMODE"),
    ("gsslib", ""),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("keepalives", ""),
    ("keepalives_count", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_retries", ""),
    ("krbsrvname", ""),
    ("lease", ""),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("pool", ""),
    ("port", "PGPORT"),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("service", "PGSERVICE"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslcompression", ""),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslpassword", ""),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("tcp_user_timeout", ""),
    ("user", "PGUSER"),
];

/// Why a URL, or the variables and files that complete it, cannot be used. The message quotes none
/// of them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the ledger's {0}")]
pub struct InvalidUrl(String);

pub(crate) type Variables = BTreeMap<OsString, OsString>;

#[derive(Default)]
pub(super) struct Parameters {
    values: BTreeMap<&'static str, OsString>,
    home: Option<PathBuf>,
    /// The service files, which can hold passwords.
    pub(super) service_files: Vec<PathBuf>,
}

impl InvalidUrl {
    /// Names a known parameter, and the variable that may have set it.
    pub(super) fn about(name: &str, complaint: &str) -> Self {
        match KNOWN.iter().find(|(known, variable)| *known == name && !variable.is_empty()) {
            Some((_, variable)) => Self(format!("{name} (or {variable}) {complaint}")),
            None => Self(format!("{name} {complaint}")),
        }
    }
}

impl Parameters {
    pub(super) fn gather(url: &str, variables: &Variables) -> Result<Self, InvalidUrl> {
        let variable = |name: &str| variables.get(OsStr::new(name)).filter(|it| !it.is_empty());
        let mut gathered = Self { home: variable("HOME").map(PathBuf::from), ..Self::default() };
        gathered.read_url(url.trim()).ok_or_else(|| {
            let complaint = "cannot be read; write postgres://user:password@host:port/database, with \
                any @ : / ? in the password percent-encoded, and check its parameters";
            InvalidUrl::about("URL", complaint)
        })?;

        let user_file = variable("PGSERVICEFILE").map(PathBuf::from);
        let user_file = user_file.or_else(|| gathered.in_home(".pg_service.conf"));
        let system_file = variable("PGSYSCONFDIR").map(|it| Path::new(it).join("pg_service.conf"));
        gathered.service_files = user_file.into_iter().chain(system_file).collect();
        if let Some(service) = gathered.values.get("service").or(variable("PGSERVICE")).cloned() {
            gathered.read_service(&service.to_string_lossy())?;
        }

        for (name, value) in KNOWN.iter().filter_map(|(name, it)| Some((name, variable(it)?))) {
            gathered.values.entry(name).or_insert_with(|| value.clone());
        }
        if variable("PGREQUIRESSL").is_some_and(|it| it.as_encoded_bytes().starts_with(b"1")) {
            gathered.values.entry("sslmode").or_insert_with(|| "require".into());
        }
        Ok(gathered)
    }

    /// An empty value counts as none. It has still kept a variable from setting the parameter, so
    /// the default applies.
    pub(super) fn get(&self, name: &str) -> Option<&OsStr> {
        self.values.get(name).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub(super) fn text(&self, name: &str) -> Result<Option<&str>, InvalidUrl> {
        let not_text = || InvalidUrl::about(name, "is not UTF-8; check its percent-encoding");
        self.get(name).map(|value| value.to_str().ok_or_else(not_text)).transpose()
    }

    /// The file that a parameter names, or else libpq's default for it.
    pub(super) fn file(&self, name: &str, default: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).or_else(|| self.in_home(default))
    }

    fn in_home(&self, path: &str) -> Option<PathBuf> {
        self.home.as_ref().map(|home| home.join(path))
    }

    /// Returns `None` if the URL cannot be read. It is parsed by hand, because a general URL parser
    /// would refuse a list of hosts.
    fn read_url(&mut self, url: &str) -> Option<()> {
        let rest = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://"))?;
        // A password may hold a `?` or a `/` that is not encoded. But if both come before the first
        // `@`, they start the path and the query, and that `@` is part of a parameter.
        let login = rest.split_once('@').filter(|(it, _)| !(it.contains('/') && it.contains('?')));
        let (login, rest) = login.unwrap_or(("", rest));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (servers, dbname) = rest.split_once('/').unwrap_or((rest, ""));
        let servers = servers.split(',').map(host_and_port);
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.collect::<Option<_>>()?;
        let (hosts, ports) = (hosts.join(","), ports.join(","));
        let values = [user, password, &hosts, &ports, dbname];
        let fields = ["user", "password", "host", "port", "dbname"].into_iter().zip(values);

        for (name, value) in fields.filter(|(_, value)| !value.is_empty()) {
            self.values.insert(name, decode(value));
        }
        let mut given: BTreeMap<&'static str, OsString> = BTreeMap::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = match pair.split_once('=')? {
                ("ssl", "true") | ("requiressl", "1") => ("sslmode", "require"),
                pair => pair,
            };
            let (name, mut value) = (known(&decode(name).to_string_lossy())?, decode(value));
            // A repeated host or port makes a list of servers to try.
            if let ("host" | "hostaddr" | "port", Some(earlier)) = (name, given.remove(name)) {
                value = [earlier, value].join(OsStr::new(","));
            }
            given.insert(name, value);
        }
        self.values.extend(given);
        Some(())
    }

    fn read_service(&mut self, service: &str) -> Result<(), InvalidUrl> {
        let heading = format!("[{service}]");
        for text in self.service_files.iter().filter_map(|path| fs::read_to_string(path).ok()) {
            let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
            let mut lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
            if !lines.any(|line| line.starts_with(&heading)) {
                continue;
            }
            for line in lines.take_while(|line| !line.starts_with('[')) {
                let pair = line.split_once('=').and_then(|(name, it)| Some((known(name)?, it)));
                let complaint = "has a line that is no known name=value; mend the service file";
                let (name, value) = pair.ok_or_else(|| InvalidUrl::about("service", complaint))?;
                self.values.entry(name).or_insert_with(|| value.into());
            }
            return Ok(());
        }
        let complaint = "is not defined; add it to ~/.pg_service.conf, or set PGSERVICEFILE";
        Err(InvalidUrl::about("service", complaint))
    }
}

fn decode(text: &str) -> OsString {
    OsString::from_vec(percent_decode_str(text).collect())
}

fn known(name: &str) -> Option<&'static str> {
    KNOWN.iter().map(|(known, _)| *known).find(|known| *known == name)
}

fn host_and_port(server: &str) -> Option<(&str, &str)> {
    let Some(bracketed) = server.strip_prefix('[') else {
        return Some(server.split_once(':').unwrap_or((server, "")));
    };
    let (host, rest) = bracketed.split_once(']')?;
    Some((host, if rest.is_empty() { rest } else { rest.strip_prefix(':')? }))
}
