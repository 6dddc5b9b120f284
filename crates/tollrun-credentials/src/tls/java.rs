//! Java's key stores, which it reads in place of PEM files.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rustls::pki_types::CertificateDer;

/// The magic number, and version 2.
const HEADER: [u8; 8] = [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2];
const TRUSTED_CERTIFICATE: u32 = 2;
const PASSWORD: &str = "changeit";
/// The format has this text between the password and the content, in the checksum at its end.
const SALT: &[u8] = b"Mighty Aphrodite";

/// A JDK's own store is JKS, or PKCS #12 without a password. Both have their certificates in the clear, so
/// this looks for those, and needs to know neither format.
pub(super) fn read(mut store: &[u8]) -> Vec<CertificateDer<'static>> {
    let mut found = Vec::new();
    while !store.is_empty() {
        let certificate = certificate_at_the_start(store);
        store = &store[certificate.as_ref().map_or(1, |it| it.len())..];
        found.extend(certificate.map(CertificateDer::into_owned));
    }
    found
}

/// A certificate is a DER sequence whose length takes two bytes, and which starts with another sequence.
fn certificate_at_the_start(bytes: &[u8]) -> Option<CertificateDer<'_>> {
    let [0x30, 0x82, high, low, 0x30, ..] = *bytes else { return None };
    let whole =
        CertificateDer::from(bytes.get(..4 + usize::from(u16::from_be_bytes([high, low])))?);
    webpki::anchor_from_trusted_cert(&whole).is_ok().then_some(whole)
}

/// Writes the JKS format, which every version of Java reads.
pub(super) fn write(certificates: &[CertificateDer<'_>]) -> Vec<u8> {
    let number = |it: usize| u32::try_from(it).unwrap_or(u32::MAX).to_be_bytes();
    let text = |it: &str| [&number(it.len())[2..], it.as_bytes()].concat();
    let mut store = [&HEADER[..], &number(certificates.len())].concat();
    for (index, certificate) in certificates.iter().enumerate() {
        let (alias, date) = (text(&index.to_string()), [0; 8]);
        let (kind, length) = (TRUSTED_CERTIFICATE.to_be_bytes(), number(certificate.len()));
        store.extend([&kind[..], &alias, &date, &text("X.509"), &length, certificate].concat());
    }
    let password: Vec<u8> = PASSWORD.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let checksum = digest(&SHA1_FOR_LEGACY_USE_ONLY, &[&password, SALT, &store].concat());
    store.extend(checksum.as_ref());
    store
}
