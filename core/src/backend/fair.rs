//! Whose turn a message takes. Job types take turns, and tenants take turns within a type.

use crate::config::JobType;
use crate::job::{Json, field_text, stable_hash};

const PREFIX: &str = "fair-";
const TYPE_BITS: u32 = 24;

/// It holds only hashes. Two names that collide merely share their turns.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct FairGroup {
    pub job_type: u32,
    /// `None` where the type has no `fair_key`.
    pub tenant: Option<u64>,
    /// The job has waited its turn once, so our own queues do not put it behind its type's backlog.
    pub has_waited: bool,
}

impl FairGroup {
    /// Payloads that lack the `fair_key` make one tenant.
    pub fn of(job: &JobType, payload: &Json) -> Self {
        let value = |key: &String| field_text(payload, key).unwrap_or_default();
        let tenant = job.fair_key.as_ref().map(|key| stable_hash(&value(key)));
        Self { job_type: stable_hash(&job.name) as u32, tenant, has_waited: false }
    }

    /// The line that the message joins on a queue of our own. A type's jobs from before it had a
    /// `fair_key`, and those that have waited, are streams apart. The bit that is worth 4 is free.
    pub fn stream(&self) -> i32 {
        let job_type = (self.job_type % (1 << TYPE_BITS)).cast_signed();
        job_type << 3 | i32::from(self.tenant.is_some()) << 1 | i32::from(self.has_waited)
    }

    /// A group that has this [`Self::stream`]. A message that had no group has the stream 0.
    pub fn of_stream(stream: u32, tenant: Option<u64>) -> Option<Self> {
        (stream != 0).then_some(Self { job_type: stream >> 3, tenant, has_waited: stream & 1 == 1 })
    }

    /// As SQS's `MessageGroupId`.
    pub fn id(&self) -> String {
        match self.tenant {
            Some(tenant) => format!("{PREFIX}{:08x}-{tenant:016x}", self.job_type),
            None => format!("{PREFIX}{:08x}", self.job_type),
        }
    }

    /// Whether a message's group is one of these, and so no FIFO group.
    pub fn is_id(group: &str) -> bool {
        let Some(hashes) = group.strip_prefix(PREFIX) else { return false };
        [8, 8 + 1 + 16].contains(&hashes.len())
            && hashes.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
    }
}
