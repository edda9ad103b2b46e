//! One conformance suite for the queue and the store, on every backend.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jobwick::backend::{
    Commit, Condition, Delivery, Key, Op, Outgoing, Parts, Queue, Range, Store, Write,
};

use crate::support::*;

on_every_backend!(
    a_message_is_hidden_until_it_is_deleted_or_comes_back,
    a_delayed_message_is_counted_and_not_delivered,
    the_queue_redrives_after_its_limit,
    a_fifo_group_keeps_its_order_and_drops_repeats,
    a_commit_applies_all_of_its_writes_or_none,
    the_largest_commit_is_atomic_and_a_larger_one_is_refused,
    reads_that_come_together_each_see_the_commit_before_them,
    an_expired_record_is_absent_in_reads_and_conditions,
    a_scan_is_ordered_and_bounded,
    large_values_come_back_whole,
    one_of_many_racing_writers_wins_and_every_add_counts,
);

const CONFIG: &str = "[queues.ordered]\nfifo = true\n[jobs.a]\nplugin = \"@drill\"\nattempts = 1";

/// The adapters themselves, with no spy between.
async fn open(backend: Backend) -> (World, Arc<dyn Queue>, Arc<dyn Store>) {
    let world = World::new(backend, CONFIG).await;
    let Parts { queue, store, .. } =
        world.project.backend(Some(world.clock.clone())).await.unwrap();
    (world, queue, store)
}

fn message(body: &str) -> Outgoing {
    Outgoing::new(body)
}

fn all_ok(results: Vec<anyhow::Result<()>>) {
    results.into_iter().for_each(Result::unwrap);
}

async fn take(queue: &dyn Queue, name: &str, most: usize) -> Vec<Delivery> {
    queue.receive(name, most, Duration::ZERO, HOUR).await.unwrap()
}

fn put(sort: &str, value: impl Into<Vec<u8>>) -> Write {
    Write {
        key: Key::new("p", sort),
        op: Op::Put { value: value.into(), expires: None },
        condition: Condition::Any,
    }
}

async fn a_message_is_hidden_until_it_is_deleted_or_comes_back(backend: Backend) {
    let (_world, queue, _) = open(backend).await;
    let bodies: Vec<_> = (0..25)
        .map(|n| format!("é {n:02} {}", "x".repeat(if n < 3 { 600_000 } else { 0 })))
        .collect();
    all_ok(queue.send("default", bodies.iter().map(|body| message(body)).collect()).await);
    let mut taken = Vec::new();
    while let some @ [_, ..] = &take(&*queue, "default", 10).await[..] {
        taken.extend_from_slice(some);
    }
    taken.sort_by(|a, b| a.body.cmp(&b.body));
    assert!(taken.iter().map(|delivery| &delivery.body).eq(&bodies));
    assert_eq!(queue.state("default").await.unwrap().hidden, 25);

    let back = taken.pop().unwrap();
    all_ok(
        queue.delete("default", taken.into_iter().map(|delivery| delivery.receipt).collect()).await,
    );
    all_ok(queue.hide("default", vec![(back.receipt, Duration::ZERO)]).await);
    let again = take(&*queue, "default", 10).await;
    assert_eq!((again.len(), again[0].receives, &again[0].message_id), (1, 2, &back.message_id));
    assert_eq!(queue.state("default").await.unwrap().total(), 1);
    assert!(queue.hide("default", vec![("no such receipt".into(), SECOND)]).await[0].is_err());
}

async fn a_delayed_message_is_counted_and_not_delivered(backend: Backend) {
    let (_world, queue, _) = open(backend).await;
    let delayed = |body, delay| Outgoing { delay, ..message(body) };
    all_ok(
        queue.send("default", vec![delayed("later", 15 * MINUTE), delayed("soon", SECOND)]).await,
    );
    let soon = queue.receive("default", 10, 20 * SECOND, HOUR).await.unwrap();
    assert_eq!((soon.len(), &*soon[0].body), (1, "soon"));
    assert!(soon[0].received - soon[0].sent >= SECOND - SECOND / 100);
    assert_eq!(queue.state("default").await.unwrap().delayed, 1);
}

async fn the_queue_redrives_after_its_limit(backend: Backend) {
    let (_world, queue, _) = open(backend).await;
    assert_eq!(queue.state("default").await.unwrap().max_receives, Some(21));
    all_ok(queue.send("default", vec![message("poison")]).await);
    let mut receives = 0;
    while let Some(delivery) = take(&*queue, "default", 1).await.pop() {
        receives = delivery.receives;
        all_ok(queue.hide("default", vec![(delivery.receipt, Duration::ZERO)]).await);
    }
    assert_eq!(receives, 21);
    assert_eq!(take(&*queue, "dlq", 10).await[0].body, "poison");
}

async fn a_fifo_group_keeps_its_order_and_drops_repeats(backend: Backend) {
    let (_world, queue, _) = open(backend).await;
    let grouped = |body: &str| Outgoing {
        group: Some(body[..1].into()),
        dedup: Some(body.into()),
        ..message(body)
    };
    all_ok(queue.send("ordered", ["a1", "a2", "b1", "a1"].map(grouped).into()).await);
    let mut heads = [take(&*queue, "ordered", 1).await, take(&*queue, "ordered", 1).await].concat();
    heads.sort_by(|a, b| a.body.cmp(&b.body));
    assert!(heads.iter().map(|head| &head.body).eq(["a1", "b1"]));
    assert!(take(&*queue, "ordered", 1).await.is_empty());
    all_ok(queue.delete("ordered", vec![heads.remove(0).receipt]).await);
    assert_eq!(take(&*queue, "ordered", 1).await[0].body, "a2");
    assert_eq!(queue.state("ordered").await.unwrap().total(), 2);
}

async fn a_commit_applies_all_of_its_writes_or_none(backend: Backend) {
    let (_world, _, store) = open(backend).await;
    let get = async |sort| store.get(&Key::new("p", sort)).await.unwrap();
    assert_eq!(
        store.commit(vec![put("a", "1").when(Condition::Absent)]).await.unwrap(),
        Commit::Done
    );
    let first = Condition::Is(get("a").await.unwrap().version);
    assert_eq!(
        store.commit(vec![put("b", "2"), put("a", "2").when(Condition::Absent)]).await.unwrap(),
        Commit::Refused(vec![1])
    );
    assert_eq!(get("b").await, None);
    assert_eq!(
        store.commit(vec![put("b", "3"), put("a", "3").when(first)]).await.unwrap(),
        Commit::Done
    );
    assert_eq!(
        store.commit(vec![Write::delete(Key::new("p", "a")).when(first)]).await.unwrap(),
        Commit::Refused(vec![0])
    );
    assert_eq!(get("a").await.unwrap().value, b"3");
    assert!(store.commit(vec![put("a", "4"), put("a", "5")]).await.is_err());
}

async fn the_largest_commit_is_atomic_and_a_larger_one_is_refused(backend: Backend) {
    let (_world, _, store) = open(backend).await;
    let most = store.most_writes();
    let new = |n: usize| put(&format!("{n:04}"), "1").when(Condition::Absent);
    let count = async || store.scan("p", &Range::default(), 2 * most).await.unwrap().len();
    assert!(store.commit((0..=most).map(new).collect()).await.is_err());
    assert_eq!(store.commit(vec![new(most - 1)]).await.unwrap(), Commit::Done);
    let refused = store.commit((0..most).map(new).collect()).await.unwrap();
    assert_eq!((refused, count().await), (Commit::Refused(vec![most - 1]), 1));
    let done = store.commit((most..2 * most).map(new).collect()).await.unwrap();
    assert_eq!((done, count().await), (Commit::Done, most + 1));
}

async fn reads_that_come_together_each_see_the_commit_before_them(backend: Backend) {
    let (_world, _, store) = open(backend).await;
    let write_and_read = async |sort: String| {
        for value in ["1", "2", "3", "4"] {
            assert_eq!(store.commit(vec![put(&sort, value)]).await.unwrap(), Commit::Done);
            let found = store.get(&Key::new("p", &sort)).await.unwrap();
            assert_eq!(found.unwrap().value, value.as_bytes());
        }
    };
    join_all((0..20).map(|n| write_and_read(n.to_string()))).await;
}

#[tokio::test]
async fn a_damaged_counter_fails_its_own_commit_and_none_beside_it() {
    let (_world, _, store) = open(Backend::Embedded).await;
    assert_eq!(store.commit(vec![put("counter", "no JSON")]).await.unwrap(), Commit::Done);
    let commit = |n: usize| {
        let mut writes = vec![put(&n.to_string(), "1")];
        let add = Write::add(Key::new("p", "counter"), [("a".into(), 1)].into());
        writes.extend((n % 2 == 1).then_some(add));
        store.commit(writes)
    };
    for (n, result) in join_all((0..20).map(commit)).await.into_iter().enumerate() {
        let found = store.get(&Key::new("p", n.to_string())).await.unwrap();
        assert_eq!((result.is_ok(), found.is_some()), (n % 2 == 0, n % 2 == 0));
    }
}

async fn an_expired_record_is_absent_in_reads_and_conditions(backend: Backend) {
    let (world, _, store) = open(backend).await;
    let (key, all) = (Key::new("p", "a"), Range::default());
    assert_eq!(
        store.commit(vec![put("a", "1").until(world.now() + HOUR)]).await.unwrap(),
        Commit::Done
    );
    let version = store.get(&key).await.unwrap().unwrap().version;
    world.clock.advance(HOUR);
    assert_eq!(
        (store.get(&key).await.unwrap(), store.scan("p", &all, 9).await.unwrap()),
        (None, vec![])
    );
    assert_eq!(
        store.commit(vec![put("a", "2").when(Condition::Is(version))]).await.unwrap(),
        Commit::Refused(vec![0])
    );
    assert_eq!(
        store.commit(vec![put("a", "3").when(Condition::Absent)]).await.unwrap(),
        Commit::Done
    );
    world.clock.advance(100 * DAY);
    assert_eq!(store.get(&key).await.unwrap().unwrap().value, b"3");
}

async fn a_scan_is_ordered_and_bounded(backend: Backend) {
    let (_world, _, store) = open(backend).await;
    assert_eq!(
        store
            .commit(["b é", "a", "b 1", "b ", "c", "B"].map(|sort| put(sort, "x")).into())
            .await
            .unwrap(),
        Commit::Done
    );
    let scan = async |range, most| {
        store
            .scan("p", &range, most)
            .await
            .unwrap()
            .into_iter()
            .map(|record| record.sort)
            .collect::<Vec<_>>()
    };
    assert_eq!(scan(Range::default(), 3).await, ["B", "a", "b "]);
    assert_eq!(
        scan(Range { after: Some("B".into()), before: Some("b é".into()), backwards: true }, 2)
            .await,
        ["b 1", "b "]
    );
    assert_eq!(scan(Range::prefix("b "), 9).await, ["b 1", "b é"]);
    assert_eq!(
        scan(Range { after: Some("a".into()), before: Some("b 1".into()), backwards: false }, 9)
            .await,
        ["b "]
    );
    assert!(
        scan(Range { after: Some("c".into()), before: None, backwards: false }, 9).await.is_empty()
    );
}

async fn large_values_come_back_whole(backend: Backend) {
    let (_world, _, store) = open(backend).await;
    for size in [2_500_000, 500_000, 10, 1_000_000] {
        let value: Vec<u8> = (0..size).map(|n: u32| (n % 251) as u8).collect();
        assert_eq!(store.commit(vec![put("a", value.clone())]).await.unwrap(), Commit::Done);
        assert!(store.get(&Key::new("p", "a")).await.unwrap().unwrap().value == value);
        assert!(
            store
                .scan("p", &Range::default(), 9)
                .await
                .unwrap()
                .iter()
                .map(|record| &record.value)
                .eq([&value])
        );
    }
    assert_eq!(store.commit(vec![Write::delete(Key::new("p", "a"))]).await.unwrap(), Commit::Done);
    assert_eq!(store.get(&Key::new("p", "a")).await.unwrap(), None);
}

async fn one_of_many_racing_writers_wins_and_every_add_counts(backend: Backend) {
    let (_world, _, store) = open(backend).await;
    let count = |name: &str| Write::add(Key::new("p", "count"), [(name.to_owned(), 1)].into());
    let races = (0..20).flat_map(|_| {
        [
            store.commit(vec![put("a", "x").when(Condition::Absent), count("won")]),
            store.commit(vec![count("ran")]),
        ]
    });
    assert!(join_all(races).await.iter().all(Result::is_ok));
    let counts = store.get(&Key::new("p", "count")).await.unwrap().unwrap().value;
    assert_eq!(serde_json::from_slice::<Value>(&counts).unwrap(), json!({ "ran": 20, "won": 1 }));
}
