//! What the config allows, what `doctor` finds, and commands that take an `s3://` address.

use crate::support::*;

#[tokio::test]
async fn a_place_that_is_unsafe_or_misspelt_is_refused_with_its_line() {
    for (table, advice) in [
        ("url = '.'", "overlaps"),
        ("url = 'uploads/../.jobwick/payloads/x'", "overlaps the state in .jobwick"),
        ("url = 'arn:aws:s3:::b'", "s3://bucket/prefix"),
        ("url = '~/uploads'", "is not expanded"),
        ("url = 's3://b/in'\n[payloads]\nurl = 's3://b/in/blobs'", "overlaps the stored payloads"),
        ("url = 's3://b/in/*'", "takes no `*`"),
        ("url = 's3:/b'", "s3://bucket/prefix"),
        ("url = 'https://minio.test/b'", "goes in `endpoint`"),
        ("url = 'uploads'\nregion = 'eu-west-1'", "starts with s3://"),
        ("url = 's3://b'\naccess_key = 'a'", "give both"),
    ] {
        let refused =
            Folder::embedded(&format!("[files.uploads]\n{table}")).await.run("status").await;
        assert_ne!(refused.code, 0, "{table}");
        assert_has(&refused.err, advice);
        assert_has(&refused.err, "jobwick.toml, line");
    }
    let unknown = Folder::embedded("[jobs.a]\nplugin = \"@drill\"\nfiles = ['uploads']").await;
    assert_has(unknown.run("status").await.err, "no [files] table named `uploads`");
}

#[tokio::test]
async fn doctor_tries_each_place_and_leaves_nothing_there() {
    let place = Place::minio().await;
    let table = place.table("files.out", "out");
    Folder::embedded(&table).await.ok("doctor").await;
    assert_eq!((place.keys("").await.len(), place.unfinished("out").await), (0, 0));

    for (from, to, advice) in [
        ("s3://test/", "s3://absent/", "create it, or correct `url`"),
        (Place::SECRET_KEY, "another-secret", "let this process list, read"),
    ] {
        let found = Folder::embedded(&table.replace(from, to)).await.run("doctor").await;
        assert_eq!(found.code, 1);
        assert_has(&found.out, advice);
        assert_lacks(found.out + &found.err, "another-secret");
    }
}

#[tokio::test]
async fn a_link_in_a_result_works_though_its_keys_are_references() {
    let place = Place::minio().await;
    let table = place.table("files.out", "out").replace("'jobwick'", "'${KEY_ID}'");
    let job = "[jobs.files]\nplugin = \"@probe\"\nfiles = ['out']";
    let mut folder = Folder::embedded(&format!("{job}{table}")).await;
    folder.env.push(("KEY_ID", "jobwick".into()));
    place.put("out/a", "content").await;
    folder.ok(r#"send files '[{"url": ["out", "a", 60000]}]'"#).await;
    folder.ok("work --until-empty").await;
    let link = folder.json("jobs list").await[0]["result"][0].take();
    let answer = client().get(link.as_str().unwrap()).send().await.unwrap();
    assert_eq!(answer.text().await.unwrap(), "content");
}

#[tokio::test]
async fn a_batch_comes_from_a_bucket_and_its_results_go_to_one() {
    let place = Place::minio().await;
    let job = "[jobs.double]\nplugin = \"@probe\"";
    let folder = Folder::embedded(&format!("{job}{}", place.table("files.all", ""))).await;
    place.put("in/numbers é.jsonl", "1\n21\n").await;
    folder.ok("send double --from 's3://test/in/numbers é.jsonl' --batch b").await;
    folder.ok("work --until-empty").await;
    folder.ok("batch results b --out s3://test/out/results.csv").await;
    let stored = String::from_utf8(place.get("out/results.csv").await.unwrap()).unwrap();
    assert_has(&stored, "42");
    assert_eq!(
        stored.trim_start_matches('\u{feff}').trim_end(),
        folder.ok("batch results b").await
    );
    assert_has(folder.run("send double --from s3://test/absent.csv").await.err, "no such object");
}
