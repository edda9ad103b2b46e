//! The first formats of steps, events, debounces, large payloads and releases open whole.
//!
//! The sample is the embedded backend's folder, as a zip. It never changes.

use std::fs::File;
use std::io::Write;

use jobwick::engine::{NewRelease, ReleaseState};
use jobwick::job::Envelope;
use jobwick::limits::MIB;

use crate::steps::once;
use crate::support::*;
use crate::waits::{JOBS, sleep};

const THEN: &str = "2030-01-01T00:00:00Z";
const LARGE: usize = MIB + 1000;
const MORE_JOBS: &str = r#"
    [jobs.large]
    plugin = "@probe"
    [jobs.latest]
    plugin = "@probe"
    handler = 'double'
    debounce = '1h'
    [jobs.released]
    plugin = "@edition"
"#;

async fn fill(world: &World) {
    world.clock.set(THEN);
    let named = |id: &str, job, payload| Envelope { id: id.into(), ..world.job(job, payload) };
    let wait = |key| json!({ "wait": { "event": "paid", "key": key } });
    let call = json!({ "call": { "name": "child", "job": "bare", "payloads": [[wait("child")]] } });
    let asleep = json!([once("first", json!([])), sleep("nap", DAY), wait("early")]);
    let mut large = named("large", "large", json!({ "pad": "p".repeat(LARGE) }));
    large.schedule(world.now() + DAY);
    world.send(named("asleep", "flow", asleep)).await;
    world.send(named("parent", "flow", json!([call]))).await;
    world.send(named("debounced", "latest", json!(21))).await;
    world.send(large).await;
    world.pass(SECOND, 2).await;
    world.event("paid", "early", json!("kept")).await;
    // No job runs them, so they need not be plugins.
    for (wasm, share) in [("first", None), ("second", None), ("third", Some(25.0))] {
        let jobs = vec![("released".into(), None)];
        let release = NewRelease { wasm: wasm.into(), jobs, share, precompiled: None };
        world.engine.releases.push(release).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "it writes fixtures"]
async fn freeze_steps() {
    let world = World::embedded(&format!("{JOBS}{MORE_JOBS}")).await;
    fill(&world).await;
    let data = world.folder.path().join(".jobwick");
    let database = rusqlite::Connection::open(data.join("jobwick.db")).unwrap();
    database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();

    let file = root().join(std::env::var("FREEZE").expect("FREEZE names the new zip"));
    let mut zip = zip::ZipWriter::new(File::create_new(file).unwrap());
    for entry in walkdir::WalkDir::new(&data).sort_by_file_name().into_iter().map(Result::unwrap) {
        let name = entry.path().strip_prefix(&data).unwrap().to_str().unwrap();
        if entry.file_type().is_file() && !name.starts_with("jobwick.db-") {
            zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(&std::fs::read(entry.path()).unwrap()).unwrap();
        }
    }
    zip.finish().unwrap();
}

#[tokio::test]
async fn jobs_that_were_suspended_finish_and_the_releases_are_all_there() {
    let folder = tempfile::tempdir().unwrap();
    let sample = File::open(root().join("tests/stored/steps-v1.zip")).unwrap();
    zip::ZipArchive::new(sample).unwrap().extract(folder.path().join(".jobwick")).unwrap();
    let world = World::in_folder(folder, Backend::Embedded, &format!("{JOBS}{MORE_JOBS}")).await;
    world.clock.set(THEN);
    world.clock.advance(MINUTE);

    let releases = world.engine.releases.list(None).await.unwrap();
    let states: Vec<_> = releases.iter().map(|release| release.state).collect();
    assert_eq!(states, [ReleaseState::Canary, ReleaseState::Current, ReleaseState::Earlier]);
    assert_eq!(releases[0].trial.as_ref().unwrap().share, Some(25.0));

    assert_eq!(world.steps("asleep").await[0], "first done");
    assert_eq!(world.event("paid", "child", json!("late")).await, 1);
    world.pass(2 * DAY, 4).await;
    assert_has(world.result_of("asleep").await, "kept");
    assert_has(world.result_of("parent").await, "late");
    assert_eq!(world.result_of("debounced").await, 42);
    assert_eq!(world.result_of("large").await["got"], LARGE);
}
