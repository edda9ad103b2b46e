//! One config serves every environment: `.env`, `[defaults]`, `[env.NAME]` and references.

use std::collections::BTreeSet;

use jobwick::config::{JSON_SCHEMA, Source};

use crate::support::*;

const CONFIG: &str = r#"
[defaults]
attempts = "${TRIES:-3}"
vars = { colour = "${public:COLOUR:-grey}", size = "small" }

[jobs.facts]
plugin = "@probe"
vars = { size = "large" }

[jobs.pay]
plugin = "@drill"
attempts = 1
secrets = { key = "${PAY_KEY}", typed = "typed-secret" }

[env.staging]
defaults.timeout = "5s"
jobs.facts.vars.colour = "amber"

[env.production.jobs.pay]
secrets = { typed = "live-secret" }
"#;

async fn colour(folder: &Folder, options: &str) -> Value {
    folder.json(&format!("run facts {options}")).await[0]["result"]["var"].clone()
}

#[tokio::test]
async fn the_process_wins_over_an_environments_file_and_that_over_the_common_one() {
    let mut folder = Folder::embedded(CONFIG).await;
    assert_eq!(colour(&folder, "").await, "grey");
    folder.write(".env", "\u{feff}APP_NAME=My Shop\r\nexport COLOUR=\"teal\" # the brand's\r\n");
    folder.write(".env.production", "COLOUR=red");
    assert_eq!(colour(&folder, "").await, "teal");
    assert_eq!(colour(&folder, "--env production").await, "red");
    assert_eq!(colour(&folder, "--env staging").await, "amber");
    folder.write(".env", "JOBWICK_ENV=production\nCOLOUR=teal");
    assert_eq!(colour(&folder, "").await, "red");
    folder.env.push(("COLOUR", "blue".into()));
    assert_eq!(colour(&folder, "").await, "blue");
    assert_has(folder.fails(2, "status --env stagign").await, "did you mean `staging`?");
}

#[tokio::test]
async fn a_run_needs_only_its_own_jobs_secrets_and_a_worker_all() {
    let folder = Folder::embedded(CONFIG).await;
    folder.ok("run facts").await;
    for line in ["run pay", "work --until-empty"] {
        assert_has(folder.fails(2, line).await, "set the environment variable PAY_KEY");
    }
    folder.write(".env", "PAY_KEY=hush-hush");
    folder.ok("run pay").await;
    folder.ok("work --until-empty").await;
}

#[tokio::test]
async fn a_run_needs_the_backend_only_for_a_job_that_keeps_something_there() {
    let folder = Folder::embedded(
        "[jobs.facts]\nplugin = \"@probe\"\n[env.live]\nbackend = { kind = 'postgres', url = '${SHOP_DATABASE}' }",
    )
    .await;
    folder.ok("run facts --env live").await;
    let config = folder.read("jobwick.toml");
    folder.write("jobwick.toml", config.replace("[jobs.facts]", "[jobs.facts]\nonce = true"));
    assert_has(folder.fails(2, "run facts --env live").await, "${SHOP_DATABASE} has no value");
}

#[tokio::test]
async fn the_config_is_shown_as_it_resolves_with_no_secret() {
    let folder = Folder::embedded(CONFIG).await;
    folder.write(".env", "PAY_KEY=hush-hush\nTRIES=7");
    let jobs = &folder.json("config --env staging").await[0]["jobs"];
    assert_eq!(jobs["facts"]["vars"], json!({ "colour": "amber", "size": "large" }));
    assert_eq!([&jobs["facts"]["attempts"], &jobs["pay"]["attempts"]], [7, 1]);
    assert_eq!(jobs["pay"]["timeout"], "5s");
    assert_eq!(jobs["pay"]["secrets"], json!({ "key": "${PAY_KEY}", "typed": "********" }));
    for secret in ["hush-hush", "typed-secret", "live-secret"] {
        assert_lacks(folder.ok("config").await, secret);
    }
    folder.write(".env", "TRIES=many");
    let refusal = folder.fails(2, "config").await;
    assert_has(&refusal, "must be a whole number");
    assert_has(&refusal, "attempts = \"${TRIES:-3}\"");
}

#[tokio::test]
async fn no_error_and_no_listing_shows_a_secret_that_was_typed_in() {
    let folder = Folder::embedded("").await;
    let job = "[jobs.pay]\nplugin = 'pay.wasm'";
    for mistake in [
        "backend = { kind = 'postgres', url = 'postgres://app:hush@db/shop', conections = 3 }",
        "jobs.pay = { secrets = { key = 'hush' }, atempts = 3 }",
        "[defaults]\nsecrets = 'hush'\nJOB",
        "JOB\n[jobs.pay.secrets]\nkey = 'hush",
        "JOB\n[jobs.pay.secrets]\nkey = ['hush']",
        "[files.out]\nendpoint = 'http://app:hush@minio",
    ] {
        folder.write("jobwick.toml", mistake.replace("JOB", job));
        let refusal = folder.fails(2, "config").await;
        assert_has(&refusal, "jobwick.toml, line");
        assert_lacks(refusal, "hush");
    }
    let secrets = "secrets = { key = 'hush-${PAY_KEY}', header = 'Bearer ${PAY_KEY}' }";
    folder.write("jobwick.toml", format!("{job}\n{secrets}"));
    folder.write(".env", "PAY_KEY=rest-of-the-key");
    let shown = json!({ "key": "********${PAY_KEY}", "header": "Bearer ${PAY_KEY}" });
    assert_eq!(folder.json("config").await[0]["jobs"]["pay"]["secrets"], shown);
}

#[tokio::test]
async fn an_env_file_may_have_a_latin_1_comment_and_only_the_common_one_chooses() {
    let folder = Folder::embedded(CONFIG).await;
    folder.write(".env", b"# caf\xe9\nJOBWICK_ENV=staging\nTRIES=7");
    folder.write(".env.staging", "JOBWICK_ENV=production");
    let facts = &folder.json("config").await[0]["jobs"]["facts"];
    assert_eq!((&facts["attempts"], &facts["vars"]["colour"]), (&json!(7), &json!("amber")));
}

#[tokio::test]
async fn a_worker_takes_up_a_changed_env_file() {
    let folder = Folder::embedded(CONFIG).await;
    folder.write(".env", "PAY_KEY=hush-hush");
    let worker = folder.start("work");
    worker.logs("ready for").await;
    folder.write(".env", "PAY_KEY=hush-hush\nCOLOUR=teal");
    worker.logs("reloaded").await;
    let show = format!("jobs show {}", folder.ok("send facts").await);
    eventually("it has run", async || folder.run(&show).await.out.contains("teal")).await;
}

#[tokio::test]
async fn a_new_project_has_the_schema_and_keeps_env_files_out_of_git() {
    let folder = Folder::embedded("").await;
    folder.ok("init shop").await;
    assert_eq!(folder.read("shop/jobwick.schema.json"), JSON_SCHEMA);
    let git = |line: &str| {
        let mut git = std::process::Command::new("git");
        git.args(line.split(' ')).current_dir(folder.path("shop")).output().unwrap().stdout
    };
    git("init");
    assert_eq!(git("check-ignore .env .env.staging .env.example"), b".env\n.env.staging\n");
}

fn as_json(config: &str) -> Value {
    json!(config.parse::<toml::Table>().unwrap())
}

#[test]
fn the_schema_takes_every_config_in_the_repository_and_no_misspelt_one() {
    let schema = jsonschema::validator_for(&serde_json::from_str(JSON_SCHEMA).unwrap()).unwrap();
    let is_source = |entry: &walkdir::DirEntry| {
        !["target", "node_modules", ".git"].iter().any(|name| entry.file_name() == *name)
    };
    let files = walkdir::WalkDir::new(root()).into_iter().filter_entry(is_source).flatten();
    let configs = files.filter(|file| file.file_name() == "jobwick.toml");
    let configs: Vec<_> =
        configs.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect();
    assert!(configs.len() >= 2);
    for config in configs.iter().map(String::as_str).chain([CONFIG]) {
        assert_eq!(schema.validate(&as_json(config)).map_err(|error| error.to_string()), Ok(()));
    }
    for wrong in ["defaults.timout = '1s'", "env.staging.jobs.a.attempts = 'many'"] {
        assert!(!schema.is_valid(&as_json(wrong)), "{wrong}");
    }
}

/// The loader lists a table's keys when it meets one that is like none of them.
#[test]
fn the_schema_has_exactly_the_keys_that_the_loader_takes() {
    let root: Value = serde_json::from_str(JSON_SCHEMA).unwrap();
    let resolved = |start: &Value| {
        let mut node = start;
        while let Some(path) = node["$ref"].as_str().or(node["allOf"][0]["$ref"].as_str()) {
            node = root.pointer(&path[1..]).unwrap();
        }
        node.clone()
    };
    for header in [
        "",
        "[backend]",
        "[backend.laravel]",
        "[queues.a]",
        "[jobs.a]",
        "[[jobs.a.credentials]]",
        "[notify]",
        "[[notify.channels]]",
        "[[schedules]]",
        "[[routes]]",
        "[databases.a]",
        "[files.a]",
        "[payloads]",
        "[releases]",
        "[mail]",
        "[breaker]",
    ] {
        let source = Source::new("jobwick.toml", format!("{header}\n9 = 1"));
        let error = source.parse(&Default::default()).unwrap_err().to_string();
        let listed = error.split("the valid ones here are ").nth(1).expect(&error);
        let mut taken: BTreeSet<_> = listed.lines().next().unwrap().split(", ").collect();
        if header.is_empty() {
            taken.extend(["defaults", "env"]);
        }
        if ["[payloads]", "[releases]"].contains(&header) {
            // The loader reads these, and then refuses them.
            taken.retain(|key| !["read_only", "public_url"].contains(key));
        }
        let mut node = resolved(&root);
        for key in header.trim_matches(['[', ']']).split_terminator('.') {
            node = resolved(node["properties"].get(key).unwrap_or(&node["additionalProperties"]));
            node = node.get("items").map(resolved).unwrap_or(node);
        }
        let described = node["properties"].as_object().unwrap().keys().map(String::as_str);
        assert_eq!(described.collect::<BTreeSet<_>>(), taken, "{header}");
    }
}
