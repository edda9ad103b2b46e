//! The store on DynamoDB: consistent reads, and commits that tell a conflict from a refusal.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::operation::delete_item::DeleteItemError;
use aws_sdk_dynamodb::operation::put_item::PutItemError;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::ReturnValuesOnConditionCheckFailure::AllOld;
use aws_sdk_dynamodb::types::{AttributeValue as Value, Delete, Put, TransactWriteItem, Update};
use tokio::sync::OnceCell;

use super::item::{self, Item};
use super::{Aws, explain};
use crate::backend::{Commit, Counts, Key, Missing, Op, Range, Record, Store, Version, Write};
use crate::time::{Clock, SECOND, Time, doubled};

const TRIES: u32 = 12;

pub struct DynamoDb {
    aws: Aws,
    table: String,
    clock: Arc<dyn Clock>,
    client: OnceCell<Client>,
}

enum Answer {
    Done,
    /// Another transaction, or throttling, got in the way. It says nothing of our conditions.
    Busy,
    /// The positions of the actions whose conditions failed, with what they found.
    Failed(Vec<(usize, Option<Item>)>),
}

impl DynamoDb {
    pub fn new(aws: Aws, table: String, clock: Arc<dyn Clock>) -> Self {
        Self { aws, table, clock, client: OnceCell::new() }
    }

    async fn client(&self) -> Result<&Client> {
        self.client.get_or_try_init(async || Ok(Client::new(self.aws.settings().await?))).await
    }

    fn explain<E>(&self, error: SdkError<E>) -> anyhow::Error
    where
        E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
    {
        match error.code() {
            Some("ResourceNotFoundException") => Missing(format!("table {}", self.table)).into(),
            _ => explain(error).context(format!("cannot use table {}", self.table)),
        }
    }

    async fn item(&self, key: &Key) -> Result<Option<Item>> {
        let call = self.client().await?.get_item().table_name(&self.table).consistent_read(true);
        Ok(call.set_key(Some(item::key(key))).send().await.map_err(|e| self.explain(e))?.item)
    }

    /// The record that starts with `first`. If a writer replaces it meanwhile, reads it afresh.
    async fn assemble(&self, key: &Key, mut first: Option<Item>) -> Result<Option<Record>> {
        'read: for _ in 0..TRIES {
            let Some(head) = first.filter(|head| item::is_live(head, self.clock.now())) else {
                return Ok(None);
            };
            let (version, parts) = (item::version(&head), item::parts(&head));
            let mut value = item::value(head)?;
            for index in 1..=parts {
                match self.item(&item::part_key(key, index)).await? {
                    Some(part) if item::version(&part) == version => {
                        value.extend(item::value(part)?)
                    }
                    _ => {
                        first = self.item(key).await?;
                        continue 'read;
                    }
                }
            }
            return Ok(Some(Record { sort: key.sort.clone(), value, version }));
        }
        bail!("a part of the record {key:?} is missing")
    }

    fn add(&self, key: &Key, counts: &Counts, expires: Option<Time>) -> Result<Update> {
        let mut update = Update::builder().table_name(&self.table).set_key(Some(item::key(key)));
        let counters =
            counts.iter().map(|(k, n)| (format!("{}{k}", item::COUNTER), item::number(n)));
        let (mut add, mut set) = (Vec::new(), Vec::new());
        for (n, (name, value)) in
            counters.chain(expires.into_iter().flat_map(item::expiry)).enumerate()
        {
            if n < counts.len() {
                add.push(format!("#a{n} :a{n}"))
            } else {
                set.push(format!("#a{n} = :a{n}"))
            }
            update = update.expression_attribute_names(format!("#a{n}"), name);
            update = update.expression_attribute_values(format!(":a{n}"), value);
        }
        let set = if set.is_empty() { String::new() } else { format!(" SET {}", set.join(", ")) };
        Ok(update.update_expression(format!("ADD {}{set}", add.join(", "))).build()?)
    }

    /// The actions for one write. The first carries its condition.
    fn actions(
        &self,
        write: &Write,
        version: Version,
        old_parts: usize,
    ) -> Result<Vec<TransactWriteItem>> {
        let action = TransactWriteItem::builder;
        let (guard, values) = item::guard(write.condition, old_parts, self.clock.now());
        let items = match &write.op {
            Op::Add { counts, expires } => {
                return Ok(vec![action().update(self.add(&write.key, counts, *expires)?).build()]);
            }
            Op::Put { value, expires } => item::split(&write.key, value, version, *expires),
            Op::Delete => Vec::new(),
        };
        let count = items.len().max(old_parts + 1);
        let mut items = items.into_iter();
        let build = |index: usize| {
            let guard = (index == 0).then(|| guard.clone());
            let values = values.clone().filter(|_| index == 0);
            Ok(if let Some(item) = items.next() {
                let put = Put::builder().table_name(&self.table).set_item(Some(item));
                let put =
                    put.set_condition_expression(guard).set_expression_attribute_values(values);
                action().put(put.return_values_on_condition_check_failure(AllOld).build()?).build()
            } else {
                let key = if index == 0 { &write.key } else { &item::part_key(&write.key, index) };
                let delete =
                    Delete::builder().table_name(&self.table).set_key(Some(item::key(key)));
                let delete =
                    delete.set_condition_expression(guard).set_expression_attribute_values(values);
                action()
                    .delete(delete.return_values_on_condition_check_failure(AllOld).build()?)
                    .build()
            })
        };
        (0..count).map(build).collect()
    }

    /// A lone put or delete costs half of a transaction. A lone add stays a transaction, whose
    /// token keeps the SDK's own retry from adding twice.
    async fn submit(&self, actions: Vec<TransactWriteItem>) -> Result<Answer> {
        let client = self.client().await?;
        let failed = |found: &Option<Item>| Ok(Answer::Failed(vec![(0, found.clone())]));
        match &actions[..] {
            [TransactWriteItem { put: Some(put), .. }] => {
                let call =
                    client.put_item().table_name(&self.table).set_item(Some(put.item.clone()));
                let call = call
                    .set_condition_expression(put.condition_expression.clone())
                    .set_expression_attribute_values(put.expression_attribute_values.clone())
                    .return_values_on_condition_check_failure(AllOld);
                let Err(error) = call.send().await else { return Ok(Answer::Done) };
                match error.as_service_error() {
                    Some(PutItemError::ConditionalCheckFailedException(e)) => failed(&e.item),
                    Some(PutItemError::TransactionConflictException(_)) => Ok(Answer::Busy),
                    _ => Err(self.explain(error)),
                }
            }
            [TransactWriteItem { delete: Some(delete), .. }] => {
                let call =
                    client.delete_item().table_name(&self.table).set_key(Some(delete.key.clone()));
                let call = call
                    .set_condition_expression(delete.condition_expression.clone())
                    .set_expression_attribute_values(delete.expression_attribute_values.clone())
                    .return_values_on_condition_check_failure(AllOld);
                let Err(error) = call.send().await else { return Ok(Answer::Done) };
                match error.as_service_error() {
                    Some(DeleteItemError::ConditionalCheckFailedException(e)) => failed(&e.item),
                    Some(DeleteItemError::TransactionConflictException(_)) => Ok(Answer::Busy),
                    _ => Err(self.explain(error)),
                }
            }
            _ => {
                let call = client.transact_write_items().set_transact_items(Some(actions));
                let Err(error) = call.send().await else { return Ok(Answer::Done) };
                let Some(TransactWriteItemsError::TransactionCanceledException(cancelled)) =
                    error.as_service_error()
                else {
                    return Err(self.explain(error));
                };
                let mut failed = Vec::new();
                for (position, reason) in cancelled.cancellation_reasons().iter().enumerate() {
                    match reason.code() {
                        Some("ConditionalCheckFailed") => {
                            failed.push((position, reason.item.clone()))
                        }
                        Some("ValidationError") => return Err(self.explain(error)),
                        _ => {}
                    }
                }
                Ok(if failed.is_empty() { Answer::Busy } else { Answer::Failed(failed) })
            }
        }
    }
}

#[async_trait]
impl Store for DynamoDb {
    async fn get(&self, key: &Key) -> Result<Option<Record>> {
        self.assemble(key, self.item(key).await?).await
    }

    async fn scan(&self, partition: &str, range: &Range, most: usize) -> Result<Vec<Record>> {
        let mut query = self.client().await?.query().table_name(&self.table).consistent_read(true);
        let after = range.after.as_ref().filter(|after| !after.is_empty());
        let bounds = match (after, &range.before) {
            (Some(after), Some(before)) if after >= before => return Ok(Vec::new()),
            (Some(_), Some(_)) => " AND sk BETWEEN :after AND :before",
            (Some(_), None) => " AND sk > :after",
            (None, Some(_)) => " AND sk < :before",
            (None, None) => "",
        };
        let partition = partition.to_owned();
        for (name, text) in
            [(":pk", Some(&partition)), (":after", after), (":before", range.before.as_ref())]
        {
            if let Some(text) = text {
                query = query.expression_attribute_values(name, Value::S(text.clone()));
            }
        }
        // One more than asked for, since BETWEEN takes in the bound that it starts from.
        let query = query
            .scan_index_forward(!range.backwards)
            .key_condition_expression(format!("pk = :pk{bounds}"))
            .limit(most.min(1000) as i32 + 1);

        // A page may hold nothing but expired items, so only a missing key ends the search.
        let (mut records, mut start) = (Vec::new(), None);
        loop {
            let page = query.clone().set_exclusive_start_key(start).send().await;
            let page = page.map_err(|error| self.explain(error))?;
            for head in page.items.into_iter().flatten() {
                let key = Key::new(&partition, item::sort(&head)?);
                let on_a_bound = [&range.after, &range.before].contains(&&Some(key.sort.clone()));
                if records.len() < most && !on_a_bound {
                    records.extend(self.assemble(&key, Some(head)).await?);
                }
            }
            start = page.last_evaluated_key;
            if start.is_none() || !records.is_empty() {
                return Ok(records);
            }
        }
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<Commit> {
        Write::check(&writes, self.most_writes())?;
        if writes.is_empty() {
            return Ok(Commit::Done);
        }
        let version = Version::fresh();
        let mut old_parts = vec![0; writes.len()];
        for attempt in 0..TRIES {
            let (mut actions, mut owners) = (Vec::new(), Vec::new());
            for (position, write) in writes.iter().enumerate() {
                actions.extend(self.actions(write, version, old_parts[position])?);
                owners.resize(actions.len(), position);
            }
            let failed = match Box::pin(self.submit(actions)).await? {
                Answer::Done => return Ok(Commit::Done),
                Answer::Failed(failed) => failed,
                Answer::Busy => {
                    let longest = doubled(Duration::from_millis(20), attempt, SECOND);
                    tokio::time::sleep(longest.mul_f64(rand::random())).await;
                    continue;
                }
            };
            let mut refused = Vec::new();
            for (action, found) in failed {
                let position = *owners.get(action).context("DynamoDB named an unknown action")?;
                // The SDK tried again after a lost reply, and met our own write.
                if found.as_ref().is_some_and(|found| item::version(found) == version) {
                    return Ok(Commit::Done);
                }
                old_parts[position] = found.as_ref().map_or(0, item::parts);
                let live = found.filter(|found| item::is_live(found, self.clock.now()));
                if !writes[position].condition.holds(live.as_ref().map(item::version)) {
                    refused.push(position);
                }
            }
            if !refused.is_empty() {
                return Ok(Commit::Refused(refused));
            }
        }
        bail!("table {} is too busy: a commit met {TRIES} conflicts", self.table)
    }
}
