//! Reads secrets from SSM Parameter Store and Secrets Manager.

use anyhow::{Context, Result};

use super::{Aws, explain};

pub async fn parameter(aws: &Aws, name: &str) -> Result<String> {
    let client = aws_sdk_ssm::Client::new(aws.settings().await?);
    let answer = client.get_parameters().names(name).with_decryption(true).send().await;
    let found = answer.map_err(explain)?.parameters.and_then(|found| found.into_iter().next());
    found.and_then(|parameter| parameter.value).context("SSM has no parameter of that name")
}

/// The whole secret, or with `key` one field of a JSON secret.
pub async fn secret(aws: &Aws, id: &str, key: Option<&str>) -> Result<String> {
    let client = aws_sdk_secretsmanager::Client::new(aws.settings().await?);
    let answer = client.get_secret_value().secret_id(id).send().await.map_err(explain)?;
    let text = answer.secret_string.context("the secret is binary; store it as text")?;
    let Some(key) = key else { return Ok(text) };
    // The parser's own error could quote the secret.
    let fields: serde_json::Value =
        serde_json::from_str(&text).ok().context("the secret is not JSON")?;
    let field = fields.get(key).with_context(|| format!("the secret has no field {key:?}"))?;
    Ok(field.as_str().map_or_else(|| field.to_string(), str::to_owned))
}
