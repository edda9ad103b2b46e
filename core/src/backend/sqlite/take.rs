//! One receive: it shares its messages out among the streams, and hides them.

use std::time::Duration;

use anyhow::Result;
use rusqlite::{Connection, Row, params};

use super::turns::{Served, TIMED, forget_if_done, promote, turns_of};
use crate::backend::Delivery;
use crate::config::{DLQ, QueueSpec};
use crate::limits;
use crate::time::Time;

/// Of a message that has its turn, where `?2` is the time. One that was never received is ready
/// even if the clock has been put back since it was sent.
pub(super) const IS_READY: &str = "(visible <= ?2 OR receives = 0)";
const MOST_BYTES: usize = 8 * limits::MESSAGE;

struct Ready {
    id: i64,
    turn: i64,
    tenant: Option<i64>,
    delivery: Delivery,
}

pub(super) fn take(
    db: &Connection,
    spec: &QueueSpec,
    served: &mut Served,
    most: usize,
    visibility: Duration,
    now: Time,
) -> Result<Vec<Delivery>> {
    promote(db, &spec.name, now)?;
    let mut streams = served.owed(db, &spec.name)?;
    let mut taken = Vec::new();
    let mut bytes = 0;
    // What a short stream leaves of its share goes to the others in the next pass.
    while !streams.is_empty() && taken.len() < most && bytes <= MOST_BYTES {
        let share = (most - taken.len()).div_ceil(streams.len());
        for stream in std::mem::take(&mut streams) {
            let wanted = share.min(most - taken.len());
            if wanted == 0 || bytes > MOST_BYTES {
                break;
            }
            let found = first_of(db, &spec.name, stream, wanted, &mut bytes, now)?;
            streams.extend((found.len() == wanted).then_some(stream));
            served.note(stream);
            hide_or_redrive(db, spec, found, now + visibility, &mut taken)?;
        }
    }
    Ok(taken)
}

fn first_of(
    db: &Connection,
    queue: &str,
    stream: i64,
    most: usize,
    bytes: &mut usize,
    now: Time,
) -> Result<Vec<Ready>> {
    let mut select = db.prepare_cached(&format!(
        "SELECT id, sent, receives, grp, body, turn, tenant FROM messages
         WHERE queue = ?1 AND blocked = 0 AND turn >= ?3 AND turn < ?4 AND {IS_READY}
         ORDER BY turn, visible, id"
    ))?;
    let turns = turns_of(stream);
    let mut rows = select.query(params![queue, now.millis(), turns.start, turns.end])?;
    let mut found = Vec::new();
    while found.len() < most
        && *bytes <= MOST_BYTES
        && let Some(row) = rows.next()?
    {
        let delivery = delivery(row, 1, now)?;
        *bytes += delivery.body.len();
        found.push(Ready { id: row.get(0)?, turn: row.get(5)?, tenant: row.get(6)?, delivery });
    }
    Ok(found)
}

pub(super) fn receipt(id: i64, receives: u32) -> String {
    format!("{id}:{receives}")
}

/// Reads a row that starts with `id, sent, receives, grp, body`, and counts `more` receives.
pub(super) fn delivery(row: &Row, more: u32, now: Time) -> rusqlite::Result<Delivery> {
    let id: i64 = row.get(0)?;
    let sent: i64 = row.get(1)?;
    let receives = row.get::<_, u32>(2)?.saturating_add(more);
    Ok(Delivery {
        message_id: format!("{sent:x}-{id}"),
        receipt: receipt(id, receives),
        body: row.get(4)?,
        receives,
        sent: Time::from_millis(sent),
        received: now,
        group: row.get(3)?,
    })
}

fn hide_or_redrive(
    db: &Connection,
    spec: &QueueSpec,
    found: Vec<Ready>,
    until: Time,
    taken: &mut Vec<Delivery>,
) -> Result<()> {
    // Of a tenant's messages in a row, only the last can be its last.
    for run in found.chunk_by(|a, b| a.tenant == b.tenant) {
        if let Some(Ready { tenant: Some(tenant), turn, .. }) = run.last() {
            forget_if_done(db, &spec.name, *tenant, *turn)?;
        }
    }
    let mut hide = db.prepare_cached(
        "UPDATE messages SET visible = ?2, receives = ?3, turn = ?4 WHERE id = ?1",
    )?;
    for Ready { id, delivery, .. } in found {
        if spec.max_receives.is_some_and(|most| delivery.receives > most) {
            db.prepare_cached(
                "UPDATE messages SET queue = ?2, grp = NULL, turn = ?3 WHERE id = ?1",
            )?
            .execute(params![id, DLQ, TIMED])?;
            delivery.group.iter().try_for_each(|group| unblock_next(db, &spec.name, group))?;
        } else {
            hide.execute(params![id, until.millis(), delivery.receives, TIMED])?;
            taken.push(delivery);
        }
    }
    Ok(())
}

/// The next receive gives it its turn.
pub(super) fn unblock_next(db: &Connection, queue: &str, group: &str) -> Result<()> {
    let mut unblock = db.prepare_cached(
        "UPDATE messages SET blocked = 0
         WHERE id = (SELECT min(id) FROM messages WHERE queue = ?1 AND grp = ?2)",
    )?;
    unblock.execute([queue, group])?;
    Ok(())
}
