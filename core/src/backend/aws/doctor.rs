//! Compares a live deployment with the config, and says how to mend each difference.

use std::collections::BTreeMap;

use anyhow::Result;
use aws_sdk_lambda::types::{FunctionResponseType, RecursiveLoop};
use aws_sdk_sqs::types::QueueAttributeName as Name;

use super::{Aws, Sqs, explain, policy, provision};
use crate::backend::{Examination, Missing};
use crate::config::{Config, Origin, QueueSpec};
use crate::limits::{self, MIB, OVERHEAD_MEMORY, OVERHEAD_TIME};
use crate::time::Period;

const APPLY: &str = "run `jobwick bundle` and `terraform apply`";
const PROVISION: &str = "run `terraform apply` with a fresh bundle, or `jobwick provision`";

impl Examination {
    /// Returns the queue's policy, if it is a job queue and has one.
    async fn queue(
        &mut self,
        aws: &Aws,
        sqs: &Sqs,
        config: &Config,
        spec: &QueueSpec,
    ) -> Result<Option<String>> {
        self.checked.push(format!("queue {}", spec.remote));
        let found = match sqs.attributes(&spec.name).await {
            Err(error) if error.is::<Missing>() => {
                self.require(false, "it does not exist".into(), PROVISION);
                return Ok(None);
            }
            found => found?,
        };
        let size = found.number(Name::MaximumMessageSize);
        self.require(
            size >= limits::MESSAGE as u64,
            format!("its largest message size is {size} bytes, so larger jobs are refused"),
            format!("set MaximumMessageSize to {}: {PROVISION}", limits::MESSAGE),
        );
        let kept =
            Period(std::time::Duration::from_secs(found.number(Name::MessageRetentionPeriod)));
        self.require(
            kept.0 == spec.retention(),
            format!("its retention is {kept}; a job that outlives it is dropped, and a DLQ needs longer than its sources"),
            format!("set MessageRetentionPeriod to {}: {PROVISION}", spec.retention().as_secs()),
        );
        if let Some(wanted) = spec.max_receives {
            let dlq = config.topology().get(spec.dlq())?.remote.clone();
            let fix =
                format!("set a redrive policy to {dlq} with maxReceiveCount {wanted}: {PROVISION}");
            match found.redrive() {
                Some((target, count)) if target.ends_with(&format!(":{dlq}")) => self.require(
                    count >= wanted,
                    format!("its redrive maxReceiveCount is {count}, which can cut a job's attempts short"),
                    fix,
                ),
                _ => self.require(false, format!("it has no redrive to {dlq}"), fix),
            }
        }
        let (arn, visibility) = (found.text(Name::QueueArn), found.number(Name::VisibilityTimeout));
        if let Err(error) =
            self.mappings(aws, config, spec, arn.unwrap_or_default(), visibility).await
        {
            self.unchecked.push(format!("the Lambda mappings of {}: {error:#}", spec.remote));
        }
        Ok(found.text(Name::Policy).filter(|_| !spec.is_dlq()).map(str::to_owned))
    }

    async fn mappings(
        &mut self,
        aws: &Aws,
        config: &Config,
        spec: &QueueSpec,
        arn: &str,
        visibility: u64,
    ) -> Result<()> {
        let lambda = aws_sdk_lambda::Client::new(aws.settings().await?);
        let listed = lambda.list_event_source_mappings().event_source_arn(arn).send().await;
        let listed = listed.map_err(explain)?;
        self.unmapped
            .extend(listed.event_source_mappings().is_empty().then(|| spec.remote.clone()));
        for mapping in listed.event_source_mappings() {
            self.has_functions = true;
            let function = mapping.function_arn().unwrap_or_default();
            let name = function.split(":function:").last().unwrap_or(function);
            self.checked.push(format!("mapping from {} to {name}", spec.remote));
            self.require(
                mapping
                    .function_response_types()
                    .contains(&FunctionResponseType::ReportBatchItemFailures),
                "it ignores partial responses, so failed jobs are deleted and lost".into(),
                format!("turn on ReportBatchItemFailures: {APPLY}"),
            );
            self.require(
                mapping.filter_criteria().is_none_or(|criteria| criteria.filters().is_empty()),
                "it has a filter, and Lambda drops what does not match".into(),
                "remove the filter",
            );
            self.require(mapping.state() != Some("Disabled"), "it is disabled".into(), "enable it");

            let settings = lambda.get_function_configuration().function_name(function).send().await;
            let settings = settings.map_err(explain)?;
            let timeout = u64::from(settings.timeout().unwrap_or(0).unsigned_abs());
            let memory = settings.memory_size().unwrap_or(0).unsigned_abs() as usize * MIB;
            let variables = settings.environment().and_then(|environment| environment.variables());
            if let Some(variables) = variables.filter(|_| !spec.is_dlq()) {
                self.prefixes(config, &spec.name, variables.get("JOBWICK_FILES"));
            }
            self.require(
                visibility >= timeout,
                format!("the queue's visibility is {visibility} s and the function may run {timeout} s, so jobs run twice"),
                format!("set VisibilityTimeout to {}: {APPLY}", 6 * timeout),
            );
            for (job, settings) in config.jobs.iter().filter(|(_, job)| job.queue == spec.name) {
                let seconds = (settings.timeout.0 + OVERHEAD_TIME).as_secs_f64().ceil() as u64;
                self.require(
                    seconds <= timeout,
                    format!(
                        "job {job} needs {seconds} s, and the function's timeout is {timeout} s"
                    ),
                    format!("lower the job's `timeout`, or {APPLY}"),
                );
                let bytes = settings.memory.0 + OVERHEAD_MEMORY;
                self.require(
                    bytes <= memory,
                    format!(
                        "job {job} needs {}, and the function has {}",
                        limits::bytes(bytes),
                        limits::bytes(memory)
                    ),
                    format!("lower the job's `memory`, or {APPLY}"),
                );
            }
            let recursion = lambda.get_function_recursion_config().function_name(name).send().await;
            self.require(
                recursion.map_err(explain)?.recursive_loop() == Some(&RecursiveLoop::Allow),
                "Lambda stops a chain of jobs after about 16".into(),
                format!("set the function's recursive loop detection to Allow: {APPLY}"),
            );
        }
        Ok(())
    }

    /// `granted` is what the module says that it has put in the function's role.
    fn prefixes(&mut self, config: &Config, queue: &str, granted: Option<&String>) {
        let granted: BTreeMap<String, String> =
            granted.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let jobs = || config.jobs.values().filter(|job| job.queue == queue);
        let files =
            config.files.iter().filter(|(name, _)| jobs().any(|job| job.files.contains(name)));
        let wanted = files.map(|(_, location)| location).chain(&config.payloads);
        for location in wanted.filter(|location| location.uses_aws_credentials()) {
            let Ok(root) = location.root(&config.folder).map(|root| root.to_string()) else {
                continue;
            };
            let covers = |(prefix, access): (&String, &String)| {
                root.starts_with(prefix) && (location.read_only || access == "write")
            };
            let verb = if location.read_only { "read" } else { "write" };
            self.require(
                granted.iter().any(covers),
                format!("the function was deployed with no grant to {verb} {root}"),
                format!("run `jobwick bundle`, and {APPLY}"),
            );
        }
    }

    /// AWS's services send only to a queue whose policy names them, and drop the message otherwise.
    fn routes(&mut self, config: &Config, policies: &[String]) {
        // An event may also come by way of a topic.
        let senders: [(Origin, &[&str]); 3] = [
            (Origin::Sns, &["sns"]),
            (Origin::S3, &["s3", "sns"]),
            (Origin::EventBridge, &["events", "sns"]),
        ];
        for (origin, services) in senders {
            if !config.routes.iter().any(|route| route.from == origin) {
                continue;
            }
            self.checked.push(format!("routes from {origin}"));
            let allows =
                |policy: &String| services.iter().any(|service| policy::lets_send(policy, service));
            self.require(
                policies.iter().any(allows),
                format!("no queue's policy lets {origin} send, so its messages never arrive"),
                "name the source in the module's `allowed_sources`, or add it to the queue's policy",
            );
        }
    }

    async fn table(&mut self, aws: &Aws, name: &str) -> Result<()> {
        self.checked.push(format!("table {name}"));
        let client = aws_sdk_dynamodb::Client::new(aws.settings().await?);
        let table = match client.describe_table().table_name(name).send().await {
            Err(e) if e.as_service_error().is_some_and(|e| e.is_resource_not_found_exception()) => {
                self.require(false, "it does not exist".into(), PROVISION);
                return Ok(());
            }
            found => found.map_err(explain)?.table,
        };
        let keys =
            table.iter().flat_map(|table| table.key_schema()).map(|key| key.attribute_name());
        self.require(
            keys.eq([super::item::PARTITION, super::item::SORT]),
            "its keys are not `pk` and `sk`".into(),
            "name another table with `table` under [backend]",
        );
        self.require(
            provision::expires_items(&client, name).await?,
            "TTL is off, so expired records are never freed".into(),
            format!("turn on TTL for the attribute `ttl`: {PROVISION}"),
        );
        Ok(())
    }
}

pub async fn examine(aws: &Aws, sqs: &Sqs, config: &Config) -> Result<Examination> {
    let mut examination = Examination::default();
    let topology = config.topology();
    let mut policies = Vec::new();
    for spec in topology.job_queues().chain(topology.dead_letter_queues()) {
        policies.extend(examination.queue(aws, sqs, config, spec).await?);
    }
    examination.routes(config, &policies);
    examination.table(aws, &config.backend.table()).await?;
    Ok(examination)
}
