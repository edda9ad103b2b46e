//! The store on a server. Reads and commits that come together share a call, so that a few
//! connections and few syncs of the disk serve many jobs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::Server;
use crate::backend::store::OWN_COMMIT_WRITES;
use crate::backend::{Commit, Key, Range, Record, ReleaseStore, Store, Write};
use crate::batcher::{Batcher, Shape, all_failed, each_of};

const SHARED_CALLS: Shape = Shape { size: 64, calls: 2, linger: Duration::ZERO };

pub struct RemoteStore {
    server: Arc<dyn Server>,
    reads: Batcher<Key, Option<Record>>,
    /// Each with whether it must be synced.
    commits: Batcher<(Vec<Write>, bool), Commit>,
}

impl RemoteStore {
    pub fn new(server: Arc<dyn Server>) -> Self {
        let (reader, writer) = (server.clone(), server.clone());
        Self {
            server,
            reads: Batcher::new(SHARED_CALLS, move |keys| read_all(reader.clone(), keys)),
            commits: Batcher::new(SHARED_CALLS, move |all| commit_all(writer.clone(), all)),
        }
    }
}

async fn read_all(server: Arc<dyn Server>, keys: Vec<Key>) -> Vec<Result<Option<Record>>> {
    each_of(keys.len(), server.read_records(&keys).await)
}

async fn commit_all(server: Arc<dyn Server>, all: Vec<(Vec<Write>, bool)>) -> Vec<Result<Commit>> {
    let synced = all.iter().any(|(_, synced)| *synced);
    let commits: Vec<_> = all.into_iter().map(|(writes, _)| writes).collect();
    let refused = match server.write_records(&commits, synced).await {
        Ok(refused) => refused,
        Err(error) => return all_failed(commits.len(), &error),
    };
    let mut end = 0;
    let outcome = |writes: &Vec<Write>| {
        let start = end;
        end += writes.len();
        let positions = refused.iter().map(|from_one| *from_one as usize - 1);
        let own: Vec<_> =
            positions.filter(|at| (start..end).contains(at)).map(|at| at - start).collect();
        Ok(if own.is_empty() { Commit::Done } else { Commit::Refused(own) })
    };
    commits.iter().map(outcome).collect()
}

#[async_trait]
impl Store for RemoteStore {
    async fn get(&self, key: &Key) -> Result<Option<Record>> {
        self.reads.submit(key.clone()).await
    }

    async fn scan(&self, partition: &str, range: &Range, most: usize) -> Result<Vec<Record>> {
        self.server.scan_records(partition, range, most.min(i32::MAX as usize)).await
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<Commit> {
        Write::check(&writes, self.most_writes())?;
        self.commits.submit((writes, true)).await
    }

    async fn commit_unsynced(&self, writes: Vec<Write>) -> Result<Commit> {
        Write::check(&writes, self.most_writes())?;
        self.commits.submit((writes, false)).await
    }

    fn most_writes(&self) -> usize {
        OWN_COMMIT_WRITES
    }

    fn releases(&self) -> Option<Arc<dyn ReleaseStore>> {
        Some(self.server.clone())
    }
}
