//! `jobwick send --from`: one pass that checks the whole file, and one that sends it.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use serde_json::json;

use super::output::{count, note, progress};
use super::send::{Args, give_up};
use super::{Context, usage};
use crate::engine::{Engine, NewJob, Refused, UploadPlan};
use crate::input::{Input, Row, Rows};
use crate::job::{Envelope, NewBatch, check_name, derived_id, json};
use crate::limits;
use crate::limits::MIB;

const SHOWN: usize = 5;
const MOST_FAULTS: usize = 10;

/// One job's worth of the file.
struct Chunk {
    line: u64,
    rows: u32,
    job: Envelope,
}

fn chunks(
    mut rows: Rows,
    size: Option<u32>,
    template: Envelope,
) -> impl Iterator<Item = Result<Chunk>> + Send {
    let mut next = move || {
        let Some(Row { line, payload }) = rows.next().transpose()? else { return Ok(None) };
        let Some(size) = size else {
            return Ok(Some(Chunk {
                line,
                rows: 1,
                job: Envelope { payload, ..template.clone() },
            }));
        };
        let (mut bytes, mut payloads) = (payload.get().len(), vec![payload]);
        // Past the limit the check refuses the chunk, so there is no need to hold more of it.
        while payloads.len() < size as usize
            && bytes <= limits::PAYLOAD
            && let Some(row) = rows.next().transpose()?
        {
            bytes += row.payload.get().len();
            payloads.push(row.payload);
        }
        Ok(Some(Chunk {
            line,
            rows: payloads.len() as u32,
            job: Envelope { payload: json(&payloads), ..template.clone() },
        }))
    };
    std::iter::from_fn(move || next().transpose())
}

/// Returns the numbers of jobs and rows.
async fn check(
    cx: &Context,
    engine: &Engine,
    args: &Args,
    input: &Input,
    template: &Envelope,
) -> Result<(u64, u64)> {
    let check = engine.producer.checker(template).await;
    let (rows, notes) = input.rows()?;
    notes.iter().for_each(|text| note(format_args!("{}: {text}", input.name)));
    let (mut jobs, mut total, mut faults) = (0, 0, Vec::new());
    for chunk in chunks(rows, args.chunk, template.clone()) {
        let Chunk { line, rows, job } =
            chunk.map_err(|error| anyhow::anyhow!("{error:#}\nNothing was sent."))?;
        if args.dry_run && jobs < SHOWN as u64 {
            cx.answer(&job.payload, limits::shorten(job.payload.get(), 2000))?;
        }
        if let Err(refused) = check(job) {
            let why = match refused {
                Refused::TooLarge(_) if rows > 1 => {
                    format!("{refused}, or use a smaller --chunk")
                }
                Refused::BadPayload { why, .. } => why,
                _ => refused.to_string(),
            };
            let chunk = if args.chunk.is_some() { ", in the chunk that starts there" } else { "" };
            faults.push(format!("{}{chunk}: {why}", input.place(line)));
            if faults.len() == MOST_FAULTS {
                break;
            }
        }
        jobs += 1;
        total += u64::from(rows);
    }
    if !faults.is_empty() {
        bail!("{}\nNothing was sent.", faults.join("\n"));
    }
    Ok((jobs, total))
}

/// A send that is still running on this machine holds its lock, so a second one starts afresh
/// and does not take it for interrupted.
fn claim(engine: &Engine, fingerprint: &str) -> Result<(String, Option<File>)> {
    let folder = engine.config().state_folder().join("sends");
    for turn in 0.. {
        let name = format!("{fingerprint}-{turn}");
        // Where the project's folder is read-only, the store still notices a rival.
        let Ok(lock) = crate::files::create_private_folder(&folder)
            .and_then(|()| File::create(folder.join(&name)))
        else {
            return Ok((name, None));
        };
        if !matches!(lock.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
            return Ok((name, Some(lock)));
        }
    }
    unreachable!("there are only so many processes")
}

pub async fn run(
    cx: &Context,
    engine: &Arc<Engine>,
    args: &Args,
    template: Envelope,
) -> Result<()> {
    args.batch.iter().try_for_each(|name| check_name(name)).map_err(usage)?;
    args.then
        .iter()
        .try_for_each(|job| engine.config().job(job).map(drop))
        .map_err(|unknown| usage(unknown.message))?;
    let path = args.from.as_deref().expect("this is for --from");
    let input = cx.input(path, args.dialect.clone()).await?;
    let (jobs, rows) = check(cx, engine, args, &input, &template).await?;
    let summary = format!("{} from {}", count(jobs, "job"), count(rows, "row"));
    if rows == 0 {
        note(format_args!("warning: {} has no rows", input.name));
    }
    if args.dry_run {
        note(format_args!("would send {summary}"));
        return Ok(());
    }

    let options = format!(
        "{:?}",
        (
            &args.job,
            args.chunk,
            &args.batch,
            &args.then,
            &template.chain,
            &template.group,
            args.dialect.delimiter
        )
    ) + &args.dialect.selection();
    let (fingerprint, _lock) = claim(engine, &derived_id(&[&input.digest()?, &options]))?;
    let name = args
        .batch
        .clone()
        .or_else(|| args.then.as_ref().map(|_| format!("{}-{}", args.job, template.id)));
    let plan = UploadPlan {
        fingerprint: fingerprint.clone(),
        batch: name.map(|name| NewBatch { name, then: args.then.clone(), data: None }),
    };
    let mut upload = match engine.uploads.start(plan).await {
        Ok(upload) => upload?,
        Err(error) => {
            return Err(give_up(
                cx,
                engine,
                &args.job,
                format!("none of {summary} was sent"),
                error,
            )
            .await);
        }
    };
    if upload.jobs() > 0 {
        note(format_args!("resuming an interrupted send, after {}", count(upload.rows(), "row")));
    }

    // The next jobs are read while these are sent.
    let (sender, mut ready) = tokio::sync::mpsc::channel(1);
    let most = if engine.queue().call_limits().metered { 500 } else { 2000 };
    let check = engine.producer.checker(&template).await;
    let mut rest = chunks(input.rows()?.0, args.chunk, template).skip(upload.jobs() as usize).map(
        move |chunk| {
            let Chunk { job, rows, .. } = chunk?;
            Ok((check(job)?, rows))
        },
    );
    std::thread::spawn(move || while sender.blocking_send(some_of(&mut rest, most)).is_ok() {});
    let bar = progress(rows, "rows").with_position(upload.rows());
    while let Some(some) = ready
        .recv()
        .await
        .transpose()
        .context("the file changed while it was sent")?
        .filter(|some| !some.is_empty())
    {
        if let Err(error) = upload.send(some).await {
            let what = format!(
                "{} of {rows} rows were sent, and the rest were not; run the same command again to resume",
                upload.rows()
            );
            return Err(give_up(cx, engine, &args.job, what, error).await);
        }
        bar.set_position(upload.rows());
    }
    drop(bar);
    let batch = upload
        .finish()
        .await
        .context("all rows were sent; run the same command again to finish")?;
    let _ = std::fs::remove_file(engine.config().state_folder().join("sends").join(fingerprint));
    let as_batch = batch.as_ref().map(|name| format!(" as the batch {name}")).unwrap_or_default();
    cx.answer(
        &json!({ "jobs": jobs, "rows": rows, "batch": batch }),
        format_args!("sent {summary}{as_batch}"),
    )
}

fn some_of(
    jobs: &mut impl Iterator<Item = Result<(NewJob, u32)>>,
    most: usize,
) -> Result<Vec<(NewJob, u32)>> {
    let (mut some, mut bytes) = (Vec::new(), 0);
    while some.len() < most
        && bytes < 2 * MIB
        && let Some((job, rows)) = jobs.next().transpose()?
    {
        bytes += job.payload.get().len();
        some.push((job, rows));
    }
    Ok(some)
}
