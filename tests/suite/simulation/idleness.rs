//! Watches the lines while a simulation runs: no slot or start may stay idle beside a job that
//! could use it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jobwick::config::JobType;
use jobwick::job::Envelope;
use jobwick::time::{SECOND, Time};

use super::ledger::{Ledger, Run, Script};
use super::link::{Part, Universe};

const GLANCE: Duration = Duration::from_secs(2);

/// Whether a run falls under the same limit as a job with `script`.
pub fn shares_key(run: &Run, key: Option<&str>, script: &Script) -> bool {
    match key {
        None => true,
        Some("tenant") => run.script.tenant == script.tenant,
        Some(_) => run.script.shop == script.shop,
    }
}

fn may_start(job: &Envelope, settings: &JobType, ledger: &Ledger, now: Time) -> bool {
    let script: Script = serde_json::from_str(job.payload.get()).unwrap_or_default();
    let runs = |key: &Option<String>| {
        let is_rival = |run: &&Run| run.job == job.job && shares_key(run, key.as_deref(), &script);
        ledger.runs.iter().filter(is_rival).collect::<Vec<_>>()
    };
    // A slot or a start that was in use at any time since the last glance is not idle.
    let is_running = |run: &&&Run| run.ended.is_none_or(|(ended, _)| ended + GLANCE >= now);
    let has_slot = settings.concurrency.is_none_or(|most| {
        runs(&settings.concurrency_key).iter().filter(is_running).count() < most as usize
    });
    let has_start = settings.rate.is_none_or(|rate| {
        runs(&settings.rate_key).iter().all(|run| run.began + rate.spacing + GLANCE < now)
    });
    let is_flowing = ledger.runs.iter().any(|run| run.job == job.job && run.began + GLANCE >= now);
    has_slot && has_start && !is_flowing && !ledger.is_paused(settings, now, Duration::ZERO)
}

/// Complains if a job that may start has stayed in its line for longer than `longest`.
pub async fn watch(universe: Arc<Universe>, longest: Duration) -> Option<String> {
    let mut idle_since = HashMap::<String, Time>::new();
    loop {
        tokio::time::sleep(GLANCE).await;
        let (config, now) = (universe.config(), universe.now());
        let state = universe.state.lock();
        // After a fault, a turn or a slot may be lost until it lapses.
        if state.ledger.faults > 0 {
            return None;
        }
        let mut still_idle = HashMap::new();
        for (line, job) in state.table.jobs_in_lines() {
            let settings = &config.jobs[&job.job];
            let is_needy = settings.dependencies().next().is_some();
            let is_excused =
                universe.is_near_a_clock_jump() || is_needy && universe.is_down(Part::Dependency);
            if is_excused || !may_start(&job, settings, &state.ledger, now) {
                continue;
            }
            let since = idle_since.get(&job.id).copied().unwrap_or(now);
            // Probes that cost attempts come as rarely as once a minute.
            if now - since > longest + if is_needy { 60 * SECOND } else { Duration::ZERO } {
                return Some(format!(
                    "{} could start since {since}, and still waits in {line} at {now}",
                    job.id
                ));
            }
            still_idle.insert(job.id, since);
        }
        idle_since = still_idle;
    }
}
