//! What an operator sees of a [`World`], and does to it.

use jobwick::admin::{Admin, Order, Outcome};
use jobwick::config::BackendKind;
use jobwick::engine::{Failed, JobDetail, JobView, Kept};
use jobwick::job::{JobFilter, State};

use super::binary::Running;
use super::{Backend, Folder, World};

impl World {
    pub fn admin(&self) -> Admin {
        Admin::new(self.engine.clone())
    }

    /// The binary, on this world's config and data. It has the real clock.
    async fn binary(&self, line: &str) -> (Folder, String) {
        let source = &self.project.source;
        std::fs::write(&source.path, &source.text).unwrap();
        let mut folder = Folder::new(Backend::Embedded, "").await;
        if self.project.config.backend.kind == BackendKind::Aws {
            folder.env.push(("AWS_ENDPOINT_URL", super::localstack()));
        }
        (folder, format!("-c {} {line}", source.path.display()))
    }

    pub async fn run(&self, line: &str) -> String {
        let (folder, line) = self.binary(line).await;
        folder.ok(&line).await
    }

    pub async fn start(&self, line: &str) -> Running {
        let (folder, line) = self.binary(line).await;
        Running::of(folder.command("", &line).current_dir(&self.folder))
    }

    pub async fn failure(&self, id: &str) -> Kept<Failed> {
        self.admin().failure(id, None).await.unwrap()
    }

    pub async fn detail(&self, id: &str) -> JobDetail {
        self.admin().job(id).await.unwrap()
    }

    pub async fn state(&self, id: &str) -> State {
        self.detail(id).await.job.state
    }

    /// The result of a job that must have succeeded.
    pub async fn result_of(&self, id: &str) -> serde_json::Value {
        let job = self.detail(id).await.job;
        assert_eq!(job.state, State::Succeeded, "{job:?}");
        serde_json::from_str(job.result.unwrap().get()).unwrap()
    }

    /// Each step as "name state".
    pub async fn steps(&self, id: &str) -> Vec<String> {
        let steps = self.detail(id).await.steps;
        steps.iter().map(|step| format!("{} {}", step.name, step.state)).collect()
    }

    /// Returns how many jobs it has woken.
    pub async fn event(&self, name: &str, key: &str, payload: serde_json::Value) -> usize {
        let request = serde_json::json!({ "event": name, "key": key, "payload": payload });
        let request = serde_json::from_str(&request.to_string()).unwrap();
        self.admin().send_event(request).await.unwrap().woken
    }

    /// `filter` is written as the API takes it.
    pub async fn matching(&self, filter: serde_json::Value) -> Vec<JobView> {
        let filter: JobFilter = serde_json::from_value(filter).unwrap();
        let mut jobs = Vec::new();
        let keep = |job| {
            jobs.push(job);
            Ok(())
        };
        self.admin().each_job(filter, usize::MAX, keep).await.unwrap();
        jobs
    }

    pub async fn jobs_in(&self, state: State) -> Vec<JobView> {
        self.matching(serde_json::json!({ "state": state })).await
    }

    pub async fn steer(&self, order: Order, id: &str) -> Outcome {
        self.admin().steer(order, &[id.into()]).await.unwrap()[0].outcome
    }

    /// The newest first.
    pub async fn batch_names(&self) -> Vec<String> {
        let batches = self.engine.batches.list(&Default::default()).await.unwrap();
        batches.items.into_iter().map(|(_, batch)| batch.name).collect()
    }
}
