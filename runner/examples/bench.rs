//! The parts of the benchmarks that must be written in Rust. `tests/bench/run` calls them.

#[allow(dead_code)]
#[path = "../../tests/guests/probe/src/lib.rs"]
mod probe;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use clap::Parser;
use futures::{StreamExt, TryStreamExt};
use jobwick::app::{Project, Secrets};
use jobwick::job::{Envelope, Outcome, json};
use jobwick::sandbox::Runtime;
use jobwick_sdk::testing;
use jobwick_sdk::testing::Harness;
use serde_json::{Value, json};
use wasmtime::component::{Component, Linker, Val};

#[derive(Parser)]
enum Command {
    /// A small JSON job in Jobwick's sandbox, and on bare wasmtime.
    Sandbox { plugins: PathBuf, rounds: u32 },
    /// CPU-bound handlers in the sandbox, and the same Rust natively.
    Compute { plugins: PathBuf, rounds: u32 },
    /// Sends jobs one at a time through the library.
    Send { config: PathBuf, job: String, count: u32, gap_ms: u64, url: String },
    /// Sends `drill` jobs one by one from many senders, to a config or to a worker's address.
    Flood { to: String, count: usize, senders: usize, bytes: usize },
    /// An empty Lambda function.
    Lambda,
    /// A bare HTTP client.
    Get { urls: PathBuf, slots: usize },
}

/// Fewer calls where the build is too slow to measure anyway.
const SCALE: usize = if cfg!(debug_assertions) { 100 } else { 1 };

async fn measure(
    case: &str,
    calls: usize,
    mut call: impl AsyncFnMut() -> Result<()>,
) -> Result<()> {
    call().await?;
    let began = Instant::now();
    for _ in 0..calls {
        call().await?;
    }
    println!(
        "{}",
        json!({ "case": case, "micros": began.elapsed().as_secs_f64() * 1e6 / calls as f64 })
    );
    Ok(())
}

/// Runs an attempt with the default settings, and returns its result.
async fn sandbox(
    plugin: &Path,
    job: &'static str,
) -> Result<impl AsyncFn(&Value) -> Result<Value> + use<>> {
    let folder = tempfile::tempdir()?;
    let config = folder.path().join("jobwick.toml");
    std::fs::write(
        &config,
        format!("[jobs.{job}]\nplugin = {}", json!(std::path::absolute(plugin)?)),
    )?;
    let project = Project::read(&config, Secrets::Needed, Default::default()).await?;
    let engine = project.engine(project.load_plugins(&Runtime::pooled(50)?).await?).await?;
    Ok(async move |payload: &Value| {
        let (_kept, job) = (&folder, project.config.jobs[job].clone());
        let envelope =
            Arc::new(Envelope::with_id("bench".into(), &job.name, json(payload), engine.now()));
        match engine.setup().sandbox.run(engine.invocation(job, envelope)).await.outcome {
            Outcome::Ok(result) => Ok(serde_json::from_str(result.get())?),
            other => bail!("the job ended with {other:?}"),
        }
    })
}

/// The same plugin on a fresh pooled instance, with no fuel, limits, async or host.
fn bare(plugin: &Path) -> Result<impl Fn(&Value) -> Result<Value> + use<>> {
    let mut pool = wasmtime::PoolingAllocationConfig::new();
    pool.linear_memory_keep_resident(256 << 10)
        .table_keep_resident(16 << 10)
        .pagemap_scan(wasmtime::Enabled::Auto);
    let engine = wasmtime::Engine::new(wasmtime::Config::new().allocation_strategy(pool))?;
    let component = Component::new(
        &engine,
        wit_component::ComponentEncoder::default().module(&std::fs::read(plugin)?)?.encode()?,
    )?;
    let mut linker = Linker::<()>::new(&engine);
    linker.define_unknown_imports_as_traps(&component)?;
    let ready = linker.instantiate_pre(&component)?;
    Ok(move |payload: &Value| {
        let (mut store, mut results) = (wasmtime::Store::new(&engine, ()), [Val::Bool(false)]);
        let run = ready
            .instantiate(&mut store)?
            .get_func(&mut store, "run")
            .expect("a plugin exports `run`");
        run.call(
            &mut store,
            &[Val::String("drill".into()), Val::String(payload.to_string())],
            &mut results,
        )?;
        let [Val::Variant(_, Some(result))] = results else { bail!("the job gave {results:?}") };
        let Val::String(result) = *result else { bail!("the job gave {result:?}") };
        Ok(serde_json::from_str(&result)?)
    })
}

fn same(got: Value, expected: &Value) -> Result<()> {
    ensure!(got == *expected, "the job gave {got}, and not {expected}");
    Ok(())
}

async fn compute(plugins: &Path, rounds: u32) -> Result<()> {
    type Handler = fn(&jobwick_sdk::Context, usize) -> Result<usize, jobwick_sdk::Error>;
    for (case, job, handler, size) in [
        ("sieve", "sieve", probe::sieve as Handler, 5_000_000 / SCALE),
        ("json", "reparse", probe::reparse, 100 / SCALE),
    ] {
        let (wasm, payload) = (sandbox(&plugins.join("probe.wasm"), job).await?, json!(size));
        let native = || match Harness::new().run(handler, size).outcome {
            testing::Outcome::Ok(result) => Ok(result),
            other => bail!("the handler ended with {other:?}"),
        };
        let expected = native()?;
        for _ in 0..rounds {
            measure(&format!("{case}-wasm"), 5, async || same(wasm(&payload).await?, &expected))
                .await?;
            measure(&format!("{case}-native"), 5, async || same(native()?, &expected)).await?;
        }
    }
    Ok(())
}

async fn flood(to: String, count: usize, senders: usize, bytes: usize) -> Result<()> {
    let http = jobwick::outbound::http::client_builder().no_proxy().build()?;
    let library = match to.starts_with("http://") {
        true => None,
        false => Some(Arc::new(jobwick::Client::connect(&to).await?)),
    };
    let began = Instant::now();
    let mut running = tokio::task::JoinSet::new();
    for _ in 0..senders {
        let (http, library, url) = (http.clone(), library.clone(), format!("{to}/jobs/drill"));
        let token = std::env::var("JOBWICK_TOKEN").unwrap_or_default();
        running.spawn(async move {
            let payload = json!({ "text": "x".repeat(bytes) });
            for _ in 0..count / senders {
                match &library {
                    Some(library) => drop(library.send("drill", &payload).await?),
                    None => {
                        let request = http.post(&url).bearer_auth(&token).json(&payload);
                        let response = request.send().await?;
                        response.error_for_status()?.bytes().await?;
                    }
                }
            }
            anyhow::Ok(())
        });
    }
    running.join_all().await.into_iter().collect::<Result<()>>()?;
    println!("{}", json!({ "seconds": began.elapsed().as_secs_f64() }));
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    match Command::parse() {
        Command::Sandbox { plugins, rounds } => {
            let (plugin, payload) = (
                plugins.join("drill.wasm"),
                json!({ "order": 7, "email": "a@example.com", "items": [1, 2, 3] }),
            );
            let (ours, bare) = (sandbox(&plugin, "drill").await?, bare(&plugin)?);
            for _ in 0..rounds {
                measure("jobwick", 10_000 / SCALE, async || same(ours(&payload).await?, &payload))
                    .await?;
                measure("bare", 10_000 / SCALE, async || same(bare(&payload)?, &payload)).await?;
            }
        }
        Command::Compute { plugins, rounds } => compute(&plugins, rounds).await?,
        Command::Send { config, job, count, gap_ms, url } => {
            let client = jobwick::Client::connect(config).await?;
            for n in 0..count {
                tokio::time::sleep(Duration::from_millis(gap_ms)).await;
                let sent = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos() as u64;
                client.send(&job, &json!({ "ping": format!("{url}/{n}") })).await?;
                println!("{}", json!({ "n": n, "sent_ns": sent }));
            }
        }
        Command::Flood { to, count, senders, bytes } => flood(to, count, senders, bytes).await?,
        Command::Lambda => {
            let answer = |_: lambda_runtime::LambdaEvent<Value>| async {
                Ok::<_, lambda_runtime::Error>(json!({ "batchItemFailures": [] }))
            };
            lambda_runtime::run(lambda_runtime::service_fn(answer))
                .await
                .map_err(|error| anyhow::anyhow!(error))?;
        }
        Command::Get { urls, slots } => {
            let (client, urls) = (
                jobwick::outbound::http::client_builder().no_proxy().build()?,
                std::fs::read_to_string(urls)?,
            );
            let fetches = futures::stream::iter(urls.lines()).map(|url| {
                let request = client.get(url).send();
                async { anyhow::Ok(tokio::spawn(async { request.await?.bytes().await }).await??) }
            });
            let done =
                fetches.buffer_unordered(slots).try_fold(0, async |done, _| Ok(done + 1)).await?;
            println!("{}", json!({ "done": done }));
        }
    }
    Ok(())
}
