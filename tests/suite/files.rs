//! `send --from` reads files as people save them, or names the line and the cause.

use jobwick::input::{Dialect, Input};
use proptest::prelude::*;

use crate::support::*;

pub fn read(name: &str, content: impl AsRef<[u8]>) -> Result<Vec<Value>, String> {
    read_with("", name, content)
}

/// `flags` are as on the command line.
pub fn read_with(flags: &str, name: &str, content: impl AsRef<[u8]>) -> Result<Vec<Value>, String> {
    #[derive(clap::Parser)]
    struct Flags {
        from: std::path::PathBuf,
        #[command(flatten)]
        dialect: Dialect,
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    let words = ["send", path.to_str().unwrap()].into_iter().chain(flags.split_whitespace());
    let Flags { from, dialect } = clap::Parser::parse_from(words);
    let rows = || {
        let (rows, _) = Input::open(&from, dialect)?.rows()?;
        rows.map(|row| Ok(serde_json::from_str(row?.payload.get())?)).collect::<anyhow::Result<_>>()
    };
    rows()
        .map_err(|error| format!("{error:#}").replace(&format!("{}/", folder.path().display()), ""))
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn every_usual_spelling_of_a_table_gives_the_same_rows() {
    let clean = "id,url,note\n007,https://a.test/x/y?a=1&b=2,\"one, \"\"two\"\"\nthree\"\n8,https://a.test/é,\n";
    let with =
        |separator: &str| clean.replace(',', separator).replace(&format!("one{separator}"), "one,");
    let expected = vec![
        json!({ "id": "007", "url": "https://a.test/x/y?a=1&b=2", "note": "one, \"two\"\nthree" }),
        json!({ "id": "8", "url": "https://a.test/é", "note": "" }),
    ];
    for text in [
        clean.into(),
        with(";"),
        with("\t"),
        with("|"),
        format!("\u{feff}{clean}"),
        clean.replace("\n0", "\r\n0").replace("\n8", "\r\n8"),
        clean.trim_end().into(),
        format!("\n,,\n{}\n,,\n \n", clean.replace("\n8", "\n\n8")),
        format!("Redirects\n\n{clean}"),
        format!("Redirects;;\nMarch;;\n;;\n{}", with(";")),
        format!("sep=;\n{}", with(";")),
        format!("sep=~\r\n{}", with("~")),
        format!("\u{feff}\"sep=,\"\n{clean}"),
        format!("sep=,\nRedirects\n{clean}"),
        clean.replace("id,url,note", " id , url,note ,,"),
        clean.replace("id,url,note", "id, url, note").replace(",http", ", http"),
    ] {
        assert_eq!(read("a.csv", &text), Ok(expected.clone()), "{text:?}");
    }
    assert_eq!(read("a.txt", utf16(&with("\t"))), Ok(expected));
    assert_eq!(
        read("a.csv", "URL\nhttps://a.test/a b\n\"https://a.test/c,d\"\n"),
        Ok(vec![json!({ "URL": "https://a.test/a b" }), json!({ "URL": "https://a.test/c,d" })])
    );
    for lines in [b"\xef\xbb\xbf{\"a\":1}\r\n\r\n [2] ".to_vec(), utf16("{\"a\":1}\n[2]\n")] {
        assert_eq!(read("a.jsonl", lines), Ok(vec![json!({ "a": 1 }), json!([2])]));
    }
}

#[test]
fn a_file_that_is_ambiguous_or_broken_names_the_line_and_the_cause() {
    let files: [(&str, &[u8]); 15] = [
        ("short.csv", b"a,b,c\n1,2,3\r\n\r\n4,5\n6,7,8\n"),
        ("long.csv", b"a,b\n1,\"x\ny\"\n3,4,5\n6,7\n"),
        ("open-quote.csv", b"a,b\n1,2\n3,\"x\n5,6\n"),
        ("stray-quotes.csv", b"a,b\n1,\"x\n2,3\n4,\"y\n5,6\n"),
        ("twins.csv", b"id,ID\n1,2\n"),
        ("unnamed.csv", b"a,,c\n1,,3\n4,5,6\n"),
        ("indexed.csv", b",email\n0,a@a.test\n1,b@a.test\n2,c@a.test\n"),
        ("headless.csv", b"1,https://a.test\n2,https://b.test\n"),
        ("joined.csv", b"a,b\n1,2\na,b\n3,4\n"),
        ("one-column.csv", b"url\n/a\n/b,c\n/d\n"),
        ("legacy.csv", b"a,b\n1,2\n3,caf\xe9\n"),
        ("book.xlsx", b"PK\x03\x04"),
        ("array.json", b"[{\"a\":1},\n{\"a\":}]"),
        ("pretty.jsonl", b"{\"a\":1}\n{\n\"a\":2}\n"),
        ("endless.jsonl", &vec![b'['; 70_000_000]),
    ];
    insta::assert_snapshot!(
        files.map(|(name, content)| read(name, content).unwrap_err()).join("\n")
    );
}

#[test]
fn a_first_row_that_may_be_data_is_never_taken_for_the_header() {
    for (text, columns) in [
        ("3968,/ebooks/\n3969,/blog/\n", "a,b"),
        ("ann@example.com,Ann\nbob@example.com,Bob\n", "a,b"),
        ("Ann;2024-01-31\nBob;2024-02-01\n", "a,b"),
        ("1,5;2,5\n3,5;4,5\n", "a,b"),
        ("Ann,Berlin\nBob,Paris\n", "a,b"),
        ("SKU-001\tactive\nSKU-002\tactive\n", "a,b"),
        ("Ann, +49 30 1234\nBob, +33 1 2345\n", "a,b"),
        ("Alice,NULL\nBob,bob@example.com\n", "a,b"),
        ("pricing,plans\nblog/post-0,news/post-0\n", "a,b"),
        ("localhost\nshop.example.com\n", "a"),
        ("alice\nbob\n", "a"),
        ("/about\n/pricing\n", "a"),
        ("9b2f6c1e-1111-4222-8333-444455556666\n0a2f6c1e-1111-4222-8333-444455556666\n", "a"),
    ] {
        let refusal = read("a.csv", text).unwrap_err();
        assert_has(&refusal, "line 1");
        assert_has(&refusal, "--columns");
        let rows = read_with(&format!("--columns {columns}"), "a.csv", text).unwrap();
        assert!(rows.len() == 2 && text.starts_with(rows[0]["a"].as_str().unwrap()), "{text:?}");
    }
}

#[test]
fn a_header_that_stands_apart_from_its_rows_needs_no_flag() {
    for text in [
        "Name,City\nAnn,Berlin\nBob,Paris\n",
        "username\nalice\nbob\n",
        "Farbe;Preis\nRot;1,50\nBlau;2,00\n",
        "hue,shape\nRed,Round\nBlue,Flat\n",
        "product,2023,2024\nTea,5,7\nJam,1,2\n",
        "Gast,2024-01,2024-02\nTea,5,7\nJam,1,2\n",
        "company,staff\nTotal,100\nShell,90\n",
        "Redirects\n\npath\n/a\n/b\n",
    ] {
        assert_eq!(read("a.csv", text).map(|rows| rows.len()), Ok(2), "{text:?}");
    }
}

#[test]
fn flags_settle_what_is_ambiguous() {
    let paths = "path\n/about\n/map/48.1,11.5\n/map/52.5,13.4\n/map/50.9,6.9\n";
    let tags = "name\nAnn\nLee, Bob\nRay, Cy\nOz, Di\n";
    let headed = "ID,Old URL\n1,/a\n2,/b\n";
    let titled = "Exported,2024-01-31\nid,url\n1,/a\n";
    for (text, without, flags, last) in [
        (paths, "", "--delimiter none", json!({ "path": "/map/50.9,6.9" })),
        (tags, "", "--delimiter none", json!({ "name": "Oz, Di" })),
        (headed, "--columns id,url", "--header-line 1", json!({ "id": "2", "url": "/b" })),
        (headed, "--columns ,url", "--header-line 0", json!({ "url": "/b" })),
        (
            "Report,Redirects\nOwner,Ann\n\nid,url\n1,/a\n",
            "",
            "--header-line 4",
            json!({ "id": "1", "url": "/a" }),
        ),
        (titled, "", "--header-line 2", json!({ "id": "1", "url": "/a" })),
        ("Redirects\npath\n/a\n", "", "--header-line 2", json!({ "path": "/a" })),
    ] {
        assert_has(
            read_with(without, "a.csv", text).unwrap_err(),
            flags.split(' ').next().unwrap(),
        );
        assert_eq!(
            read_with(&format!("{without} {flags}"), "a.csv", text).unwrap().pop(),
            Some(last)
        );
    }
}

#[test]
fn what_a_report_adds_to_its_rows_is_refused_by_line() {
    let rows = "item,weight,price\nTea,1,2.50\nJam,2,3\nOil,4,1\n";
    for (text, line) in [
        (format!("{rows}Total,7,6.50\n"), 5),
        (format!("{rows}Grand total:,,\"1,006.50\"\n"), 5),
        (format!("{rows}Subtotal,7,6.50\nEgg,1,1\n"), 5),
        (format!("{rows},7,6.5\n"), 5),
        (format!("{rows}Oil Total,4,1\nEgg,1,1\n"), 5),
        (format!("{rows}Egg,1,1\nRye,1,1\nYhteensä,9,8.5\n"), 7),
        (format!("{rows}Exported on 2024-03-01 by admin,,\n"), 5),
        (rows.replacen('\n', "\n,kg,EUR\n", 1), 2),
        (rows.replacen('\n', "\n----,------,-----\n", 1), 2),
    ] {
        let refusal = read("a.csv", &text).unwrap_err();
        assert_has(&refusal, &format!("line {line}: "));
        assert_has(&refusal, "--all-rows");
        assert_eq!(
            read_with("--all-rows", "a.csv", &text).unwrap().len(),
            text.lines().count() - 1
        );
    }
    for (psql, line) in [
        (" id | url\n----+-----\n  1 | /a\n", 2),
        ("id|url\n1|/a\n2|/b\n(2 rows)\n", 4),
        ("id\n1\n(1 row)\n", 3),
    ] {
        assert_has(read("a.txt", psql).unwrap_err(), &format!("line {line}: "));
    }
}

#[test]
fn bars_lose_their_padding_and_a_second_header_is_no_row() {
    assert_eq!(
        read("a.txt", " id | url\n  1 | /a  \n"),
        Ok(vec![json!({ "id": "1", "url": "/a" })])
    );
    assert_has(
        read("a.csv", "id,url\n1,/a\n\u{feff}ID,URL\n2,/b\n").unwrap_err(),
        "line 3: the header is repeated",
    );
    let two_tables = format!("id,url\n{}\nname,city\nAnn,Berlin\n", "1,/a\n".repeat(20));
    assert_has(read("a.csv", two_tables).unwrap_err(), "line 23");
}

#[test]
fn a_json_array_gives_a_payload_for_each_item() {
    let items = vec![json!({ "a": [1, "é\n"] }), json!(2), json!([3])];
    let (compact, pretty) = (json!(items).to_string(), format!("{:#}\r\n", json!(items)));
    for (name, content) in [
        ("a.json", compact.into()),
        ("a.txt", format!("\u{feff}{pretty}").into()),
        ("a.json", utf16(&pretty)),
    ] {
        assert_eq!(read(name, content), Ok(items.clone()));
    }
    assert_eq!(read("a.json", "[]"), Ok(Vec::new()));
    assert_has(read("a.json", "[1]\n[2]\n").unwrap_err(), "--format jsonl");
    assert_has(read("a.json", "[1, 2").unwrap_err(), "item 3");
}

#[tokio::test]
async fn a_json_array_is_read_in_little_memory() {
    let folder = Folder::embedded("[jobs.a]\nplugin = 'absent.wasm'").await;
    folder.write("a.json", format!("[{}0]", format!("\"{}\",", "x".repeat(100_000)).repeat(1200)));
    let ran = folder.run_under("prlimit --data=100000000", "send a --from a.json --dry-run").await;
    assert_has(ran.err, "would send 1201 jobs");
}

#[tokio::test]
async fn cells_are_read_by_the_rules_that_every_sdk_shares_and_checked_by_the_same() {
    let world = World::embedded("[jobs.cells]\nplugin = \"@probe\"").await;
    let cases: serde_json::Map<String, Value> =
        serde_json::from_str(include_str!("../cells.json")).unwrap();
    for (field, cases) in cases {
        // An empty cell is `None` in an optional field.
        for case in cases.as_array().unwrap().iter().filter(|case| case[0] != "") {
            let payload = json!({ &field: case[0] });
            let checked = world.engine.producer.check(world.job("cells", payload.clone())).await;
            if let Some(refusal) = case[1].as_str() {
                let error = world.error("cells", payload).await.message;
                assert_eq!(
                    error.contains("is ambiguous"),
                    refusal == "ambiguous",
                    "{field} {case}: {error}"
                );
                let refused = checked.expect_err(&format!("{field} {case}")).to_string();
                assert!(refusal != "ambiguous" || refused.contains("is ambiguous"), "{refused}");
            } else {
                let read = world.result("cells", payload).await[&field].take();
                assert!(
                    read == case[1] || read.as_f64().is_some() && read.as_f64() == case[1].as_f64(),
                    "{field} {case}: {read}"
                );
                assert!(checked.is_ok(), "{field} {case}");
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_table_is_read_as_it_was_written_or_refused(
        rows in prop::collection::vec(prop::array::uniform3("[a-c0-9é ,;\t\"\n/|]{0,6}"), 1..8),
        delimiter in prop::sample::select(&b",;\t"[..]),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        writer.write_record(["id", "name", "note"]).unwrap();
        rows.iter().for_each(|row| writer.write_record(row).unwrap());
        let filled = rows.iter().filter(|row| !row.concat().trim().is_empty());
        let expected: Vec<_> = filled.map(|[id, name, note]| json!({ "id": id, "name": name, "note": note })).collect();
        match read("a.csv", writer.into_inner().unwrap()) {
            Ok(found) => prop_assert_eq!(found, expected),
            Err(why) => prop_assert!(why.contains("line "), "{why}"),
        }
    }
}

#[tokio::test]
async fn rows_are_checked_against_the_handlers_schema_as_the_sdk_will_read_them() {
    let folder = Folder::embedded("[jobs.typed]\nplugin = \"@probe\"").await;
    folder.write("a.csv", "Order ID;PAID\n007;TRUE\nseven;\n9;maybe\n");
    let refusal = folder.fails(1, "send typed --from a.csv").await;
    ["line 3: field `order_id`", "line 4: field `paid`", "Nothing was sent"]
        .iter()
        .for_each(|part| assert_has(&refusal, part));

    folder.write("a.csv", b"Order ID;PAID;note\n007;TRUE;caf\xe9\n8;;\n");
    assert_eq!(
        folder.json("send typed --from a.csv --encoding windows-1252 --dry-run").await[1],
        json!({ "Order ID": "8", "PAID": "", "note": "" })
    );
    folder.ok("send typed --from a.csv --encoding windows-1252 --batch b").await;
    folder.ok("work --until-empty").await;
    let results: Vec<_> = folder
        .json("batch results b")
        .await
        .into_iter()
        .map(|member| member["result"].clone())
        .collect();
    assert_eq!(
        results,
        [
            json!({ "order_id": 7, "note": "café", "paid": true }),
            json!({ "order_id": 8, "note": "", "paid": null })
        ]
    );
}

#[tokio::test]
async fn chunks_count_their_rows_and_a_batchs_name_is_not_reused() {
    let folder = Folder::embedded("[jobs.drill]\nplugin = \"@drill\"\n[jobs.post]\nplugin = \"@probe\"\nhttp = ['@site']\nvars = { sink = '@site/then' }").await;
    folder.write("a.jsonl", (0..250).map(|n| format!("{n}\n")).collect::<String>());
    assert_eq!(
        folder.ok("send drill --from a.jsonl --chunk 100 --batch b --then post").await,
        "sent 3 jobs from 250 rows as the batch b"
    );
    assert_has(folder.fails(1, "send drill --from a.jsonl --batch b").await, "choose another name");
    folder.ok("work --until-empty").await;
    let shown = &folder.json("batch show b").await[0];
    assert_eq!(
        (&shown["succeeded"], &shown["rows"]["succeeded"], folder.site.hits("/then")),
        (&json!(3), &json!(250), 1)
    );
    assert_eq!(
        folder.json("batch results b").await[2]["result"],
        json!((200..250).collect::<Vec<_>>())
    );
}

#[tokio::test]
async fn a_send_that_is_killed_resumes_and_counts_each_row_once() {
    let folder = Folder::embedded("[jobs.a]\nplugin = 'absent.wasm'").await;
    folder.write("a.jsonl", "{}\n".repeat(60_000));
    let mut send = folder.start("send a --from a.jsonl --batch b");
    eventually("some are sent", async || {
        folder.run("batch list --json").await.out.contains("filling")
            && folder.json("batch show b").await[0]["total"] != 0
    })
    .await;
    send.signal("KILL");
    assert_eq!(send.ended().await, None);

    assert_has(folder.run("send a --from a.jsonl --batch b").await.err, "resuming");
    assert_eq!(folder.json("batch show b").await[0]["total"], 60_000);
    let database = rusqlite::Connection::open(folder.path(".jobwick/jobwick.db")).unwrap();
    let ids: i64 = database
        .query_row("SELECT count(DISTINCT body ->> 'id') FROM messages", [], |row| row.get(0))
        .unwrap();
    assert_eq!(ids, 60_000);
}
