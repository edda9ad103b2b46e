//! The one place that decides what counts as a dependency's outage.
//!
//! An outage parks every job that needs the dependency, so it must be something that only the
//! dependency can mend and that any job would meet. A fault of this process, of the config or of
//! one job's input is never one: those jobs spend their attempts, and their failure is reported.

use std::error::Error;
use std::io;
use std::time::Duration;

use rustls::CertificateError;

use super::causes;
use crate::blobs::Cause;
use crate::resources;

/// Whose fault a failed call is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Blame {
    /// The dependency is down, or asks everyone to wait.
    Dependency { retry_after: Option<Duration> },
    /// The dependency answered. It refused the job's input or the config, or said something that
    /// we could not read.
    Caller,
    /// The call never left this process, so it says nothing about the dependency.
    Local,
}

pub const OUTAGE: Blame = Blame::Dependency { retry_after: None };

fn outage_if(down: bool) -> Blame {
    if down { OUTAGE } else { Blame::Caller }
}

/// For a connection that could not be made or was lost, in any protocol.
pub fn of_connection(error: &(dyn Error + 'static)) -> Blame {
    for cause in causes(error) {
        if cause.downcast_ref::<io::Error>().is_some_and(resources::is_shortage) {
            return Blame::Local;
        }
        if let Some(tls) = cause.downcast_ref::<rustls::Error>() {
            return of_tls(tls);
        }
        if cause.downcast_ref::<hyper::Error>().is_some_and(hyper::Error::is_parse) {
            return Blame::Caller;
        }
    }
    // With no descriptor to spare, a name's lookup fails as if there were no such name.
    if resources::is_short_now() { Blame::Local } else { OUTAGE }
}

/// Only the server can renew its certificate. An unknown issuer, another name or a port that
/// speaks no TLS are for the config to mend.
fn of_tls(error: &rustls::Error) -> Blame {
    use CertificateError::{Expired, ExpiredContext};
    outage_if(matches!(
        error,
        rustls::Error::InvalidCertificate(Expired | ExpiredContext { .. })
            | rustls::Error::AlertReceived(rustls::AlertDescription::InternalError)
    ))
}

/// A 500 is left out, since one job's input is as likely to cause it.
pub fn of_http_status(status: u16, retry_after: Option<Duration>) -> Blame {
    match status {
        429 | 502..=504 => Blame::Dependency { retry_after },
        _ => Blame::Caller,
    }
}

/// `from_pooler` says that PgBouncer or the like wrote the error, and not the server.
/// `asked_read_only` says that the job itself has made its session read-only.
pub fn of_postgres(code: &str, message: &str, from_pooler: bool, asked_read_only: bool) -> Blame {
    outage_if(match code {
        // After a failover the old primary only reads.
        "25006" => !asked_read_only,
        "0A000" => message.contains("hot standby") || message.contains("during recovery"),
        // A pooler gives this one code to all its errors, so only the words tell them apart.
        "08P01" => from_pooler && !is_callers_fault(message),
        // The disk is full, there are too many connections, or it is stopping or starting.
        "53100" | "53300" | "57P01" | "57P02" | "57P03" => true,
        // From the server itself, such a code is about its link to some other server.
        _ => from_pooler && code.starts_with("08"),
    })
}

/// A pooler has refused the config, or has cut off one job's slow statement.
fn is_callers_fault(message: &str) -> bool {
    let refusals = [
        "authentication",
        "no such",
        "unsupported",
        "required",
        "not allowed",
        "query timeout",
        "query_timeout",
        "transaction timeout",
    ];
    refusals.iter().any(|words| message.contains(words))
}

pub fn of_mysql(code: u16, message: &str, asked_read_only: bool) -> Blame {
    outage_if(match code {
        // It names the option that stops the statement, and only one of those is a failover's.
        1290 => message.contains("read-only") || message.contains("read_only"),
        1792 => !asked_read_only,
        // Too many connections, shutting down, read-only mode, connection killed.
        1040 | 1053 | 1836 | 1927 => true,
        _ => false,
    })
}

/// The server is closing, or cannot take logins for now.
pub fn of_smtp(code: u16) -> Blame {
    outage_if(matches!(code, 421 | 454))
}

pub fn of_ses(status: u16, code: &str) -> Blame {
    outage_if(status >= 500 || code.starts_with("Throttling"))
}

pub fn of_files(cause: Cause) -> Blame {
    match cause {
        Cause::Outage => OUTAGE,
        Cause::Local => Blame::Local,
        Cause::Invalid | Cause::Missing | Cause::Denied | Cause::Refused => Blame::Caller,
    }
}
