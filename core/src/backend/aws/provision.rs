//! Creates the queues and the table, or brings their settings in line with the config.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use aws_sdk_dynamodb::client::Waiters;
use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, KeySchemaElement, KeyType, ScalarAttributeType,
    TimeToLiveSpecification, TimeToLiveStatus,
};
use aws_sdk_sqs::types::QueueAttributeName as Name;

use super::{Aws, Sqs, explain, item};
use crate::backend::Missing;
use crate::config::{Config, QueueSpec};
use crate::limits;

/// Returns a line for each thing that now exists.
pub async fn provision(aws: &Aws, sqs: &Sqs, config: &Config) -> Result<Vec<String>> {
    let topology = config.topology();
    let mut made = Vec::new();
    for spec in topology.dead_letter_queues().chain(topology.job_queues()) {
        let done = queue(sqs, spec, config.backend.visibility.0).await;
        done.with_context(|| format!("cannot set up queue {}", spec.remote))?;
        made.push(format!("queue {}", spec.remote));
    }
    let name = config.backend.table();
    table(aws, &name).await.with_context(|| format!("cannot set up table {name}"))?;
    made.push(format!("table {name}"));
    Ok(made)
}

async fn queue(sqs: &Sqs, spec: &QueueSpec, visibility: Duration) -> Result<()> {
    let mut settings = HashMap::from([
        (Name::MaximumMessageSize, limits::MESSAGE.to_string()),
        (Name::MessageRetentionPeriod, spec.retention().as_secs().to_string()),
    ]);
    if let Some(max_receives) = spec.max_receives {
        let dlq = sqs.attributes(spec.dlq()).await?;
        let policy = serde_json::json!({
            "deadLetterTargetArn": dlq.text(Name::QueueArn),
            "maxReceiveCount": max_receives,
        });
        settings.insert(Name::RedrivePolicy, policy.to_string());
    }
    let client = sqs.client().await?;
    match sqs.url(&spec.name).await {
        // The visibility stays as it is: a Lambda mapping may depend on it.
        Ok(url) => {
            let call = client.set_queue_attributes().queue_url(url).set_attributes(Some(settings));
            call.send().await.map_err(explain)?;
        }
        Err(error) if error.is::<Missing>() => {
            settings.insert(Name::VisibilityTimeout, visibility.as_secs().to_string());
            settings.insert(Name::SqsManagedSseEnabled, "true".into());
            settings.extend(spec.fifo.then(|| (Name::FifoQueue, "true".into())));
            let call =
                client.create_queue().queue_name(&spec.remote).set_attributes(Some(settings));
            call.send().await.map_err(explain)?;
            if sqs.url(&spec.name).await.is_err() {
                // SQS may take a second to know a new queue.
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

async fn table(aws: &Aws, name: &str) -> Result<()> {
    let client = aws_sdk_dynamodb::Client::new(aws.settings().await?);
    let mut create =
        client.create_table().table_name(name).billing_mode(BillingMode::PayPerRequest);
    for (attribute, role) in [(item::PARTITION, KeyType::Hash), (item::SORT, KeyType::Range)] {
        let definition = AttributeDefinition::builder().attribute_name(attribute);
        create = create
            .attribute_definitions(definition.attribute_type(ScalarAttributeType::S).build()?)
            .key_schema(
                KeySchemaElement::builder().attribute_name(attribute).key_type(role).build()?,
            );
    }
    if let Err(error) = create.send().await
        && !error.as_service_error().is_some_and(|error| error.is_resource_in_use_exception())
    {
        return Err(explain(error));
    }
    client.wait_until_table_exists().table_name(name).wait(Duration::from_mins(5)).await?;

    if !expires_items(&client, name).await? {
        let ttl =
            TimeToLiveSpecification::builder().attribute_name(item::TTL).enabled(true).build()?;
        let call = client.update_time_to_live().table_name(name).time_to_live_specification(ttl);
        call.send().await.map_err(explain)?;
    }
    Ok(())
}

pub(super) async fn expires_items(client: &aws_sdk_dynamodb::Client, table: &str) -> Result<bool> {
    let found = client.describe_time_to_live().table_name(table).send().await.map_err(explain)?;
    Ok(found.time_to_live_description.is_some_and(|ttl| {
        let on = [TimeToLiveStatus::Enabled, TimeToLiveStatus::Enabling];
        ttl.attribute_name() == Some(item::TTL)
            && ttl.time_to_live_status.is_some_and(|s| on.contains(&s))
    }))
}
