use std::sync::Mutex;

use futures::FutureExt;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::backlog::Backlog;
use super::changes::Tables;
use super::contract::Verdict;
use super::document::{Job, Order, Press};
use super::function::Function;
use super::line::Line;
use super::memo::Memo;
use super::*;
use crate::change::{BatchBuilder, Column, Declared, Kind, Lane, Message, Op, Outgoing, Place, Position, Version};

const UNCHANGED: &str = "?";

fn press() -> Press {
    Press { pipeline: "p".to_owned(), parameters: None }
}

fn outgoing(id: usize, key: &str, value: &[u8]) -> Outgoing {
    let lane = Lane { topic: "jobs".to_owned(), name: "jobs".to_owned(), unit: "line" }.into();
    let message = Message { key: Some(key.into()), value: Some(value.into()), ..Message::default() };
    Outgoing { topic: None, message, id: Some(id.to_string()), origin: Place { lane, position: Position::default() } }
}

/// Each letter is a message's key, and `!` is a barrier.
fn jobs(keys: &str) -> Vec<Job> {
    let job = |(id, key): (usize, char)| {
        let mut job = press().message(outgoing(id, &key.to_string(), b"0")).unwrap();
        job.order = if key == '!' { Order::Barrier } else { job.order };
        job
    };
    keys.chars().enumerate().map(job).collect()
}

fn table() -> TableName {
    TableName::new("s", "t")
}

/// Of a table with the text columns `k` and `v`.
fn rows(key: &[usize], rows: &[(Op, [Option<&str>; 2])]) -> Event {
    let columns = ["k", "v"].map(|name| Column { name: name.to_owned(), kind: Kind::Text, declared: Declared::text() });
    let schema = TableSchema { name: table(), columns: columns.into(), key: key.into(), lineage: Default::default() };
    let mut batch = BatchBuilder::new(schema.into());
    for (op, cells) in rows {
        for (column, cell) in cells.iter().enumerate() {
            match cell {
                None => batch.column(column).push_null(),
                Some(UNCHANGED) => batch.push_unchanged(column),
                Some(text) => drop(batch.column(column).push_bytes(text.as_bytes())),
            }
        }
        batch.end_row(*op, Version::default());
    }
    Event::Rows(batch.finish().unwrap())
}

fn rendered(events: Vec<Event>) -> Vec<Job> {
    let (mut backlog, mut jobs) = (Backlog::new(press(), Tables::default()), Vec::new());
    backlog.extend(events);
    while !backlog.is_empty() {
        jobs.extend(backlog.take().unwrap());
    }
    jobs
}

fn gist(job: &Job) -> Value {
    let mut document: Value = serde_json::from_str(&job.document).unwrap();
    document.as_object_mut().unwrap().retain(|name, _| !["id", "table", "topic", "version"].contains(&name.as_str()));
    document
}

#[test]
fn any_value_is_one_line_of_json() {
    let document = |value: &[u8]| press().message(outgoing(0, "k", value)).unwrap().document;
    assert!(document(b"{\"n\":\r\n1.10e400}\n").contains(r#""value":{"n":  1.10e400},"encoding":"json""#));
    assert!(document(b"1,\"op\":\n2").contains(r#""value":"1,\"op\":\n2","encoding":"text""#));
    assert!(document(b"\xff").contains(r#""value":"/w==","encoding":"base64""#));

    let mut odd = outgoing(0, "", b"");
    (odd.message.key, odd.message.value) = (Some(vec![255]), None);
    [("a", &b"1"[..]), ("b", b"\xff"), ("a", b"2")]
        .iter()
        .for_each(|(name, value)| odd.message.headers.push(name, value));
    assert_eq!(
        gist(&press().message(odd).unwrap()),
        json!({"key": {"base64": "/w=="}, "value": null, "encoding": null, "headers": {"a": ["1", "2"], "b": {"base64": "/w=="}}})
    );
}

#[test]
fn an_id_is_the_same_only_for_a_repeat() {
    let id = |outgoing| press().message(outgoing).unwrap().id;
    let mut repeat = outgoing(0, "k", b"1");
    repeat.message.headers.push("x-delivery-count", b"2");
    assert_eq!(id(outgoing(0, "k", b"1")), id(repeat));
    let unnamed = || Outgoing { id: None, ..outgoing(0, "k", b"1") };
    let others = [outgoing(0, "k", b"1"), outgoing(1, "k", b"1"), outgoing(0, "k", b"2"), unnamed(), unnamed()];
    assert_eq!(std::collections::BTreeSet::from(others.map(id)).len(), 5);
}

#[test]
fn unchanged_cells_and_changes_of_key_are_said() {
    let (a, b, gone) = (Some("a"), Some("b"), Some(UNCHANGED));
    let jobs = rendered(vec![rows(
        &[0],
        &[
            (Op::Update, [a, gone]),
            (Op::Before, [a, Some("big")]),
            (Op::Update, [a, gone]),
            (Op::Before, [a, None]),
            (Op::Update, [b, gone]),
        ],
    )]);
    assert_eq!(
        Value::from_iter(jobs.iter().map(gist)),
        json!([
            {"op": "u", "key": {"k": "a"}, "value": {"k": "a"}, "unchanged": ["v"]},
            {"op": "u", "key": {"k": "a"}, "value": {"k": "a", "v": "big"}, "old": {"k": "a", "v": "big"}},
            {"op": "d", "key": {"k": "a"}, "value": null, "old": {"k": "a"}, "new_key": {"k": "b"}},
            {"op": "c", "key": {"k": "b"}, "value": {"k": "b"}, "old_key": {"k": "a"}, "unchanged": ["v"]},
        ])
    );
    assert_eq!(Vec::from_iter(jobs.iter().map(|job| job.order == Order::Barrier)), [false, false, true, true]);
}

#[test]
fn a_keyless_row_and_a_new_copy_have_ids_of_their_own() {
    let row = [Some("a"), None];
    let copy = || rows(&[], &[(Op::Read, row), (Op::Read, row)]);
    let update = rows(&[], &[(Op::Before, row), (Op::Update, [Some(UNCHANGED), Some("x")])]);
    let jobs = rendered(vec![Event::BeginReplace(table(), 1), copy(), Event::BeginReplace(table(), 2), copy(), update]);
    let read = json!({"op": "r", "key": null, "value": {"k": "a", "v": null}});
    assert_eq!(
        Value::from_iter(jobs.iter().map(gist)),
        json!([
            read, read, {"op": "t", "copy": true, "key": null, "value": null}, read, read,
            {"op": "d", "key": null, "value": null, "old": {"k": "a", "v": null}},
            {"op": "c", "key": null, "value": {"k": "a", "v": "x"}},
        ])
    );
    assert_eq!(std::collections::BTreeSet::from_iter(jobs.iter().map(|job| job.id)).len(), 7);
    assert!(jobs[4].order == jobs[5].order);
}

#[test]
fn a_key_is_with_one_call_at_a_time_and_nothing_passes_a_barrier() {
    let mut line = Line::new(None);
    jobs("abacb!d").into_iter().for_each(|job| line.push(job));
    let take = |line: &mut Line| {
        let (calls, claim) = line.take(|_| 10)?;
        let keys = calls.iter().flat_map(|call| &call.jobs).flat_map(|job| job.key().unwrap());
        Some((String::from_utf8(keys.collect()).unwrap(), claim))
    };
    let (first, second) = (take(&mut line).unwrap(), take(&mut line).unwrap());
    assert_eq!([&first.0, &second.0], ["ab", "c"]);
    assert!(take(&mut line).is_none());
    line.release(first.1);
    line.release(second.1);
    for keys in ["ab", "!", "d"] {
        let (taken, claim) = take(&mut line).unwrap();
        assert!(taken == keys && take(&mut line).is_none());
        line.release(claim);
    }
}

#[test]
fn a_message_is_skipped_only_while_its_key_repeats_what_was_done() {
    let (done, mut memo) = (jobs("aabbcc"), Memo::default());
    done.iter().for_each(|job| _ = memo.add(job));
    let mut memo = Memo::read(&memo.write()).unwrap();
    assert!(memo.skips(&done[0]));
    memo.commit();
    assert!(!memo.skips(&jobs("b")[0]));
    let mut memo = Memo::read(&memo.write()).unwrap();
    assert_eq!([1, 2, 3, 4].map(|index| memo.skips(&done[index])), [true, false, false, true]);
    assert!(!memo.skips(&jobs("!")[0]) && !memo.skips(&done[5]));

    let (done, mut memo) = (jobs("a!"), Memo::default());
    done.iter().for_each(|job| _ = memo.add(job));
    let mut memo = Memo::read(&memo.write()).unwrap();
    assert!(!memo.skips(&jobs("ba")[1]) && !memo.skips(&done[1]));
}

/// Sessions are stopped, and calls fail at random. Each message must arrive once, and in its key's order.
#[tokio::test]
async fn failures_and_restarts_lose_nothing_and_keep_each_keys_order() {
    const COUNT: usize = 300;
    for batch in [None, Some(7)] {
        let arrived = Arc::new(Mutex::new(Vec::new()));
        let (log, random) = (arrived.clone(), Mutex::new(StdRng::seed_from_u64(1)));
        let body: function::Body = Arc::new(move |documents: Vec<String>| {
            let (log, roll) = (log.clone(), random.lock().unwrap().random_range(0..40));
            let call = async move {
                tokio::time::sleep(Duration::from_millis(roll / 10)).await;
                let numbers = documents.iter().map(|document| field::find(document, "value").unwrap().parse::<usize>());
                match roll % 10 {
                    0 => return Verdict::Failed(String::new()),
                    1 => return Verdict::Down(String::new(), None),
                    2 if documents.len() > 1 => return Verdict::Refused(String::new()),
                    _ => log.lock().unwrap().extend(numbers.map(Result::unwrap)),
                }
                Verdict::Done(Vec::new())
            };
            call.boxed()
        });
        let options = Arc::new(HandlerOptions {
            handler: Arc::new(Function { name: String::new(), body: Some(body) }),
            routes: None,
            workers: 4,
            batch,
            retries: 100,
            backoff: Duration::from_micros(10),
            timeout: Duration::from_secs(60),
            pace: Pace::new(Duration::ZERO),
            parameters: None,
            dead_letters: None,
            output: None,
            has_own_key: false,
        });
        let (pipeline, mut note) = (PipelineId("p".to_owned()), None);
        'sessions: loop {
            let (mut shift, _) =
                Shift::begin(options.clone(), None, &pipeline, note.as_deref(), &Arc::default()).await.unwrap();
            let message = |number: usize| outgoing(number, &(number % 9).to_string(), number.to_string().as_bytes());
            shift.stage(vec![Event::Messages((0..COUNT).map(message).collect())]);
            let stop = CancellationToken::new();
            let timer = tokio::time::sleep(Duration::from_millis(15)).map({
                let stop = stop.clone();
                move |()| stop.cancel()
            });
            tokio::spawn(timer);
            loop {
                match shift.work(&stop).await.unwrap() {
                    Work::Done => break 'sessions,
                    Work::Going(newer) => note = newer.or(note),
                    Work::Stopped => break,
                }
            }
            assert!(shift.commit().await.is_err());
        }
        let mut arrived = arrived.lock().unwrap().clone();
        arrived.sort_by_key(|number| number % 9);
        let mut wanted = Vec::from_iter(0..COUNT);
        wanted.sort_by_key(|number| number % 9);
        assert_eq!(arrived, wanted);
    }
}
