//! `replay`: events, times, dumps and what it says at the end.

use serde_json::{Value, json};

use crate::support::*;

fn with_orders(orders: &[Value]) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("orders.jsonl", lines(orders)).write("strict.yaml", STRICT);
    scratch
}

#[test]
fn steady_orders_are_no_drift() {
    let scratch = with_orders(&orders(3000, 1));
    let run = scratch.run("replay orders.jsonl --config strict.yaml").exits(0);
    run.prints("Replayed 3,000 messages in windows of 5m: no drift.").remarks("taking times from the field at");
}

#[test]
fn a_quoted_price_pages_its_owner_from_the_window_that_is_still_open() {
    let scratch = with_orders(&drifting_orders(3000, 2920));
    let run = scratch.run("replay orders.jsonl --config strict.yaml -o json --time-field at --window 5m").exits(1);
    assert_eq!(run.alerts(), ["page type_changed price_cents"]);
    let event = run.events().into_iter().find(|event| event["severity"] == "page").unwrap();
    assert_eq!(json!([event["topic"], event["cluster"], event["owners"]]), json!(["orders", null, ["checkout"]]));
    assert_eq!(event["first_seen"], json!({"partition": 0, "offset": 2920, "timestamp": "2026-03-04T12:26:00Z"}));

    let text = scratch.run("replay orders.jsonl --config strict.yaml").exits(1);
    text.prints("PAGE     type_changed in orders (incident ")
        .prints("window   2026-03-04 12:25:00 to 12:30:00 UTC")
        .prints("first    message 2,921, at 2026-03-04 12:26:00")
        .prints(": 1 page");
}

#[test]
fn a_replay_that_is_still_learning_never_says_no_drift() {
    let scratch = with_orders(&orders(350, 1));
    let text = scratch.run("replay orders.jsonl").exits(0).prints("not enough data yet").prints("got to 3 windows");
    assert!(!text.stdout.contains("no drift"));
    assert_eq!(scratch.run("replay orders.jsonl -o json").remarks("not enough data yet").stdout, "");
}

#[test]
fn a_message_without_its_time_takes_a_neighbours() {
    let mut orders = orders(350, 1);
    orders[0]["at"] = Value::Null;
    orders[0]["order"] = json!({});
    orders[200].as_object_mut().unwrap().remove("at");
    orders[201]["at"] = "03/04/2026".into();
    let run = with_orders(&orders).run("replay orders.jsonl --time-field at --config strict.yaml -o json").exits(1);
    assert_eq!(run.events()[0]["window"]["start"], "2026-03-04T10:00:00Z");
    run.remarks("3 of 350 messages had no readable at").remarks("line 202").remarks("Replayed 350 messages");
}

#[test]
fn epoch_times_in_any_unit_cut_the_same_windows() {
    let spellings: [fn(i64) -> Value; 4] =
        [|s| s.into(), |s| (s * 1000).to_string().into(), |s| (s * 1_000_000).into(), |s| (s * 1_000_000_000).into()];
    for spell in spellings {
        let message = |minute: i64| json!({"meta": {"sent": spell(START + 60 * minute)}, "order": {"id": (minute < 9).then_some(1)}});
        let scratch = with_orders(&(0..10).map(message).collect::<Vec<_>>());
        let run = scratch.run("replay orders.jsonl --time-field meta.sent --window 1m --config strict.yaml -o json");
        assert_eq!(run.events()[0]["window"], json!({"start": "2026-03-04T10:09:00Z", "end": "2026-03-04T10:10:00Z"}));
    }
}

#[test]
fn a_time_field_that_gives_no_time_is_an_error() {
    let scratch = with_orders(&[json!({"at": "2026-03-04T10:00:00Z", "day": "03/04/2026", "status": "paid"})]);
    let cases = [
        ("day", "orders.jsonl line 1: day is \"03/04/2026\", which is ambiguous", "RFC 3339"),
        ("status", "which is not a time", "RFC 3339"),
        ("created", "created is in none of the 1 messages", "try --time-field at"),
        ("items[].at", "several values", "outside arrays"),
        ("a..b", "is not a path", "--help"),
    ];
    for (field, cause, remedy) in cases {
        scratch.run(&format!("replay orders.jsonl --time-field {field}")).fails(cause, remedy);
    }
}

#[test]
fn messages_out_of_order_give_one_warning() {
    let mut orders = orders(500, 1);
    for index in [250, 350, 450] {
        orders[index]["at"] = rfc3339(START).into();
    }
    let run = with_orders(&orders).run("replay orders.jsonl").remarks("3 messages came out of time order");
    assert_eq!(run.stderr.matches("warning").count(), 1);
}

#[test]
fn without_times_a_window_is_500_messages() {
    let message =
        |index: usize| if index < 10_700 { json!({"n": index % 7}) } else { json!({"n": (index % 7).to_string()}) };
    let run = with_orders(&(0..11_500).map(message).collect::<Vec<_>>()).run("replay orders.jsonl").exits(1);
    run.remarks("a window is 500 messages").prints("after message 10,500, up to 11,000").prints("message 10,701\n");
}

/// The orders dealt over three partitions, each listed whole before the next.
fn partitions(orders: &[Value]) -> [Vec<Value>; 3] {
    [0, 1, 2].map(|partition| {
        let own = orders.iter().skip(partition).step_by(3).enumerate();
        own.map(|(index, order)| dumped(order, partition, 500 + index)).collect()
    })
}

#[test]
fn a_dump_replays_in_time_order_whatever_the_order_of_its_partitions() {
    let partitions = partitions(&drifting_orders(3000, 2701));
    let scratch = Scratch::new();
    scratch.write("orders.json", lines(&partitions.concat()));
    for (index, partition) in partitions.iter().enumerate() {
        scratch.write(&format!("split/{}.json", 2 - index), lines(partition));
    }
    let run = scratch.run("replay orders.json -o json").exits(1).remarks("Replayed 3,000 messages");
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
    assert_eq!(run.alerts(), ["ticket type_changed price_cents"]);
    let event = run.events().into_iter().find(|event| event["kind"] == "type_changed").unwrap();
    assert_eq!(event["first_seen"], json!({"partition": 1, "offset": 1400, "timestamp": "2026-03-04T12:15:03Z"}));
    assert_eq!(scratch.run("replay split -t orders -o json"), run);
}

#[test]
fn overlapping_dumps_lose_nothing_and_mixed_ones_are_refused() {
    let [mut records, ..] = partitions(&orders(30, 1));
    let scratch = with_orders(&orders(30, 1));
    scratch.write("a.json", lines(&records)).write("b.json", lines(&records[6..]));
    scratch.run("replay a.json b.json").prints("Replayed 14 messages").remarks("4 records repeat or precede");
    for files in ["a.json orders.jsonl", "orders.jsonl a.json"] {
        scratch.run(&format!("replay {files}")).fails("mixes a kcat dump with plain messages", "separately");
    }
    records[5]["topic"] = "payments".into();
    scratch.write("a.json", lines(&records)).run("replay a.json").fails("line 6 is from the topic \"payments\"", "jq");
}

#[test]
fn the_topic_is_the_flag_or_the_stem_and_a_config_must_match_it() {
    let scratch = with_orders(&[]);
    scratch.write("export.v2.jsonl.gz", lines(&orders(5, 1)));
    for command in ["replay", "profile", "diff export.v2.jsonl.gz"] {
        let command = format!("{command} export.v2.jsonl.gz --config strict.yaml");
        scratch.run(&command).fails("no entry in strict.yaml matches the topic \"export.v2\"", "-t");
        scratch.run(&format!("{command} -t orders")).exits(0);
    }
}
