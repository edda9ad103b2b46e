//! Shows, mends, retries and forgets failed jobs.

use serde::Serialize;
use utoipa::ToSchema;

use super::jobs::is_possible;
use super::{Admin, Error, Page, Paging, Result};
use crate::engine::{AttemptRecord, Causes, Edit, Failed, Filter, Kept, Unrepaired};
use crate::job::{Fault, Json};
use crate::limits;
use crate::sandbox::{Call, Portable, Recording};
use crate::time::Time;

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Failure)]
pub struct FailureView {
    pub id: String,
    pub job: String,
    #[schema(value_type = Value)]
    pub payload: Json,
    pub attempts: u32,
    pub error: Fault,
    pub failed_at: Time,
    pub run: u32,
    pub batch: Option<String>,
    /// A message from another producer, as it arrived.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
}

impl From<&Failed> for FailureView {
    fn from(failed: &Failed) -> Self {
        let (job, failure) = (&failed.job, failed.failure());
        Self {
            id: job.id.clone(),
            job: job.job.clone(),
            payload: failed.payload(),
            attempts: job.state.attempts,
            error: failure.error.clone(),
            failed_at: failure.at,
            run: job.state.run,
            batch: job.state.member.as_ref().map(|member| member.batch.clone()),
            body: failure.body.clone(),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct FailureDetail {
    #[serde(flatten)]
    pub failure: FailureView,
    /// Changes with each edit, and when the job fails again.
    pub version: String,
    /// Before the first edit.
    #[schema(value_type = Value, required)]
    pub original_payload: Option<Json>,
    /// The `once` steps that a retry would skip.
    pub steps: Vec<String>,
    pub history: Vec<AttemptRecord>,
    /// Those of the last attempt. Null if there is no recording.
    #[schema(value_type = Option<Vec<Object>>)]
    pub calls: Option<Vec<Call>>,
    /// Later calls were past the recording's size cap.
    #[serde(skip)]
    pub lacks_calls: bool,
}

fn version(failed: &Kept<Failed>) -> String {
    format!("{:016x}", failed.version.0)
}

impl Admin {
    /// The job's latest failure. With `seen`, only if it still has that version.
    pub async fn failure(&self, id: &str, seen: Option<&str>) -> Result<Kept<Failed>> {
        let found = if is_possible(id) { self.engine.failed.find(id).await? } else { None };
        let failed = found.ok_or_else(|| {
            let id = limits::shorten(id, limits::ID);
            Error::NotFound(format!(
                "no failed job has the id {id}; `jobwick failed list` shows the ids"
            ))
        })?;
        if seen.is_some_and(|seen| seen != version(&failed)) {
            return Err(Unrepaired::Changed.into());
        }
        Ok(failed)
    }

    pub async fn failure_detail(&self, failed: &Kept<Failed>) -> Result<FailureDetail> {
        let store = &self.engine.failed;
        let (history, recording, original_payload, steps) = tokio::try_join!(
            store.history(failed),
            store.recording(failed),
            store.original_payload(&failed.job.id),
            store.steps_done(failed)
        )?;
        let recording = recording.map(|json| Recording::read(json.get())).transpose()?;
        Ok(FailureDetail {
            failure: (&failed.value).into(),
            version: version(failed),
            original_payload,
            steps,
            history,
            lacks_calls: recording.as_ref().is_some_and(|recording| recording.truncated),
            calls: recording.map(|recording| recording.calls),
        })
    }

    /// The same, with payloads that are stored as blobs.
    pub async fn failure_in_full(&self, failed: &Kept<Failed>) -> Result<FailureDetail> {
        let mut detail = self.failure_detail(failed).await?;
        self.engine.payloads.load_if_kept(&mut detail.failure.payload).await?;
        if let Some(original) = &mut detail.original_payload {
            self.engine.payloads.load_if_kept(original).await?;
        }
        Ok(detail)
    }

    /// The job and its recording, as one file. The inner error says why there is none.
    pub async fn portable(&self, failed: &Kept<Failed>) -> Result<anyhow::Result<Portable>> {
        let store = &self.engine.failed;
        let (whole, recording) = tokio::try_join!(store.whole(failed), store.recording(failed))?;
        Ok(Portable::new(&whole.job, recording))
    }

    /// The latest first. The causes are those of this page and of the rest of its stretch, and the
    /// flag says whether that is every match.
    pub async fn failures(
        &self,
        filter: &Filter,
        paging: &Paging,
    ) -> Result<(Page<Kept<Failed>>, Causes, bool)> {
        let stretch = self.engine.failed.latest(filter, &paging.mark()?).await?;
        let mut causes = Causes::default();
        stretch.items.iter().for_each(|(_, failed)| causes.add(failed));
        let is_whole = stretch.next.is_none() && paging.cursor.is_none();
        Ok((paging.page_of(stretch)?, causes, is_whole))
    }

    pub async fn edit_failure(
        &self,
        failed: &Kept<Failed>,
        edit: Edit<'_>,
    ) -> Result<Kept<Failed>> {
        Ok(self.engine.failed.edit(failed, edit).await?)
    }

    /// In a task of its own, so that a caller who hangs up cannot cut it in half.
    pub async fn retry_failure(&self, failed: Kept<Failed>) -> Result<()> {
        let engine = self.engine.clone();
        let retry = tokio::spawn(async move { engine.failed.retry(&[failed]).await });
        Ok(retry.await.map_err(anyhow::Error::from)??.remove(0)?)
    }

    pub async fn forget_failure(&self, failed: Kept<Failed>) -> Result<()> {
        match self.engine.failed.forget(&[failed]).await? {
            0 => Err(Unrepaired::Changed.into()),
            _ => Ok(()),
        }
    }
}
