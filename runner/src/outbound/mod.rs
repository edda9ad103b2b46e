//! Clients for the services that jobs and alerts call. Each is made when it is first needed.

pub mod contacts;
pub mod effects;
pub mod files;
pub mod http;
pub mod mail;
pub mod outage;
pub mod sql;

use std::error::Error;
use std::fmt::Display;

pub use crate::net::root_cause;

use crate::job::{Fault, Kind};
use crate::net::{LOGIN_ADVICE, Stream, causes};
use outage::Blame;

/// A call that went wrong, and whose fault that is.
#[derive(Debug, Clone)]
pub struct CallError {
    pub fault: Fault,
    pub blame: Blame,
    /// The call may have arrived, and its answer is lost.
    pub unanswered: bool,
}

impl CallError {
    /// An error after which the job is tried again.
    fn retry(blame: Blame, message: impl Display) -> Self {
        Self { fault: Fault::new(Kind::Error, message), blame, unanswered: false }
    }

    /// The service answered, and no retry would mend the call.
    fn permanent(message: impl Display) -> Self {
        Self {
            fault: Fault::new(Kind::Permanent, message),
            blame: Blame::Caller,
            unanswered: false,
        }
    }

    /// A connection could not be made, or was lost. `what` says which.
    fn of_connection(what: impl Display, error: &(dyn Error + 'static)) -> Self {
        let message = format!("{what}: {}", root_cause(error));
        Self { unanswered: true, ..Self::retry(outage::of_connection(error), message) }
    }
}

/// A fault that was found before the call left.
impl From<Fault> for CallError {
    fn from(fault: Fault) -> Self {
        Self { fault, blame: Blame::Local, unanswered: false }
    }
}
