//! What goes into a statement and what comes out, on any database.

use serde::{Deserialize, Serialize};

use crate::config::JobType;
use crate::job::{Fault, Json, Kind};
use crate::limits;
use crate::outbound::CallError;
use crate::outbound::outage::Blame;

/// What a statement gave, gathered up to the job type's `max_response`.
#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Rows {
    pub(super) columns: Vec<String>,
    /// Each is a JSON array in a string, so that no reader on the way rounds a number.
    rows: Vec<String>,
    pub(super) affected: u64,
    pub(super) last_insert_id: Option<u64>,
    #[serde(skip)]
    pub bytes: usize,
}

impl Rows {
    pub(super) fn push(&mut self, row: &[Json], job: &JobType) -> Result<(), CallError> {
        let row = serde_json::to_string(row).expect("JSON can be written as JSON");
        self.bytes += row.len() + size_of::<String>();
        if self.bytes > job.max_response.0 {
            return Err(too_large(job));
        }
        self.rows.push(row);
        Ok(())
    }

    /// Passes the rows on once they fill a page.
    pub(super) async fn send_if_full(
        &mut self,
        pages: &Pages,
        job: &JobType,
    ) -> Result<(), CallError> {
        if self.bytes < limits::ROW_PAGE.min(job.max_response.0 / 4) {
            return Ok(());
        }
        self.send(pages).await
    }

    pub(super) async fn send(&mut self, pages: &Pages) -> Result<(), CallError> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let next = Self { columns: self.columns.clone(), ..Self::default() };
        pages.send(std::mem::replace(self, next)).await.map_err(|_| given_up())
    }
}

/// Where the rows of a stream go.
pub(super) type Pages = tokio::sync::mpsc::Sender<Rows>;

/// The job wants no more of a stream's rows.
pub(super) fn given_up() -> CallError {
    CallError::retry(Blame::Caller, "the stream of rows was closed")
}

pub(super) fn too_large(job: &JobType) -> CallError {
    CallError { fault: job.too_large("the query's result"), blame: Blame::Caller, unanswered: true }
}

/// A parameter, as the SDK writes it.
#[derive(Debug)]
pub(super) enum Parameter {
    Null,
    Text(String),
    Bytes(Vec<u8>),
    /// A number, a boolean, an array or an object, exactly as it was written.
    Json(Json),
}

impl Parameter {
    pub fn read_all(list: &str) -> Result<Vec<Self>, Fault> {
        let advice = "SQL parameters must be a tuple or an array, such as `(id,)`";
        let list: Option<Vec<Json>> =
            serde_json::from_str(list).map_err(|_| Fault::new(Kind::Permanent, advice))?;
        Ok(list.into_iter().flatten().map(Self::read).collect())
    }

    pub fn read(json: Json) -> Self {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Binary {
            #[serde(rename = "$bytes")]
            bytes: Vec<u8>,
        }
        let text = json.get();
        let plain = match text.as_bytes().first() {
            Some(b'n') => Some(Self::Null),
            Some(b'"') => serde_json::from_str(text).ok().map(Self::Text),
            Some(b'{') => {
                serde_json::from_str(text).ok().map(|Binary { bytes }| Self::Bytes(bytes))
            }
            _ => None,
        };
        plain.unwrap_or(Self::Json(json))
    }
}
