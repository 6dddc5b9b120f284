//! Both ends of the TLS that a proxy opens.

pub(crate) mod authority;
mod java;
pub(crate) mod roots;
mod verifier;

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, aws_lc_rs};

/// It is named each time, since the library must not set the default of the whole process.
fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}
