//! Checks what a Redis server could lose, and whether Laravel's queues are where the config says.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use redis::InfoDict;
use redis::aio::MultiplexedConnection;

use super::Redis;
use super::connection::{explain, info};
use super::laravel::LaravelQueue;
use crate::backend::remote::Server;
use crate::backend::{Examination, Inbox, Unfit};
use crate::limits;

const USE_THE_LOG: &str = "set appendonly yes, and appendfsync always or everysec";
/// A search for Laravel's keys ends after this many steps of a thousand keys.
const MOST_SCANS: usize = 1000;

pub(super) async fn examine(redis: Arc<Redis>) -> Result<Examination> {
    let mut exam = Examination::default();
    exam.checked.push("the server".into());
    let mut connection = match redis.link.open_checked().await {
        Ok(connection) => connection,
        Err(error) if error.is::<Unfit>() => {
            exam.report_unfit(&error);
            return Ok(exam);
        }
        Err(error) => return Err(error),
    };
    let facts = info(&mut connection).await?;
    memory(&mut exam, &facts);

    exam.checked.push("persistence".into());
    persistence(&mut exam, &facts, &mut connection).await;

    exam.checked.push(format!("prefix {}", redis.prefix));
    if let Err(error) = redis.look().await {
        exam.report_unfit(&error);
    }
    let refused = format!("{}refused", redis.prefix);
    let count: u64 =
        redis::cmd("HLEN").arg(&refused).query_async(&mut connection).await.map_err(explain)?;
    let problem = format!("{count} entries of the inbox could not be jobs");
    exam.require(
        count == 0,
        problem,
        format!("read them with `HGETALL {refused}`, and then delete that key"),
    );

    for list in &redis.laravel_lists {
        exam.checked.push(format!("Laravel's {list}"));
        match LaravelQueue::new(redis.clone(), list.clone()).count().await {
            Ok(count) => exam.notes.push(format!("Jobs waiting in {list}: {count}.")),
            Err(error) => exam.require(
                false,
                error.root_cause().to_string(),
                format!("add ~{list}* to the user's ACL"),
            ),
        }
        match lookalikes(list, &mut connection).await {
            Ok(others) => exam.require(
                others.is_empty(),
                format!(
                    "Laravel's jobs wait under another prefix, in {}",
                    Vec::from_iter(others).join(" and ")
                ),
                "if they are this application's, set `prefix` to what stands before `queues:`",
            ),
            Err(error) => exam.unchecked.push(format!("Laravel's prefix: {error}")),
        }
    }
    Ok(exam)
}

fn memory(exam: &mut Examination, facts: &InfoDict) {
    let [used, most] = ["used_memory", "maxmemory"].map(|name| facts.get(name).unwrap_or(0));
    if most == 0 {
        exam.notes.push(
            "No maxmemory is set, so a backlog can grow until the system kills Redis.".into(),
        );
    }
    exam.require(
        most == 0 || used < most / 10 * 9,
        format!(
            "it uses {} of {}, and refuses new jobs once it is full",
            limits::bytes(used),
            limits::bytes(most)
        ),
        "raise maxmemory, or run more workers",
    );
}

async fn persistence(
    exam: &mut Examination,
    facts: &InfoDict,
    connection: &mut MultiplexedConnection,
) {
    let names = ["appendfsync", "save", "no-appendfsync-on-rewrite"];
    let settings = redis::cmd("CONFIG").arg("GET").arg(&names).query_async(connection).await;
    let settings: HashMap<String, String> = settings.unwrap_or_default();
    let setting = |name: &str| settings.get(name).map(String::as_str);
    let has_log = facts.get("aof_enabled") == Some(true);
    let loss = match (has_log, setting("appendfsync"), setting("save")) {
        (true, Some("always"), _) => {
            Ok("With appendfsync always, neither a crash nor a power cut loses a job.")
        }
        (true, Some("everysec"), _) => Ok(
            "With appendfsync everysec, a power cut loses the jobs of the last two seconds at most.",
        ),
        (true, Some(_), _) => {
            Err("with appendfsync no, a power cut loses about the last 30 seconds' jobs")
        }
        (true, None, _) => {
            exam.unchecked.push("appendfsync, since CONFIG is refused".into());
            Ok("What a power cut loses depends on appendfsync.")
        }
        (false, _, Some("")) => Err("nothing is saved, so any restart loses every job"),
        (false, ..) => {
            Err("there is no append-only file, so a crash loses every job since the last snapshot")
        }
    };
    match loss {
        Ok(note) => exam.notes.push(note.into()),
        Err(problem) => exam.require(false, problem.into(), USE_THE_LOG),
    }
    exam.require(
        !has_log || setting("no-appendfsync-on-rewrite") != Some("yes"),
        "while the file is rewritten, a power cut loses about the last 30 seconds' jobs".into(),
        "set no-appendfsync-on-rewrite no",
    );
    for status in ["aof_last_write_status", "rdb_last_bgsave_status"] {
        let is_ok = facts.get::<String>(status).is_none_or(|status| status == "ok");
        exam.require(is_ok, format!("its {status} is an error"), "see its log, and check its disk");
    }
    if facts.get("connected_slaves").is_some_and(|replicas: u32| replicas > 0) {
        exam.notes.push("A failover to a replica loses the jobs that had not reached it.".into());
    }
}

/// The keys of queues that have the list's name and another prefix.
async fn lookalikes(
    list: &str,
    connection: &mut MultiplexedConnection,
) -> Result<BTreeSet<String>> {
    let name = &list[list.rfind("queues:").unwrap_or(0)..];
    let (mut others, mut cursor) = (BTreeSet::new(), 0);
    for _ in 0..MOST_SCANS {
        let mut scan = redis::cmd("SCAN");
        scan.arg(cursor).arg("MATCH").arg("*queues:*").arg("COUNT").arg(1000);
        let (next, keys): (u64, Vec<Vec<u8>>) = scan.query_async(connection).await?;
        let lists = keys
            .iter()
            .map(|key| String::from_utf8_lossy(key).trim_end_matches(":delayed").to_owned());
        others.extend(lists.filter(|other| other.ends_with(name) && other != list));
        if next == 0 {
            break;
        }
        cursor = next;
    }
    Ok(others)
}
