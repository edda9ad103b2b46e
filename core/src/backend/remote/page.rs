//! Messages into pages and out of them. A page's bodies each follow their length, in four bytes.

use anyhow::{Context, Result};

use super::{Change, NewPage, Page};
use crate::backend::{Delivery, Outgoing};
use crate::job::{Envelope, stable_hash};
use crate::limits::KIB;
use crate::time::Time;

/// Each receive from a page reads all of it, so a page is small. Only one large message passes these.
const MOST_SLOTS: usize = 100;
const MOST_BYTES: usize = 32 * KIB;

pub(super) fn id_hash(id: &str) -> i32 {
    stable_hash(id) as i32
}

/// Keeps the order of each job type's messages, and of each FIFO group's.
pub(super) fn pack(messages: Vec<Outgoing>) -> Vec<NewPage> {
    let mut pages: Vec<NewPage> = Vec::new();
    // By stream: the page that takes its next message.
    let mut open = std::collections::HashMap::new();
    for Outgoing { body, delay, group, dedup, fair } in messages {
        let fair = fair.unwrap_or_default();
        let (stream, tenant) = (fair.stream(), fair.tenant.map(u64::cast_signed));
        let is_alone = tenant.is_some() || group.is_some();
        let has_room = |place: &usize| {
            let page = &pages[*place];
            page.delays.len() < MOST_SLOTS && page.bodies.len() + body.len() <= MOST_BYTES
        };
        let shared = open.get(&stream).copied().filter(|place| !is_alone && has_room(place));
        let place = shared.unwrap_or_else(|| {
            pages.push(NewPage { stream, tenant, group, dedup, ..NewPage::default() });
            pages.len() - 1
        });
        if !is_alone {
            open.insert(stream, place);
        }
        let page = &mut pages[place];
        page.delays.push((Time::default() + delay).millis());
        page.id_hashes.push(Envelope::id_in(body.as_bytes()).map_or(0, |id| id_hash(&id)));
        page.bodies.extend((body.len() as u32).to_le_bytes());
        page.bodies.extend(body.as_bytes());
    }
    pages
}

/// One of a page's messages.
pub(super) struct Message<'a> {
    page: &'a Page,
    pub slot: i32,
    pub receives: i32,
    pub visible: Time,
    pub body: &'a str,
}

impl Page {
    pub(super) fn messages(&self) -> Result<Vec<Message<'_>>> {
        let damaged = || format!("the stored page {} is damaged", self.id);
        let mut bodies = Vec::new();
        let mut rest = &self.bodies[..];
        while let Some((length, after)) = rest.split_first_chunk() {
            let split = after.split_at_checked(u32::from_le_bytes(*length) as usize);
            let (body, after) = split.with_context(damaged)?;
            bodies.push(body);
            rest = after;
        }
        let states = self.slots.iter().zip(&self.receives).zip(&self.visible);
        let message = |((&slot, &receives), &visible): ((&i32, &i32), &i64)| {
            let body = str::from_utf8(bodies.get(usize::try_from(slot - 1).ok()?)?).ok()?;
            Some(Message { page: self, slot, receives, visible: Time::from_millis(visible), body })
        };
        states.map(|state| message(state).with_context(damaged)).collect()
    }
}

impl Message<'_> {
    pub fn delivery(&self, now: Time) -> Delivery {
        let Page { id, sent, group, .. } = self.page;
        let message_id = format!("{:x}-{id:x}-{:x}", sent.millis(), self.slot);
        Delivery {
            receipt: format!("{message_id}-{:x}", self.receives),
            message_id,
            body: self.body.into(),
            receives: self.receives.unsigned_abs(),
            sent: *sent,
            received: now,
            group: group.clone(),
        }
    }
}

impl Change {
    /// For the message that `receipt` names.
    pub(super) fn of(receipt: &str, hide_for: i64) -> Result<Self> {
        let mut numbers = receipt.split('-').map(|part| i64::from_str_radix(part, 16).ok());
        let mut next = || numbers.next().flatten().context("the receipt is not valid");
        let (sent, page) = (next()?, next()?);
        Ok(Self { page, sent, slot: next()?.try_into()?, receives: next()?.try_into()?, hide_for })
    }

    /// The message's receipt once it has been received again.
    pub(super) fn next_receipt(&self) -> String {
        format!("{:x}-{:x}-{:x}-{:x}", self.sent, self.page, self.slot, self.receives + 1)
    }
}
