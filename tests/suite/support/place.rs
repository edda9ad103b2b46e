//! Somewhere to keep files: a folder, or a bucket on LocalStack or on MinIO, which checks signatures.

use std::path::Path;
use std::sync::Arc;

use jobwick::backend::aws::Aws;
use jobwick::blobs::{self, Blobs, Key};
use jobwick::config::Source;
use tempfile::TempDir;

use super::{Server, client, eventually, localstack};

pub enum Place {
    Folder(TempDir),
    LocalStack { bucket: String },
    Minio(Box<Server>),
}

impl Place {
    pub const SECRET_KEY: &str = "minio-secret-key";

    pub async fn folder() -> Self {
        Self::Folder(tempfile::tempdir().unwrap())
    }

    pub async fn aws() -> Self {
        let bucket = format!("t{}", jobwick::job::new_id().to_lowercase());
        let made = client().put(format!("{}/{bucket}", localstack())).send().await.unwrap();
        made.error_for_status().unwrap();
        Self::LocalStack { bucket }
    }

    pub async fn minio() -> Self {
        let place = Self::Minio(Server::new("minio").await.into());
        place.until_it_answers().await;
        place
    }

    pub async fn until_it_answers(&self) {
        eventually("it lists", async || self.whole().list("", None).await.is_ok()).await;
    }

    pub fn url(&self, prefix: &str) -> String {
        match self {
            Self::Folder(folder) => format!("{}/{prefix}", folder.path().display()),
            Self::LocalStack { bucket } => format!("s3://{bucket}/{prefix}"),
            Self::Minio(_) => format!("s3://test/{prefix}"),
        }
    }

    /// The table `[name]`, for what is under `prefix`.
    pub fn table(&self, name: &str, prefix: &str) -> String {
        let keys = format!("access_key = 'jobwick'\nsecret_key = '{}'", Self::SECRET_KEY);
        let server = match self {
            Self::Folder(_) => String::new(),
            Self::LocalStack { .. } => format!("endpoint = '{}'\n{keys}", localstack()),
            Self::Minio(server) => format!("endpoint = '{}'\n{keys}", server.url()),
        };
        format!("\n[{name}]\nurl = '{}'\n{server}\n", self.url(prefix))
    }

    /// All of it, whatever the config under test may reach.
    fn whole(&self) -> Arc<dyn Blobs> {
        let source = Source::new("/nowhere/jobwick.toml", self.table("files.all", ""));
        let config = source.parse(&Default::default()).unwrap();
        blobs::open(&config, &config.files["all"], &Aws::default()).unwrap()
    }

    pub async fn put(&self, key: &str, content: impl Into<Vec<u8>>) {
        self.whole().put(Key::new(key).unwrap(), content.into().into()).await.unwrap();
    }

    pub async fn get(&self, key: &str) -> Option<Vec<u8>> {
        self.whole().get(Key::new(key).unwrap()).await.unwrap()
    }

    pub async fn delete(&self, key: &str) {
        self.whole().delete(Key::new(key).unwrap()).await.unwrap();
    }

    pub async fn keys(&self, prefix: &str) -> Vec<String> {
        let page = self.whole().list(prefix, None).await.unwrap();
        assert_eq!(page.next, None);
        page.files.into_iter().map(|file| file.key).collect()
    }

    /// How many writes under `prefix` have begun, and neither finished nor been removed.
    pub async fn unfinished(&self, prefix: &str) -> usize {
        let inside = |folder: &Path| folder.read_dir().into_iter().flatten().flatten();
        match self {
            Self::Folder(folder) => {
                inside(&folder.path().join(prefix).join(".jobwick-partial")).count()
            }
            Self::LocalStack { bucket } => {
                let uploads = format!("{}/{bucket}?uploads&prefix={prefix}", localstack());
                let listed = client().get(uploads).send().await.unwrap().error_for_status();
                listed.unwrap().text().await.unwrap().matches("<UploadId>").count()
            }
            // It lists open uploads only by their whole key, so look on its disk.
            Self::Minio(server) => inside(&server.dir.path().join("data/.minio.sys/multipart"))
                .flat_map(|object| inside(&object.path()).collect::<Vec<_>>())
                .count(),
        }
    }
}
