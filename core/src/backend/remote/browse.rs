//! Looks at messages where they lie, and receives chosen ones.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::page::{Message, id_hash};
use super::{Change, Page, RemoteQueue, Step};
use crate::backend::browse::BrowseBudget;
use crate::backend::{Browse, Browsed, Peeked};
use crate::job::{Envelope, Sieve};
use crate::time::{Clock, Time};

/// Each may hold a large message.
const PAGES_AT_ONCE: usize = 32;

fn place(page: i64, slot: i32) -> String {
    format!("{page:019}.{slot:03}")
}

fn read_place(place: &str) -> Option<(i64, i32)> {
    let (page, slot) = place.split_once('.')?;
    page.parse().ok().zip(slot.parse().ok())
}

fn peeked(page: &Page, message: &Message, now: Time) -> Peeked {
    Peeked {
        place: place(page.id, message.slot),
        queue: page.queue.clone(),
        visible: message.visible,
        is_behind: page.is_blocked,
        delivery: message.delivery(now),
    }
}

#[async_trait]
impl Browse for RemoteQueue {
    async fn browse(
        &self,
        before: Option<&str>,
        sieve: &Sieve,
        visible_by: Option<Time>,
    ) -> Result<Browsed> {
        let before = before.map_or(Some((i64::MAX, 0)), read_place).context("no such place")?;
        let (now, mut last_page) = (self.server.clock().now(), before.0);
        let mut budget = BrowseBudget::default();
        let mut messages = Vec::new();
        // A page may hold one message or a hundred, so the first read is small.
        let mut most = 16;
        loop {
            let pages = self.server.pages_up_to(last_page, most).await?;
            let Some(oldest) = pages.last() else { return Ok(Browsed { messages, end: None }) };
            last_page = oldest.id - 1;
            most = (4 * most).min(1000);
            for page in &pages {
                let all = page.messages()?;
                for message in all.iter().rev().filter(|message| (page.id, message.slot) < before) {
                    let is_wanted = visible_by.is_none_or(|time| message.visible <= time)
                        && sieve.passes(message.body.as_bytes());
                    if is_wanted {
                        messages.push(peeked(page, message, now));
                    }
                    if budget.is_spent_by(is_wanted.then_some(message.body.len())) {
                        return Ok(Browsed { messages, end: Some(place(page.id, message.slot)) });
                    }
                }
            }
        }
    }

    async fn find(&self, ids: &[String]) -> Result<Vec<Peeked>> {
        let wanted: HashSet<_> = ids.iter().collect();
        let is_wanted = |message: &&Message| {
            Envelope::id_in(message.body.as_bytes()).is_some_and(|id| wanted.contains(&id))
        };
        let hashes: Vec<_> = wanted.iter().map(|id| id_hash(id)).collect();
        let mut candidates = self.server.pages_with(&hashes).await?;
        candidates.sort_unstable();
        candidates.dedup();
        let now = self.server.clock().now();
        let mut found = Vec::new();
        for some in candidates.chunks(PAGES_AT_ONCE) {
            for page in self.server.pages(some).await? {
                let all = page.messages()?;
                found.extend(
                    all.iter().filter(is_wanted).map(|message| peeked(&page, message, now)),
                );
            }
        }
        Ok(found)
    }

    async fn take(
        &self,
        receipts: Vec<String>,
        visibility: Duration,
    ) -> Result<Vec<Option<String>>> {
        let hide_for = visibility.as_millis() as i64;
        let changes = receipts.iter().map(|receipt| Change::of(receipt, hide_for));
        let changes: Vec<_> = changes.collect::<Result<_>>()?;
        let results = self.change(Step::Receive, changes.iter().copied().map(Ok).collect()).await;
        let receipt =
            |(change, found): (&Change, Result<bool>)| Ok(found?.then(|| change.next_receipt()));
        changes.iter().zip(results).map(receipt).collect()
    }
}
