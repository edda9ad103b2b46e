//! Opens a session with PostgreSQL, for a job's SQL and for the backend alike.

mod login;
mod socket;
pub mod wire;

use std::{fmt, io};

pub use login::{SessionKey, log_in};
pub use socket::{Endpoint, Socket};

use crate::net::{self, LOGIN_ADVICE};
use wire::ServerError;

#[derive(Debug)]
pub enum ConnectError {
    Io(io::Error),
    Refused(ServerError),
    /// What the URL lacks, or asks for in vain.
    Config(&'static str),
    /// This machine lacks something, such as a certificate's file.
    Local(anyhow::Error),
}

impl From<io::Error> for ConnectError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl fmt::Display for ConnectError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => f.write_str(&net::explain(error)),
            Self::Refused(error) if error.is_wrong_login() => write!(f, "{error}; {LOGIN_ADVICE}"),
            Self::Refused(error) => error.fmt(f),
            Self::Config(advice) => f.write_str(advice),
            Self::Local(error) => error.fmt(f),
        }
    }
}
