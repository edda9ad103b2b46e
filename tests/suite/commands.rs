//! The command line's contract: its output, its exit codes and its messages.

use crate::support::*;

on_every_backend!(a_job_that_just_fits_a_message_runs_and_a_huge_one_is_refused);

const DRILL: &str = "[jobs.drill]\nplugin = \"@drill\"\nattempts = 1\n";

#[tokio::test]
async fn run_reports_one_attempt() {
    let folder = Folder::embedded(DRILL).await;
    assert_eq!(folder.ok(r#"run drill '{"a":1}'"#).await, r#"{"a":1}"#);
    for (action, outcome, code, kind) in [
        ("ok", "ok", 0, None),
        ("snooze", "snooze", 0, None),
        ("fail", "retry", 1, Some("error")),
        ("permanent", "permanent", 1, Some("permanent")),
    ] {
        let ran = folder.run(&format!("run drill '{}' --json", json!({ "do": action }))).await;
        let report: Value = serde_json::from_str(&ran.out).unwrap();
        assert_eq!(
            (ran.code, report["outcome"].as_str(), report["error"]["kind"].as_str()),
            (code, Some(outcome), kind)
        );
        assert!(report["fuel"].as_u64() > Some(0) && report["logs"].is_array());
    }
}

#[tokio::test]
async fn wrong_usage_exits_with_2_and_says_what_to_do() {
    let folder = Folder::embedded(DRILL).await;
    let mut messages = Vec::new();
    for line in [
        "send dril",
        "send drill {oops",
        "send drill --delay 20y",
        "send drill --chain nope",
        "failed retry",
        "pause",
        "pause --queue defualt",
        "doctor",
        "status --config elsewhere.toml",
        "lambda",
        "dashboard --listen 0.0.0.0:0",
        "init",
        "new drill",
        "new Bad/Name",
        "notify test slack",
    ] {
        messages.push(format!(
            "$ jobwick {line}\n{}",
            folder.fails(2, line).await.lines().next().unwrap()
        ));
    }
    for line in [
        "failed show nope",
        "batch show nope",
        "scheduled cancel nope",
        "resume --dependency mail",
        "send drill --from nope.csv",
    ] {
        messages.push(format!("$ jobwick {line}\n{}", folder.fails(1, line).await));
    }
    insta::assert_snapshot!(
        regex::Regex::new(r"line \d+").unwrap().replace_all(&messages.join("\n"), "line N")
    );
}

async fn a_job_that_just_fits_a_message_runs_and_a_huge_one_is_refused(backend: Backend) {
    let folder = Folder::new(backend, DRILL).await;
    folder.write("big.jsonl", format!("1\n\"{}\"\n", "x".repeat(70_000_000)));
    let refusal = folder.fails(1, "send drill --from big.jsonl").await;
    ["line 2: it is longer than a job may be", "64.0 MiB", "Nothing was sent"]
        .iter()
        .for_each(|part| assert_has(&refusal, part));
    assert_eq!(folder.json("status").await[0]["queues"][0]["ready"], 0);

    folder.write("big.jsonl", json!("x".repeat(1_030_000)).to_string());
    folder.ok("send drill --from big.jsonl --batch b").await;
    folder.ok("work --until-empty").await;
    assert_eq!(
        folder.json("batch results b").await[0]["result"].as_str().unwrap().len(),
        1_030_000
    );
}

#[tokio::test]
async fn delays_schedules_and_pauses_show_in_the_commands() {
    let folder = Folder::embedded(&format!(
        "{DRILL}[[schedules]]\njob = 'drill'\ncron = '0 3 1 1 *'\ntimezone = 'Asia/Tokyo'"
    ))
    .await;
    let id = folder.ok("send drill 7 --at 2035-01-31T09:00Z --unique key").await;
    assert_eq!(
        folder.json("send drill --unique key").await,
        [json!({ "id": id, "duplicate": true })]
    );
    assert_eq!(
        folder.json("scheduled list").await,
        [
            json!({ "id": id, "job": "drill", "due": "2035-01-31T09:00:00Z", "attempts": 0, "payload": 7 })
        ]
    );
    folder.ok(&format!("scheduled cancel {id}")).await;
    assert!(folder.json("scheduled list").await.is_empty());

    folder.ok("pause drill").await;
    let status = folder.ok("status").await;
    ["jobwick resume drill", "-12-31T18:00:00Z"].iter().for_each(|part| assert_has(&status, part));
    folder.ok("resume drill").await;
    assert_lacks(folder.ok("status").await, "paused");
}

#[tokio::test]
async fn text_from_a_job_stays_text_on_a_terminal() {
    let folder = Folder::embedded(DRILL).await;
    let payload = json!({ "do": "permanent", "message": "\u{1b}[2J\u{202e}\nINFO forged" });
    let id = folder.ok(&format!("send drill '{payload}'")).await;
    for line in [
        "work --until-empty",
        "failed list",
        "failed list --group",
        &format!("failed show {id}"),
        "failed replay --all",
    ] {
        let ran = folder.run(line).await;
        let text = ran.out + &ran.err;
        assert_has(&text, "\\u{1b}");
        ["\u{1b}", "\u{202e}", "\nINFO forged"].iter().for_each(|raw| assert_lacks(&text, raw));
    }
}

#[tokio::test]
async fn json_logs_name_the_job_on_each_of_its_lines() {
    let folder = Folder::embedded("[jobs.facts]\nplugin = \"@probe\"").await;
    let id = folder.ok("send facts").await;
    let log = folder.run("work --until-empty --log-format json").await.err;
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let hello = lines.iter().find(|line| line["message"] == "hello").unwrap();
    assert_eq!(
        (&hello["job"], &hello["id"], &hello["attempt"]),
        (&json!("facts"), &json!(id), &json!(1))
    );
}

#[tokio::test]
async fn every_help_has_an_example() {
    let (folder, mut open, mut seen) = (Folder::embedded("").await, vec![String::new()], 0);
    while let Some(command) = open.pop() {
        let help = folder.ok(&format!("{command} --help")).await;
        assert_has(&help, "Example:\n");
        let listed = help
            .lines()
            .skip_while(|line| *line != "Commands:")
            .skip(1)
            .take_while(|line| !line.is_empty());
        let names = listed
            .filter(|line| !line.starts_with("   "))
            .filter_map(|line| line.split_whitespace().next())
            .filter(|name| *name != "help");
        open.extend(names.map(|name| format!("{command} {name}")));
        seen += 1;
    }
    assert!(seen > 30);
    assert_has(folder.ok("completions bash").await, "--until-empty");
}

#[tokio::test]
async fn inspect_shows_handlers_schemas_and_imports() {
    let shown =
        &Folder::embedded("[jobs.typed]\nplugin = \"@probe\"").await.json("inspect typed").await[0];
    let typed = shown["handlers"]
        .as_array()
        .unwrap()
        .iter()
        .find(|handler| handler["name"] == "typed")
        .unwrap();
    assert_eq!(typed["schema"]["required"], json!(["order_id"]));
    assert_has(&shown["imports"], "jobwick:plugin/http");
}

#[tokio::test]
async fn send_says_what_it_could_not_send_and_alerts() {
    let mut folder = Folder::new(Backend::Aws, DRILL).await;
    folder.env.push(("AWS_ENDPOINT_URL_SQS", format!("http://127.0.0.1:{}", free_port())));
    folder.write("rows.jsonl", "1\n2\n3\n");
    assert_has(
        folder.fails(1, "send drill --from rows.jsonl --batch b").await,
        "0 of 3 rows were sent",
    );
    assert_eq!(folder.site.events(), ["unsent"]);

    folder.env.pop();
    folder.ok("send drill --from rows.jsonl --batch b").await;
    assert_eq!(folder.json("batch show b").await[0]["total"], 3);
}

#[tokio::test]
async fn a_backend_that_was_never_provisioned_is_named_at_once() {
    localstack();
    let folder =
        Folder::embedded(&format!("{DRILL}[backend]\nkind = 'aws'\nname = 'never-made'")).await;
    for line in ["send drill", "work", "status"] {
        assert_has(folder.fails(1, line).await, "jobwick provision");
    }
}
