//! Reads secrets from SSM Parameter Store and Secrets Manager, in as few calls as it can.
//!
//! Each cold start of a function reads them, and SSM takes only 40 calls a second.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use aws_config::SdkConfig;
use aws_config::retry::RetryConfig;
use aws_sdk_ssm::types::Parameter;
use futures::future::try_join_all;

use super::{Aws, explain};
use crate::config::Reference;

/// The most that `GetParameters` takes.
const NAMES_A_CALL: usize = 10;

/// An error comes with a reference that it is about.
type Fetched = Result<Vec<(Reference, String)>, (Reference, anyhow::Error)>;

/// The values of those references that name a parameter or a managed secret.
pub async fn fetch(aws: &Aws, references: &[Reference]) -> Fetched {
    let mut names = Vec::new();
    let mut by_secret = BTreeMap::<&str, Vec<Option<String>>>::new();
    for reference in references {
        match reference {
            Reference::Parameter(name) => names.push(name.clone()),
            Reference::Managed { id, key } => by_secret.entry(id).or_default().push(key.clone()),
            Reference::Secret(_) | Reference::Public(_) => {}
        }
    }
    let parameters: Vec<_> =
        names.chunks(NAMES_A_CALL).map(|names| parameters(aws, names)).collect();
    let secrets: Vec<_> = by_secret.iter().map(|(id, keys)| secret(aws, id, keys)).collect();
    let (parameters, secrets) = tokio::try_join!(try_join_all(parameters), try_join_all(secrets))?;
    Ok([parameters.concat(), secrets.concat()].concat())
}

/// Many functions may start at once, so a throttled call is tried for some seconds.
async fn patient_settings(aws: &Aws) -> Result<SdkConfig> {
    let retries = RetryConfig::standard()
        .with_max_attempts(10)
        .with_initial_backoff(Duration::from_millis(200))
        .with_max_backoff(Duration::from_secs(2));
    Ok(aws.settings().await?.to_builder().retry_config(retries).build())
}

async fn parameters(aws: &Aws, names: &[String]) -> Fetched {
    let call = async {
        let client = aws_sdk_ssm::Client::new(&patient_settings(aws).await?);
        let call = client.get_parameters().set_names(Some(names.to_vec())).with_decryption(true);
        anyhow::Ok(call.send().await.map_err(explain)?.parameters.unwrap_or_default())
    };
    let found = call.await.map_err(|error| (Reference::Parameter(names[0].clone()), error))?;
    let value_of = |name: &String| {
        let reference = Reference::Parameter(name.clone());
        match found.iter().find(|parameter| answers(parameter, name)).and_then(Parameter::value) {
            Some(value) => Ok((reference, value.to_owned())),
            None => Err((reference, anyhow!("SSM has no parameter of that name"))),
        }
    };
    names.iter().map(value_of).collect()
}

/// A parameter is asked for by its name or its ARN, and maybe a version or a label after that.
fn answers(parameter: &Parameter, asked: &str) -> bool {
    let selector = parameter.selector().unwrap_or_default().trim_start_matches(':');
    let Some(asked) = asked.strip_suffix(selector) else { return false };
    let asked = asked.trim_end_matches(':').trim_start_matches('/');
    [parameter.name(), parameter.arn()]
        .into_iter()
        .flatten()
        .any(|name| name.trim_start_matches('/') == asked)
}

/// Each of `keys` names one field of a JSON secret, or with `None` the whole secret.
async fn secret(aws: &Aws, id: &str, keys: &[Option<String>]) -> Fetched {
    let reference = |key: &Option<String>| Reference::Managed { id: id.into(), key: key.clone() };
    let call = async {
        let client = aws_sdk_secretsmanager::Client::new(&patient_settings(aws).await?);
        let answer = client.get_secret_value().secret_id(id).send().await.map_err(explain)?;
        answer.secret_string.context("the secret is binary; store it as text")
    };
    let text = call.await.map_err(|error| (reference(&keys[0]), error))?;
    let value_of = |key: &Option<String>| match key.as_deref().map(|key| field(&text, key)) {
        None => Ok((reference(key), text.clone())),
        Some(Ok(value)) => Ok((reference(key), value)),
        Some(Err(error)) => Err((reference(key), error)),
    };
    keys.iter().map(value_of).collect()
}

fn field(secret: &str, key: &str) -> Result<String> {
    // The parser's own error could quote the secret.
    let fields: serde_json::Value =
        serde_json::from_str(secret).ok().context("the secret is not JSON")?;
    let field = fields.get(key).with_context(|| format!("the secret has no field {key:?}"))?;
    Ok(field.as_str().map_or_else(|| field.to_string(), str::to_owned))
}
