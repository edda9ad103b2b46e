//! Sockets to other services, and what their errors mean.

use std::error::Error;
use std::io;

use rustls::CertificateError;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, ToSocketAddrs};

use crate::limits;

/// What a refused login's message ends with.
pub const LOGIN_ADVICE: &str = "check the user and the password. A `${…}` that stands for just \
    one of them is taken as it is, so its value must not be percent-encoded";

pub const NO_TLS: &str =
    "the server does not offer TLS; if the network is private, set the database's `tls = false`";

/// A socket, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

/// A socket for short messages, which notices when its other end has gone.
pub async fn connect(address: impl ToSocketAddrs) -> io::Result<TcpStream> {
    let tcp = TcpStream::connect(address).await?;
    tcp.set_nodelay(true)?;
    SockRef::from(&tcp).set_tcp_keepalive(&TcpKeepalive::new().with_time(limits::KEEPALIVE))?;
    Ok(tcp)
}

/// An error and all that led to it, the outermost first.
pub fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| {
        // An `io::Error` passes over the error that it wraps when it is asked for its source.
        match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
            Some(wrapped) => Some(wrapped as &dyn Error),
            None => error.source(),
        }
    })
}

/// The innermost cause, which is the one that says what happened.
pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    causes(error).last().unwrap_or(error)
}

pub fn is_bad_certificate(error: &(dyn Error + 'static)) -> bool {
    causes(error)
        .any(|cause| matches!(cause.downcast_ref(), Some(rustls::Error::InvalidCertificate(_))))
}

/// An error from a database's socket or from TLS, with advice where there is some.
pub fn explain(error: &(dyn Error + 'static)) -> String {
    let advice = match causes(error).find_map(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        )) => "; use the name that is on the certificate, or add sslmode=no-verify to the URL",
        Some(rustls::Error::InvalidCertificate(_)) => {
            "; name the provider's CA file with the database's `ca`, or add sslmode=no-verify to \
             the URL"
        }
        _ => "",
    };
    format!("{}{advice}", root_cause(error))
}
