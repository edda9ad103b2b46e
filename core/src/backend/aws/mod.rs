//! The AWS backend: SQS and DynamoDB, and the few other calls that a deployment needs.

pub mod doctor;
mod dynamodb;
mod item;
mod policy;
pub mod provision;
pub mod secrets;
mod sqs;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_sqs::config::SharedHttpClient;
use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore, rustls_provider::CryptoMode};
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::sync::OnceCell;

pub use dynamodb::DynamoDb;
pub use sqs::Sqs;

/// The usual AWS settings, read when they are first needed.
#[derive(Clone, Default)]
pub struct Aws {
    settings: Arc<OnceCell<SdkConfig>>,
    endpoint: Option<String>,
    region: Option<String>,
}

impl Aws {
    /// Talks to `endpoint` in place of `AWS_ENDPOINT_URL`.
    pub fn at(endpoint: &str) -> Self {
        Self { endpoint: Some(endpoint.into()), ..Self::default() }
    }

    /// The same settings, for a service in another region.
    pub fn in_region(&self, region: &str) -> Self {
        Self { endpoint: self.endpoint.clone(), region: Some(region.into()), ..Self::default() }
    }

    pub async fn settings(&self) -> Result<&SdkConfig> {
        let load = || async {
            let mut loader = aws_config::defaults(BehaviorVersion::latest())
                .http_client(http_client()?)
                .retry_config(
                    RetryConfig::standard().with_initial_backoff(Duration::from_millis(100)),
                )
                .timeout_config(timeouts(Duration::from_secs(10), Duration::from_secs(25)));
            if let Some(endpoint) = &self.endpoint {
                loader = loader.endpoint_url(endpoint);
            }
            if let Some(region) = &self.region {
                loader = loader.region(Region::new(region.clone()));
            }
            let settings = loader.load().await;
            ensure!(settings.region().is_some(), "no AWS region is set; set AWS_REGION");
            Ok(settings)
        };
        self.settings.get_or_try_init(|| Box::pin(load())).await
    }
}

/// It goes through the proxy that the environment names, as AWS's own tools do.
fn http_client() -> Result<SharedHttpClient> {
    // The SDK would read the certificates itself, and keep an empty list if that failed.
    let pem = |root: &_| {
        format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            BASE64_STANDARD.encode(root)
        )
    };
    let roots: String = crate::tls::system_roots()?.iter().map(pem).collect();
    let trusted = TrustStore::empty().with_pem_certificate(roots);
    let tls = TlsContext::builder().with_trust_store(trusted).build()?;
    Ok(aws_smithy_http_client::Builder::new().build_with_connector_fn(move |settings, parts| {
        let mut connector = Connector::builder()
            .tls_provider(Provider::Rustls(CryptoMode::Ring))
            .tls_context(tls.clone())
            .proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(parts.and_then(|parts| parts.sleep_impl()));
        connector.build()
    }))
}

/// The SDK sets no read timeout of its own, and a call could hang for good.
fn timeouts(each_try: Duration, in_all: Duration) -> TimeoutConfig {
    TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(3))
        .operation_attempt_timeout(each_try)
        .operation_timeout(in_all)
        .build()
}

/// The SDK's error as one readable line.
pub fn explain<E>(error: SdkError<E>) -> anyhow::Error
where
    E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
{
    match (error.code(), error.message()) {
        (Some(code), message) => anyhow!("{code}: {}", message.unwrap_or("no details")),
        (None, _) => {
            let error = anyhow::Error::from(error);
            anyhow!("{error}: {}", error.root_cause())
        }
    }
}
