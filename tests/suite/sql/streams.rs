//! Rows that stream, alone and among other statements.

use crate::support::*;

/// Together the rows are larger than the job's memory.
const ROWS: i64 = 100_000;

pub(super) async fn rows_stream(server: &Server, is_postgres: bool) {
    let job = "[jobs.rows]\nplugin = \"@probe\"\nsql = ['main']\nmemory = '16MiB'\ntimeout = '2m'";
    let config = format!("{job}\n[databases.main]\nurl = '{}'\nconnections = 1", server.url());
    let world = World::embedded(&config).await;
    let stream = |before: &[&str], query: &str, inside: &[&str], most: i64| {
        let after = "SELECT count(*) FROM seen";
        json!({ "before": before, "query": query, "inside": inside, "most": most, "after": after })
    };
    let set_up = [
        "CREATE TABLE seen (n int)",
        "CREATE TABLE digits (d int)",
        "INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)",
    ];
    let all = "SELECT a.d + 10 * b.d + 100 * c.d + 1000 * d.d + 10000 * e.d, repeat('x', 200)
               FROM digits a, digits b, digits c, digits d, digits e ORDER BY 1";
    let (sum, insert) = (ROWS * (ROWS - 1) / 2, "INSERT INTO seen VALUES (1)");
    for (payload, expected) in [
        (stream(&set_up, all, &[], i64::from(i32::MAX)), [ROWS, sum, 0]),
        // Leaving early frees the connection for the next statement, and for the next job.
        (stream(&[], all, &[], 3), [3, 3, 0]),
        (stream(&[], all, &[insert], ROWS), [ROWS, sum, 1]),
        (stream(&["BEGIN"], all, &[insert, "ROLLBACK"], ROWS), [ROWS, sum, 1]),
        (stream(&["BEGIN", insert], all, &[], 1), [1, 0, 2]),
        (stream(&[], "SELECT d, 'x' FROM digits WHERE d < 0", &[], 1), [0, 0, 1]),
    ] {
        assert_eq!(world.result("rows", payload.clone()).await, json!(expected), "{payload}");
    }
    assert_has(world.error("rows", stream(&[], "SELECT * FROM absent", &[], 1)).await, "absent");
    if is_postgres {
        // A write is made whole, and its error is seen, however few of its rows are wanted.
        let write =
            "INSERT INTO seen SELECT generate_series(1, 200000) RETURNING n, repeat('x', 100)";
        let mut unread = stream(&[], write, &[], 2);
        unread["after"] = "SELECT 0".into();
        world.result("rows", unread).await;
        let count = world.result("rows", stream(&[], "SELECT 1, ''", &[], 0)).await;
        assert_eq!(count[2], 200_001);
        let broken = "INSERT INTO seen VALUES (1 / 0) RETURNING n, ''";
        assert_has(world.error("rows", stream(&[], broken, &[], 0)).await, "division by zero");

        // An error after many rows must not pass for the end.
        let late = "SELECT 1 / (90000 - n), repeat('x', 200) FROM generate_series(1, 100000) n";
        for inside in [&[][..], &[insert]] {
            assert_has(
                world.error("rows", stream(&[], late, inside, ROWS)).await,
                "division by zero",
            );
        }
    }
}
