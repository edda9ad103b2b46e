//! What a deployer does: push, promote and roll back.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use bytes::Bytes;

use super::Releases;
use super::archive::Archive;
use super::index::{Index, Release, Target, Track};
use super::notes::{Note, Notes};
use crate::backend::ReleaseStore;
use crate::engine::records::{Lease, keys, put};
use crate::job::{new_id, sha256, short_hash};
use crate::time::SECOND;

const BY_HAND: &str = "rolled back by hand";

/// The command makes no sense for the job type as it stands, and nothing was changed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Undeployable(String);

pub struct NewRelease {
    pub wasm: Bytes,
    /// Each job type that is to run it, with the schema of its handler's payload.
    pub jobs: Vec<(String, Option<serde_json::Value>)>,
    /// The percentage of jobs that it starts with as a canary.
    pub share: Option<f64>,
    /// Machine code for the architecture that [`Releases::wanted_architecture`] names.
    pub precompiled: Option<(String, Bytes)>,
}

/// What a job type runs after a rollback.
pub enum Restored {
    Release {
        hash: String,
        schema: Option<serde_json::Value>,
    },
    /// With the hashes of the workers' plugin files.
    File(BTreeSet<String>),
}

/// The hashes of a job type's plugin file.
struct Deployed {
    /// Those of the live workers, or else of the last one.
    seen: BTreeSet<String>,
    /// Also one that the next worker may start with, if none is alive.
    likely: BTreeSet<String>,
}

impl Deployed {
    /// Whether some workers run the track's releases, and others a newer file.
    fn is_under_way(&self, track: &Track) -> bool {
        track.is_in_use() && !self.seen.is_subset(&track.files)
    }

    /// Has the track hold for every worker. What it ran before must not come back over a newer file.
    fn cover_with(&self, track: &mut Track) {
        if self.is_under_way(track) {
            track.give_way_to_file();
        }
        track.files.clone_from(&self.likely);
    }
}

impl Releases {
    /// That of the Lambda functions, which have no time to compile.
    pub async fn wanted_architecture(&self) -> Result<Option<String>> {
        let (alive, notes) = tokio::try_join!(self.workers.alive(), Notes::read(&self.records))?;
        let announced = alive.into_iter().find_map(|(_, worker)| worker.architecture);
        Ok(announced.or(notes.files.architecture))
    }

    /// Returns the release's hash.
    pub async fn push(&self, new: NewRelease) -> Result<String> {
        let (archive, hash) = (self.archive().await?, sha256(&new.wasm));
        archive.store(&hash, new.wasm.clone()).await?;
        if let Some((architecture, code)) = new.precompiled
            && let Err(error) = archive.store_precompiled(&hash, &architecture, code).await
        {
            tracing::warn!("Lambda will have to compile the release itself: {error:#}");
        }
        let names: Vec<_> = new.jobs.iter().map(|(job, _)| &**job).collect();
        let push = |job: &str, track: &mut Track, deployed: &Deployed| {
            let why = format!(
                "some workers run a release of {job} and others a newer plugin file, so a canary has nothing to be compared with; push it when `jobwick status` shows one of them, which takes a minute if workers were killed"
            );
            ensure!(new.share.is_none() || !deployed.is_under_way(track), Undeployable(why));
            deployed.cover_with(track);
            let is_running = match track.current() {
                Some(current) => *current == hash,
                None => track.files.iter().eq([&hash]),
            };
            let why = format!(
                "{job} runs this plugin already, so a canary would show nothing; a worker loads any build that replaces its own file, so build elsewhere and push that file"
            );
            ensure!(new.share.is_none() || !is_running, Undeployable(why));
            let schema = new.jobs.iter().find(|(name, _)| name == job);
            let release = Release {
                hash: hash.clone(),
                pushed: self.records.now(),
                bytes: new.wasm.len(),
                schema: schema.and_then(|(_, schema)| schema.clone()),
                rolled_back: None,
                trial: None,
            };
            track.push(release, new.share);
            Ok(())
        };
        self.change(&archive, &names, push).await?;
        Ok(hash)
    }

    /// Makes the canary the current release, and returns its hash.
    pub async fn promote(&self, job: &str) -> Result<String> {
        let promote = |_: &str, track: &mut Track, _: &Deployed| {
            let why =
                format!("{job} has no canary; `jobwick release list {job}` shows its releases");
            ensure!(track.trial.is_some(), Undeployable(why));
            track.promote();
            Ok(())
        };
        let index = self.change(&self.archive().await?, &[job], promote).await?;
        Ok(index.jobs[job].current().expect("the canary is current now").clone())
    }

    pub async fn roll_back(&self, job: &str, target: &Target) -> Result<Restored> {
        let roll_back = |_: &str, track: &mut Track, deployed: &Deployed| {
            let hash = resolve(job, track, target)?;
            if hash.is_some() && matches!(target, Target::Release(_)) {
                deployed.cover_with(track);
            }
            track.roll_back_to(hash.as_deref(), BY_HAND);
            Ok(())
        };
        // Going back must work even where workers refuse the releases.
        let index = self.change(&self.archive_to_look_at()?, &[job], roll_back).await?;
        let track = &index.jobs[job];
        Ok(match track.in_use().next().cloned() {
            Some(Release { hash, schema, .. }) => Restored::Release { hash, schema },
            None => Restored::File(track.files.clone()),
        })
    }

    /// Copies the releases of another place, unless there are some here already.
    pub async fn import(&self, from: Arc<dyn ReleaseStore>) -> Result<()> {
        let (from, to) = (Archive(from), self.archive_to_look_at()?);
        let Some(index) = from.index().await? else { return Ok(()) };
        if to.index().await?.is_some() {
            return Ok(());
        }
        for hash in hashes(&index) {
            from.copy_to(&to, &hash).await?;
        }
        to.write_index(&index).await
    }

    /// Edits the tracks of `jobs`, and tells the workers. Returns the new index.
    async fn change(
        &self,
        archive: &Archive,
        jobs: &[&str],
        edit: impl Fn(&str, &mut Track, &Deployed) -> Result<()>,
    ) -> Result<Index> {
        let lease = self.take_turn().await?;
        let changed = self.change_alone(archive, jobs, edit).await;
        let released = self.records.release(lease).await;
        let (index, dropped) = changed?;
        released?;
        for hash in dropped {
            if let Err(error) = archive.remove(&hash).await {
                tracing::warn!("cannot remove the old release {}: {error:#}", short_hash(&hash));
            }
        }
        Ok(index)
    }

    /// Also returns the hashes that the index no longer has.
    async fn change_alone(
        &self,
        archive: &Archive,
        jobs: &[&str],
        edit: impl Fn(&str, &mut Track, &Deployed) -> Result<()>,
    ) -> Result<(Index, BTreeSet<String>)> {
        let (index, notes) = tokio::try_join!(archive.index(), Notes::read(&self.records))?;
        let mut index = index.unwrap_or_default();
        let kept_before = hashes(&index);
        let mut writes = Vec::new();
        for job in jobs {
            let deployed = self.deployed_files(job, &notes).await?;
            let track = index.jobs.entry((*job).into()).or_default();
            notes.apply(job, track);
            if track.files.is_disjoint(&deployed.seen) {
                track.give_way_to_file();
            }
            if !track.is_in_use() {
                deployed.cover_with(track);
            }
            track.id = new_id();
            edit(job, track, &deployed)?;
            let schemas: Vec<_> = track.in_use().map(|release| &release.schema).collect();
            writes.push(put(keys::released_schemas(job), &schemas));
        }
        // Workers reread the index now and then once there is a token. So if this process dies
        // halfway, the change takes effect late, and not never.
        if notes.index.is_none() {
            self.records.write([Note::Index(new_id()).write()]).await?;
        }
        archive.write_index(&index).await?;
        writes.push(Note::Index(new_id()).write());
        self.records.write(writes).await?;
        let dropped = &kept_before - &hashes(&index);
        Ok((index, dropped))
    }

    async fn take_turn(&self) -> Result<Lease> {
        const LONGEST: u32 = 30;
        for tries in 0..20 * (LONGEST + 5) {
            if let Some(lease) = self.records.lease("releases", LONGEST * SECOND).await? {
                return Ok(lease);
            }
            if tries == 40 {
                tracing::warn!(
                    "waiting for another release command; if it has died, that takes {LONGEST} seconds"
                );
            }
            tokio::time::sleep(SECOND / 20).await;
        }
        bail!("someone else keeps changing the releases; try again")
    }

    /// The hash of the job type's plugin file in the deployer's folder, if it is there.
    pub async fn own_file(&self, job: &str) -> Option<String> {
        let config = self.setup.config();
        let wasm = tokio::fs::read(config.folder.join(&config.jobs.get(job)?.plugin)).await;
        wasm.ok().map(|wasm| sha256(&wasm))
    }

    async fn deployed_files(&self, job: &str, notes: &Notes) -> Result<Deployed> {
        let alive = self.workers.alive().await?;
        let in_use = alive.iter().filter_map(|(_, worker)| worker.code.get(job));
        let live: BTreeSet<_> = in_use.map(|code| code.file.clone()).collect();
        if !live.is_empty() {
            return Ok(Deployed { seen: live.clone(), likely: live });
        }
        // The next worker may start with what the last one had, or from this folder.
        let own = self.own_file(job).await;
        let why = format!(
            "no worker has run {job} yet, and its plugin file is not here; start a worker first"
        );
        let seen = notes.files.hashes.get(job).or(own.as_ref()).ok_or(Undeployable(why))?.clone();
        Ok(Deployed {
            likely: own.into_iter().chain([seen.clone()]).collect(),
            seen: [seen].into(),
        })
    }
}

fn hashes(index: &Index) -> BTreeSet<String> {
    index.releases().map(|release| release.hash.clone()).collect()
}

/// `None` is the plugin file.
fn resolve(job: &str, track: &Track, target: &Target) -> Result<Option<String>, Undeployable> {
    let list = format!("`jobwick release list {job}` shows the hashes");
    match target {
        Target::File => Ok(None),
        Target::Previous if track.trial.is_some() => Ok(track.current().cloned()),
        Target::Previous if track.current().is_none() => Err(Undeployable(format!(
            "{job} runs its plugin file, and no release; to run an earlier one, pass --to HASH. {list}"
        ))),
        Target::Previous => Ok(track.stack.iter().rev().nth(1).cloned()),
        Target::Release(start) => {
            let hashes = track.releases.iter().map(|release| &release.hash);
            match hashes.filter(|hash| hash.starts_with(start)).collect::<Vec<_>>()[..] {
                [hash] => Ok(Some(hash.clone())),
                [] if track.files.iter().any(|file| file.starts_with(start)) => Ok(None),
                [] => Err(Undeployable(format!("{job} has no release {start}; {list}"))),
                _ => Err(Undeployable(format!("several releases start with {start}; {list}"))),
            }
        }
    }
}
