//! `jobwick jobs cancel` and `run-now`

use anyhow::{Result, ensure};
use indexmap::IndexSet;
use serde_json::json;

use super::{Filters, hint};
use crate::admin::{self, Admin, Order};
use crate::cli::output::{Reported, confirm, count, json_line, note, say};
use crate::cli::{Context, usage};
use crate::engine::{LiveOutcomes, Outcomes, Task};
use crate::job::{JobFilter, State};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Every job, or every one that the filters match
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    /// Count them, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first
    #[arg(long, short, visible_alias = "force")]
    yes: bool,
    #[command(flatten)]
    filters: Filters,
}

/// How an order is spoken of, in text and as a key of JSON.
struct Words {
    question: &'static str,
    would: &'static str,
    done: &'static str,
    would_key: &'static str,
    done_key: &'static str,
}

fn words(order: Order) -> Words {
    match order {
        Order::Cancel => Words {
            question: "Cancel",
            would: "would cancel",
            done: "cancelled",
            would_key: "would_cancel",
            done_key: "cancelled",
        },
        Order::RunNow => Words {
            question: "Run",
            would: "would run",
            done: "brought forward",
            would_key: "would_run",
            done_key: "run",
        },
    }
}

pub async fn run(cx: &Context, admin: &Admin, order: Order, args: Args) -> Result<()> {
    let filter = JobFilter::from(args.filters);
    let has_filter = filter != JobFilter::default();
    if args.ids.is_empty() {
        ensure!(args.all || has_filter, usage("name a job's id, give a filter, or pass --all"));
        return by_filter(cx, admin, order, filter, args.dry_run, args.yes).await;
    }
    ensure!(!has_filter, usage("give either ids or filters"));
    let ids: Vec<_> = args.ids.into_iter().collect::<IndexSet<_>>().into_iter().collect();
    if args.dry_run {
        return answer_dry_run(cx, order, count_open(admin, order, &ids).await?, 0);
    }
    let mut all_done = true;
    for steering in admin.steer(order, &ids).await? {
        let is_done = steering.clone().into_result().is_ok();
        let line = format!("{}: {}", steering.id, steering.message);
        match (cx.json, is_done) {
            (true, _) => json_line(&steering)?,
            (false, true) => say(line)?,
            (false, false) => note(line),
        }
        all_done &= is_done;
    }
    ensure!(all_done, Reported);
    Ok(())
}

async fn count_open(admin: &Admin, order: Order, ids: &[String]) -> Result<u64> {
    let mut open = 0;
    for id in ids {
        let state = match admin.job(id).await {
            Err(admin::Error::NotFound(why)) => {
                note(why);
                continue;
            }
            found => found?.job.state,
        };
        open += u64::from(match order {
            Order::Cancel => !state.has_ended(),
            Order::RunNow => !matches!(state, State::Running | State::Succeeded | State::Cancelled),
        });
    }
    Ok(open)
}

fn answer_dry_run(cx: &Context, order: Order, total: u64, unseen: u64) -> Result<()> {
    let Words { would, would_key, .. } = words(order);
    cx.answer(
        &json!({ would_key: total, "unseen": unseen }),
        format_args!("{would} {}", count(total, "job")),
    )
}

async fn by_filter(
    cx: &Context,
    admin: &Admin,
    order: Order,
    filter: JobFilter,
    dry_run: bool,
    yes: bool,
) -> Result<()> {
    let words = words(order);
    let reaches_sqs =
        order == Order::Cancel && filter.takes(State::Waiting) && !admin.engine.jobs.sees_queues();
    let unseen = if reaches_sqs { admin.unseen().await? } else { 0 };
    let task = match order {
        Order::Cancel => Task::Cancel(filter.clone()),
        Order::RunNow => Task::RunNow(filter.clone()),
    };
    // It takes nothing that is sent while the question is open.
    let task = task.up_to(admin.engine.now());
    if unseen > 0 {
        note(format_args!(
            "SQS holds about {} that cannot be seen. Workers cancel those that match as they receive them.",
            count(unseen, "job")
        ));
    }
    if dry_run || !yes {
        let total = admin.count(&task).await?;
        if dry_run {
            return answer_dry_run(cx, order, total, unseen);
        }
        if total > 0 || reaches_sqs {
            confirm(&format!("{} {} now?", words.question, count(total, "job")))?;
        }
    }
    let outcomes = LiveOutcomes::default();
    admin.perform(task, &outcomes).await?;
    let Outcomes { done, stopping, refused, refusal } = outcomes.into_inner();
    let mut text = format!("{} {}", words.done, count(done, "job"));
    if stopping > 0 {
        text += &format!("; workers have {stopping} more in hand, and stop them within seconds");
    }
    cx.answer(&json!({ words.done_key: done, "stopping": stopping, "refused": refused, "unseen": unseen }), text)?;
    if done + stopping + refused + unseen == 0 {
        note(format_args!(
            "Nothing was changed: no job that matches is in a state for this.{}",
            hint(admin, &filter)
        ));
    }
    if let Some(why) = refusal {
        note(format_args!("refused for {}; for the first, {why}", count(refused, "job")));
    }
    ensure!(refused == 0, Reported);
    Ok(())
}
