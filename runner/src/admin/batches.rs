//! Shows, cancels and forgets batches.

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Admin, Error, Page, Paging, Result};
use crate::engine::{BatchState, Ending, MemberResult, Tally};
use crate::job::{Fault, Json, check_batch_name};
use crate::time::Time;

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Batch)]
pub struct BatchView {
    pub name: String,
    /// `filling`, `running`, `cancelling`, `complete` or `cancelled`.
    pub state: &'static str,
    #[serde(flatten)]
    pub jobs: Tally,
    /// The same counts, in the rows of a file that the jobs carry.
    pub rows: Tally,
    pub then: Option<String>,
    pub created: Time,
    pub completed: Option<Time>,
}

/// A member that has ended.
#[derive(Debug, Serialize, ToSchema)]
pub struct Member {
    pub id: String,
    pub state: Ending,
    #[schema(value_type = Value)]
    pub payload: Json,
    #[schema(value_type = Value, required)]
    pub result: Option<Json>,
    pub error: Option<Fault>,
}

impl From<MemberResult> for Member {
    fn from(MemberResult { id, state, payload, result, error, .. }: MemberResult) -> Self {
        Self { id, state, payload, result, error }
    }
}

impl Admin {
    async fn batch_view(&self, batch: BatchState) -> Result<BatchView> {
        let (jobs, rows) = self.engine.batches.tally(&batch.name).await?;
        let state = batch.phase();
        let BatchState { name, then, created, completed, .. } = batch;
        Ok(BatchView { name, state, jobs, rows, then, created, completed })
    }

    pub async fn batch(&self, name: &str) -> Result<BatchView> {
        check_batch_name(name).map_err(Error::NotFound)?;
        let found = self.engine.batches.find(name).await?.ok_or_else(|| {
            Error::NotFound(format!(
                "no batch is named {name}; `jobwick batch list` shows the names"
            ))
        })?;
        self.batch_view(found.value).await
    }

    /// The newest first.
    pub async fn batches(&self, paging: &Paging) -> Result<Page<BatchView>> {
        let Page { items, next } =
            paging.page_of(self.engine.batches.list(&paging.mark()?).await?)?;
        let views: Vec<_> = items.into_iter().map(|batch| self.batch_view(batch)).collect();
        Ok(Page { items: stream::iter(views).buffered(16).try_collect().await?, next })
    }

    /// The members that have ended.
    pub async fn batch_members(&self, name: &str, paging: &Paging) -> Result<Page<Member>> {
        self.batch(name).await?;
        let members =
            self.engine.batches.some_results(name, paging.cursor()?, paging.limit()?).await?;
        let next = members.last().map(|last| last.sort.clone());
        Ok(Page::new(members.into_iter().map(|member| member.value.into()).collect(), next))
    }

    pub async fn cancel_batch(&self, name: &str) -> Result<BatchView> {
        if self.batch(name).await?.completed.is_some() {
            return Err(Error::Conflict(format!("the batch {name} has ended already")));
        }
        self.engine.jobs.cancel_batch(name).await?;
        self.batch(name).await
    }

    pub async fn forget_batch(&self, name: &str) -> Result<()> {
        let completed = self.batch(name).await?.completed.ok_or_else(|| {
            Error::Conflict(format!(
                "the batch {name} has not ended; cancel it, and let a worker count its jobs"
            ))
        })?;
        Ok(self.engine.batches.forget(name, completed).await?)
    }
}
