//! Handlers for files, streamed rows and large payloads.

use std::io::{Read, Seek, SeekFrom, Write};
use std::time::Duration;

use jobwick_sdk::{Context, Error};
use serde::Deserialize;
use serde_json::{Value, json};

/// The first two fields of each are the files' name and a key.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileCall {
    Put(String, String, String),
    Get(String, String),
    Stat(String, String),
    List(String, String),
    Delete(String, String),
    /// With its life in milliseconds.
    Url(String, String, u64),
    /// With an offset and a length.
    Read(String, String, u64, u64),
    /// Writes this many numbered lines of 1 KiB, and then does what follows before it finishes.
    Write(String, String, u64, Vec<FileCall>),
    /// To another name and key.
    Copy(String, String, String, String),
    /// Gives the error's kind and message in place of failing.
    Try(Box<FileCall>),
    /// Asks this URL.
    Ask(String),
    Fail,
}

fn perform(cx: &Context, call: FileCall) -> Result<Value, Error> {
    Ok(match call {
        FileCall::Put(name, key, text) => json!(cx.files(&name).put(&key, text)?),
        FileCall::Get(name, key) => {
            json!(cx.files(&name).get(&key)?.map(String::from_utf8).transpose()?)
        }
        FileCall::Stat(name, key) => {
            json!(cx.files(&name).stat(&key)?.map(|file| (file.size, file.content_type)))
        }
        FileCall::List(name, prefix) => {
            cx.files(&name).list(&prefix).map(|file| Ok(file?.key)).collect::<Result<_, Error>>()?
        }
        FileCall::Delete(name, key) => json!(cx.files(&name).delete(&key)?),
        FileCall::Url(name, key, millis) => {
            json!(cx.files(&name).url(&key, Duration::from_millis(millis))?)
        }
        FileCall::Read(name, key, offset, length) => {
            let mut file = cx.files(&name).read(&key)?;
            file.seek(SeekFrom::Start(offset))?;
            json!(std::io::read_to_string(file.take(length))?)
        }
        FileCall::Write(name, key, lines, then) => {
            let mut file = cx.files(&name).write(&key)?;
            for line in 0..lines {
                write!(file, "{line:08}")?;
                file.write_all(&[b'.'; 1015])?;
                file.write_all(b"\n")?;
            }
            let answers = files(cx, then)?;
            file.finish().map(|()| json!(answers))?
        }
        FileCall::Copy(name, key, to_name, to_key) => {
            let mut copy = cx.files(&to_name).write(&to_key)?;
            cx.files(&name).read(&key)?.copy_to(&mut copy)?;
            json!(copy.finish()?)
        }
        FileCall::Try(call) => {
            perform(cx, *call).unwrap_or_else(|error| json!([error.kind(), error.to_string()]))
        }
        FileCall::Ask(url) => json!(cx.http().get(url).send()?.error_for_status().map(drop)?),
        FileCall::Fail => return Err(Error::permanent("it was told to fail")),
    })
}

pub fn files(cx: &Context, calls: Vec<FileCall>) -> Result<Vec<Value>, Error> {
    calls.into_iter().map(|call| perform(cx, call)).collect()
}

#[derive(Deserialize)]
pub struct Streamed {
    before: Vec<String>,
    /// Its rows are a number and a text.
    query: String,
    /// Statements to run after the first row.
    inside: Vec<String>,
    /// It stops after this many rows.
    most: usize,
    /// A query whose one number it returns too.
    after: String,
}

/// Gives the number of rows, the sum of their numbers, and what `after` gives.
pub fn rows(cx: &Context, streamed: Streamed) -> Result<[i64; 3], Error> {
    let db = cx.sql("main");
    let run =
        |statements: &[String]| statements.iter().try_for_each(|sql| db.execute(sql, ()).map(drop));
    run(&streamed.before)?;
    let (mut count, mut sum) = (0, 0);
    for row in db.stream::<(i64, String)>(&streamed.query, ())?.take(streamed.most) {
        sum += row?.0;
        count += 1;
        if count == 1 {
            run(&streamed.inside)?;
        }
    }
    Ok([count, sum, db.query_one(&streamed.after, ())?])
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Large {
    pad: String,
    /// The length of the result's `pad`.
    result: usize,
    /// Goes into the result too.
    echo: Value,
    /// A URL that must answer well.
    ask: Option<String>,
    /// Enqueues the payload's `pad` to this job type, inside a step if `once`.
    enqueue: Option<String>,
    once: bool,
    /// Calls this job type with the `pad`, and asks it for a result as long.
    call: Option<String>,
    /// Milliseconds.
    sleep: Option<u64>,
}

pub fn large(cx: &Context, large: Large) -> Result<Value, Error> {
    let passed_on = || json!({ "pad": large.pad, "result": large.pad.len() });
    let mut result = json!({ "got": large.pad.len(), "pad": "x".repeat(large.result) });
    if let Some(job) = &large.enqueue {
        let enqueue = || cx.enqueue(job, &passed_on());
        result["enqueued"] =
            if large.once { cx.once("enqueue", enqueue)? } else { enqueue()? }.into();
    }
    if let Some(job) = &large.call {
        let answer: Large = cx.call("call", job, &passed_on())?;
        result["called"] = answer.pad.len().into();
    }
    if let Some(millis) = large.sleep {
        cx.sleep("sleep", Duration::from_millis(millis))?;
    }
    if let Some(url) = &large.ask {
        cx.http().get(url).send()?.error_for_status()?;
    }
    if !large.echo.is_null() {
        result["echo"] = large.echo;
    }
    Ok(result)
}
