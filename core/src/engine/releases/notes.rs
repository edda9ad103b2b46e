//! What the ordinary store holds about releases. One scan reads it all, and workers poll that.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::index::{Track, Trial};
use crate::backend::{Key, Range, Write};
use crate::engine::records::{Kept, Records, decode, keys, put};
use crate::time::Time;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Note {
    /// The index has changed whenever this token has.
    Index(String),
    Files(Files),
    Stage {
        job: String,
        stage: Stage,
    },
    /// Every worker has a newer plugin file than the track with this id knows.
    NewerFile {
        job: String,
        track: String,
    },
    /// By job type: why an instance of the function does not run what it should.
    LambdaProblems(BTreeMap<String, String>),
}

/// What the process that started last had, for a push at a time when no worker is alive.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Files {
    /// By job type.
    pub hashes: BTreeMap<String, String>,
    /// What it needs code to be precompiled for.
    pub architecture: Option<String>,
}

/// How far a trial has come.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stage {
    pub trial: String,
    /// From zero. Each stage has its own counter.
    pub number: u32,
    /// A percentage.
    pub share: f64,
    pub since: Time,
    pub end: Option<End>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum End {
    Promoted,
    RolledBack(String),
}

impl Note {
    pub fn key(&self) -> Key {
        let sort = match self {
            Self::Index(_) => "index".into(),
            Self::Files(_) => "files".into(),
            Self::Stage { job, .. } => format!("stage {job}"),
            Self::NewerFile { job, .. } => format!("newer-file {job}"),
            Self::LambdaProblems(_) => "lambda-problems".into(),
        };
        Key::new(keys::RELEASE_NOTES, sort)
    }

    pub fn write(&self) -> Write {
        put(self.key(), self)
    }
}

#[derive(Default)]
pub struct Notes {
    /// `None` until the first push.
    pub index: Option<String>,
    pub files: Files,
    pub stages: BTreeMap<String, Kept<Stage>>,
    newer_files: BTreeMap<String, String>,
    pub lambda_problems: BTreeMap<String, String>,
}

impl Notes {
    pub async fn read(records: &Records) -> Result<Self> {
        let mut notes = Self::default();
        // There are at most two for each job type, so one call has them all.
        for record in records.raw_page(keys::RELEASE_NOTES, &Range::default()).await? {
            let Kept { value, sort, version } = decode(record)?;
            match value {
                Note::Index(token) => notes.index = Some(token),
                Note::Files(files) => notes.files = files,
                Note::Stage { job, stage } => {
                    notes.stages.insert(job, Kept { value: stage, sort, version });
                }
                Note::NewerFile { job, track } => drop(notes.newer_files.insert(job, track)),
                Note::LambdaProblems(problems) => notes.lambda_problems = problems,
            }
        }
        Ok(notes)
    }

    pub fn stage(&self, job: &str, trial: &Trial) -> Stage {
        let noted = self.stages.get(job).filter(|stage| stage.trial == trial.id);
        noted.map(|stage| stage.value.clone()).unwrap_or_else(|| Stage {
            trial: trial.id.clone(),
            number: 0,
            share: trial.share,
            since: trial.began,
            end: None,
        })
    }

    /// Brings a track up to date with what workers have decided since a deployer wrote it.
    pub fn apply(&self, job: &str, track: &mut Track) {
        match track.trial.as_ref().and_then(|trial| self.stage(job, trial).end) {
            Some(End::Promoted) => track.promote(),
            Some(End::RolledBack(why)) => track.reject_canary(&why),
            None => {}
        }
        if self.newer_files.get(job) == Some(&track.id) {
            track.give_way_to_file();
        }
    }
}
