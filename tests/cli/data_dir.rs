//! `replay --data-dir` goes on from what earlier replays learned.

use serde_json::Value;

use crate::support::{Scratch, drifting_orders, dumped, lines};

const TYPE_CHANGED: [&str; 1] = ["ticket type_changed price_cents"];

fn replay(file: &str) -> String {
    format!("replay {file} -t orders --data-dir state -o json")
}

#[test]
fn files_of_one_window_each_add_up_to_a_baseline() {
    let scratch = Scratch::new();
    let orders = drifting_orders(2_600, 2_540);
    for (index, window) in orders[..2_500].chunks(100).enumerate() {
        let run = scratch.write("part.jsonl", lines(window)).run(&replay("part.jsonl")).exits(0);
        assert!(index > 0 || run.stderr.contains("not enough data yet"), "{run:?}");
    }
    let run = scratch.write("part.jsonl", lines(&orders[2_500..])).run(&replay("part.jsonl")).exits(1);
    assert_eq!(run.alerts(), TYPE_CHANGED);
    assert_eq!(run.events()[0]["first_seen"]["offset"], 40, "it counts within the file that was given");
}

#[test]
fn input_that_has_grown_is_read_from_where_it_ended() {
    let orders = drifting_orders(3_000, 2_600);
    let dump: Vec<Value> =
        orders.iter().enumerate().map(|(index, order)| dumped(order, index % 2, index / 2)).collect();
    for messages in [orders, dump] {
        let scratch = Scratch::new();
        scratch.write("all.jsonl", lines(&messages[..2_500])).run(&replay("all.jsonl")).exits(0);
        let grown = scratch.write("all.jsonl", lines(&messages)).run(&replay("all.jsonl"));
        assert_eq!(grown.exits(1).remarks("skipped 2,500 messages").alerts(), TYPE_CHANGED);
        assert_eq!(scratch.run(&replay("all.jsonl")).exits(0).remarks("Nothing new").stdout, "");
    }
}

#[test]
fn it_needs_times_and_a_folder() {
    let scratch = Scratch::new();
    scratch
        .write("untimed.jsonl", "{\"a\": 1}\n")
        .run(&replay("untimed.jsonl"))
        .fails("each message's time", "--time-field");
    scratch.run("replay untimed.jsonl --data-dir untimed.jsonl").fails("cannot use the data directory", "a folder");
}
