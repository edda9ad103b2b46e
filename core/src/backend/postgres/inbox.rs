//! The table that `enqueue` writes to.

use anyhow::{Context, Result};
use async_trait::async_trait;
use postgres_types::Type;

use super::connection::{Parameter, Row, Statements};
use super::{MOST_BYTES, Postgres, only};
use crate::backend::remote::NewPage;
use crate::backend::{Arrival, INBOX_BATCH, INBOX_LEASE, Inbox};
use crate::time::Time;

/// A receipt is the row's id and the time at which it was sent.
fn arrival(row: &Row) -> Result<Arrival> {
    let (id, sent): (i64, i64) = (row.get(0)?, row.get(1)?);
    Ok(Arrival {
        receipt: [id.to_le_bytes(), sent.to_le_bytes()].concat(),
        id: format!("{sent:x}-{id}"),
        body: Ok(String::from_utf8_lossy(row.get(2)?).into()),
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

    async fn exchange(
        &self,
        receipts: Vec<Vec<u8>>,
        sends: Vec<(String, Vec<NewPage>)>,
    ) -> Result<()> {
        let read: Option<(Vec<_>, Vec<_>)> =
            receipts.iter().map(|bytes| read_receipt(bytes)).collect();
        let (ids, sent) = read.context("the receipt is not valid")?;
        let parameters: [Parameter; _] =
            [(&ids, Type::INT8_ARRAY), (&sent.iter().max(), Type::INT8)];
        let mut statements = Statements::default();
        for (queue, pages) in &sends {
            self.add_send(&mut statements, queue, pages)?;
        }
        // Last, since it turns off the sync that a send asks for.
        self.pool.add(&mut statements, "clear_inbox", &parameters)?;
        self.pool.run(statements).await.map(drop)
    }

    async fn newest(&self, most: usize) -> Result<Vec<Arrival>> {
        let parameters: [Parameter; _] = [(&(most as i32), Type::INT4), MOST_BYTES];
        self.pool.call("newest_in_inbox", &parameters).await?.iter().map(arrival).collect()
    }

    async fn count(&self) -> Result<u64> {
        Ok(only(self.pool.call("count_inbox", &[]).await?)?.get::<i64>(0)?.unsigned_abs())
    }
}
