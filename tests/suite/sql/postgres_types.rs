//! Every type in PostgreSQL's own catalogue, at its extremes.

use super::{script, statement, world_at};
use crate::support::*;

/// For each type, some literals apart by ` ~ `.
const SAMPLES: &str = r#"
aclitem: postgres=r/postgres
bit: 1
bool: t ~ f
box: (1,2),(-3,4e300)
bpchar: a
bytea: \x ~ \x00ff5c22
char: a ~ \377
cid: 4294967295
cidr: 10.0.0.0/8 ~ ::/0
circle: <(1,2),3>
date: 4714-11-24 BC ~ 0001-12-31 BC ~ 0001-01-01 ~ 2000-02-29 ~ 10000-01-01 ~ 5874897-12-31 ~ infinity ~ -infinity
datemultirange: {} ~ {[2020-01-01,2021-01-01),[2022-01-01,)}
daterange: empty ~ [2020-01-01,infinity]
float4: 3.4028235e38 ~ 1e-45 ~ 0.1 ~ NaN ~ Infinity ~ -Infinity
float8: 1.7976931348623157e308 ~ 5e-324 ~ 0.30000000000000004 ~ NaN ~ -Infinity
inet: 192.0.2.1 ~ 2001:db8::1/64
int2: -32768 ~ 32767
int2vector: 1 2
int4: -2147483648 ~ 2147483647
int4multirange: {[1,3),[5,9)}
int4range: (,) ~ [1,2147483647)
int8: -9223372036854775808 ~ 9223372036854775807
int8multirange: {[1,3)}
int8range: [-9223372036854775808,0)
interval: 0 ~ -1 year +2 days -00:00:00.000001 ~ 178000000 years ~ 9223372036854775806 microseconds ~ -2147483647 days ~ infinity ~ -infinity
json: {"a":[1,"é\\"]} ~ 1.5 ~ true
jsonb: {"a":[1,null]} ~ 9223372036854775807
jsonpath: $.a[*] ? (@ > 1)
line: {1,2,3}
lseg: [(1,2),(3,4)]
macaddr: 08:00:2b:01:02:03
macaddr8: 08:00:2b:01:02:03:04:05
money: -92233720368547758.08 ~ 92233720368547758.07
name: a name
numeric: 1e1000 ~ -1e-1000 ~ 0.00 ~ NaN ~ Infinity
nummultirange: {[1.5,2.5]}
numrange: (1.5,)
oid: 4294967295
oidvector: 1 2
path: [(1,2),(3,4)]
pg_lsn: FFFFFFFF/FFFFFFFF
pg_snapshot: 10:20:10,14
point: (1.5,-2)
polygon: ((0,0),(1,1),(1,0))
refcursor: a
regclass: pg_class
regcollation: "C"
regconfig: english
regdictionary: simple
regnamespace: public
regoper: ||/
regoperator: +(integer,integer)
regproc: now
regprocedure: sum(integer)
regrole: postgres
regtype: integer
text: NULL ~ {"a\", b} ~ é😀
tid: (4294967295,65535)
time: 00:00 ~ 24:00:00 ~ 23:59:59.999999
timestamp: 4714-11-24 00:00:00 BC ~ 1999-12-31 23:59:59.999999 ~ 294276-12-31 23:59:59.999999 ~ infinity ~ -infinity
timestamptz: 4714-11-24 00:00:00+00 BC ~ 2030-01-31 09:00:00.5+05:30 ~ 294276-12-31 23:59:59.999999+00 ~ infinity
timetz: 00:00:00+15:59 ~ 24:00:00-15:59
tsmultirange: {[2020-01-01,2021-01-01)}
tsquery: a & !b
tsrange: [2020-01-01 10:00,)
tstzmultirange: {[2020-01-01,2021-01-01)}
tstzrange: [2020-01-01 10:00+02,)
tsvector: a:1 'b c':2A
txid_snapshot: 10:20:10,14
uuid: ffffffff-ffff-ffff-ffff-ffffffffffff
varbit: 0 ~ 101010101
varchar: a,b
xid: 4294967295
xid8: 18446744073709551615
xml: <a b="c">é</a>
mood: so so
pair: (1,"a ""b""")
recent: 2020-01-01 10:00+00
"#;

/// Those that no statement can give a value of.
const INTERNAL: &str = "gtsvector pg_brin_bloom_summary pg_brin_minmax_multi_summary pg_dependencies \
    pg_mcv_list pg_ndistinct pg_node_tree";

#[tokio::test(flavor = "multi_thread")]
async fn every_type_is_read_and_written_back_unchanged_alone_and_in_arrays() {
    let server = Server::new("postgres").await;
    server
        .sql(
            "CREATE TYPE mood AS ENUM ('so so'); CREATE TYPE pair AS (n int, s text); \
             CREATE DOMAIN recent AS timestamptz; \
             ALTER DATABASE postgres SET DateStyle = 'German'; \
             ALTER DATABASE postgres SET IntervalStyle = 'sql_standard'; \
             ALTER DATABASE postgres SET bytea_output = 'escape'; \
             ALTER DATABASE postgres SET TimeZone = '-05:30'",
        )
        .await;
    let samples: std::collections::BTreeMap<_, _> =
        SAMPLES.lines().filter_map(|line| line.split_once(": ")).collect();
    let catalogue = "SELECT typname FROM pg_type WHERE typname !~ '^_' AND (typnamespace = 'public'::regnamespace \
        OR typnamespace = 'pg_catalog'::regnamespace AND typtype IN ('b', 'r', 'm'))";
    let mut types = server.sql(catalogue).await;
    types.retain(|name| !INTERNAL.split_whitespace().any(|internal| internal == name));
    assert_eq!(types.len(), samples.len());

    let world = world_at(&server.url(), "").await;
    for name in types {
        for literal in samples[&*name].split(" ~ ") {
            let value = format!("$q${literal}$q$::\"{name}\"");
            let mut forms = vec![(value.clone(), "")];
            // A vector is itself a kind of array, and in JSON a nested list could be one value.
            if !name.ends_with("vector") || name == "tsvector" {
                forms.push((format!("ARRAY[{value}, NULL]"), "[]"));
                forms.extend(
                    (!name.starts_with("json"))
                        .then(|| (format!("ARRAY[[{value}, NULL], [NULL, {value}]]"), "[]")),
                );
            }
            for (form, brackets) in forms {
                let read = world.result("sql", script(&[&format!("SELECT {form} AS v")])).await[0]
                    ["v"]
                    .take();
                let compare = format!(
                    "SELECT $1::\"{name}\"{brackets}::text AS back, ({form})::text AS original"
                );
                let both = world.result("sql", statement(&compare, json!([read]))).await;
                assert_eq!(both[0]["back"], both[0]["original"], "{form} was read as {read}");
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn values_arrive_as_the_manual_says() {
    let server = Server::new("postgres").await;
    let world = world_at(&server.url(), "").await;
    for (sql, expected) in [
        ("'192.0.2.1'::inet", json!("192.0.2.1")),
        ("int4range(1, 5)", json!("[1,5)")),
        ("1.50::numeric", json!("1.50")),
        ("'{{1,2},{3,NULL}}'::int[]", json!([[1, 2], [3, null]])),
        ("'[0:1]={a,\"b c\"}'::text[]", json!(["a", "b c"])),
        ("'{}'::float8[]", json!([])),
        ("'2030-01-31 09:00+01'::timestamptz", json!("2030-01-31T08:00:00Z")),
        ("'0044-03-15 BC'::date", json!("-000043-03-15")),
        ("'12000-01-01'::date", json!("+012000-01-01")),
        ("'1 month 2 days 3.5 seconds'::interval", json!("P1M2DT3.500000S")),
        ("'\\x00ff'::bytea", json!([0, 255])),
        ("row(1, 'a b')", json!("(1,\"a b\")")),
    ] {
        assert_eq!(
            world.result("sql", script(&[&format!("SELECT {sql} AS v")])).await[0]["v"],
            expected
        );
    }
    let copy = world.error("sql", script(&["COPY (SELECT 1) TO STDOUT"])).await;
    assert_eq!(copy.kind, Kind::Permanent);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repeated_write_follows_its_column_through_every_change_of_type() {
    let server = Server::new("postgres").await;
    let world = world_at(&server.url(), "connections = 1").await;
    for (column, value, stored) in [
        ("text", json!("a"), "a"),
        ("bytea", json!("a"), r"\x61"),
        ("text", json!(r"a\b"), r"a\b"),
        ("bytea", json!(r"a\b"), r"\x615c62"),
        ("jsonb", json!([1, 2]), "[1, 2]"),
        ("integer[]", json!([1, 2]), "{1,2}"),
        ("text", json!("-000043-03-15"), "-000043-03-15"),
        ("date", json!("-000043-03-15"), "0044-03-15 BC"),
        ("numeric", json!(1.5), "1.5"),
    ] {
        server.sql(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (v {column})")).await;
        for _ in 0..2 {
            world.result("sql", statement("INSERT INTO t VALUES ($1)", json!([value]))).await;
        }
        assert_eq!(server.sql("SELECT v::text FROM t").await, [stored; 2], "{column}");
    }
    let too_few = world.error("sql", statement("INSERT INTO t VALUES ($1)", json!([]))).await;
    assert_has(too_few, "takes 1 parameters, and got 0");
}
