//! The real engine, sandbox and backend in this process, on a clock that the test moves.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::future::join_all;
use jobwick::app::Project;
use jobwick::backend::aws::Aws;
use jobwick::backend::aws::provision::provision;
use jobwick::backend::sqlite::Sqlite;
use jobwick::backend::{Delivery, Outgoing, Parts, Queue, Range, Settlement, Store};
use jobwick::config::{BackendKind, Reference, Source};
use jobwick::engine::{
    Accepted, Capacity, Engine, Failed, Filter, Kept, NewJob, Sorted, Tally, UploadPlan,
};
use jobwick::job::{Envelope, NewBatch, Outcome, Report, json, new_id};
use jobwick::sandbox::{Plugin, Runtime};
use jobwick::time::{Clock, MINUTE, Time};
use jobwick_core::migration::{Migration, Moved};
use serde_json::Value;
use tempfile::TempDir;

use super::spy::Spy;
use super::{Backend, Server, Site, TestClock};

/// Every reference in a test's config has this value.
pub const SECRET: &str = "s3cret/Key+42";

/// Compiling is slow in a test build, so all tests share the compiled plugins.
async fn load(path: PathBuf) -> anyhow::Result<Arc<Plugin>> {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::on_demand().unwrap());
    static LOADED: tokio::sync::Mutex<BTreeMap<PathBuf, Arc<Plugin>>> =
        tokio::sync::Mutex::const_new(BTreeMap::new());
    let mut loaded = LOADED.lock().await;
    if !loaded.contains_key(&path) {
        loaded.insert(path.clone(), Plugin::load(&RUNTIME, &path).await?);
    }
    Ok(loaded[&path].clone())
}

pub struct World {
    pub site: Site,
    pub clock: Arc<TestClock>,
    pub spy: Arc<Spy>,
    pub project: Project,
    pub engine: Arc<Engine>,
    pub folder: TempDir,
}

impl World {
    pub const SECRET: &str = SECRET;

    pub async fn embedded(config: &str) -> Self {
        Self::new(Backend::Embedded, config).await
    }

    pub async fn new(backend: Backend, config: &str) -> Self {
        Self::in_folder(tempfile::tempdir().unwrap(), backend, config).await
    }

    pub async fn with_database(config: &str, database: &std::path::Path) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join(".jobwick")).unwrap();
        std::fs::copy(database, folder.path().join(".jobwick/jobwick.db")).unwrap();
        Self::in_folder(folder, Backend::Embedded, config).await
    }

    pub async fn in_folder(folder: TempDir, backend: Backend, config: &str) -> Self {
        let (site, clock) = (Site::start().await, Arc::new(TestClock::default()));
        let source = Source::new(
            folder.path().join("jobwick.toml"),
            super::complete(config, backend, &site).await,
        );
        let values = source
            .references()
            .unwrap()
            .into_keys()
            .map(|reference: Reference| (reference, SECRET.into()))
            .collect();
        let aws =
            if backend == Backend::Aws { Aws::at(&super::localstack()) } else { Aws::default() };
        let project = Project { config: Arc::new(source.parse(&values).unwrap()), source, aws };
        match backend {
            Backend::Embedded => {}
            Backend::Aws => {
                let sqs = project.sqs(clock.clone()).unwrap();
                provision(&project.aws, &sqs, &project.config).await.unwrap();
            }
            _ => drop(project.server().unwrap().provision().await.unwrap()),
        }
        let spy = Spy::new(project.backend(Some(clock.clone())).await.unwrap(), clock.clone());
        let engine = Engine::new(
            project.setup(project.entries(load).await.unwrap(), clock.clone()),
            spy.clone(),
            spy.clone(),
            clock.clone(),
        );
        Self { site, clock, spy, project, engine, folder }
    }

    /// What a second process would have.
    pub async fn another_engine(&self) -> Arc<Engine> {
        let setup =
            self.project.setup(self.project.entries(load).await.unwrap(), self.clock.clone());
        Engine::new(setup, self.spy.clone(), self.spy.clone(), self.clock.clone())
    }

    /// What a second process would have, with another config for the same backend and site.
    pub async fn engine_with(&self, edit: impl FnOnce(&str) -> String) -> Arc<Engine> {
        let source =
            Source { text: edit(&self.project.source.text), ..self.project.source.clone() };
        let config = Arc::new(source.parse(&Default::default()).unwrap());
        let project = Project { config, source, aws: self.project.aws.clone() };
        let setup = project.setup(project.entries(load).await.unwrap(), self.clock.clone());
        let Parts { queue, store, .. } = project.backend(Some(self.clock.clone())).await.unwrap();
        Engine::new(setup, queue, store, self.clock.clone())
    }

    /// As a worker does when its file changes.
    pub async fn reload(&self, from: &str, to: &str) {
        let setup = self.engine_with(|text| text.replace(from, to)).await.setup();
        self.engine.reload((*setup).clone());
    }

    pub async fn entry(&self, job: &str) -> jobwick::sandbox::Entry {
        self.project.entries(load).await.unwrap().remove(job).unwrap()
    }

    pub async fn in_line(&self) -> u64 {
        self.engine.status().await.unwrap().waiting.iter().map(|waiting| waiting.count).sum()
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub fn job(&self, job: &str, payload: Value) -> Envelope {
        Envelope::new(job, json(&payload), self.now())
    }

    /// A `drill` job that asks the site for `path`.
    pub fn ping(&self, job: &str, path: &str) -> Envelope {
        self.job(job, serde_json::json!({ "ping": self.site.url(path) }))
    }

    pub async fn checked(&self, job: Envelope) -> NewJob {
        self.engine.producer.check(job).await.unwrap()
    }

    pub async fn try_send(&self, job: Envelope) -> Accepted {
        self.engine.producer.send(self.checked(job).await).await.unwrap()
    }

    pub async fn send(&self, job: Envelope) -> String {
        let id = job.id.clone();
        self.try_send(job).await;
        id
    }

    pub async fn send_all(&self, jobs: impl IntoIterator<Item = Envelope>) {
        self.engine
            .producer
            .send_many(join_all(jobs.into_iter().map(|job| self.checked(job))).await)
            .await
            .into_iter()
            .for_each(|sent| drop(sent.unwrap()));
    }

    pub async fn send_batch(
        &self,
        name: &str,
        then: Option<&str>,
        jobs: impl IntoIterator<Item = Envelope>,
    ) {
        let batch = Some(NewBatch { name: name.into(), then: then.map(str::to_owned), data: None });
        let mut upload = self
            .engine
            .uploads
            .start(UploadPlan { fingerprint: new_id(), batch })
            .await
            .unwrap()
            .unwrap();
        upload
            .send(join_all(jobs.into_iter().map(async |job| (self.checked(job).await, 1))).await)
            .await
            .unwrap();
        upload.finish().await.unwrap();
    }

    /// As another producer would.
    pub async fn send_raw(&self, body: impl ToString) {
        let message = Outgoing::new(body.to_string());
        self.spy.send("default", vec![message]).await.remove(0).unwrap();
    }

    /// As an application does on PostgreSQL or Redis. Returns the job's id.
    pub async fn enqueue(&self, job: &str, payload: Value, mut options: Value) -> String {
        let backend = &self.project.config.backend;
        if backend.kind == BackendKind::Postgres {
            let session = Server::shared("postgres").await.session("postgres").await;
            let call = format!("SELECT {}.enqueue($1, $2::text, $3::text::jsonb)", backend.name());
            let row =
                session.query_one(&call, &[&job, &payload.to_string(), &options.to_string()]).await;
            return row.unwrap().get(0);
        }
        options["job"] = job.into();
        options["payload"] = payload;
        let inbox = format!("{{{}}}:inbox", backend.name());
        let entry = Server::shared("redis")
            .await
            .command(&["XADD", &inbox, "*", "body", &options.to_string()])
            .await;
        options["id"].as_str().map_or(entry, str::to_owned)
    }

    /// As `jobwick migrate` does.
    pub async fn migrate_from(&self, old: &Self) -> anyhow::Result<Moved> {
        let config = &old.project.config;
        let from = Sqlite::open(&config.embedded_file(), config.topology(), self.clock.clone())?;
        let to =
            Parts { queue: self.spy.clone(), store: self.spy.clone(), clock: self.clock.clone() };
        Migration { from: &from, to: &to, config: &self.project.config }.run(|_| {}).await
    }

    /// One attempt, with no queue.
    pub async fn attempt(&self, job: &str, payload: Value) -> Report {
        let job_type = self.project.config.jobs[job].clone();
        let invocation = self.engine.invocation(job_type, self.job(job, payload).into());
        self.engine.setup().sandbox.run(invocation).await
    }

    pub async fn result(&self, job: &str, payload: Value) -> Value {
        match self.attempt(job, payload).await.outcome {
            Outcome::Ok(result) => serde_json::from_str(result.get()).unwrap(),
            other => panic!("{job} ended with {other:?}"),
        }
    }

    pub async fn error(&self, job: &str, payload: Value) -> jobwick::job::Fault {
        let outcome = self.attempt(job, payload).await.outcome;
        outcome.error().unwrap_or_else(|| panic!("{job} ended with {outcome:?}")).clone()
    }

    pub async fn receive(&self, queue: &str) -> Vec<Delivery> {
        self.spy.receive(queue, 50, Duration::ZERO, MINUTE / 2).await.unwrap()
    }

    async fn settle(&self, queue: &str, deliveries: Vec<Delivery>, settlements: Vec<Settlement>) {
        let (mut deletes, mut hides) = (Vec::new(), Vec::new());
        for (delivery, settlement) in deliveries.into_iter().zip(settlements) {
            match settlement {
                Settlement::Delete => deletes.push(delivery.receipt),
                Settlement::Hide(wait) => hides.push((delivery.receipt, wait)),
            }
        }
        tokio::join!(self.spy.delete(queue, deletes), self.spy.hide(queue, hides));
    }

    /// Takes one receive from each queue. Says whether there was anything.
    pub async fn step(&self, engine: &Engine) -> bool {
        let mut any = false;
        for spec in self.project.config.topology().all() {
            let most = if spec.fifo { 1 } else { 50 };
            let deliveries =
                self.spy.receive(&spec.name, most, Duration::ZERO, 5 * MINUTE).await.unwrap();
            if deliveries.is_empty() {
                continue;
            }
            let capacity = Capacity::for_jobs(50);
            let settlements = match spec.is_dlq() {
                true => engine.dead_letters.consume(&deliveries).await,
                false => {
                    join_all(deliveries.iter().map(|delivery| {
                        engine.processor.process(&spec.name, delivery, capacity.permit())
                    }))
                    .await
                }
            };
            engine.history.flush().await;
            self.settle(&spec.name, deliveries, settlements).await;
            any = true;
        }
        any
    }

    /// Does all that is due now, as a worker would.
    pub async fn drain(&self) {
        while self.engine.inboxes.sort_some().await.is_ok_and(|sorted| sorted == Sorted::Some) {}
        let _ = self.engine.tick(Duration::ZERO).await;
        let _ = self.engine.do_slow_work().await;
        loop {
            while self.step(&self.engine).await {}
            while self
                .engine
                .lines
                .tend()
                .await
                .is_ok_and(|next| next.is_some_and(|next| next <= self.now()))
            {}
            let _ = self.engine.alerts.send_due().await;
            if !self.step(&self.engine).await {
                return;
            }
        }
    }

    /// Lets `length` pass in equal steps, and drains at each.
    pub async fn pass(&self, length: Duration, steps: u32) {
        self.drain().await;
        for _ in 0..steps {
            self.clock.advance(length / steps);
            self.drain().await;
        }
    }

    pub async fn failures(&self) -> Vec<Kept<Failed>> {
        let (mut pages, mut all) = (self.engine.failed.search(Filter::default(), None), Vec::new());
        while let page @ [_, ..] = &pages.page().await.unwrap()[..] {
            all.extend_from_slice(page);
        }
        all
    }

    pub async fn failure_kinds(&self) -> Vec<super::Kind> {
        self.failures().await.iter().map(|failed| failed.failure().error.kind).collect()
    }

    /// Total, succeeded, failed, cancelled and pending.
    pub async fn tally(&self, batch: &str) -> [u64; 5] {
        let Tally { total, succeeded, failed, cancelled, pending } =
            self.engine.batches.tally(batch).await.unwrap().0;
        [total, succeeded, failed, cancelled, pending]
    }

    /// The sort keys of the records that belong to a job.
    pub async fn records_of(&self, id: &str) -> Vec<String> {
        let records = self.spy.scan(&format!("job/{id}"), &Range::default(), 1000).await.unwrap();
        records.into_iter().map(|record| record.sort).collect()
    }

    pub async fn is_empty(&self) -> bool {
        self.engine.is_empty().await.unwrap()
    }
}
