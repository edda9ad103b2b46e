//! Job types that use every feature at once, and an operator who keeps changing things.

use std::sync::Arc;
use std::time::Duration;

use jobwick::admin::Admin;
use jobwick::engine::Pausable;
use jobwick::job::Envelope;
use jobwick::time::{Period, SECOND};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::cast::{job, persist, send, upload};
use super::ledger::{DEPENDENCY, Script};
use super::link::Universe;

/// On the default queue, and on the FIFO one.
pub const TYPES: [&str; 2] = ["mixed", "mixed-ordered"];
pub const EXPIRE: Duration = Duration::from_secs(40);

/// The settings of both types. A key is a field of the [`Script`].
#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub spacing: Option<Duration>,
    pub rate_key: Option<&'static str>,
    pub slots: Option<usize>,
    pub concurrency_key: Option<&'static str>,
    pub fair: bool,
    pub needy: bool,
}

impl Settings {
    pub fn random(rng: &mut ChaCha8Rng) -> Self {
        let mut key = || [None, None, Some("tenant"), Some("shop")][rng.random_range(0..4)];
        let keyed = Self { rate_key: key(), concurrency_key: key(), ..Self::default() };
        Self { fair: rng.random(), needy: rng.random_bool(0.4), ..keyed.with_other_limits(rng) }
    }

    fn with_other_limits(&self, rng: &mut ChaCha8Rng) -> Self {
        let spacing =
            [None, Some(SECOND / 5), Some(2 * SECOND), Some(7 * SECOND)][rng.random_range(0..4)];
        let slots = [None, Some(1), Some(1), Some(3)][rng.random_range(0..4)];
        Self { spacing, slots, ..self.clone() }
    }

    pub fn toml(&self) -> String {
        let mut lines = vec!["once = true".to_owned()];
        if let Some(spacing) = self.spacing {
            lines.push(format!("rate = '1/{}'", Period(spacing)));
            lines.extend(self.rate_key.map(|key| format!("rate_key = '{key}'")));
        }
        if let Some(slots) = self.slots {
            lines.push(format!("concurrency = {slots}"));
            lines.extend(self.concurrency_key.map(|key| format!("concurrency_key = '{key}'")));
        }
        lines.extend(self.fair.then(|| "fair_key = 'tenant'".into()));
        lines.extend(self.needy.then(|| format!("http = ['{DEPENDENCY}']")));
        lines.join("\n")
    }
}

fn script(universe: &Universe, turn: u32) -> Script {
    let rng = &mut universe.state.lock().rng;
    Script {
        turn,
        tenant: rng.random_range(0..3),
        shop: rng.random_range(0..2),
        millis: [5, 300, 2500, 5000][rng.random_range(0..4)],
        fails: [0, 0, 0, 0, 0, 1, 1, 9][rng.random_range(0..8)],
        has_step: rng.random_bool(0.3),
        writes_first: rng.random_bool(0.15),
        ..Script::default()
    }
}

pub async fn produce(universe: &Arc<Universe>, size: u32) {
    let members: Vec<_> = (0..size).map(|n| script(universe, 2000 + n)).collect();
    let singles = async {
        for n in 0..3 * size {
            let is_ordered = n % 4 == 3;
            let name = TYPES[usize::from(is_ordered)];
            let plain = job(universe, format!("mixed-{n}"), name, &script(universe, n));
            let envelope = Envelope {
                group: is_ordered.then(|| format!("mixed-{}", n / 4 % 2)),
                unique: (n % 5 == 0).then(|| format!("key {n}")),
                expire: (n % 7 == 6).then_some(Period(EXPIRE)),
                ..plain
            };
            send(universe, envelope).await;
            if n % 6 == 5 {
                tokio::time::sleep(universe.up_to(10 * SECOND)).await;
            }
        }
    };
    tokio::join!(singles, upload(universe, "mixed", TYPES[0], &members));
}

/// Pauses and resumes, changes the limits, and may cancel the batch.
pub async fn operate(universe: &Arc<Universe>) {
    let (_, operator) = universe.boot(true);
    for _ in 0..4 {
        tokio::time::sleep(universe.up_to(15 * SECOND)).await;
        let choice = universe.state.lock().rng.random_range(0..8);
        let what = match choice {
            0 | 1 => Pausable::Job(TYPES[0].into()),
            2 => Pausable::Job(
                ["plain", TYPES[1], "narrow", "rated"]
                    [universe.state.lock().rng.random_range(0..4)]
                .into(),
            ),
            3 => Pausable::Queue("default".into()),
            4 => {
                if Admin::new(operator.clone()).cancel_batch("mixed").await.is_ok() {
                    universe.state.lock().ledger.batch_cancelled.get_or_insert(universe.now());
                }
                continue;
            }
            _ => {
                let settings = universe.settings();
                let changed = settings.with_other_limits(&mut universe.state.lock().rng);
                universe.change_settings(changed, 3 * SECOND).await;
                continue;
            }
        };
        let began = universe.now();
        operator.switchboard.pause(&what).await.unwrap();
        universe.state.lock().ledger.pauses.push((what.clone(), began, None));
        tokio::time::sleep(universe.up_to(100 * SECOND)).await;
        universe.state.lock().ledger.pauses.last_mut().unwrap().2 = Some(universe.now());
        let what = &what;
        persist(universe.clone(), async |engine| engine.switchboard.resume(what).await.is_ok())
            .await;
    }
}
