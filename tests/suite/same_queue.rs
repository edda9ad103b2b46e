//! Under any run of calls, PostgreSQL and Redis answer as the embedded backend does.

use std::collections::BTreeMap;
use std::time::Duration;

use jobwick::backend::{
    Commit, Condition, Delivery, FairGroup, Key, Outgoing, Parts, Range, Version, Write,
};
use jobwick::job::Sieve;
use rand::prelude::*;

use crate::support::*;

on_servers!(
    a_repeat_of_a_call_that_has_dedup_ids_is_dropped,
    messages_move_as_on_the_embedded_queue,
    records_change_as_in_the_embedded_store
);

const CONFIG: &str = "[queues.ordered]\nfifo = true";
const QUEUES: [&str; 2] = ["default", "ordered"];

/// The backend and the embedded one, on one clock that only the test moves.
async fn pair(backend: Backend) -> ([World; 2], [Parts; 2]) {
    let worlds = [World::new(backend, CONFIG).await, World::embedded(CONFIG).await];
    worlds[0].clock.stop();
    let open =
        async |world: &World| world.project.backend(Some(worlds[0].clock.clone())).await.unwrap();
    let parts = [open(&worlds[0]).await, open(&worlds[1]).await];
    (worlds, parts)
}

fn new_message(random: &mut StdRng, queue: &str, number: usize) -> Outgoing {
    let padding = "é".repeat(*[0, 0, 0, 9000].choose(random).unwrap());
    let mut message = Outgoing::new(format!(r#"{{"v":1,"id":"{number}","payload":"{padding}"}}"#));
    let tenant = random.random_bool(0.2).then(|| random.random_range(0..3));
    message.fair =
        Some(FairGroup { job_type: random.random_range(1..3), tenant, has_waited: false });
    if queue == "ordered" {
        message.group = Some(random.random_range(0..3).to_string());
        message.dedup = Some(number.to_string());
    } else if random.random_bool(0.3) {
        message.delay = SECOND * random.random_range(1..60);
    }
    message
}

fn number_of(delivery: &Delivery) -> usize {
    delivery.body.split('"').nth(5).unwrap().parse().unwrap()
}

async fn messages_move_as_on_the_embedded_queue(backend: Backend) {
    let (worlds, both) = pair(backend).await;
    let random = &mut StdRng::seed_from_u64(17);
    // For each backend: the queue and the receipt, by the message's number and its receives.
    let mut receipts = [BTreeMap::new(), BTreeMap::new()];
    let mut sent = 0;
    for step in 0..300 {
        let queue = *QUEUES.choose(random).unwrap();
        let wait = SECOND * random.random_range(0..40);
        let count = *[1, 3, 30].choose(random).unwrap();
        let messages: Vec<_> =
            (sent..sent + count).map(|number| new_message(random, queue, number)).collect();
        // Some of these are stale.
        let of_queue =
            receipts[0].iter().filter(|(_, (of, _))| *of == queue).map(|(which, _)| *which);
        let chosen: Vec<(usize, u32)> =
            of_queue.rev().take(80).filter(|_| random.random_bool(0.5)).collect();
        let wanted = random.random_range(0..=sent).to_string();
        let action = random.random_range(0..8);

        let mut answers = Vec::new();
        for (parts, receipts) in both.iter().zip(&mut receipts) {
            let (target, browser) = (&parts.queue, parts.queue.browser().unwrap());
            let chosen: Vec<String> =
                chosen.iter().map(|which| String::clone(&receipts[which].1)).collect();
            let results = match action {
                0 => target.send(queue, messages.clone()).await,
                1..=2 => {
                    // Each backend may take them in an order of its own.
                    while let some @ [_, ..] =
                        &target.receive(queue, 7, Duration::ZERO, wait + SECOND).await.unwrap()[..]
                    {
                        assert!(some.len() <= 7);
                        for delivery in some {
                            receipts.insert(
                                (number_of(delivery), delivery.receives),
                                (queue, delivery.receipt.clone()),
                            );
                        }
                    }
                    Vec::new()
                }
                3..=4 => target.delete(queue, chosen).await,
                5 => {
                    target
                        .hide(queue, chosen.into_iter().map(|receipt| (receipt, wait)).collect())
                        .await
                }
                6 => {
                    for found in browser.find(std::slice::from_ref(&wanted)).await.unwrap() {
                        let stale = found.delivery.receipt.clone();
                        let taken = browser.take(vec![stale.clone(), stale], MINUTE).await.unwrap();
                        assert_eq!(taken[1], None);
                        target
                            .delete(&found.queue, vec![taken[0].clone().unwrap()])
                            .await
                            .remove(0)
                            .unwrap();
                    }
                    Vec::new()
                }
                _ => Vec::new(),
            };
            let mut state = target.state(queue).await.unwrap();
            let has_oldest = state.oldest.take().is_some();
            let browsed = browser.browse(None, &Sieve::default(), None).await.unwrap();
            let all = browsed.messages.iter().map(|message| {
                (
                    number_of(&message.delivery),
                    (message.delivery.receives, message.visible, message.is_behind),
                )
            });
            let succeeded: Vec<_> = results.iter().map(Result::is_ok).collect();
            let received: Vec<_> = receipts.keys().copied().collect();
            let mut in_use = target.in_use().await.unwrap();
            in_use.sort();
            answers.push((
                state,
                has_oldest,
                succeeded,
                in_use,
                all.collect::<BTreeMap<_, _>>(),
                received,
            ));
        }
        assert_eq!(answers[0], answers[1], "step {step}, action {action}");
        sent += if action == 0 { count } else { 0 };
        worlds[0].clock.advance(if action == 7 { wait } else { Duration::ZERO });
    }
    assert!(receipts[0].keys().any(|(_, receives)| *receives > 2));
}

async fn records_change_as_in_the_embedded_store(backend: Backend) {
    let (worlds, both) = pair(backend).await;
    let random = &mut StdRng::seed_from_u64(17);
    let sorts = ["a", "B", "a\0b", "a b", "é", "{x}", "(", "+", "-", "\u{10ffff}"];
    let mut refusals = 0;
    for step in 0..300 {
        let partition = *["p", "p:q", "counts é\0"].choose(random).unwrap();
        let expires =
            random.random_bool(0.3).then(|| worlds[0].now() + SECOND * random.random_range(0..9));
        let count = random.random_range(0..4);
        let plans: Vec<_> =
            sorts.sample(random, count).map(|sort| (*sort, random.random_range(0..12))).collect();
        let bound = |random: &mut StdRng| {
            random.random_bool(0.5).then(|| sorts.choose(random).unwrap().to_string())
        };
        let range =
            Range { after: bound(random), before: bound(random), backwards: random.random() };
        let most = random.random_range(1..9);

        let mut answers = Vec::new();
        for Parts { store, .. } in &both {
            let mut writes = Vec::new();
            for (sort, plan) in &plans {
                let key = Key::new(partition, *sort);
                let current =
                    store.get(&key).await.unwrap().map_or(Version(0), |found| found.version);
                let conditions = [
                    Condition::Any,
                    Condition::Absent,
                    Condition::Is(current),
                    Condition::Is(Version(1)),
                ];
                writes.push(match plan / 4 {
                    _ if partition.starts_with("counts") => Write::add(
                        key,
                        [(format!("\"é/{}", plan % 2), (*plan as i64 - 5) << 45)].into(),
                    ),
                    0 => Write::delete(key).when(conditions[plan % 4]),
                    _ => Write::put(key, vec![step as u8; *plan - 4])
                        .until(expires)
                        .when(conditions[plan % 4]),
                });
            }
            let outcome = store.commit(writes).await.unwrap();
            let read = |record: jobwick::backend::Record| match partition.starts_with("counts") {
                true => (record.sort, serde_json::from_slice(&record.value).unwrap()),
                false => (record.sort, json!(record.value)),
            };
            let page: Vec<(_, Value)> =
                store.scan(partition, &range, most).await.unwrap().into_iter().map(read).collect();
            answers.push((outcome, page));
        }
        assert_eq!(answers[0], answers[1], "step {step}");
        refusals += usize::from(answers[0].0 != Commit::Done);
        worlds[0].clock.advance(SECOND / 2);
    }
    assert!(refusals > 20);
}

/// A move from the embedded backend relies on this.
async fn a_repeat_of_a_call_that_has_dedup_ids_is_dropped(backend: Backend) {
    let (_worlds, [Parts { queue, .. }, _]) = pair(backend).await;
    let message = |n: usize| Outgoing { dedup: Some(n.to_string()), ..Outgoing::new("{}") };
    let send = || queue.send("default", (0..250).map(message).collect());
    tokio::join!(send(), send());
    assert_eq!(queue.state("default").await.unwrap().total(), 250);
}
