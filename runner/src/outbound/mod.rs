//! Clients for the services that jobs and alerts call. Each is made when it is first needed.

pub mod http;
pub mod mail;
pub mod sql;

use crate::job::{Fault, Health};

/// A call that went wrong, and what that says about the service.
#[derive(Debug)]
pub struct Trouble {
    pub fault: Fault,
    /// `None` if the call never left.
    pub health: Option<Health>,
}

impl Trouble {
    pub fn down(message: impl std::fmt::Display) -> Self {
        Self { fault: Fault::new(crate::job::Kind::Error, message), health: Some(Health::DOWN) }
    }

    /// The service answered, and the fault is the caller's.
    pub fn refused(fault: Fault) -> Self {
        Self { fault, health: Some(Health::Up) }
    }
}

impl From<Fault> for Trouble {
    fn from(fault: Fault) -> Self {
        Self { fault, health: None }
    }
}

/// The innermost cause, which is the one that says what happened.
pub fn root_cause<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error)
}

/// Makes ring the one crypto provider of every TLS client in the process.
pub fn choose_crypto() {
    let _ = crypto().install_default();
}

#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange, but builds for every target with no CMake"
)]
fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Whether a server's URL names this machine.
fn is_local(url: &url::Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let socket = host.is_empty() || host.to_ascii_lowercase().starts_with("%2f");
    socket || host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}
