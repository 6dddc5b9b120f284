//! Turns libpq's `ssl*` parameters into a TLS configuration.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, InconsistentKeys, RootCertStore};

use super::parameters::{InvalidUrl, Parameters};
use super::verifier::{Check, Verifier};

/// libpq's `sslmode`. Its `require` is `VerifyFull` here, so that a mode that insists on TLS never
/// talks to an unknown server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Disable,
    Allow,
    Prefer,
    VerifyCa,
    VerifyFull,
}

/// Where the servers are, which decides the default mode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    ThisMachine,
    Network,
}

impl Mode {
    pub(super) fn choose(parameters: &Parameters, reach: Reach) -> Result<Self, InvalidUrl> {
        let asks_for_tls = parameters.text("channel_binding")? == Some("require");
        let must_verify =
            reach == Reach::Network || parameters.text("sslrootcert")? == Some("system");
        match parameters.text("sslmode")? {
            None if must_verify => Ok(Self::VerifyFull),
            None if asks_for_tls => Ok(Self::Prefer),
            None | Some("allow") => Ok(Self::Allow),
            Some("disable") => Ok(Self::Disable),
            Some("prefer") => Ok(Self::Prefer),
            Some("verify-ca") => Ok(Self::VerifyCa),
            Some("require" | "verify-full") => Ok(Self::VerifyFull),
            Some(_) => Err(InvalidUrl::about(
                "sslmode",
                "is unknown; give disable, allow, prefer, require, verify-ca or verify-full",
            )),
        }
    }
}

pub(super) fn key_file(parameters: &Parameters) -> Option<PathBuf> {
    parameters.file("sslkey", ".postgresql/postgresql.key")
}

pub(super) fn configure(parameters: &Parameters, mode: Mode) -> Result<ClientConfig, InvalidUrl> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let allowed = minor_version(parameters, "ssl_min_protocol_version")?.unwrap_or(2)
        ..=minor_version(parameters, "ssl_max_protocol_version")?.unwrap_or(3);
    let versions =
        [(2, &TLS12), (3, &TLS13)].into_iter().filter(|(minor, _)| allowed.contains(minor));
    let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
        .with_protocol_versions(&versions.map(|(_, version)| version).collect::<Vec<_>>())
        .map_err(|_| {
            InvalidUrl::about("ssl_max_protocol_version", "leaves no version of TLS; raise it")
        })?;
    let verifier = Arc::new(verifier(parameters, mode, &provider)?);
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
    let identity = if mode == Mode::Disable { None } else { identity(parameters, &provider)? };
    let mut config = match identity {
        Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
        None => builder.with_no_client_auth(),
    };
    config.enable_sni = parameters.text("sslsni")? != Some("0");
    // A server insists on this under `sslnegotiation=direct`.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(config)
}

fn minor_version(parameters: &Parameters, name: &str) -> Result<Option<usize>, InvalidUrl> {
    let Some(given) = parameters.text(name)? else { return Ok(None) };
    let versions = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];
    let minor = versions.iter().position(|version| version.eq_ignore_ascii_case(given));
    minor.map(Some).ok_or_else(|| InvalidUrl::about(name, "is unknown; give TLSv1.2 or TLSv1.3"))
}

fn verifier(
    parameters: &Parameters,
    mode: Mode,
    provider: &Arc<CryptoProvider>,
) -> Result<Verifier, InvalidUrl> {
    let algorithms = provider.signature_verification_algorithms;
    let wants_system = parameters.get("sslrootcert").is_some_and(|it| it == "system");
    let file = file_in_use(parameters, "sslrootcert", ".postgresql/root.crt");
    let file = file.filter(|_| !wants_system);
    // A mode that would accept plain text gains nothing from checking the certificate, so it does
    // that only if authorities were configured.
    let is_optional = matches!(mode, Mode::Allow | Mode::Prefer) && !wants_system;
    if mode == Mode::Disable || is_optional && file.is_none() {
        return Ok(Verifier { check: Check::Nothing, chains: None, roots: Vec::new(), algorithms });
    }

    // Anyone can get a certificate from the system's authorities, so with those the host's name
    // must be checked too.
    let check = if file.is_some() && mode != Mode::VerifyFull { Check::Chain } else { Check::Name };
    let roots = match &file {
        Some(path) => read_all::<CertificateDer<'_>>(path),
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots.iter().cloned());
    if store.is_empty() {
        let empty = InvalidUrl::about("sslrootcert", "holds no certificate; check its path");
        return file
            .map_or(Ok(Verifier { check, chains: None, roots, algorithms }), |_| Err(empty));
    }

    let bad_list = || InvalidUrl::about("sslcrl", "holds no version 2 CRL; check its path");
    let lists = file_in_use(parameters, "sslcrl", ".postgresql/root.crl");
    let lists = lists.map(|path| read_all::<CertificateRevocationListDer<'_>>(&path));
    if lists.as_ref().is_some_and(Vec::is_empty) {
        return Err(bad_list());
    }
    let chains = WebPkiServerVerifier::builder_with_provider(store.into(), Arc::clone(provider))
        .with_crls(lists.unwrap_or_default())
        .enforce_revocation_expiration()
        .build();
    Ok(Verifier { check, chains: Some(chains.map_err(|_| bad_list())?), roots, algorithms })
}

/// The client's certificate and key, if it has any.
fn identity(
    parameters: &Parameters,
    provider: &CryptoProvider,
) -> Result<Option<CertifiedKey>, InvalidUrl> {
    // As in libpq, a missing file means no certificate, even if it was named.
    let file = parameters.file("sslcert", ".postgresql/postgresql.crt").filter(|it| it.exists());
    let is_disabled = parameters.text("sslcertmode")? == Some("disable");
    let Some(file) = file.filter(|_| !is_disabled) else { return Ok(None) };
    let chain = read_all::<CertificateDer<'_>>(&file);
    if chain.is_empty() {
        return Err(InvalidUrl::about("sslcert", "holds no PEM certificate; check its path"));
    }

    let bad_key = |complaint| InvalidUrl::about("sslkey", complaint);
    let unreadable = || bad_key("cannot be read, and the certificate needs it; check its path");
    let path = key_file(parameters).ok_or_else(unreadable)?;
    let file = fs::metadata(&path).ok().filter(fs::Metadata::is_file).ok_or_else(unreadable)?;
    // Root may share a key with a group, for reading.
    if file.mode() & if file.uid() == 0 { 0o037 } else { 0o077 } != 0 {
        return Err(bad_key("is open to other users; `chmod 600` it"));
    }
    let bytes = fs::read(&path).map_err(|_| unreadable())?;
    let key = PrivateKeyDer::from_pem_slice(without_bom(&bytes)).ok();
    let key = key.or_else(|| PrivateKeyDer::try_from(bytes).ok());
    let key = key.and_then(|key| provider.key_provider.load_private_key(key).ok()).ok_or_else(|| {
        bad_key("holds no usable key; sslpassword is not supported, so decrypt it with `openssl pkey`")
    })?;
    // Any error but a mismatch is ignored, because rustls cannot parse a version 1 certificate,
    // which servers accept.
    let identity = CertifiedKey::new(chain, key);
    if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        return Err(bad_key("does not belong to the certificate; check both paths"));
    }
    Ok(Some(identity))
}

/// The file that a parameter names, whether or not it exists, or else the default file if that
/// exists.
fn file_in_use(parameters: &Parameters, name: &str, default: &str) -> Option<PathBuf> {
    parameters.file(name, default).filter(|path| parameters.get(name).is_some() || path.exists())
}

fn read_all<T: PemObject>(path: &Path) -> Vec<T> {
    let bytes = fs::read(path).unwrap_or_default();
    T::pem_slice_iter(without_bom(&bytes)).map_while(Result::ok).collect()
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
