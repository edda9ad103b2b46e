//! Why an operation was not done.

use crate::engine::{NowhereToStore, Refused, TooManyOrders, Unrepaired};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request makes no sense as it is written.
    #[error("{0}")]
    Invalid(String),
    /// The config has no job type, queue or schedule of this name.
    #[error("{0}")]
    UnknownName(String),
    #[error("{0}")]
    NotFound(String),
    /// The thing is not in a state that allows it, or someone else got there first.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    TooLarge(String),
    /// A job could not run with this payload.
    #[error("{0}")]
    Unfit(String),
    #[error("{0}")]
    TooMany(String),
    /// The queue or the store has failed. A change may or may not have been made.
    #[error("{0:#}")]
    Unavailable(anyhow::Error),
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        match error.downcast::<Unrepaired>() {
            Ok(unrepaired) => unrepaired.into(),
            Err(error) if error.is::<TooManyOrders>() => Self::TooMany(error.to_string()),
            Err(error) if error.is::<NowhereToStore>() => Self::TooLarge(error.to_string()),
            Err(error) => Self::Unavailable(error),
        }
    }
}

impl From<Unrepaired> for Error {
    fn from(unrepaired: Unrepaired) -> Self {
        match unrepaired {
            Unrepaired::Changed => Self::Conflict(unrepaired.to_string()),
            Unrepaired::Invalid(why) => Self::Unfit(why),
        }
    }
}

impl From<Refused> for Error {
    fn from(refused: Refused) -> Self {
        match refused {
            Refused::UnknownJob(why) => Self::UnknownName(why),
            Refused::BadOption(why) => Self::Invalid(why),
            Refused::TooLarge(why) => Self::TooLarge(why),
            Refused::BadPayload { .. } => Self::Unfit(refused.to_string()),
        }
    }
}
