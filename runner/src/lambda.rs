//! Lambda mode: an SQS event or a tick in, a partial batch response out.
//!
//! It always answers before the deadline, and leaves nothing running when it does. Lambda deletes
//! every message that the answer does not name, so all that are not settled are named.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use aws_lambda_events::sqs::SqsMessage;
use indexmap::IndexMap;
use lambda_runtime::{LambdaEvent, service_fn};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use crate::app::Project;
use crate::backend::Delivery;
use crate::config::{DEFAULT_QUEUE, QueueSpec};
use crate::engine::{Engine, Room, Settlement};
use crate::limits::MIB;
use crate::time::{MINUTE, SECOND, SystemClock, Time};

/// What a function needs beyond its jobs' own limits.
pub const OVERHEAD_MEMORY: usize = 96 * MIB;
pub const OVERHEAD_TIME: Duration = Duration::from_secs(5);
/// The tick comes each minute, give or take.
const LOOKAHEAD: Duration = Duration::from_secs(90);
const STATS_INTERVAL: Duration = MINUTE;

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "Records")]
    records: Option<Vec<SqsMessage>>,
}

struct Function {
    project: Project,
    engine: Arc<Engine>,
    /// The function that serves the DLQ and the tick never needs the plugins.
    plugins: OnceCell<()>,
    flushed: Mutex<Option<Instant>>,
}

/// The steps at the end of an invocation.
#[derive(Clone, Copy)]
struct Deadlines {
    attempts: Instant,
    settling: Instant,
    answer: Instant,
}

impl Deadlines {
    fn before(end: SystemTime) -> Self {
        let left = end.duration_since(SystemTime::now()).unwrap_or_default();
        let (end, margin) = (Instant::now() + left, (left / 5).min(3 * SECOND));
        Self { attempts: end - margin, settling: end - margin / 2, answer: end - margin / 6 }
    }
}

pub async fn serve(project: Project) -> Result<()> {
    ensure!(
        std::env::var_os("AWS_LAMBDA_RUNTIME_API").is_some(),
        crate::config::ConfigError(
            "this command runs inside AWS Lambda; elsewhere, use `jobwick work`".into()
        )
    );
    let engine = project.engine(Default::default())?;
    let function =
        &Function { project, engine, plugins: OnceCell::new(), flushed: Mutex::default() };
    let handler = service_fn(|LambdaEvent { payload, context }: LambdaEvent<Event>| async move {
        let (deadlines, memory) = (
            Deadlines::before(context.deadline()),
            context.env_config.memory.unsigned_abs() as usize * MIB,
        );
        let answer = match payload.records {
            Some(records) => function.batch(records, deadlines, memory).await,
            None => function.tick(deadlines).await.map(|()| json!({})),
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
        records: Vec<SqsMessage>,
        deadlines: Deadlines,
        memory: usize,
    ) -> Result<Value> {
        let Some(first) = records.first() else { return Ok(json!({ "batchItemFailures": [] })) };
        let spec = self.queue_of(first.event_source_arn.as_deref().unwrap_or_default())?;
        let deliveries = records
            .into_iter()
            .map(|record| delivery(record, self.engine.now()))
            .collect::<Result<Vec<_>>>()?;
        let settlements = if spec.is_dlq() {
            let consumed =
                timeout_at(deadlines.attempts, self.engine.consume_dead_letters(&deliveries)).await;
            consumed.unwrap_or_else(|_| vec![Settlement::Hide(SECOND); deliveries.len()])
        } else {
            timeout_at(deadlines.attempts, self.load_plugins())
                .await
                .context("the plugins did not load in time")??;
            self.run_jobs(&spec, &deliveries, deadlines, memory).await
        };
        let kept =
            deliveries.iter().zip(settlements).filter_map(
                |(delivery, settlement)| match settlement {
                    Settlement::Hide(wait) => Some((
                        (delivery.receipt.clone(), wait),
                        json!({ "itemIdentifier": delivery.message_id }),
                    )),
                    Settlement::Delete => None,
                },
            );
        let (backoffs, failures): (Vec<_>, Vec<_>) = kept.unzip();
        let last_steps = async {
            tokio::join!(self.set_backoffs(&spec, backoffs), self.finish(&spec, deadlines))
        };
        let _ = timeout_at(deadlines.answer, last_steps).await;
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

    async fn run_jobs(
        &self,
        spec: &QueueSpec,
        deliveries: &[Delivery],
        deadlines: Deadlines,
        memory: usize,
    ) -> Vec<Settlement> {
        let room = Room::until(deadlines.attempts, memory.saturating_sub(OVERHEAD_MEMORY));
        let mut lines = IndexMap::<_, Vec<_>>::new();
        for (place, delivery) in deliveries.iter().enumerate() {
            let group = if spec.fifo { (delivery.group.clone(), 0) } else { (None, place) };
            lines.entry(group).or_default().push((place, delivery.clone()));
        }
        // A job that the last deadline cut off goes first.
        lines.sort_by_cached_key(|_, line| {
            serde_json::from_str::<First>(&line[0].1.body).map_or(true, |job| !job.first)
        });

        let settlements = Arc::new(Mutex::new(vec![Settlement::Hide(SECOND); deliveries.len()]));
        let mut tasks = JoinSet::new();
        for line in lines.into_values() {
            let (engine, room, queue, settlements) =
                (self.engine.clone(), room.clone(), spec.name.clone(), settlements.clone());
            tasks.spawn(async move {
                for (place, delivery) in line {
                    let settlement = engine.process(&queue, &delivery, room.ticket()).await;
                    settlements.lock()[place] = settlement;
                    // The rest of its group must not overtake it.
                    if settlement != Settlement::Delete {
                        break;
                    }
                }
            });
            // Lets it ask for its seat before the next one does.
            tokio::task::yield_now().await;
        }
        let _ =
            timeout_at(deadlines.settling, async { while tasks.join_next().await.is_some() {} })
                .await;
        tasks.shutdown().await;
        settlements.lock().clone()
    }

    async fn set_backoffs(&self, spec: &QueueSpec, backoffs: Vec<(String, Duration)>) {
        if backoffs.is_empty() {
            return;
        }
        let errors: HashSet<_> = self
            .engine
            .queue()
            .hide(&spec.name, backoffs)
            .await
            .into_iter()
            .filter_map(|set| set.err().map(|error| format!("{error:#}")))
            .collect();
        errors.iter().for_each(|error| {
            tracing::warn!(
                "cannot set a backoff, so the queue's visibility timeout applies: {error}"
            )
        });
    }

    async fn finish(&self, spec: &QueueSpec, deadlines: Deadlines) {
        let done = if spec.is_dlq() {
            self.alert(deadlines).await
        } else if self.flushed.lock().is_none_or(|flushed| flushed.elapsed() > STATS_INTERVAL) {
            *self.flushed.lock() = Some(Instant::now());
            self.engine.flush_stats().await
        } else {
            Ok(())
        };
        if let Err(error) = done {
            tracing::warn!("{error:#}");
        }
    }

    /// What is left over goes with the next tick.
    async fn alert(&self, deadlines: Deadlines) -> Result<()> {
        let stop = deadlines.attempts.min(Instant::now() + 20 * SECOND);
        while let Some(next) = self.engine.send_due_alerts().await? {
            let next = Instant::now() + (next - self.engine.now());
            if next > stop {
                break;
            }
            tokio::time::sleep_until(next).await;
        }
        Ok(())
    }

    async fn tick(&self, deadlines: Deadlines) -> Result<()> {
        let work = async { tokio::join!(self.engine.tick(LOOKAHEAD), self.alert(deadlines)) };
        timeout_at(deadlines.answer, work)
            .await
            .map_or(Ok(()), |(ticked, alerted)| ticked.and(alerted))
    }
}

#[derive(Deserialize)]
struct First {
    first: bool,
}
