//! From a location's settings to a client for its bucket.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use async_trait::async_trait;
use aws_sdk_sqs::config::{ProvideCredentials, SharedCredentialsProvider};
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::client::{HttpClient, HttpConnector};
use object_store::{ClientOptions, CredentialProvider, RetryConfig};
use tokio::sync::Mutex;

use crate::backend::Aws;
use crate::backend::aws::Sqs;
use crate::config::Location;
use crate::job::sha256;
use crate::limits;
use crate::time::{MINUTE, SECOND};

pub(super) enum Name {
    Given(String),
    /// That of the module's bucket for this deployment. It follows from who owns the queues.
    OfModule {
        start: &'static str,
        deployment: String,
        queues: Box<Sqs>,
    },
}

pub(super) struct Connection {
    pub bucket: String,
    pub region: String,
    pub store: AmazonS3,
    /// The same bucket as people reach it.
    pub public: AmazonS3,
    /// For the few requests that `object_store` only signs.
    pub http: reqwest::Client,
}

impl Connection {
    pub async fn new(name: &Name, location: &Location, aws: &Aws) -> anyhow::Result<Self> {
        let mut builder = AmazonS3Builder::new();
        let mut endpoint = location.endpoint.clone();
        // Servers other than AWS's take this one, unless they have been told another.
        let usual = endpoint.is_some().then(|| "us-east-1".into());
        let mut region = location.region.clone().or(usual);
        let keys = location.access_key.as_ref().zip(location.secret_key.as_ref());
        if let Some((id, secret)) = keys {
            builder = builder.with_access_key_id(id.trim()).with_secret_access_key(secret.trim());
        }
        if keys.is_none() || endpoint.is_none() {
            let aws = region.as_ref().map_or_else(|| aws.clone(), |region| aws.in_region(region));
            let settings = aws.settings().await?;
            region = settings.region().map(ToString::to_string);
            endpoint = endpoint
                .or_else(|| std::env::var("AWS_ENDPOINT_URL_S3").ok())
                .or_else(|| settings.endpoint_url().map(str::to_owned));
            if keys.is_none() {
                let source = settings.credentials_provider().context("found no AWS credentials")?;
                let credentials = Credentials { source, kept: Mutex::default() };
                builder = builder.with_credentials(Arc::new(credentials));
            }
        }
        let region = region.context("no AWS region is set; set `region`, or AWS_REGION")?;

        let mut options = ClientOptions::new().with_allow_http(true);
        let bucket = match name {
            Name::Given(bucket) => bucket.clone(),
            Name::OfModule { start, deployment, queues } => {
                let account = queues.account().await?;
                // Anyone could make a bucket of this name, where the module has not.
                let owner = ("x-amz-expected-bucket-owner".parse()?, account.parse()?);
                options = options.with_default_headers([owner].into_iter().collect());
                let hash = sha256(format!("{region}/{deployment}").as_bytes());
                format!("{start}{account}-{}", &hash[..12])
            }
        };
        let http = http_client()?;
        let retries = RetryConfig { max_retries: 2, retry_timeout: MINUTE, ..Default::default() };
        let builder = builder
            .with_bucket_name(&bucket)
            .with_region(&region)
            .with_client_options(options)
            .with_http_connector(Connector(http.clone()))
            .with_retry(retries)
            // Hashing each part would cost more than sending it, and TLS guards it on the way.
            .with_unsigned_payload(true)
            .with_disable_bulk_delete(true);
        let at = |endpoint: Option<&String>| match endpoint {
            Some(endpoint) => builder.clone().with_endpoint(endpoint.trim()).build(),
            // AWS's certificate does not cover a bucket with a dot in its name.
            None => {
                builder.clone().with_virtual_hosted_style_request(!bucket.contains('.')).build()
            }
        };
        let public = at(location.public_url.as_ref().or(endpoint.as_ref()))?;
        Ok(Self { store: at(endpoint.as_ref())?, public, bucket, region, http })
    }
}

fn http_client() -> anyhow::Result<reqwest::Client> {
    let tls = crate::tls::client(Some(&crate::tls::system_roots()?)).with_no_client_auth();
    let client = reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(3 * SECOND)
        .read_timeout(5 * MINUTE)
        .tcp_keepalive(limits::KEEPALIVE)
        .pool_idle_timeout(limits::IDLE / 2);
    Ok(client.build()?)
}

#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

/// The credentials that every AWS tool would find. Finding them may take a call, so they are kept.
#[derive(Debug)]
struct Credentials {
    source: SharedCredentialsProvider,
    kept: Mutex<Option<(Arc<AwsCredential>, SystemTime)>>,
}

#[async_trait]
impl CredentialProvider for Credentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        const KEPT: Duration = MINUTE.saturating_mul(10);
        let (mut kept, now) = (self.kept.lock().await, SystemTime::now());
        if let Some((credential, _)) = kept.as_ref().filter(|(_, until)| now < *until) {
            return Ok(credential.clone());
        }
        let found = self.source.provide_credentials().await.map_err(|_| {
            let source =
                "found no AWS credentials; set them, or give `access_key` and `secret_key`";
            object_store::Error::Unauthenticated { path: String::new(), source: source.into() }
        })?;
        let credential = Arc::new(AwsCredential {
            key_id: found.access_key_id().into(),
            secret_key: found.secret_access_key().into(),
            token: found.session_token().map(str::to_owned),
        });
        let until = found.expiry().map_or(now + KEPT, |expiry| (expiry - MINUTE).min(now + KEPT));
        *kept = Some((credential.clone(), until));
        Ok(credential)
    }
}
