//! SQS. Every call is a batch, and an HTTP 200 can still hold failed entries.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::{
    BatchResultErrorEntry, ChangeMessageVisibilityBatchRequestEntry,
    DeleteMessageBatchRequestEntry, MessageSystemAttributeName as System, QueueAttributeName,
    SendMessageBatchRequestEntry,
};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{Aws, explain, timeouts};
use crate::backend::{CallLimits, Delivery, Missing, Outgoing, Queue, QueueState};
use crate::batcher::{all_failed, copy_error};
use crate::config::Topology;
use crate::limits;
use crate::time::{Clock, Time, doubled};

const BATCH: usize = 10;
const CALLS: usize = 16;
const TRIES: u32 = 3;

pub struct Sqs {
    aws: Aws,
    topology: Topology,
    clock: Arc<dyn Clock>,
    client: OnceCell<Client>,
    urls: Mutex<HashMap<String, String>>,
}

/// One kind of batch entry.
#[async_trait]
trait Entry: Sized + Send + Sync {
    fn size(&self) -> usize {
        0
    }

    /// Makes one call, and returns the entries that failed.
    async fn call(
        client: &Client,
        url: &str,
        entries: Vec<(String, &Self)>,
    ) -> Result<Vec<BatchResultErrorEntry>>;
}

/// Rounded up, so that nothing comes back early.
fn seconds(duration: Duration) -> i32 {
    i32::try_from(duration.as_millis().div_ceil(1000)).unwrap_or(i32::MAX)
}

#[async_trait]
impl Entry for Outgoing {
    fn size(&self) -> usize {
        self.body.len()
    }

    async fn call(
        client: &Client,
        url: &str,
        entries: Vec<(String, &Self)>,
    ) -> Result<Vec<BatchResultErrorEntry>> {
        let mut call = client.send_message_batch().queue_url(url);
        for (id, message) in entries {
            let entry = SendMessageBatchRequestEntry::builder().id(id).message_body(&message.body);
            let entry = if url.ends_with(".fifo") {
                entry
                    .set_message_group_id(message.group.clone())
                    .set_message_deduplication_id(message.dedup.clone())
            } else {
                // On a standard queue a group orders nothing. SQS serves the quiet groups first.
                entry
                    .delay_seconds(seconds(message.delay))
                    .set_message_group_id(message.fair.map(|group| group.id()))
            };
            call = call.entries(entry.build()?);
        }
        Ok(call.send().await.map_err(explain)?.failed)
    }
}

#[async_trait]
impl Entry for String {
    async fn call(
        client: &Client,
        url: &str,
        entries: Vec<(String, &Self)>,
    ) -> Result<Vec<BatchResultErrorEntry>> {
        let mut call = client.delete_message_batch().queue_url(url);
        for (id, receipt) in entries {
            let entry = DeleteMessageBatchRequestEntry::builder().id(id).receipt_handle(receipt);
            call = call.entries(entry.build()?);
        }
        Ok(call.send().await.map_err(explain)?.failed)
    }
}

#[async_trait]
impl Entry for (String, Duration) {
    async fn call(
        client: &Client,
        url: &str,
        entries: Vec<(String, &Self)>,
    ) -> Result<Vec<BatchResultErrorEntry>> {
        let mut call = client.change_message_visibility_batch().queue_url(url);
        for (id, (receipt, duration)) in entries {
            let entry = ChangeMessageVisibilityBatchRequestEntry::builder().id(id);
            let entry = entry.receipt_handle(receipt).visibility_timeout(seconds(*duration));
            call = call.entries(entry.build()?);
        }
        Ok(call.send().await.map_err(explain)?.failed)
    }
}

/// Splits entries into calls of at most ten, and at most 1 MiB in sum.
fn pack<T: Entry>(entries: &[T]) -> Vec<&[T]> {
    let (mut batches, mut start, mut bytes) = (Vec::new(), 0, 0);
    for (index, entry) in entries.iter().enumerate() {
        if index > start && (index - start == BATCH || bytes + entry.size() > limits::MESSAGE) {
            batches.push(&entries[start..index]);
            (start, bytes) = (index, 0);
        }
        bytes += entry.size();
    }
    batches.extend(Some(&entries[start..]).filter(|rest| !rest.is_empty()));
    batches
}

/// Sends one batch, and sends again only the entries that failed through no fault of ours.
async fn deliver<T: Entry>(client: &Client, url: &str, batch: &[T]) -> Vec<Result<()>> {
    let mut results: Vec<Result<()>> = batch.iter().map(|_| Ok(())).collect();
    let mut open: Vec<usize> = (0..batch.len()).collect();
    for attempt in 0..TRIES {
        let entries = open.iter().map(|&index| (index.to_string(), &batch[index])).collect();
        let failed = match T::call(client, url, entries).await {
            Ok(failed) => failed,
            Err(error) => {
                open.iter().for_each(|&index| results[index] = Err(copy_error(&error)));
                break;
            }
        };
        open.retain(|&index| {
            let failure = failed.iter().find(|failure| failure.id == index.to_string());
            results[index] = failure.map_or(Ok(()), |failure| {
                Err(anyhow!("{}: {}", failure.code, failure.message().unwrap_or("no details")))
            });
            failure.is_some_and(|failure| !failure.sender_fault)
        });
        if open.is_empty() {
            break;
        }
        tokio::time::sleep(doubled(Duration::from_millis(50), attempt, Duration::MAX)).await;
    }
    results
}

impl Sqs {
    pub fn new(aws: Aws, topology: Topology, clock: Arc<dyn Clock>) -> Self {
        Self { aws, topology, clock, client: OnceCell::new(), urls: Mutex::default() }
    }

    pub(super) async fn client(&self) -> Result<&Client> {
        self.client.get_or_try_init(async || Ok(Client::new(self.aws.settings().await?))).await
    }

    pub(super) async fn url(&self, queue: &str) -> Result<String> {
        if let Some(url) = self.urls.lock().get(queue) {
            return Ok(url.clone());
        }
        let name = &self.topology.resolve(queue)?.remote;
        let found = self.client().await?.get_queue_url().queue_name(name).send().await;
        let url = match found {
            Err(error) if error.as_service_error().is_some_and(|e| e.is_queue_does_not_exist()) => {
                return Err(Missing(format!("queue {name}")).into());
            }
            found => {
                found.map_err(explain).with_context(|| format!("cannot reach queue {name}"))?
            }
        };
        let url = url.queue_url.context("SQS gave no URL")?;
        self.urls.lock().insert(queue.into(), url.clone());
        Ok(url)
    }

    /// The AWS account that owns the queues.
    pub async fn account(&self) -> Result<String> {
        let url = self.url(crate::config::DEFAULT_QUEUE).await?;
        Ok(url.rsplit('/').nth(1).context("the queue's URL names no account")?.into())
    }

    pub(super) async fn attributes(&self, queue: &str) -> Result<Attributes> {
        let call = self.client().await?.get_queue_attributes().queue_url(self.url(queue).await?);
        let answer = call.attribute_names(QueueAttributeName::All).send().await.map_err(explain)?;
        Ok(Attributes(answer.attributes.unwrap_or_default()))
    }

    async fn each<T: Entry>(&self, queue: &str, entries: &[T]) -> Vec<Result<()>> {
        let target = async { anyhow::Ok((self.client().await?, self.url(queue).await?)) };
        let (client, url) = match target.await {
            Ok(target) => target,
            Err(error) => return all_failed(entries.len(), &error),
        };
        let calls: Vec<_> = pack(entries).into_iter().map(|b| deliver(client, &url, b)).collect();
        stream::iter(calls).buffered(CALLS).concat().await
    }

    /// A call holds one message of a group at most, and a group stops at its first failure, so
    /// that no message can overtake another.
    async fn send_in_order(&self, queue: &str, messages: Vec<Outgoing>) -> Vec<Result<()>> {
        let mut results =
            all_failed(messages.len(), &anyhow!("an earlier job of its group failed"));
        let mut groups: HashMap<_, Vec<_>> = HashMap::new();
        for (index, message) in messages.into_iter().enumerate().rev() {
            groups.entry(message.group.clone()).or_default().push((index, message));
        }
        while !groups.is_empty() {
            let (places, heads): (Vec<_>, Vec<_>) =
                groups.values_mut().filter_map(Vec::pop).unzip();
            let sent = self.each(queue, &heads).await;
            for ((place, head), result) in places.into_iter().zip(heads).zip(sent) {
                if result.is_err() || groups[&head.group].is_empty() {
                    groups.remove(&head.group);
                }
                results[place] = result;
            }
        }
        results
    }
}

pub(super) struct Attributes(HashMap<QueueAttributeName, String>);

impl Attributes {
    pub fn text(&self, name: QueueAttributeName) -> Option<&str> {
        self.0.get(&name).map(String::as_str)
    }

    pub fn number(&self, name: QueueAttributeName) -> u64 {
        self.text(name).and_then(|text| text.parse().ok()).unwrap_or(0)
    }

    /// The DLQ's ARN and `maxReceiveCount`.
    pub fn redrive(&self) -> Option<(String, u32)> {
        let policy = self.text(QueueAttributeName::RedrivePolicy)?;
        let policy: serde_json::Value = serde_json::from_str(policy).ok()?;
        // It comes back as it was set: a number or a string.
        let count = policy["maxReceiveCount"].to_string().trim_matches('"').parse().ok()?;
        Some((policy["deadLetterTargetArn"].as_str()?.into(), count))
    }
}

#[async_trait]
impl Queue for Sqs {
    fn call_limits(&self) -> CallLimits {
        CallLimits {
            batch: BATCH,
            calls: CALLS,
            longest_poll: Duration::from_secs(20),
            metered: true,
            heads_only: false,
        }
    }

    async fn send(&self, queue: &str, messages: Vec<Outgoing>) -> Vec<Result<()>> {
        if self.topology.get(queue).is_ok_and(|spec| spec.fifo) {
            return self.send_in_order(queue, messages).await;
        }
        self.each(queue, &messages).await
    }

    async fn receive(
        &self,
        queue: &str,
        most: usize,
        wait: Duration,
        visibility: Duration,
    ) -> Result<Vec<Delivery>> {
        // The caller polls again, and says so in its log.
        let patience = wait + Duration::from_secs(10);
        let one_try = aws_sdk_sqs::Config::builder()
            .timeout_config(timeouts(patience, patience))
            .retry_config(RetryConfig::disabled());
        let call = self.client().await?.receive_message().queue_url(self.url(queue).await?);
        let answer = call
            .max_number_of_messages(most.min(BATCH) as i32)
            .wait_time_seconds(seconds(wait))
            .visibility_timeout(seconds(visibility))
            .message_system_attribute_names(System::ApproximateReceiveCount)
            .message_system_attribute_names(System::SentTimestamp)
            .message_system_attribute_names(System::MessageGroupId)
            .customize()
            .config_override(one_try)
            .send()
            .await
            .map_err(explain)?;

        let received = self.clock.now();
        let deliveries = answer.messages.into_iter().flatten().map(|message| {
            let mut system = message.attributes.unwrap_or_default();
            let number =
                |name| system.get(&name).and_then(|text: &String| text.parse::<i64>().ok());
            Ok(Delivery {
                message_id: message.message_id.context("a message has no id")?,
                receipt: message.receipt_handle.context("a message has no receipt")?,
                body: message.body.unwrap_or_default(),
                receives: number(System::ApproximateReceiveCount).map_or(1, |n| n as u32),
                sent: number(System::SentTimestamp).map_or(received, Time::from_millis),
                received,
                group: system.remove(&System::MessageGroupId),
            })
        });
        deliveries.collect()
    }

    async fn delete(&self, queue: &str, receipts: Vec<String>) -> Vec<Result<()>> {
        self.each(queue, &receipts).await
    }

    async fn hide(&self, queue: &str, entries: Vec<(String, Duration)>) -> Vec<Result<()>> {
        self.each(queue, &entries).await
    }

    async fn state(&self, queue: &str) -> Result<QueueState> {
        use QueueAttributeName as Name;
        let found = self.attributes(queue).await?;
        Ok(QueueState {
            ready: found.number(Name::ApproximateNumberOfMessages),
            hidden: found.number(Name::ApproximateNumberOfMessagesNotVisible),
            delayed: found.number(Name::ApproximateNumberOfMessagesDelayed),
            oldest: None,
            max_receives: found.redrive().map(|(_, count)| count),
            retention: Some(Duration::from_secs(found.number(Name::MessageRetentionPeriod))),
            largest: found.text(Name::MaximumMessageSize).and_then(|size| size.parse().ok()),
            most_hidden: Some(limits::IN_FLIGHT),
        })
    }
}
