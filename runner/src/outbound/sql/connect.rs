//! What connecting needs on any database: a time limit, and whom to blame when it fails.

use std::error::Error;

use jobwick_core::postgres::ConnectError;

use crate::config::DatabaseUrl;
use crate::outbound::CallError;
use crate::outbound::outage::{self, Blame, OUTAGE};
use crate::{limits, net};

pub(super) async fn in_time<T>(
    url: &DatabaseUrl,
    connecting: impl Future<Output = Result<T, CallError>>,
) -> Result<T, CallError> {
    let limit = url.connect_timeout.unwrap_or(limits::CONNECTING);
    let connected = tokio::time::timeout(limit, connecting).await;
    connected.unwrap_or_else(|_| Err(CallError::retry(OUTAGE, "timed out")))
}

pub(super) fn no_tls() -> CallError {
    CallError::retry(Blame::Caller, net::NO_TLS)
}

/// For an error from the socket or from TLS.
pub(super) fn failed(error: &(dyn Error + 'static)) -> CallError {
    CallError::retry(outage::of_connection(error), net::explain(error))
}

impl From<ConnectError> for CallError {
    fn from(error: ConnectError) -> Self {
        let blame = match &error {
            ConnectError::Io(error) => outage::of_connection(error),
            ConnectError::Config(_) => Blame::Caller,
            ConnectError::Local(_) => Blame::Local,
            ConnectError::Refused(error) => {
                outage::of_postgres(&error.code, &error.message, error.from_pooler, false)
            }
        };
        Self::retry(blame, error)
    }
}
