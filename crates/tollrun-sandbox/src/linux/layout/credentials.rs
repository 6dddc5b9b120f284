//! The variables of a command that has credentials: their placeholders, and the ways to trust the proxy's authority.
//!
//! Each tool has a variable of its own for that, and most then trust nothing else. So each is given a file with what
//! it would have trusted anyway, and the authority.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use tollrun_egress::Roots;
use tollrun_spawn::Launch;

use super::variables::{Variables, path_in};
use crate::linux::files;
use crate::linux::network::{Credentials, TrustDirectory};

/// Each names a PEM file. Between them they serve OpenSSL, Go, curl, git, Python, Node, npm, Deno, cargo and conda.
const ALWAYS_SET: [&str; 13] = [
    "SSL_CERT_FILE",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CONDA_SSL_VERIFY",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "npm_config_cafile",
];
/// These override one of the above if the user has set them.
const EXTENDED_IF_SET: [&str; 3] = ["BUNDLE_SSL_CA_CERT", "NIX_SSL_CERT_FILE", "NPM_CONFIG_CAFILE"];
/// Each of these variables overrides a key in a file of settings in the home directory.
const OVERRIDDEN: [(&str, &str, &str); 4] = [
    ("CARGO_HTTP_CAINFO", ".cargo/config.toml", "cainfo"),
    ("GIT_SSL_CAINFO", ".gitconfig", "sslcainfo"),
    ("PIP_CERT", ".config/pip/pip.conf", "cert"),
    ("npm_config_cafile", ".npmrc", "cafile"),
];
const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";
const JAVA_STORE: &str = "-Djavax.net.ssl.trustStore";

/// Another variable may have the same token, as `GH_TOKEN` has beside `GITHUB_TOKEN`. It gets the placeholder too.
pub(super) fn set_placeholders(credentials: &Credentials, variables: &mut Variables) {
    for ((token, _), value) in credentials.tokens.iter().zip(&credentials.values) {
        let value = String::from_utf8_lossy(value.expose().unwrap_or_default().trim_ascii());
        for variable in variables.values_mut() {
            let text = variable.to_string_lossy();
            if text.contains(&*value) {
                *variable = text.replace(&*value, token.placeholder()).into();
            }
        }
        variables.insert(token.name().into(), token.placeholder().into());
    }
}

/// Gives the directory of the files, which the command must be able to read.
pub(super) fn trust_the_authority(
    launch: &Launch,
    credentials: &Credentials,
    directory: &TrustDirectory,
    variables: &mut Variables,
) -> io::Result<PathBuf> {
    let write = |roots: Roots| {
        directory.file_with(
            launch,
            roots.and_authority(&credentials.authority).to_pem().as_bytes(),
            "pem",
        )
    };
    let usual = write(credentials.roots.clone())?;
    let if_set =
        EXTENDED_IF_SET.into_iter().filter(|name| variables.contains_key(OsStr::new(name)));
    let mut written: Vec<(OsString, PathBuf)> = Vec::new();
    for name in ALWAYS_SET.into_iter().chain(if_set).collect::<Vec<&str>>() {
        let own = variables.get(OsStr::new(name)).cloned();
        let own = own.or_else(|| in_the_settings(name, variables)).unwrap_or_default();
        let file = match written.iter().find(|(it, _)| *it == own) {
            Some((_, file)) => file.clone(),
            None => match read(&launch.directory().join(&own)) {
                Some(pem) => write(credentials.roots.clone().and(Roots::from_pem(&pem)))?,
                None => usual.clone(),
            },
        };
        variables.insert(name.into(), file.clone().into());
        written.push((own, file));
    }

    let javas = javas_own_store(variables).and_then(|it| read(&it)).unwrap_or_default();
    let roots = credentials.roots.clone().and(Roots::from_java_store(&javas));
    let store = directory.file_with(
        launch,
        &roots.and_authority(&credentials.authority).to_java_store(),
        "jks",
    )?;
    // Of two options, the later counts.
    let options = variables.entry(JAVA_OPTIONS.into()).or_default();
    options.push(if options.is_empty() { "" } else { " " });
    options.push(format!(
        "{JAVA_STORE}={} {JAVA_STORE}Type=JKS {JAVA_STORE}Password=changeit",
        store.display()
    ));
    Ok(usual.parent().unwrap_or(&usual).to_owned())
}

/// The file of certificates that the tool's settings name. All four formats have it as `key = value` on a line.
fn in_the_settings(variable: &str, variables: &Variables) -> Option<OsString> {
    let (_, file, key) = OVERRIDDEN.into_iter().find(|(it, ..)| *it == variable)?;
    let home = path_in(variables, "HOME")?;
    let settings = String::from_utf8_lossy(&read(&home.join(file))?).into_owned();
    let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
    let (_, value) = pairs.rfind(|(it, _)| it.trim().eq_ignore_ascii_case(key))?;
    let value = value.trim().trim_matches(['"', '\'']);
    Some(value.strip_prefix("~/").map_or_else(|| value.into(), |below| home.join(below).into()))
}

fn javas_own_store(variables: &Variables) -> Option<PathBuf> {
    let options =
        variables.get(OsStr::new(JAVA_OPTIONS)).map(|it| it.as_bytes()).unwrap_or_default();
    let mut words = options.rsplit(u8::is_ascii_whitespace);
    if let Some(path) =
        words.find_map(|it| it.strip_prefix(JAVA_STORE.as_bytes())?.strip_prefix(b"="))
    {
        return Some(OsStr::from_bytes(path).into());
    }
    let on_the_path = || {
        let mut directories = env::split_paths(variables.get(OsStr::new("PATH"))?);
        let java = directories.find_map(|it| it.join("java").canonicalize().ok())?;
        Some(java.parent()?.parent()?.to_owned())
    };
    let home = path_in(variables, "JAVA_HOME").map(Path::to_owned).or_else(on_the_path)?;
    let stores = ["lib/security/cacerts", "jre/lib/security/cacerts"].map(|it| home.join(it));
    stores.into_iter().find(|store| store.exists())
}

/// A request can name any file here. Only certificates are taken from it, and those are no secret.
fn read(path: &Path) -> Option<Vec<u8>> {
    files::read_plain(&path.canonicalize().ok()?).ok()
}
