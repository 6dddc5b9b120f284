//! What a proxy can be given beside its rules.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use tollrun_credentials::{Authority, Roots, Token};
use tollrun_policy::Domain;

use crate::access::approver::HostApprover;
use crate::dial::dialler::CommandsPorts;
use crate::serve::MayConnect;

/// The options of [`Egress::serve_with`](crate::Egress::serve_with). Each is off by default.
#[derive(Default)]
#[must_use]
pub struct ProxyOptions {
    pub(crate) approver: Option<Arc<dyn HostApprover>>,
    pub(crate) credentials: Option<GivenCredentials>,
    pub(crate) commands_ports: Option<Arc<CommandsPorts>>,
    pub(crate) may_connect: Option<Arc<MayConnect>>,
}

pub(crate) struct GivenCredentials {
    pub(crate) tokens: Vec<(Token, Vec<Domain>)>,
    pub(crate) authority: Arc<Authority>,
    pub(crate) roots: Roots,
}

impl ProxyOptions {
    /// Who decides about unlisted hosts, if the rules say to ask. Without one, those are refused.
    pub fn with_approver(self, approver: impl HostApprover) -> Self {
        Self { approver: Some(Arc::new(approver)), ..self }
    }

    /// Puts each token into the requests to its hosts, which the rules must also allow.
    ///
    /// The proxy opens TLS to those hosts. It checks their certificates against `roots`, and shows its
    /// clients one from `authority`, which they must trust. Plain HTTP carries a token to the loopback only.
    pub fn with_credentials(
        self,
        tokens: impl IntoIterator<Item = (Token, Vec<Domain>)>,
        authority: Arc<Authority>,
        roots: Roots,
    ) -> Self {
        let tokens = tokens.into_iter().collect();
        Self { credentials: Some(GivenCredentials { tokens, authority, roots }), ..self }
    }

    /// Serves a client only if `is_ours` says so of its address and the proxy's. This is for a proxy that has credentials, on a loopback that other
    /// users share. The function may block.
    #[doc(hidden)]
    pub fn with_check_of_clients(
        self,
        is_ours: impl Fn(SocketAddr, SocketAddr) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { may_connect: Some(Arc::new(is_ours)), ..self }
    }

    /// Tells the proxy which ports of the host's loopback may lead to the command itself. No token goes there.
    #[doc(hidden)]
    pub fn with_commands_ports(self, has: impl Fn(u16) -> bool + Send + Sync + 'static) -> Self {
        Self { commands_ports: Some(Arc::new(has)), ..self }
    }
}

impl fmt::Debug for ProxyOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProxyOptions").finish_non_exhaustive()
    }
}
