//! Turns calls from many tasks into few calls of many entries each.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::sync::{Semaphore, mpsc, oneshot};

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

    /// Queues `entry` at once, so entries keep the order of these calls.
    pub fn submit(&self, entry: I) -> impl Future<Output = Result<O>> + use<I, O> {
        let (reply, result) = oneshot::channel();
        let _ = self.0.send((entry, reply));
        async { result.await.map_err(|_| anyhow!("the call was abandoned"))? }
    }
}

/// The same failure for each of `count` entries.
pub fn all_failed<O>(count: usize, error: &anyhow::Error) -> Vec<Result<O>> {
    (0..count).map(|_| Err(anyhow!("{error:#}"))).collect()
}
