//! The failures of a backend that trying again does not mend.

/// A queue or table that has not been created.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0} does not exist; create it with `jobwick provision` or Terraform")]
pub struct Missing(pub String);

impl Missing {
    pub fn caused(error: &anyhow::Error) -> bool {
        error.is::<Self>()
    }
}

/// A server that is not set up for Jobwick. The text says what is wrong, and after a `;` what to do.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Unfit(pub String);

#[derive(Debug, Clone, thiserror::Error)]
#[error(
    "Redis is full, and takes no new job until workers have run some; raise its maxmemory, or run more workers"
)]
pub struct Full;

pub fn is_lasting(error: &anyhow::Error) -> bool {
    error.is::<Missing>() || error.is::<Unfit>() || error.is::<Full>()
}
