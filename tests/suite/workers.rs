//! Who is alive and what each runs, and waiting for a job's result.

use crate::support::*;

on_every_backend!(workers_show_what_they_run_and_a_sender_gets_the_result);

const JOBS: &str = "[queues.mail]\n[jobs.drill]\nplugin = \"@drill\"\nhttp = ['@site']\n[jobs.letter]\nplugin = \"@drill\"\nqueue = 'mail'\n";

async fn workers_show_what_they_run_and_a_sender_gets_the_result(backend: Backend) {
    let act = "[jobs.act]\nplugin = \"@standard\"\nhttp = ['@site']\ntimeout = '5m'\nvars = { site = '@site' }";
    let folder = Folder::new(backend, &format!("{JOBS}{act}")).await;
    let release = tokio_util::sync::CancellationToken::new();
    folder.site.always("/slow", Reply::status(200).held(&release));
    let mut worker = folder.start("work --queue default");
    let steps = json!([{ "steps": [["progress", 3, 10], ["check", "@site/slow"]] }]);
    let watch = async {
        let workers = async || folder.json("workers").await;
        let has_progress =
            |worker: &Value| worker["jobs"][0]["progress"]["done"].as_f64() == Some(3.0);
        eventually("its progress shows", async || workers().await.iter().any(has_progress)).await;
        let shown = workers().await.remove(0);
        assert_eq!(
            json!([shown["queues"], shown["jobs"][0]["id"]]),
            json!([["default"], "export-7"])
        );
        assert_eq!(folder.json("jobs list --state running").await[0]["worker"], shown["id"]);
        release.cancel();
    };
    let send = format!("send act '{steps}' --id export-7 --wait");
    let (ended, ()) = tokio::join!(folder.json(&send), watch);
    assert_eq!(ended[0]["result"], json!([null, 200]));

    let failing = r#"send drill '{"do":"permanent","message":"no stock"}' --wait"#;
    let failed = folder.run(failing).await;
    assert_eq!(failed.code, 1);
    assert_has(failed.out, "no stock");
    worker.signal("TERM");
    worker.ended().await;
    assert!(folder.json("workers").await.is_empty());
}

#[tokio::test]
async fn an_alert_comes_when_due_jobs_wait_and_no_worker_serves_their_queue() {
    let world = World::embedded(JOBS).await;
    let serving =
        jobwick::engine::WorkerRecord { queues: vec!["default".into()], ..Default::default() };
    world.send_all([world.job("drill", json!({})), world.job("letter", json!({}))]).await;
    for expected in [0, 1, 1] {
        world.engine.workers.announce("only", serving.clone()).await.unwrap();
        world.engine.watch_for_workers().await.unwrap();
        world.engine.alerts.send_due().await.unwrap();
        assert_eq!(world.site.hits("/alert"), expected);
        world.clock.advance(MINUTE);
    }
    assert_has(&world.site.posted("/alert")[0], "1 job is due on the queue mail");
    assert_eq!(world.admin().overview().await.unwrap().unserved.last().unwrap(), "mail");
}
