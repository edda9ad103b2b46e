//! A bad config names the line and the fix. One as people save it reads like a clean one.

use crate::support::*;

const JOB: &str = "[jobs.a]\nplugin = 'a.wasm'\n";

#[tokio::test]
async fn a_mistake_names_its_line_and_its_fix() {
    let (folder, mut messages) = (Folder::embedded("").await, Vec::new());
    for tail in [
        "timout = '1s'",
        "timeout = 'soon'",
        "memory = 'lots'",
        "attempts = 0",
        "rate = 'fast'",
        "http = ['https://example.com/api']",
        "sql = ['main']",
        "vars = { key = '${JOBWICK_TEST_UNSET}' }",
        "vars = { key = '${oops' }",
        "[jobs.b]\nqueue = 'x'",
        "[backend]\nkind = 'aws'",
        "[backend]\nkind = 'redis'",
        "[backend]\nkind = 'kafka'",
        "[backend]\nurl = 'postgres://localhost'",
        "[backend]\nkind = 'postgres'\nurl = 'mysql://u:hush@localhost'",
        "[backend]\nkind = 'postgres'\nurl = 'postgres://localhost'\nname = 'a\"b'",
        "[backend]\nkind = 'redis'\nurl = 'redis://localhost'\nlaravel = { queues = ['a'] }",
        "[[notify.channels]]\nkind = 'slack'",
        "[[notify.channels]]\nkind = 'slack'\nurl = 'hooks.slack.com/hush'",
        "[[schedules]]\njob = 'a'\ncron = '0 3 * *'",
        "[[schedules]]\njob = 'a'\ncron = '0 0 31 2 *'",
        "[[schedules]]\njob = 'a'\ncron = '0 3 * * *'\ntimezone = 'London'",
        "[queues.default]\nfifo = true",
        "plugin = 'twice'",
        "",
    ] {
        folder.write("jobwick.toml", format!("{JOB}{tail}"));
        messages.push(folder.fails(2, "work").await);
    }
    insta::assert_snapshot!(messages.join("\n"));
}

#[tokio::test]
async fn a_config_from_notepad_reads_like_any_other() {
    let folder = Folder::embedded("").await;
    let text = format!("\u{feff}# é\r\n{}", JOB.replace('\n', "\r\n"));
    for bytes in
        [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        folder.write("jobwick.toml", bytes);
        assert_eq!(folder.ok("send a 7 --dry-run").await, "7");
    }
}

#[tokio::test]
async fn paths_and_state_are_beside_the_config_and_a_producer_needs_no_secret() {
    let mut folder = Folder::embedded("").await;
    std::fs::create_dir(folder.path("app")).unwrap();
    std::fs::copy(plugin("probe"), folder.path("app/a.wasm")).unwrap();
    folder.write(
        "app/jobwick.toml",
        format!("{JOB}handler = 'facts'\nvars = {{ colour = '${{COLOUR}}' }}"),
    );
    folder.ok("send a --config app/jobwick.toml").await;
    assert!(folder.path("app/.jobwick/jobwick.db").exists());
    folder.env.push(("COLOUR", "teal".into()));
    assert_eq!(folder.json("run a --config app/jobwick.toml").await[0]["result"]["var"], "teal");
}

#[test]
fn a_secret_url_is_hidden_without_its_query_too() {
    let text = "[jobs.a]\nplugin = 'a.wasm'\nvars = { hook = '${HOOK}' }";
    let source = jobwick::config::Source::new("jobwick.toml", text);
    let value = |reference| (reference, "https://a.test/hooks/hush?wait=true".to_owned());
    let config =
        source.parse(&source.references().unwrap().into_keys().map(value).collect()).unwrap();
    assert_eq!(
        config.secrets.text("POST https://a.test/hooks/hush failed"),
        "POST ${HOOK without its query} failed"
    );
}
