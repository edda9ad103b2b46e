//! Why a call on a folder or a bucket has failed.

use std::fmt::Display;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    /// The same call would fail again, as for a key that cannot be.
    Invalid,
    /// The bucket or the folder does not exist.
    Missing,
    /// The credentials or the file's permissions do not allow it.
    Denied,
    /// The server or the disk has refused for another reason.
    Refused,
    /// The server does not answer or asks everyone to wait, or the disk is full.
    Outage,
    /// The call never left this process.
    Local,
}

/// Its message holds no credential.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub cause: Cause,
    pub message: String,
}

impl Error {
    pub fn new(cause: Cause, message: impl Display) -> Self {
        Self { cause, message: message.to_string() }
    }
}
