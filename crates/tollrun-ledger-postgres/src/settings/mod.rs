//! Checks the connection parameters, and turns them into what the driver needs.

mod parameters;
mod passfile;
mod tls;
mod verifier;

use std::ffi::OsStr;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, PathBuf};
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::connector::{Connector, Server};
pub use parameters::InvalidUrl;
use parameters::Parameters;
pub(crate) use parameters::Variables;
use tls::{Mode, Reach};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Where the Linux distributions' builds of libpq look when no host is given.
const SOCKET_DIRECTORY: &str = "/var/run/postgresql";

/// Parameters that ask for a protection which the driver lacks. Each comes with the values that ask
/// for nothing and so are accepted, and with the remedy for any other value.
const UNSUPPORTED: [(&str, &[&str], &str); 5] = [
    ("gssencmode", &["disable", "prefer"], "use sslmode=verify-full"),
    ("require_auth", &[], "use channel_binding=require, which insists on SCRAM"),
    ("requirepeer", &[], "keep the socket in a directory that only the server can write"),
    ("sslcertmode", &["disable", "allow"], "have the server ask for the certificate"),
    ("sslcrldir", &[], "join the lists in one file, and give that as sslcrl"),
];

/// Parameters that the driver reads itself. Where two set the same thing, the later one wins.
const PASSED_ON: [&str; 16] = [
    "fallback_application_name",
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
    "load_balance_hosts",
    "options",
    "sslnegotiation",
    "target_session_attrs",
    "tcp_user_timeout",
    "user",
];

pub(crate) struct Settings {
    /// What all servers have in common.
    pub(crate) shared: Config,
    pub(crate) connector: Connector,
    /// Why the password file was ignored, to be told if a connection fails.
    pub(crate) warning: Option<&'static str>,
    /// The files that hold credentials, or would.
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) lease: Duration,
    pub(crate) pool: usize,
}

struct Address<'a> {
    host: &'a OsStr,
    ip: Option<IpAddr>,
    port: u16,
}

pub(crate) fn read(url: &str, variables: &Variables) -> Result<Settings, InvalidUrl> {
    let parameters = Parameters::gather(url, variables)?;
    for (name, harmless, remedy) in UNSUPPORTED {
        if parameters.text(name)?.is_some_and(|value| !harmless.contains(&value)) {
            let complaint = format!("asks for what is not supported; unset it, and {remedy}");
            return Err(InvalidUrl::about(name, &complaint));
        }
    }
    let (shared, addresses) = (shared_config(&parameters)?, addresses(&parameters)?);
    let is_local = addresses.iter().all(Address::is_local);
    let mode =
        Mode::choose(&parameters, if is_local { Reach::ThisMachine } else { Reach::Network })?;
    let mode = if addresses.iter().all(Address::is_socket) { Mode::Disable } else { mode };
    // A server on this machine rarely wants TLS. So unless TLS was asked for, certificate files that
    // cannot be used are no error: they are probably meant for another server.
    let (mode, tls) = match tls::configure(&parameters, mode) {
        Err(_) if mode == Mode::Allow && parameters.get("sslmode").is_none() => {
            (Mode::Disable, tls::configure(&parameters, Mode::Disable)?)
        }
        configured => (mode, configured?),
    };

    let (password, file) = (parameters.get("password"), parameters.file("passfile", ".pgpass"));
    let passwords = file.as_deref().filter(|_| password.is_none()).map(passfile::read).transpose();
    let warning = passwords.as_ref().err().copied();
    let passwords = passwords.ok().flatten().unwrap_or_default();
    let server = |address: &Address<'_>| {
        let mut server = address.server(shared.clone(), mode);
        let password = password.map(|given| given.as_bytes().to_vec());
        if let Some(password) = password.or_else(|| address.password(&shared, &passwords)) {
            server.config.password(password);
        }
        server
    };
    let tls = MakeRustlsConnect::new(tls);
    let connector = Connector { servers: addresses.iter().map(server).collect(), tls };

    let lease = number(&parameters, "lease", 2..=3600, "seconds")?.unwrap_or(30);
    let pool = number(&parameters, "pool", 1..=1000, "connections")?.unwrap_or(4);
    let paths = file.into_iter().chain(tls::key_file(&parameters)).chain(parameters.service_files);
    // A runner hides these paths from commands. `/dev/null` is a usual way to name no file, and
    // must not be hidden.
    let paths = paths.filter(|path| path.is_file() || !path.exists());
    let paths = paths.filter_map(|it| path::absolute(it).ok()).collect();
    let (lease, pool) = (Duration::from_secs(lease.into()), pool.into());
    Ok(Settings { shared, connector, warning, paths, lease, pool })
}

fn number(
    parameters: &Parameters,
    name: &str,
    range: RangeInclusive<u16>,
    unit: &str,
) -> Result<Option<u16>, InvalidUrl> {
    let Some(text) = parameters.text(name)? else { return Ok(None) };
    let number = text.trim_end_matches('s').parse().ok().filter(|it| range.contains(it));
    let complaint = format!("is bad; give {} to {} {unit}", range.start(), range.end());
    number.map(Some).ok_or_else(|| InvalidUrl::about(name, &complaint))
}

/// The settings that all servers have in common. The driver takes parameters by name only as
/// `name='value'` text. That text is parsed again after each parameter, so that an error can name
/// the one at fault.
fn shared_config(parameters: &Parameters) -> Result<Config, InvalidUrl> {
    let (mut text, mut config) = (String::new(), Config::new());
    for name in PASSED_ON {
        let (key, value) = match (name, parameters.text(name)?) {
            (_, None) => continue,
            ("fallback_application_name", Some(value)) => ("application_name", value),
            ("keepalives_count", Some(value)) => ("keepalives_retries", value),
            ("target_session_attrs", Some("primary")) => (name, "read-write"),
            (_, Some(value)) => (name, value),
        };
        text.extend([key, "='", &value.replace('\\', r"\\").replace('\'', r"\'"), "' "]);
        let complaint = "has a value that is bad or not supported; change or unset it";
        config = text.parse().map_err(|_| InvalidUrl::about(name, complaint))?;
    }
    config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT));
    Ok(config)
}

fn addresses(parameters: &Parameters) -> Result<Vec<Address<'_>>, InvalidUrl> {
    let list = |name| -> Vec<&OsStr> {
        let items = parameters.get(name).map(|it| it.as_bytes().split(|&byte| byte == b','));
        items.into_iter().flatten().map(OsStr::from_bytes).collect()
    };
    let (hosts, ips, ports) = (list("host"), list("hostaddr"), list("port"));
    let count = hosts.len().max(ips.len()).max(1);
    let bad_ip = || InvalidUrl::about("hostaddr", "is bad; give an IP address for each host");
    let bad_port = || InvalidUrl::about("port", "is bad; give one number, or one for each host");
    if !hosts.is_empty() && !ips.is_empty() && hosts.len() != ips.len() {
        return Err(bad_ip());
    } else if ports.len() > 1 && ports.len() != count {
        return Err(bad_port());
    }
    let address = |index: usize| {
        let [host, ip, port] =
            [hosts.get(index), ips.get(index), ports.get(index).or(ports.first())]
                .map(|item| item.copied().filter(|it| !it.is_empty()));
        let port = port.map_or(Ok(5432), |it| it.to_string_lossy().parse());
        Ok(Address {
            host: host.or(ip).unwrap_or(OsStr::new(SOCKET_DIRECTORY)),
            ip: ip.map(|it| it.to_string_lossy().parse()).transpose().map_err(|_| bad_ip())?,
            port: port.map_err(|_| bad_port())?,
        })
    };
    (0..count).map(address).collect()
}

impl Address<'_> {
    fn is_socket(&self) -> bool {
        self.ip.is_none() && self.host.as_bytes().starts_with(b"/")
    }

    fn is_local(&self) -> bool {
        let name = self.host.to_string_lossy();
        let is_loopback = name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        self.is_socket() || self.ip.is_none() && is_loopback
    }

    fn server(&self, mut config: Config, mode: Mode) -> Server {
        let (first, fallback) = match if self.is_socket() { Mode::Disable } else { mode } {
            Mode::Disable => (SslMode::Disable, None),
            Mode::Allow => (SslMode::Disable, Some(SslMode::Prefer)),
            Mode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
            Mode::VerifyCa | Mode::VerifyFull => (SslMode::Require, None),
        };
        if self.is_socket() {
            config.host_path(self.host);
        } else {
            config.host(self.host.to_string_lossy());
        }
        if let Some(ip) = self.ip {
            config.hostaddr(ip);
        }
        config.port(self.port).ssl_mode(first);
        Server { config, fallback }
    }

    fn password(&self, shared: &Config, file: &[u8]) -> Option<Vec<u8>> {
        let user = shared.get_user().map(str::to_owned).or_else(|| whoami::username().ok())?;
        let host = if self.host == SOCKET_DIRECTORY { b"localhost" } else { self.host.as_bytes() };
        let (port, database) = (self.port.to_string(), shared.get_dbname().unwrap_or(&user));
        passfile::find(file, [host, port.as_bytes(), database.as_bytes(), user.as_bytes()])
    }
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::Host;

    use super::*;

    /// `variables` are `NAME=value` words.
    fn read(url: &str, variables: &str) -> Result<Settings, InvalidUrl> {
        let pairs = variables.split(' ').filter_map(|word| word.split_once('='));
        super::read(url, &pairs.map(|(name, value)| (name.into(), value.into())).collect())
    }

    fn first(url: &str, variables: &str) -> Config {
        read(url, variables).unwrap().connector.servers.remove(0).config
    }

    #[test]
    fn tls_is_required_beyond_this_machine_unless_the_url_says_otherwise() {
        for (url, mode) in [
            ("postgres://db.test/runs", SslMode::Require),
            ("postgres://db.test/runs?sslmode=disable&lease=10s", SslMode::Disable),
            ("postgres://db.test/runs?sslmode=prefer", SslMode::Prefer),
            ("postgres://LocalHost/runs", SslMode::Disable),
            ("postgres://localhost,db.test/runs", SslMode::Require),
            ("postgresql://[::1]/runs?sslmode=verify-full", SslMode::Require),
            ("postgres://localhost/runs?hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://%2Frun%2Fdb/runs?sslmode=verify-full", SslMode::Disable),
        ] {
            assert_eq!(first(url, "").get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn variables_fill_in_what_the_url_leaves_out() {
        let variables =
            "PGHOST=b.test PGPORT=2 PGUSER=b PGDATABASE=b PGPASSWORD=b PGSSLMODE=disable";
        for (url, host, port, word, mode) in [
            ("postgres://", "b.test", 2, "b", SslMode::Disable),
            ("postgres://a.test", "a.test", 2, "b", SslMode::Disable),
            ("postgres://a:a@a.test:1/a?ssl=true", "a.test", 1, "a", SslMode::Require),
            ("postgres://c.test?host=a.test&port=&sslmode=", "a.test", 5432, "b", SslMode::Require),
        ] {
            let it = first(url, variables);
            assert_eq!(it.get_hosts(), [Host::Tcp(host.into())], "{url}");
            assert_eq!((it.get_ports(), it.get_ssl_mode()), (&[port][..], mode), "{url}");
            assert_eq!([it.get_user(), it.get_dbname()], [Some(word); 2], "{url}");
            assert_eq!(it.get_password(), Some(word.as_bytes()), "{url}");
        }
        let it = first("postgres://localhost", r"PGREQUIRESSL=1 PGAPPNAME=a'\");
        assert_eq!(
            (it.get_ssl_mode(), it.get_application_name()),
            (SslMode::Require, Some(r"a'\"))
        );
    }

    #[test]
    fn what_the_first_release_took_still_works() {
        for password in ["pa?ss", "pa/ss"] {
            let it = first(&format!("postgres://u:{password}@localhost/runs?pool=2"), "");
            assert_eq!(it.get_password(), Some(password.as_bytes()));
        }
        let servers =
            read("postgres:///runs?host=a.test&host=b.test", "").unwrap().connector.servers;
        assert_eq!(servers.len(), 2);
        let for_another_server = "PGSSLROOTCERT=/absent PGSSLCERT=/absent";
        let local = first("postgres://localhost/runs", for_another_server);
        assert_eq!(local.get_ssl_mode(), SslMode::Disable);
    }

    #[test]
    fn a_protection_that_cannot_be_given_is_refused_by_name() {
        for (variable, value) in [
            ("PGGSSENCMODE", "require"),
            ("PGREQUIREAUTH", "scram-sha-256"),
            ("PGREQUIREPEER", "postgres"),
            ("PGSSLCERTMODE", "require"),
            ("PGSSLCRLDIR", "lists"),
            ("PGSSLMODE", "verify_full"),
            ("PGSSLMAXPROTOCOLVERSION", "TLSv1.1"),
            ("PGCHANNELBINDING", "required"),
            ("PGSERVICE", "undefined"),
        ] {
            let error = read("postgres://db.test", &format!("{variable}={value}")).err().unwrap();
            assert!(error.to_string().contains(variable), "{error}");
        }
        assert!(read("postgres://db.test?gssencmode=disable&sslcompression=0", "").is_ok());
    }

    #[test]
    fn the_files_that_can_hold_credentials_are_named() {
        let paths = |url, variables| read(url, variables).unwrap().paths;
        assert_eq!(
            paths("postgres://db.test", "HOME=/absent"),
            [".pgpass", ".postgresql/postgresql.key", ".pg_service.conf"]
                .map(|it| PathBuf::from("/absent").join(it))
        );
        let named = paths("postgres://db.test?sslkey=/absent/key", "PGPASSFILE=/dev/null");
        assert_eq!(named, [PathBuf::from("/absent/key")]);
    }

    #[test]
    fn a_bad_url_is_never_quoted() {
        for url in [
            "postgres://u:a@h/d?hunter2=b",
            "password=hunter2",
            "postgres://h?lease=hunter2",
            "postgres://u:hunter2/d",
            "postgres://h?sslrootcert=hunter2",
        ] {
            assert!(!format!("{:?}", read(url, "").err().unwrap()).contains("hunter2"));
        }
    }
}
