//! Neither a producer nor a job can change the code. The roles and users are the manual's own.
//! `tests/infra` shows the same for the IAM policies.

use super::WORK;
use crate::support::*;

/// The lines of one of the manual's pages that start so.
fn from_manual(page: &str, start: &str) -> Vec<String> {
    let text = std::fs::read_to_string(root().join("docs").join(page)).unwrap();
    text.lines().filter(|line| line.starts_with(start)).map(str::to_owned).collect()
}

#[tokio::test]
async fn on_postgres_only_a_deployer_can_write_a_release() {
    let server = Server::new("postgres").await;
    let as_role = async |role: &str, more: &str| {
        let url = server.url().replace("postgres@", &format!("{role}@"));
        Folder::on_server(&url, "", &format!("{WORK}{more}")).await
    };
    as_role("postgres", "").await.ok("provision").await;
    server.sql("CREATE ROLE shop LOGIN; CREATE ROLE jobs LOGIN; CREATE ROLE deploy LOGIN").await;
    server.sql(&from_manual("postgres.md", "GRANT ").concat()).await;
    let (jobs, deploy) = (as_role("jobs", "").await, as_role("deploy", "").await);
    assert_lacks(jobs.run("doctor").await.out, "lacks rights");
    let _worker = jobs.worker().await;
    deploy.ok(&deploy.pushing("second")).await;
    assert_has(jobs.fails(1, &jobs.pushing("third")).await, "EXECUTE on \"jobwick\".write_release");

    let stored = "SELECT md5(string_agg(content, '' ORDER BY name)) FROM jobwick.releases";
    let before = server.sql(stored).await;
    for role in ["shop", "jobs"] {
        let session = server.session(role).await;
        for statement in [
            "SELECT jobwick.write_release('index.json', '')",
            "INSERT INTO jobwick.releases VALUES ('other', '')",
            "UPDATE jobwick.releases SET content = ''",
            "DELETE FROM jobwick.releases",
            "TRUNCATE jobwick.releases",
            "ALTER TABLE jobwick.releases DISABLE TRIGGER guard",
            "CREATE TRIGGER t BEFORE UPDATE ON jobwick.records
             FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
        ] {
            let refusal = session.simple_query(statement).await.unwrap_err();
            assert_eq!(refusal.code().unwrap().code(), "42501", "{role}: {statement}");
        }
    }
    assert_eq!(server.sql(stored).await, before);
    assert_eq!(jobs.edition_in_use().await, "second");

    let granted = |role: &str| {
        let url = server.url().replace("postgres@127.0.0.1", &format!("{role}@localhost"));
        format!("sql = ['app']\n[databases.app]\nurl = '{url}'")
    };
    server.sql("CREATE ROLE heir LOGIN NOINHERIT IN ROLE deploy").await;
    for (role, is_safe) in
        [("shop", true), ("jobs", true), ("deploy", false), ("heir", false), ("postgres", false)]
    {
        let folder = as_role("deploy", &granted(role)).await;
        let pushed = folder.run(&folder.pushing("second")).await;
        assert_eq!(pushed.err.contains("through [databases.app]"), !is_safe, "{}", pushed.err);
        assert_eq!(pushed.code == 0, is_safe);
    }
    let wary = as_role("jobs", &granted("deploy")).await;
    let worker = wary.start("work");
    worker.logs("keeps running the plugin file").await;
    assert_has(worker.log(), "jobs could write releases through [databases.app]");

    // As after a restore with --no-acl.
    server.sql("GRANT EXECUTE ON FUNCTION jobwick.write_release TO PUBLIC").await;
    assert_has(jobs.run("doctor").await.out, "may write releases");
}

#[tokio::test]
async fn an_upgraded_schema_lets_its_workers_read_releases_and_set_no_trigger() {
    let server = Server::new("postgres").await;
    let owner = Folder::on_server(&server.url(), "", WORK).await;
    let sql = owner.ok("provision --sql").await;
    server.sql(sql.split("-- Format 3").next().unwrap()).await;
    server
        .sql(
            "CREATE ROLE \"Old Jobs\" LOGIN; GRANT USAGE ON SCHEMA jobwick TO \"Old Jobs\";
             GRANT ALL ON ALL TABLES IN SCHEMA jobwick TO \"Old Jobs\";
             SELECT jobwick.enqueue('work', '{\"serial_number\": 1}')",
        )
        .await;
    let rights = "SELECT has_table_privilege('Old Jobs', 'jobwick.releases', 'SELECT')::text
        UNION ALL SELECT jobwick.may_write_releases('Old Jobs', NULL)::text";
    owner.ok("provision").await;
    assert_eq!(server.sql(rights).await, ["true", "false"]);
    owner.ok("work --until-empty").await;
    assert_eq!(owner.json("jobs list --state succeeded").await.len(), 1);
}

#[tokio::test]
async fn on_redis_only_a_deployer_can_write_a_release() {
    let users = from_manual("redis.md", "ACL SETUSER ").join("\n").replace("ACL SETUSER", "user");
    let users = regex::Regex::new(r">\S+").unwrap().replace_all(&users, ">hush");
    let server = Server::with_files("redis", &[("redis.conf", &users)]).await;
    let url = |user: &str| format!("redis://{user}:hush@127.0.0.1:{}", server.port);
    let jobs = Folder::on_server(&url("jobs"), "", WORK).await;
    let deploy = Folder::on_server(&url("deploy"), "", WORK).await;
    let worker = jobs.worker().await;
    deploy.ok(&deploy.pushing("second")).await;
    assert_has(jobs.fails(1, &jobs.pushing("third")).await, "add ~{jobwick}.releases:* to its ACL");

    let index = "{jobwick}.releases:index.json";
    let before: Vec<u8> = server.command(&["GET", index]).await;
    let script = "return redis.call('SET', ARGV[1], '')";
    let script: String = server.command(&["SCRIPT", "LOAD", script]).await;
    server.command::<()>(&["SET", "{jobwick}:own", "x"]).await;
    for user in ["shop", "jobs"] {
        let client = ::redis::Client::open(url(user)).unwrap();
        let mut connection = client.get_multiplexed_async_connection().await.unwrap();
        for words in [
            &["SET", index, ""][..],
            &["SETRANGE", index, "0", "x"],
            &["DEL", index],
            &["RENAME", "{jobwick}:own", index],
            &["COPY", "{jobwick}:own", index, "REPLACE"],
            &["MOVE", index, "1"],
            &["SWAPDB", "0", "1"],
            &["EVALSHA", &script, "0", index],
        ] {
            let done = ::redis::cmd(words[0]).arg(&words[1..]).exec_async(&mut connection).await;
            assert!(done.is_err(), "{user}: {words:?}");
        }
    }
    assert_eq!(server.command::<Vec<u8>>(&["GET", index]).await, before);

    // A user from before there were releases.
    server.command::<()>(&["ACL", "SETUSER", "jobs", "resetkeys", "~{jobwick}:*"]).await;
    deploy.fails(1, &deploy.pushing("third")).await;
    worker.logs("add %R~{jobwick}.releases:* to its ACL").await;
    assert_eq!(deploy.edition_in_use().await, "second");
}

#[tokio::test]
async fn no_files_or_payloads_may_overlap_the_releases() {
    for tables in [
        "[releases]\nurl = 'data/code'\n[files.all]\nurl = 'data'",
        "[releases]\nurl = 's3://shop/code'\n[files.all]\nurl = 's3://shop/code/plugins'",
        "[releases]\nurl = 's3://shop/code'\n[payloads]\nurl = 's3://shop'",
        "[files.all]\nurl = 's3://jobwick-releases-1-a'",
        "[payloads]\nurl = '.jobwick/releases'",
    ] {
        let folder = Folder::embedded(&format!("{WORK}{tables}")).await;
        assert_has(folder.fails(2, "status").await, "overlaps the releases");
    }
}
