//! The stored result of each member, read back in the order of the input.

use std::collections::VecDeque;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::count::Ending;
use super::{Batches, member_key, member_partitions};
use crate::backend::{Key, Range};
use crate::engine::payloads::{BlobGone, Payloads};
use crate::engine::records::{Kept, Pager, Records};
use crate::job::{Envelope, Fault, Json, Membership, json, whole_size};

const PREFIX: &str = "result ";
const MOST_BYTES: usize = 32 * crate::limits::MIB;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MemberResult {
    pub id: String,
    pub state: Ending,
    pub payload: Json,
    pub result: Option<Json>,
    pub error: Option<Fault>,
    pub rows: u32,
    run: u32,
    place: usize,
}

impl MemberResult {
    pub fn new(
        job: &Envelope,
        membership: &Membership,
        state: Ending,
        result: Option<Json>,
    ) -> Self {
        let payload = membership.input.as_ref().unwrap_or(&job.payload).clone();
        let error = job.state.failure.as_ref().map(|failure| failure.error.clone());
        Self {
            id: job.id.clone(),
            state,
            payload,
            result,
            error,
            rows: membership.rows,
            run: job.state.run,
            place: membership.place,
        }
    }

    /// A success is final, and replaces anything else. A later run's failure replaces an earlier one's.
    pub fn overrides(&self, old: &Self) -> bool {
        match self.state {
            _ if old.state == Ending::Succeeded => false,
            Ending::Succeeded => true,
            Ending::Failed => {
                old.state == Ending::Cancelled || self.run > old.run || self.id != old.id
            }
            Ending::Cancelled => self.run > old.run,
        }
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &Json> {
        [&self.payload].into_iter().chain(&self.result)
    }

    pub(super) fn stored_size(&self) -> usize {
        self.values().map(|value| value.get().len()).sum()
    }

    /// With what is stored as blobs.
    fn weight(&self) -> usize {
        self.values().map(|value| whole_size(value)).sum()
    }

    async fn load(&mut self, payloads: &Payloads) -> Result<()> {
        payloads.load(&mut self.payload).await?;
        if let Some(result) = &mut self.result {
            payloads.load(result).await?;
        }
        Ok(())
    }
}

pub fn result_key(member: &Membership) -> Key {
    member_key(&member.batch, format!("{PREFIX}{}", member.key))
}

/// Reads the partitions as one, in the order of their keys.
struct Merged {
    /// Those whose next member is not read yet.
    unread: Vec<Pager<MemberResult>>,
    heads: Vec<(Kept<MemberResult>, Pager<MemberResult>)>,
}

impl Merged {
    fn new(records: &Records, batch: &str, after: Option<String>, page: usize) -> Self {
        let all = Range::prefix(PREFIX);
        let range =
            Range { after: after.filter(|after| after.starts_with(PREFIX)).or(all.after), ..all };
        Self {
            unread: member_partitions(batch)
                .map(|partition| records.scan(partition, range.clone()).by(page))
                .collect(),
            heads: Vec::new(),
        }
    }

    async fn next(&mut self) -> Result<Option<Kept<MemberResult>>> {
        while let Some(mut pager) = self.unread.pop() {
            self.heads.extend(pager.next().await?.map(|head| (head, pager)));
        }
        let least = (0..self.heads.len()).min_by_key(|&place| &self.heads[place].0.sort);
        Ok(least.map(|place| {
            let (head, pager) = self.heads.swap_remove(place);
            self.unread.push(pager);
            head
        }))
    }
}

/// The members that one job added sort by id, and are put back in the order that it added them.
pub struct Results {
    pager: Merged,
    ahead: Option<Kept<MemberResult>>,
    payloads: Payloads,
    /// Those that are in order, and still to be given.
    sorted: VecDeque<MemberResult>,
}

impl Results {
    /// The next few members, in input order. Empty only at the end.
    pub async fn next(&mut self) -> Result<Vec<MemberResult>> {
        if self.sorted.is_empty() {
            self.sorted = self.next_siblings().await?.into();
        }
        let (mut some, mut bytes) = (Vec::new(), 0);
        while bytes < MOST_BYTES
            && let Some(mut member) = self.sorted.pop_front()
        {
            bytes += member.weight();
            match member.load(&self.payloads).await {
                // The other members are still wanted.
                Err(error) if error.is::<BlobGone>() => {
                    tracing::warn!(
                        id = member.id,
                        "a large value is missing, and only its small fields are given"
                    );
                }
                loaded => loaded?,
            }
            some.push(member);
        }
        Ok(some)
    }

    async fn next_siblings(&mut self) -> Result<Vec<MemberResult>> {
        let parent = |member: &Kept<MemberResult>| member.sort.split('/').next().map(str::to_owned);
        let first = match self.ahead.take() {
            Some(first) => Some(first),
            None => self.pager.next().await?,
        };
        let Some(first) = first else { return Ok(Vec::new()) };
        let (of, mut bytes, mut siblings) =
            (parent(&first), first.stored_size(), vec![first.value]);
        while let Some(next) = self.pager.next().await? {
            bytes += next.stored_size();
            if parent(&next) != of || bytes > MOST_BYTES {
                self.ahead = Some(next);
                break;
            }
            siblings.push(next.value);
        }
        siblings.sort_by_key(|member| member.place);
        Ok(siblings)
    }
}

impl Batches {
    /// The members that have ended.
    pub fn results(&self, name: &str) -> Results {
        Results {
            pager: Merged::new(&self.records, name, None, 500),
            ahead: None,
            payloads: self.outbox.payloads.clone(),
            sorted: VecDeque::new(),
        }
    }

    /// Up to `most` of them, from after the sort key `after`. Empty only at the end.
    pub async fn some_results(
        &self,
        name: &str,
        after: Option<String>,
        most: usize,
    ) -> Result<Vec<Kept<MemberResult>>> {
        some_results(&self.records, &self.outbox.payloads, name, after, most).await
    }
}

async fn some_results(
    records: &Records,
    payloads: &Payloads,
    batch: &str,
    after: Option<String>,
    most: usize,
) -> Result<Vec<Kept<MemberResult>>> {
    let mut members = Merged::new(records, batch, after, 150);
    let (mut page, mut bytes) = (Vec::new(), 0);
    while page.len() < most
        && bytes < crate::limits::MIB
        && let Some(mut member) = members.next().await?
    {
        bytes += member.weight();
        member.value.load(payloads).await?;
        page.push(member);
    }
    Ok(page)
}

pub async fn results_page(
    records: &Records,
    payloads: &Payloads,
    batch: &str,
    cursor: Option<String>,
) -> Result<String> {
    #[derive(Serialize)]
    struct Page<'a> {
        members: Vec<&'a MemberResult>,
        next: Option<&'a str>,
    }
    let page = some_results(records, payloads, batch, cursor, 1000).await?;
    let page = Page {
        members: page.iter().map(|member| &member.value).collect(),
        next: page.last().map(|last| &*last.sort),
    };
    Ok(json(&page).get().into())
}
