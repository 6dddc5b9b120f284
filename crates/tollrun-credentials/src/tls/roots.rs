//! A set of trusted certificates, and the forms in which programs take one.

use std::fmt::{self, Write};
use std::io;
use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::authority::Authority;
use super::verifier::Verifier;
use super::{java, provider};

/// Where Debian and Alpine, Fedora, and SUSE keep all of the system's roots in one file.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
/// PEM has 64 characters on a line, which hold this much.
const BYTES_ON_A_LINE: usize = 48;

/// Certificates that are trusted. What cannot be read is left out, as other programs leave it out.
#[derive(Clone, Default)]
#[must_use]
pub struct Roots(Vec<CertificateDer<'static>>);

impl Roots {
    /// Those that OpenSSL trusts on this system, given the values of `SSL_CERT_FILE` and `SSL_CERT_DIR`. The
    /// system's own count unless both are set.
    pub fn of_the_system<'a>(
        file: Option<&Path>,
        directories: impl IntoIterator<Item = &'a Path>,
    ) -> Self {
        let directories: Vec<&Path> = directories.into_iter().collect();
        let system = SYSTEM_BUNDLES.into_iter().map(Path::new).find(|bundle| bundle.is_file());
        let files =
            file.into_iter().chain(system.filter(|_| file.is_none() || directories.is_empty()));
        let places =
            files.map(|it| (Some(it), None)).chain(directories.iter().map(|&it| (None, Some(it))));
        let load =
            |(file, directory)| rustls_native_certs::load_certs_from_paths(file, directory).certs;
        Self::default().and(Self(places.flat_map(load).collect()))
    }

    /// The certificates in a PEM file. Nothing else of it is kept.
    pub fn from_pem(content: &[u8]) -> Self {
        Self(CertificateDer::pem_slice_iter(content).flatten().collect())
    }

    /// The certificates in one of Java's key stores, unless they are encrypted.
    #[doc(hidden)]
    pub fn from_java_store(content: &[u8]) -> Self {
        Self(java::read(content))
    }

    /// Adds more.
    pub fn and(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self.0.sort_by(|a, b| a[..].cmp(b));
        self.0.dedup();
        self
    }

    /// Adds the authority's certificate.
    pub fn and_authority(mut self, authority: &Authority) -> Self {
        self.0.push(authority.certificate().clone());
        self
    }

    /// A PEM file with all of them.
    pub fn to_pem(&self) -> String {
        self.0.iter().fold(String::new(), |mut pem, certificate| {
            let lines: Vec<String> =
                certificate.chunks(BYTES_ON_A_LINE).map(|line| STANDARD.encode(line)).collect();
            let lines = lines.join("\n");
            let _ =
                writeln!(pem, "-----BEGIN CERTIFICATE-----\n{lines}\n-----END CERTIFICATE-----");
            pem
        })
    }

    /// A key store of the type JKS with all of them. Its password is Java's usual one, `changeit`.
    #[doc(hidden)]
    pub fn to_java_store(&self) -> Vec<u8> {
        java::write(&self.0)
    }
}

/// The settings with which to call a server that must have a certificate under these roots.
///
/// # Errors
/// None of them can be used.
pub fn client_config(roots: &Roots) -> io::Result<Arc<ClientConfig>> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?;
    let verifier = Arc::new(Verifier::new(roots.0.clone())?);
    Ok(Arc::new(
        builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth(),
    ))
}

impl fmt::Debug for Roots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Roots").field(&self.0.len()).finish()
    }
}
