//! Lambda mode: an SQS event or a tick in, a partial batch response out.
//!
//! It always answers before the deadline, and leaves nothing running when it does. Lambda deletes
//! every message that the answer does not name, so all that are not settled are named.

mod invocation;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use aws_lambda_events::sqs::SqsMessage;
use lambda_runtime::{LambdaEvent, service_fn};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout_at};

pub use invocation::Invocation;

use crate::app::Project;
use crate::backend::Delivery;
use crate::config::{DEFAULT_QUEUE, QueueSpec};
use crate::engine::{Engine, WorkerRecord};
use crate::limits::MIB;
use crate::telemetry::cloudwatch::Embedded;
use crate::telemetry::traces::Tracer;
use crate::time::{MINUTE, SystemClock, Time};

const STATS_INTERVAL: Duration = MINUTE;

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "Records")]
    records: Option<Vec<SqsMessage>>,
}

struct Function {
    project: Project,
    engine: Arc<Engine>,
    record: WorkerRecord,
    /// The function that serves the DLQ and the tick never needs the plugins.
    plugins: OnceCell<()>,
    flushed: Mutex<Option<Instant>>,
    metrics: Arc<Embedded>,
    tracer: Option<Arc<Tracer>>,
}

pub async fn serve(project: Project) -> Result<()> {
    ensure!(
        std::env::var_os("AWS_LAMBDA_RUNTIME_API").is_some(),
        crate::config::ConfigError(
            "this command runs inside AWS Lambda; elsewhere, use `jobwick work`".into()
        )
    );
    let engine = project.engine(Default::default()).await?;
    let (metrics, tracer) = (Arc::new(Embedded::default()), Tracer::from_environment()?);
    engine.reporter.observe(
        tracer.iter().map(|tracer| tracer.clone() as _).chain([metrics.clone() as _]).collect(),
    );
    let function = &Function {
        record: crate::bundle::describe_function(&project)?,
        project,
        engine,
        plugins: OnceCell::new(),
        flushed: Mutex::default(),
        metrics,
        tracer,
    };
    let handler = service_fn(|LambdaEvent { payload, context }: LambdaEvent<Event>| async move {
        let invocation = Invocation::new(
            &function.engine,
            context.deadline().duration_since(SystemTime::now()).unwrap_or_default(),
        );
        let answer = match payload.records {
            Some(records) => {
                function
                    .batch(
                        &invocation,
                        records,
                        context.env_config.memory.unsigned_abs() as usize * MIB,
                    )
                    .await
            }
            None => invocation.tick(function.record.clone()).await.map(|()| json!({})),
        };
        answer.map_err(|error| {
            let text = function.project.config.secrets.text(&format!("{error:#}"));
            tracing::error!("{text}");
            lambda_runtime::Error::from(text)
        })
    });
    lambda_runtime::run(handler).await.map_err(|error| anyhow!(error))
}

fn delivery(message: SqsMessage, received: Time) -> Result<Delivery> {
    let SqsMessage { message_id, receipt_handle, body, mut attributes, .. } = message;
    let number = |name: &str| attributes.get(name).and_then(|text| text.parse::<i64>().ok());
    Ok(Delivery {
        message_id: message_id.context("a record has no messageId")?,
        receipt: receipt_handle.unwrap_or_default(),
        body: body.unwrap_or_default(),
        receives: number("ApproximateReceiveCount").map_or(1, |count| count as u32),
        sent: number("SentTimestamp").map_or(received, Time::from_millis),
        received,
        group: attributes.remove("MessageGroupId"),
    })
}

impl Function {
    fn queue_of(&self, arn: &str) -> Result<QueueSpec> {
        let (topology, name) =
            (self.project.config.topology(), arn.rsplit(':').next().unwrap_or_default());
        if let Some(spec) = topology.all().find(|spec| spec.remote == name) {
            return Ok(spec.clone());
        }
        let advice = format!(
            "the config has no queue named {name} on SQS; add it under [queues] with name = \"{name}\""
        );
        ensure!(!name.ends_with(".fifo"), advice);
        // Its jobs can still run. Their retries wait for that queue's own visibility timeout.
        tracing::warn!("{advice}");
        topology.get(DEFAULT_QUEUE).cloned()
    }

    async fn batch(
        &self,
        invocation: &Invocation<'_>,
        records: Vec<SqsMessage>,
        memory: usize,
    ) -> Result<Value> {
        let Some(first) = records.first() else { return Ok(json!({ "batchItemFailures": [] })) };
        let spec = self.queue_of(first.event_source_arn.as_deref().unwrap_or_default())?;
        let deliveries = records
            .into_iter()
            .map(|record| delivery(record, self.engine.now()))
            .collect::<Result<Vec<_>>>()?;
        if !spec.is_dlq() {
            timeout_at(invocation.attempts, self.load_plugins())
                .await
                .context("the plugins did not load in time")??;
        }
        let kept = invocation.batch(&spec, &deliveries, memory).await;
        let _ = timeout_at(invocation.answer, self.report()).await;
        let failures: Vec<_> = kept.iter().map(|id| json!({ "itemIdentifier": id })).collect();
        Ok(json!({ "batchItemFailures": failures }))
    }

    async fn load_plugins(&self) -> Result<()> {
        let load = async || {
            let entries = crate::bundle::load_plugins(&self.project).await?;
            self.engine.reload(self.project.setup(entries, Arc::new(SystemClock)));
            anyhow::Ok(())
        };
        self.plugins.get_or_try_init(load).await.copied()
    }

    async fn report(&self) {
        for line in self.metrics.take(self.project.config.backend.name(), self.engine.now()) {
            println!("{line}");
        }
        if self.flushed.lock().is_none_or(|flushed| flushed.elapsed() > STATS_INTERVAL) {
            *self.flushed.lock() = Some(Instant::now());
            if let Err(error) = self.engine.flush_stats().await {
                tracing::warn!("some figures are lost: {error:#}");
            }
        }
        if let Some(tracer) = &self.tracer {
            tracer.clone().flush().await;
        }
    }
}
