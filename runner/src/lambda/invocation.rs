//! The work of one invocation, within its deadline. Nothing is left running when it returns.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use crate::backend::{Delivery, Settlement};
use crate::config::QueueSpec;
use crate::engine::{Capacity, Engine, LAMBDA, WorkerRecord};
use crate::time::{SECOND, Time};

/// The tick comes each minute, give or take.
const LOOKAHEAD: Duration = Duration::from_secs(90);
/// For a message that the deadline left unsettled.
const COME_BACK: Settlement = Settlement::Hide(SECOND);

pub struct Invocation<'a> {
    engine: &'a Arc<Engine>,
    /// When attempts must end, when their outcomes must be stored, and when the answer must go.
    pub(super) attempts: Instant,
    settling: Instant,
    pub(super) answer: Instant,
}

impl<'a> Invocation<'a> {
    pub fn new(engine: &'a Arc<Engine>, left: Duration) -> Self {
        engine.lines.plan_ahead(LOOKAHEAD);
        engine.sleepers.alarms.plan_ahead(LOOKAHEAD);
        let (end, margin) = (Instant::now() + left, (left / 5).min(3 * SECOND));
        Self {
            engine,
            attempts: end - margin,
            settling: end - margin / 2,
            answer: end - margin / 6,
        }
    }

    /// Returns the ids of the messages that must stay. Lambda deletes all the others.
    pub async fn batch(
        &self,
        spec: &QueueSpec,
        deliveries: &[Delivery],
        memory: usize,
    ) -> Vec<String> {
        let settlements = if spec.is_dlq() {
            let consumed =
                timeout_at(self.attempts, self.engine.dead_letters.consume(deliveries)).await;
            consumed.unwrap_or_else(|_| vec![COME_BACK; deliveries.len()])
        } else {
            Box::pin(self.follow_releases()).await;
            self.run_jobs(spec, deliveries, memory).await
        };
        let kept =
            deliveries.iter().zip(settlements).filter_map(
                |(delivery, settlement)| match settlement {
                    Settlement::Hide(wait) => {
                        Some(((delivery.receipt.clone(), wait), delivery.message_id.clone()))
                    }
                    Settlement::Delete => None,
                },
            );
        let (backoffs, ids): (Vec<_>, Vec<_>) = kept.unzip();
        let last_steps = async {
            if !backoffs.is_empty()
                && let Some(Err(error)) = self
                    .engine
                    .queue()
                    .hide(&spec.name, backoffs)
                    .await
                    .into_iter()
                    .find(Result::is_err)
            {
                tracing::warn!(
                    "cannot set a backoff, so the queue's visibility timeout applies: {error:#}"
                );
            }
            if spec.is_dlq()
                && let Err(error) = self.alert().await
            {
                tracing::warn!("alerts wait for the next tick: {error:#}");
            }
        };
        let _ = timeout_at(self.answer, async {
            tokio::join!(last_steps, self.record(), Box::pin(self.review_canaries()))
        })
        .await;
        ids
    }

    /// It leaves at least half of the time to the jobs.
    async fn follow_releases(&self) {
        let patience = (self.attempts - Instant::now()) / 2;
        match tokio::time::timeout(patience, self.engine.releases.follow_if_due(LAMBDA)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!("cannot look for releases: {error:#}"),
            Err(_) => tracing::warn!("the releases did not load in time"),
        }
    }

    async fn review_canaries(&self) {
        let releases = &self.engine.releases;
        let review = async {
            if releases.review().await? {
                releases.follow(LAMBDA).await?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = review.await {
            tracing::warn!("cannot judge the canaries: {error:#}");
        }
    }

    /// Lambda deletes the messages once it has the answer, so their history goes first.
    async fn record(&self) {
        let history = &self.engine.history;
        let _ = tokio::join!(history.flush(), self.engine.running.withdraw());
        if history.is_untidy()
            && let Ok(Err(error)) = timeout_at(self.attempts, Box::pin(history.tidy())).await
        {
            tracing::warn!("cannot tidy the history: {error:#}");
        }
    }

    async fn run_jobs(
        &self,
        spec: &QueueSpec,
        deliveries: &[Delivery],
        memory: usize,
    ) -> Vec<Settlement> {
        #[derive(Deserialize)]
        struct Order {
            job: String,
            first: bool,
        }
        let capacity =
            Capacity::until(self.attempts, memory.saturating_sub(crate::limits::OVERHEAD_MEMORY));
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for (place, delivery) in deliveries.iter().enumerate() {
            let group = if spec.fifo { (delivery.group.clone(), 0) } else { (None, place) };
            groups.entry(group).or_default().push((place, delivery.clone()));
        }
        // A job that the last deadline cut off has its slot before any other asks for one.
        let config = self.engine.config();
        let with_ticket = |messages: Vec<(usize, Delivery)>| {
            let (mut permit, order) =
                (capacity.permit(), serde_json::from_str::<Order>(&messages[0].1.body).ok());
            if let Some(job) =
                order.filter(|order| order.first).and_then(|order| config.jobs.get(&order.job))
            {
                permit.reserve(job);
            }
            (messages, Some(permit))
        };
        let groups: Vec<_> = groups.into_values().map(with_ticket).collect();

        let settlements = Arc::new(Mutex::new(vec![COME_BACK; deliveries.len()]));
        let mut tasks = JoinSet::new();
        for (messages, mut permit) in groups {
            let (engine, capacity, queue, settlements) =
                (self.engine.clone(), capacity.clone(), spec.name.clone(), settlements.clone());
            tasks.spawn(async move {
                for (place, delivery) in messages {
                    let settlement = engine
                        .processor
                        .process(
                            &queue,
                            &delivery,
                            permit.take().unwrap_or_else(|| capacity.permit()),
                        )
                        .await;
                    settlements.lock()[place] = settlement;
                    // The rest of its group must not overtake it.
                    if settlement != Settlement::Delete {
                        break;
                    }
                }
            });
        }
        let all_settled = async {
            tokio::select! {
                biased;
                () = async { while tasks.join_next().await.is_some() {} } => {}
                never = self.engine.processor.watch(LAMBDA) => match never {},
            }
        };
        let _ = timeout_at(self.settling, all_settled).await;
        tasks.shutdown().await;
        settlements.lock().clone()
    }

    /// What is left over goes with the next tick.
    async fn alert(&self) -> Result<()> {
        let stop = self.attempts.min(Instant::now() + 20 * SECOND);
        let serve = async |channel: String| {
            while let Some(next) = self.engine.alerts.serve_channel(&channel).await? {
                let next = Instant::now() + (next - self.engine.now());
                if next > stop {
                    break;
                }
                tokio::time::sleep_until(next).await;
            }
            Ok(())
        };
        // Each at its own pace, so that one which hangs delays no other.
        let serving: Vec<_> =
            self.engine.alerts.channels_with_alerts().await?.into_iter().map(serve).collect();
        futures::future::join_all(serving).await.into_iter().collect()
    }

    pub async fn tick(&self, function: WorkerRecord) -> Result<()> {
        // What takes longer goes on with the next tick.
        let orders = async {
            let stop = self.attempts.min(Instant::now() + 50 * SECOND);
            timeout_at(stop, Box::pin(self.engine.do_slow_work())).await.unwrap_or(Ok(()))
        };
        let work = async {
            let (ticked, tended, rung, alerted, announced, seen_through) = tokio::join!(
                self.engine.tick_timed(LOOKAHEAD),
                self.while_due(|| self.engine.lines.tend()),
                self.while_due(|| Box::pin(self.engine.sleepers.ring_alarms())),
                self.alert(),
                self.engine.workers.announce_lambda(function),
                orders
            );
            ticked.and(tended).and(rung).and(alerted).and(announced).and(seen_through)
        };
        timeout_at(self.answer, work).await.unwrap_or(Ok(()))
    }

    /// Goes on while `work` has more to do now, and leaves the rest to the next tick.
    async fn while_due<F>(&self, work: impl Fn() -> F) -> Result<()>
    where
        F: Future<Output = Result<Option<Time>>>,
    {
        let stop = self.attempts.min(Instant::now() + 50 * SECOND);
        while work().await?.is_some_and(|next| next <= self.engine.now()) && Instant::now() < stop {
        }
        Ok(())
    }
}
