//! Both ends of the TLS that a proxy opens.

pub(crate) mod authority;
mod java;
pub(crate) mod roots;
mod verifier;

use std::sync::Arc;

use rustls::CipherSuite;
use rustls::crypto::{CryptoProvider, aws_lc_rs};

/// It is named each time, since the library must not set the default of the whole process.
fn provider() -> Arc<CryptoProvider> {
    let mut provider = aws_lc_rs::default_provider();
    // Each byte is decrypted and encrypted again, so the quickest cipher comes first, as it does in browsers.
    provider.cipher_suites.sort_by_key(|it| it.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
    Arc::new(provider)
}
