//! Turns calls from many tasks into few calls of many entries each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::future::join_all;
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::backend::{Full, Missing, Unfit};

type Entry<I, O> = (I, oneshot::Sender<Result<O>>);

pub struct Batcher<I, O>(mpsc::UnboundedSender<Entry<I, O>>);

#[derive(Clone, Copy)]
pub struct Shape {
    /// The most entries in one call.
    pub size: usize,
    /// The most calls at once. Entries gather while all are busy.
    pub calls: usize,
    /// How long a batch that is not full waits for more.
    pub linger: Duration,
}

impl<I: Send + 'static, O: Send + 'static> Batcher<I, O> {
    /// `call` returns one result for each entry, in order.
    pub fn new<F>(shape: Shape, call: impl Fn(Vec<I>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Vec<Result<O>>> + Send + 'static,
    {
        let (sender, mut receiver) = mpsc::unbounded_channel::<Entry<I, O>>();
        let calls = Arc::new(Semaphore::new(shape.calls));
        tokio::spawn(async move {
            while let Ok(permit) = calls.clone().acquire_owned().await {
                let mut batch = Vec::new();
                if receiver.recv_many(&mut batch, shape.size).await == 0 {
                    return;
                }
                if !shape.linger.is_zero() {
                    let fill = async {
                        while let room @ 1.. = shape.size - batch.len() {
                            if receiver.recv_many(&mut batch, room).await == 0 {
                                break;
                            }
                        }
                    };
                    let _ = tokio::time::timeout(shape.linger, fill).await;
                }
                let (entries, replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
                let results = call(entries);
                tokio::spawn(async move {
                    for (reply, result) in replies.into_iter().zip(results.await) {
                        let _ = reply.send(result);
                    }
                    drop(permit);
                });
            }
        });
        Self(sender)
    }

    /// `call` gets the entries that share a key, and returns one answer for each, in order.
    pub fn by_key<K: Ord + Clone + 'static, F>(
        shape: Shape,
        key: fn(&I) -> &K,
        call: impl Fn(K, Vec<I>) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Vec<O>>> + Send + 'static,
    {
        Self::new(shape, move |entries| call_by_key(entries, key, &call))
    }

    /// Queues `entry` at once, so entries keep the order of these calls.
    pub fn submit(&self, entry: I) -> impl Future<Output = Result<O>> + use<I, O> {
        let (reply, result) = oneshot::channel();
        let _ = self.0.send((entry, reply));
        async { result.await.map_err(|_| anyhow!("the call was abandoned"))? }
    }
}

/// The same failure for each of `count` entries.
pub fn all_failed<O>(count: usize, error: &anyhow::Error) -> Vec<Result<O>> {
    (0..count).map(|_| Err(copy_error(error))).collect()
}

/// A result for each of the `count` entries that one call has answered.
pub fn each_of<O>(count: usize, answers: Result<Vec<O>>) -> Vec<Result<O>> {
    answers.map_or_else(|error| all_failed(count, &error), |all| all.into_iter().map(Ok).collect())
}

/// Keeps the text, and the causes that callers branch on.
pub fn copy_error(error: &anyhow::Error) -> anyhow::Error {
    if let Some(missing) = error.downcast_ref::<Missing>() {
        missing.clone().into()
    } else if error.is::<Unfit>() {
        Unfit(format!("{error:#}")).into()
    } else if error.is::<Full>() {
        Full.into()
    } else {
        anyhow!("{error:#}")
    }
}

/// Answers the entries of each key with one call, and returns the answers in the entries' order.
fn call_by_key<K: Ord + Clone, I, O, F: Future<Output = Result<Vec<O>>>>(
    entries: Vec<I>,
    key: fn(&I) -> &K,
    call: &dyn Fn(K, Vec<I>) -> F,
) -> impl Future<Output = Vec<Result<O>>> + use<K, I, O, F> {
    let mut groups = BTreeMap::<K, (Vec<usize>, Vec<I>)>::new();
    for (place, entry) in entries.into_iter().enumerate() {
        let (places, entries) = groups.entry(key(&entry).clone()).or_default();
        places.push(place);
        entries.push(entry);
    }
    let (places, calls): (Vec<_>, Vec<_>) =
        groups.into_iter().map(|(key, (places, entries))| (places, call(key, entries))).unzip();
    async move {
        let mut answers = Vec::new();
        for (places, answered) in places.into_iter().zip(join_all(calls).await) {
            let answered = each_of(places.len(), answered);
            answers.extend(places.into_iter().zip(answered));
        }
        answers.sort_by_key(|(place, _)| *place);
        answers.into_iter().map(|(_, answer)| answer).collect()
    }
}
