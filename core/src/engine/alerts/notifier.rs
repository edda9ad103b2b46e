//! Stores what each channel must be told, and tells it. One process at a time serves a channel,
//! so a channel that is down or slow delays only its own alerts.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::throttle::Throttle;
use crate::backend::{Key, Range, Write};
use crate::config::{Channel, ChannelKind, Config};
use crate::engine::ports::{Alert, Event, LiveSetup, Refusal, Setup};
use crate::engine::records::{Change, Contention, Pager, Records, keys, put, unchanged};
use crate::engine::send::Outbox;
use crate::job::{Envelope, Fault, derived_id, json};
use crate::time::{DAY, MINUTE, SECOND, Time, doubled};

/// When a channel may next be called.
#[derive(Default, Serialize, Deserialize)]
struct Pace {
    not_before: Time,
    refusals: u32,
}

/// An alert that a channel accepted.
#[derive(Debug, Serialize, Deserialize)]
pub struct SentAlert {
    pub at: Time,
    pub channel: String,
    pub alert: Alert,
}

/// Slack and SES's sandbox take one message a second, and Teams about four.
fn spacing(channel: &Channel) -> Duration {
    match channel.kind {
        ChannelKind::Slack | ChannelKind::Mail => SECOND + SECOND / 10,
        ChannelKind::Teams => SECOND / 3,
        ChannelKind::Webhook | ChannelKind::Job | ChannelKind::Log => Duration::ZERO,
    }
}

/// The channels that hear of an alert. One about an alert job never goes to a job.
fn audience<'a>(config: &'a Config, alert: &Alert, about_alert_job: bool) -> Vec<&'a Channel> {
    let jobs: Vec<_> = alert.job.split(", ").filter_map(|name| config.jobs.get(name)).collect();
    let routed = |channel: &Channel| {
        jobs.is_empty()
            || jobs
                .iter()
                .any(|job| job.channels.as_ref().is_none_or(|names| names.contains(&channel.name)))
    };
    let hears = |channel: &&Channel| {
        routed(channel) && !(about_alert_job && channel.kind == ChannelKind::Job)
    };
    config.notify.channels.iter().filter(hears).collect()
}

#[derive(Clone)]
pub struct Alerts {
    setup: LiveSetup,
    records: Records,
    outbox: Outbox,
    /// Rings when this process has left an alert to be sent.
    pub raised: Arc<Notify>,
}

impl Alerts {
    pub fn new(setup: LiveSetup, records: Records, outbox: Outbox) -> Self {
        Self { setup, records, outbox, raised: Arc::default() }
    }

    /// The conditional writes that leave `news` pending on its channels.
    pub async fn writes(
        &self,
        config: &Config,
        news: &Alert,
        about_alert_job: bool,
    ) -> Result<Vec<Write>> {
        let mut writes = Vec::new();
        for channel in audience(config, news, about_alert_job) {
            let key = keys::throttle(&channel.name, &news.subject);
            let found = self.records.get::<Throttle>(&key).await?;
            let condition = unchanged(found.as_ref());
            let mut throttle = found.map(|kept| kept.value).unwrap_or_default();
            if throttle.hear(news, self.records.now()) {
                writes.push(put(key, &throttle).when(condition));
            }
        }
        Ok(writes)
    }

    /// Leaves an alert that no other write goes with. Losing it must not stop a job.
    pub async fn raise(&self, config: &Config, news: &Alert, about_alert_job: bool) {
        let raise = async {
            let mut contention = Contention::default();
            loop {
                let writes = self.writes(config, news, about_alert_job).await?;
                if writes.is_empty() || self.records.commit(writes).await? {
                    return anyhow::Ok(());
                }
                contention.lost().await?;
            }
        };
        match raise.await {
            Ok(()) => self.raised.notify_one(),
            Err(error) => tracing::warn!("cannot store the alert \"{}\": {error:#}", news.title()),
        }
    }

    pub async fn raise_for_attempt(&self, config: &Config, job: &Envelope, error: Fault) {
        let failures = Alert::of_failures(config, &job.job, job, 0);
        let news = Alert {
            event: Event::Attempt,
            error: Some(error),
            command: "jobwick status".into(),
            ..failures
        };
        self.raise(config, &news, job.state.alert).await;
    }

    /// Serves every channel once, and waits for them all.
    pub async fn send_due(&self) -> Result<Option<Time>> {
        let channels = self.channels_with_alerts().await?;
        let served = join_all(channels.iter().map(|name| self.serve_channel(name))).await;
        Ok(served.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().min())
    }

    /// The names of the channels that have an alert due.
    pub async fn channels_with_alerts(&self) -> Result<Vec<String>> {
        let now = self.records.now();
        let mut throttles =
            self.records.scan::<Throttle>(keys::THROTTLES, Range::default()).all().await?;
        throttles.retain(|throttle| throttle.due().is_some_and(|due| due <= now));
        let has_due = |name: &String| {
            throttles.iter().any(|throttle| throttle.sort.split(' ').next() == Some(name))
        };
        Ok(self
            .setup
            .config()
            .notify
            .channels
            .iter()
            .map(|channel| channel.name.clone())
            .filter(has_due)
            .collect())
    }

    /// Sends a channel its due alerts. Returns when to call again for those that wait only for
    /// the channel's rate, or for another process.
    pub async fn serve_channel(&self, name: &str) -> Result<Option<Time>> {
        let setup = self.setup.get();
        let Some(channel) =
            setup.config.notify.channels.iter().find(|channel| channel.name == name)
        else {
            return Ok(None);
        };
        let Some(lease) = self.records.lease(&format!("channel {name}"), MINUTE).await? else {
            return Ok(Some(self.records.now() + SECOND / 4));
        };
        let served = self.send_in_turn(&setup, channel, lease.until - MINUTE / 2).await;
        self.records.release(lease).await?;
        served
    }

    async fn send_in_turn(
        &self,
        setup: &Setup,
        channel: &Channel,
        stop: Time,
    ) -> Result<Option<Time>> {
        let pace_key = keys::channel_pace(&channel.name);
        let mut pace =
            self.records.get::<Pace>(&pace_key).await?.map(|kept| kept.value).unwrap_or_default();
        let throttles = self
            .records
            .scan::<Throttle>(keys::THROTTLES, Range::prefix(&format!("{} ", channel.name)))
            .all()
            .await?;
        let mut due: Vec<_> = throttles
            .into_iter()
            .filter(|throttle| throttle.due().is_some_and(|due| due <= self.records.now()))
            .collect();
        // Ids sort by age, so a busy subject cannot keep another waiting.
        due.sort_by_key(|throttle| throttle.pending.as_ref().map(|alert| alert.id.clone()));

        for throttle in due {
            let (key, alert) = (
                Key::new(keys::THROTTLES, &throttle.sort),
                throttle.pending.as_ref().expect("it is due"),
            );
            if self.records.now() < pace.not_before || self.records.now() > stop {
                return Ok((pace.refusals == 0).then_some(pace.not_before.max(self.records.now())));
            }
            let is_news = throttle.is_news(alert);
            let delivered =
                if is_news { self.deliver(setup, channel, alert).await } else { Ok(()) };
            let now = self.records.now();
            pace = match &delivered {
                Err(refusal) if !refusal.lasting => {
                    let wait = refusal
                        .retry_after
                        .unwrap_or(doubled(2 * SECOND, pace.refusals, MINUTE))
                        .min(60 * MINUTE);
                    Pace {
                        not_before: now + wait.max(spacing(channel)),
                        refusals: pace.refusals + 1,
                    }
                }
                _ => Pace { not_before: now + spacing(channel), refusals: 0 },
            };
            let mut writes = vec![put(pace_key.clone(), &pace).until(pace.not_before + DAY)];
            match delivered {
                Ok(()) => {
                    let window = setup
                        .config
                        .jobs
                        .get(&alert.subject)
                        .and_then(|job| job.throttle)
                        .unwrap_or(setup.config.notify.throttle);
                    self.change_throttle(&key, |throttle| throttle.accepted(alert, window.0, now))
                        .await?;
                    writes.extend(is_news.then(|| remembered(channel, alert, now)));
                }
                Err(refusal) => {
                    tracing::error!(
                        channel = channel.name,
                        "the alert \"{}\" will be tried again: {}",
                        alert.title(),
                        refusal.reason
                    );
                    if refusal.lasting {
                        self.change_throttle(&key, |throttle| {
                            throttle.refused_until = now + 5 * MINUTE
                        })
                        .await?;
                    }
                }
            }
            self.records.write(writes).await?;
        }
        Ok(None)
    }

    async fn change_throttle(&self, key: &Key, change: impl Fn(&mut Throttle)) -> Result<()> {
        let apply = |throttle: Option<Throttle>, _| {
            let mut throttle = throttle.unwrap_or_default();
            change(&mut throttle);
            let expires = throttle.expires();
            (Change::Put(throttle, expires), ())
        };
        self.records.update(key, apply).await
    }

    /// Tells one channel now, with no throttle.
    pub async fn deliver(
        &self,
        setup: &Setup,
        channel: &Channel,
        alert: &Alert,
    ) -> Result<(), Refusal> {
        let Some(job) = &channel.job else { return setup.channels.deliver(channel, alert).await };
        let id = derived_id(&["alert", &channel.name, &alert.id]);
        let mut envelope = Envelope::with_id(id, job, json(&alert.to_json()), self.records.now());
        envelope.state.alert = true;
        self.outbox
            .dispatch_one(&envelope)
            .await
            .map_err(|error| Refusal::passing(format!("{error:#}")))
    }

    /// The newest first.
    pub fn history(&self, after: Option<String>) -> Pager<SentAlert> {
        self.records.scan(keys::ALERT_HISTORY, Range::after(after)).by(100)
    }
}

fn remembered(channel: &Channel, alert: &Alert, at: Time) -> Write {
    let newest_first = format!("{:019} {} {}", i64::MAX - at.millis(), channel.name, alert.id);
    put(
        Key::new(keys::ALERT_HISTORY, newest_first),
        &SentAlert { at, channel: channel.name.clone(), alert: alert.clone() },
    )
    .until(at + 30 * DAY)
}
