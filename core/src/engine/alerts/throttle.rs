//! The throttle for one subject on one channel, as a pure function of state and time.
//!
//! A window opens when an alert has been accepted, not when it was tried, and every failure is
//! counted in exactly one alert.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::engine::ports::{Alert, Event};
use crate::job::new_id;
use crate::time::Time;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Throttle {
    quiet_until: Time,
    /// The channel has refused this alert, and others may go first.
    pub refused_until: Time,
    pub pending: Option<Alert>,
    /// The channel has been told of an outage, and not yet of its end.
    told_down: bool,
}

fn counts_failures(alert: &Alert) -> bool {
    matches!(alert.event, Event::Failed | Event::Digest)
}

impl Throttle {
    /// Says whether the state has changed.
    pub fn hear(&mut self, news: &Alert, now: Time) -> bool {
        self.pending = Some(match (self.pending.take(), news.event) {
            (Some(held), Event::Failed) if counts_failures(&held) => Alert {
                id: held.id,
                event: held.event,
                count: held.count + news.count,
                failed_between: held
                    .failed_between
                    .zip(news.failed_between)
                    .map(|(held, new)| (held.0.min(new.0), held.1.max(new.1))),
                ..news.clone()
            },
            (_, Event::Failed) if now < self.quiet_until => {
                Alert { event: Event::Digest, ..news.clone() }
            }
            (Some(held), Event::Attempt | Event::Stale | Event::Unsent) => {
                self.pending = Some(held);
                return false;
            }
            _ => news.clone(),
        });
        true
    }

    /// When the pending alert may go. The end of an outage that was told never waits.
    pub fn due(&self) -> Option<Time> {
        let pending = self.pending.as_ref()?;
        let waits = pending.event != Event::Recovered && self.is_news(pending);
        Some(if waits { self.quiet_until.max(self.refused_until) } else { self.refused_until })
    }

    /// False where the channel already believes it.
    pub fn is_news(&self, alert: &Alert) -> bool {
        match alert.event {
            Event::Down => !self.told_down,
            Event::Recovered => self.told_down,
            _ => true,
        }
    }

    /// More may have been heard while `sent` was on its way.
    pub fn accepted(&mut self, sent: &Alert, window: Duration, now: Time) {
        if self.is_news(sent) && sent.event != Event::Recovered {
            self.quiet_until = now + window;
        }
        self.told_down = sent.event == Event::Down;
        self.pending = match self.pending.take() {
            Some(held) if held.id == sent.id => {
                let count =
                    if counts_failures(&held) { held.count.saturating_sub(sent.count) } else { 0 };
                (count > 0).then(|| Alert { id: new_id(), event: Event::Digest, count, ..held })
            }
            other => other,
        };
    }

    pub fn expires(&self) -> Option<Time> {
        (self.pending.is_none() && !self.told_down).then_some(self.quiet_until)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::config::Config;
    use crate::time::{MINUTE, SECOND};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn alerts_keep_their_distance_and_their_counts_add_up(steps in prop::collection::vec((0..400u32, 0..4u64, 0..3u64, any::<bool>()), 1..60)) {
            let failures = |count| Alert { count, ..Alert::notice(&Config::default(), Event::Failed, "mail", "") };
            let (mut throttle, mut now) = (Throttle::default(), Time::from_millis(1 << 40));
            let (mut heard, mut told, mut last) = (0, 0, Time::default());
            for (gap, before, meanwhile, channel_is_up) in steps {
                now = now + gap * SECOND;
                if before > 0 {
                    throttle.hear(&failures(before), now);
                    heard += before;
                }
                if throttle.due().is_some_and(|due| due <= now) && channel_is_up {
                    let sent = throttle.pending.clone().unwrap();
                    if meanwhile > 0 {
                        throttle.hear(&failures(meanwhile), now);
                        heard += meanwhile;
                    }
                    throttle.accepted(&sent, 10 * MINUTE, now);
                    prop_assert!(now - last >= 10 * MINUTE);
                    (told, last) = (told + sent.count, now);
                }
            }
            prop_assert_eq!(heard, told + throttle.pending.map_or(0, |alert| alert.count));
        }
    }
}
