//! The table that `enqueue` writes to.

use anyhow::{Context, Result};
use async_trait::async_trait;
use postgres_types::Type;

use super::connection::{Parameter, Row};
use super::{MOST_BYTES, Postgres, only};
use crate::backend::{Arrival, INBOX_BATCH, INBOX_LEASE, Inbox};
use crate::time::Time;

/// A receipt is the row's id and the time at which it was sent.
fn arrival(row: &Row) -> Result<Arrival> {
    let (id, sent): (i64, i64) = (row.get(0)?, row.get(1)?);
    Ok(Arrival {
        receipt: [id.to_le_bytes(), sent.to_le_bytes()].concat(),
        id: format!("{sent:x}-{id}"),
        body: Ok(row.get(2)?),
        sent: Time::from_millis(sent),
        due: None,
    })
}

fn read_receipt(receipt: &[u8]) -> Option<(i64, i64)> {
    let ([id, sent], []) = receipt.as_chunks() else { return None };
    Some((i64::from_le_bytes(*id), i64::from_le_bytes(*sent)))
}

#[async_trait]
impl Inbox for Postgres {
    async fn take(&self) -> Result<Option<Vec<Arrival>>> {
        let parameters: [Parameter; _] = [
            (&(INBOX_BATCH as i32), Type::INT4),
            MOST_BYTES,
            (&(INBOX_LEASE.as_millis() as i64), Type::INT8),
        ];
        let rows = self.call("take_inbox", &parameters).await?;
        if let Some(first) = rows.first()
            && first.get::<Option<i64>>(0)?.is_none()
        {
            return Ok(None);
        }
        rows.iter().map(arrival).collect::<Result<_>>().map(Some)
    }

    async fn remove(&self, receipts: Vec<Vec<u8>>) -> Result<()> {
        let read: Option<(Vec<_>, Vec<_>)> =
            receipts.iter().map(|bytes| read_receipt(bytes)).collect();
        let (ids, sent) = read.context("the receipt is not valid")?;
        let parameters: [Parameter; _] =
            [(&ids, Type::INT8_ARRAY), (&sent.iter().max(), Type::INT8)];
        self.pool.call("clear_inbox", &parameters).await.map(drop)
    }

    async fn count(&self) -> Result<u64> {
        Ok(only(self.pool.call("count_inbox", &[]).await?)?.get::<i64>(0)?.unsigned_abs())
    }
}
