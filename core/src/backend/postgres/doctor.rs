//! Checks what a PostgreSQL server could lose, and what would slow it down.

use anyhow::Result;
use postgres_types::Type;

use super::connection::{Connection, Row};
use super::only;
use super::pool::Connector;
use super::schema::Schema;
use crate::backend::{Examination, Unfit};
use crate::time::{HOUR, MINUTE, Period};

pub(super) async fn examine(connector: &Connector) -> Result<Examination> {
    let mut exam = Examination::default();
    let mut session = connector.open().await?;
    let connection = &mut session.connection;

    exam.checked.push("the server".into());
    settings(&mut exam, connection).await?;
    snapshots(&mut exam, connection).await?;
    if session.is_pooled {
        let note =
            "A pooler stands before the server, so workers poll every 20 ms and do not LISTEN.";
        exam.notes.push(note.into());
    }

    let schema = &connector.schema;
    exam.checked.push(format!("schema {schema}"));
    match schema.check(connection).await {
        Ok(()) => rights(&mut exam, connection, schema).await?,
        Err(error) if error.is::<Unfit>() => exam.report_unfit(&error),
        Err(error) => return Err(error),
    }
    Ok(exam)
}

async fn settings(exam: &mut Examination, connection: &mut Connection) -> Result<()> {
    let names = ["fsync", "full_page_writes", "autovacuum", "synchronous_standby_names"];
    let sql = "SELECT array_agg(current_setting(name)) FROM unnest($1) AS name";
    let row = only(connection.call(sql, &[(&&names[..], Type::TEXT_ARRAY)]).await?)?;
    let values: Vec<&str> = row.get(0)?;
    let risks = [
        "a power cut can lose any job",
        "a power cut can damage the tables",
        "the tables grow without end",
    ];
    for ((name, value), risk) in names.iter().zip(&values).zip(risks) {
        exam.require(
            *value == "on",
            format!("`{name}` is off, so {risk}"),
            format!("set {name} = on"),
        );
    }
    let failover = match values.last() {
        Some(&"") => {
            "No replica is synchronous: a failover to one loses the commits that had not reached it."
        }
        _ => "A replica is synchronous: a failover to it loses no job.",
    };
    exam.notes.push(failover.into());
    Ok(())
}

/// A role sees only its own sessions' times, unless it has `pg_read_all_stats`.
async fn snapshots(exam: &mut Examination, connection: &mut Connection) -> Result<()> {
    let sql = "SELECT pid, date_part('epoch', now() - xact_start)::bigint FROM pg_stat_activity
        WHERE datname = current_database() AND backend_type = 'client backend'
            AND (backend_xmin IS NOT NULL OR backend_xid IS NOT NULL) AND xact_start IS NOT NULL
        ORDER BY xact_start LIMIT 1";
    let Some(oldest) = connection.call(sql, &[]).await?.pop() else { return Ok(()) };
    let (process, age) = (oldest.get::<i32>(0)?, seconds(&oldest, 1)?);
    exam.require(
        age.0 < HOUR,
        format!("process {process} has had a transaction open for {age}, and no space is freed until it ends"),
        "end it, and set idle_in_transaction_session_timeout",
    );
    Ok(())
}

async fn rights(
    exam: &mut Examination,
    connection: &mut Connection,
    schema: &Schema,
) -> Result<()> {
    let sql = format!(
        "SELECT (SELECT string_agg(DISTINCT relname, ', ')
                FROM pg_class, unnest('{{SELECT,INSERT,UPDATE,DELETE}}'::text[]) AS needed
                WHERE relnamespace = '{schema}'::regnamespace AND CASE
                    WHEN relname = 'releases' THEN NOT has_table_privilege(oid, 'SELECT')
                    WHEN relkind = 'r' THEN NOT has_table_privilege(oid, needed)
                    WHEN relkind = 'S' AND needed IN ('SELECT', 'UPDATE')
                        THEN NOT has_sequence_privilege(oid, needed) END),
            has_function_privilege('public', '{schema}.enqueue'::regproc::oid, 'EXECUTE')
                OR has_function_privilege('public', '{schema}.event'::regproc::oid, 'EXECUTE'),
            (SELECT string_agg(DISTINCT grantee::regrole::text, ', ')
                FROM pg_class, aclexplode(relacl)
                WHERE relnamespace = '{schema}'::regnamespace
                    AND privilege_type = 'TRIGGER' AND grantee NOT IN (0, relowner)),
            has_function_privilege('public', '{schema}.write_release'::regproc::oid, 'EXECUTE')"
    );
    let row = only(connection.call(&sql, &[]).await?)?;
    let lacking: Option<&str> = row.get(0)?;
    exam.require(
        lacking.is_none(),
        format!("this role lacks rights on {}", lacking.unwrap_or_default()),
        format!("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema}, and ALL ON ALL SEQUENCES, to it"),
    );
    exam.require(
        !row.get::<bool>(1)?,
        "every role that may use the schema may enqueue".into(),
        format!(
            "REVOKE ALL ON FUNCTION {schema}.enqueue, {schema}.event FROM PUBLIC, and grant them to your producers"
        ),
    );
    exam.require(
        !row.get::<bool>(3)?,
        "every role that may use the schema may write releases".into(),
        format!("REVOKE ALL ON FUNCTION {schema}.write_release FROM PUBLIC, and grant it to your deployers"),
    );
    if let Some(roles) = row.get::<Option<&str>>(2)? {
        exam.notes.push(format!(
            "A trigger could borrow a deployer's right to write releases: REVOKE TRIGGER ON ALL TABLES IN SCHEMA {schema} FROM {roles}."
        ));
    }
    if lacking.is_some() {
        return Ok(());
    }
    let sql = format!(
        "SELECT ({schema}.clock(NULL) - sent) / 1000 FROM {schema}.inbox ORDER BY id LIMIT 1"
    );
    if let Some(oldest) = connection.call(&sql, &[]).await?.pop() {
        let age = seconds(&oldest, 0)?;
        let problem = format!("a job that was enqueued {age} ago is still in the inbox");
        exam.require(age.0 < 10 * MINUTE, problem, "keep `jobwick work` running");
    }
    Ok(())
}

fn seconds(row: &Row, column: usize) -> Result<Period> {
    Ok(Period(std::time::Duration::from_secs(row.get::<i64>(column)?.max(0).unsigned_abs())))
}
