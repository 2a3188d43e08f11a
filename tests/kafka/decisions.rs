//! An operator's decisions, through Kafka and through the socket of `run --local`.

use std::fs;

use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, CommitMode, Consumer},
    producer::{BaseRecord, Producer},
};
use serde_json::{Value, json};

use crate::{
    broker::{Broker, TIMEOUT},
    orders::{Orders, START},
    process::{Process, alerts, eventually},
};

const SECRET: &str = "partially_refunded";

fn lines(command: Process) -> Vec<Value> {
    command.exits(0).stdout().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn incident(event: &Value) -> &str {
    event["incident"].as_str().unwrap()
}

/// Each decision in the history topic, as its action and whether it was refused.
fn recorded(broker: &Broker) -> Vec<(String, bool)> {
    let outcomes = broker.history().into_iter().filter_map(|mut record| record.as_object_mut()?.remove("decision"));
    let describe = |outcome: Value| {
        (outcome["decision"]["action"]["type"].as_str().unwrap().to_owned(), !outcome["refusal"].is_null())
    };
    outcomes.map(describe).collect()
}

fn commit(broker: &Broker, group: &str, orders: &Orders, offset: impl Fn(i64) -> i64) {
    let consumer: BaseConsumer = broker.config().set("group.id", format!("{}{group}", broker.prefix)).create().unwrap();
    let mut offsets = TopicPartitionList::new();
    for (partition, end) in &orders.ends {
        offsets.add_partition_offset(&orders.topic, *partition, Offset::Offset(offset(*end))).unwrap();
    }
    consumer.commit(&offsets, CommitMode::Sync).unwrap();
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn what_is_accepted_or_purged_stays_so_and_the_trail_outlives_every_directory() {
    let broker = Broker::small();
    let mut orders = Orders::steady(&broker, "orders");
    let topic = orders.topic.clone();
    orders.change(|shop| shop.partial_refunds = 0.05, 6.0);
    let service = broker.run("--from beginning --data-dir cache").ready();
    broker.judged(&topic, &orders.ends);
    let open = lines(broker.admin("events --open -o json"));
    assert_eq!(alerts(&open), ["opened ticket value_added status"]);
    let id = incident(open.iter().find(|event| event["kind"] == "value_added").unwrap());

    commit(&broker, "warehouse", &orders, |end| end);
    commit(&broker, "laggard", &orders, |_| 1);
    let explained = broker.admin(&format!("explain {id}")).exits(0).stdout();
    assert!([SECRET, "warehouse", "kcat"].iter().all(|word| explained.contains(word)), "{explained}");
    assert!(!explained.contains("laggard"), "{explained}");
    Process::start(broker.folder.path(), "topics --data-dir cache").fails("only the cache", "use -b");
    assert_eq!(lines(broker.admin(&format!("accept {id} --reason planned -o json")))[0]["status"], "done");
    service.signal("TERM").exits(0);

    let trail = |flags: &str| lines(broker.admin(&format!("history {topic} order.referrer -o json {flags}")));
    let before = trail("");
    assert_eq!((before.len(), trail("--as-of 2026-03-04").len()), (1, 1));
    fs::remove_dir_all(broker.folder.path().join("cache")).unwrap();
    orders.send(6.0);
    orders.change(|shop| shop.quoted_prices = 0.04, 3.0);
    let service = broker.run("--data-dir cache").ready();
    broker.judged(&topic, &orders.ends);
    let story = [
        "opened ticket value_added status",
        "accepted ticket value_added status",
        "opened ticket type_changed price_cents",
    ];
    assert_eq!(alerts(&broker.events()), story);

    let shown = || {
        let commands = [
            "events".into(),
            format!("explain {id}"),
            format!("show {topic} status"),
            format!("baseline export {topic}"),
            format!("show {topic} status --as-of 2026-03-04"),
        ];
        commands.map(|command: String| broker.admin(&command)).map(|command| command.exits(0).stdout().contains(SECRET))
    };
    assert_eq!(shown(), [true; 5]);
    broker.admin(&format!("purge --topic {topic} --path status")).exits(0);
    assert_eq!(shown(), [false; 5]);
    orders.send(2.0);
    broker.judged(&topic, &orders.ends);
    service.signal("TERM").exits(0);
    assert_eq!(shown(), [false; 5]);

    let after = trail("");
    assert_eq!((after.len(), &after[0]["first_seen"]), (1, &before[0]["first_seen"]));
    assert_eq!(lines(broker.admin("drifted -o json"))[0]["column_name"], "price_cents");
    assert_eq!(recorded(&broker), [("accept".into(), false), ("purge".into(), false)]);
}

/// Sends windows of 100 small messages.
fn send(broker: &Broker, topics: &[String], windows: std::ops::Range<i64>, channel: impl Fn(i64) -> Option<Value>) {
    let producer = broker.producer(&[("queue.buffering.max.messages", "1000000")]);
    for topic in topics {
        for number in windows.start * 100..windows.end * 100 {
            let mut value = json!({"level": number % 7});
            channel(number).into_iter().for_each(|channel| value["channel"] = channel);
            let value = value.to_string();
            producer.send(BaseRecord::<(), str>::to(topic).payload(&value).timestamp(START + number * 3_000)).unwrap();
        }
    }
    producer.flush(TIMEOUT).unwrap();
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn forty_topics_are_accepted_at_once_while_no_replica_runs_and_a_second_change_alerts() {
    let broker = Broker::small();
    let topics = broker.topics((0..40).map(|number| format!("t{number:02}")));
    send(&broker, &topics, 0..25, |number| (number >= 2_200).then(|| "web".into()));
    broker.run("--from beginning -e").exits(0);
    assert_eq!(alerts(&broker.events()), ["opened ticket field_added channel"; 40]);

    broker.append(&format!("{}.commands", broker.prefix), [b"{\"accept\": \"everything\"}".to_vec()]);
    let accept = format!("accept --topic {}-* --kind field_added --wait 0 -o json", broker.prefix);
    let queued = lines(broker.admin(&accept));
    assert!(queued.len() == 40 && queued.iter().all(|report| report["status"] == "pending"), "{queued:#?}");
    let has_pending = || broker.admin("topics").exits(0).stdout().contains("pending");
    assert!(has_pending());

    // A decision also reaches a topic that is no longer watched, or nothing could close its incidents.
    let watching = format!("-e --exclude {}", topics[39]);
    broker.run(&watching).exits(0).logs("skipping offset 0");
    assert!(!has_pending());
    assert_eq!(alerts(&lines(broker.admin("events --open -o json"))), [""; 0]);
    send(&broker, &topics[..1], 25..50, |_| Some("web".into()));
    send(&broker, &topics[..1], 50..54, |_| Some(7.into()));
    assert!(!broker.run(&watching).exits(0).stderr().contains("skipping"));

    let mut expected = vec!["accepted ticket field_added channel"; 40];
    expected.push("opened ticket type_changed channel");
    assert_eq!(alerts(&broker.events())[40..], expected);
    let refusals: Vec<bool> = recorded(&broker).into_iter().map(|(_, is_refused)| is_refused).collect();
    assert_eq!((refusals.len(), refusals.iter().filter(|is_refused| **is_refused).count()), (40, 0));
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn a_local_service_keeps_a_decision_that_it_acknowledged_and_its_baseline_serves_elsewhere() {
    let broker = Broker::small();
    let mut orders = Orders::steady(&broker, "orders");
    let topic = orders.topic.clone();
    orders.change(|shop| shop.sends_fulfillment_channel = true, 4.0);
    let directory = "deep/".repeat(30);
    let local = |command: &str| Process::start(broker.folder.path(), &format!("{command} --data-dir {directory}"));
    let service = broker.run(&format!("--local --from beginning --data-dir {directory} -o json")).ready();
    local(&format!("gate {topic} --wait 2m")).exits(0);
    let follower = local("events --follow -o json");
    let open = lines(local("events --open --kind field_added -o json"));
    assert_eq!(lines(local(&format!("accept {} -o json", incident(&open[0]))))[0]["status"], "done");
    eventually("the follower", || follower.stdout().contains("\"accepted\"").then_some(()));
    drop(follower);
    service.signal("KILL").exits(None);

    let story = [
        "opened ticket field_added order.fulfillment_channel",
        "accepted ticket field_added order.fulfillment_channel",
    ];
    assert_eq!(alerts(&lines(local("events -o json"))), story);
    orders.send(4.0);
    let restarted = broker.run(&format!("--local -e --data-dir {directory} -o json")).exits(0);
    assert_eq!(alerts(&restarted.printed_events()), [""; 0]);

    // Imported before the first run that sees the topic, it alerts at once, and only on what comes after.
    broker.write("baseline.json", &local(&format!("baseline export {topic}")).exits(0).stdout());
    let other = broker.topic("other", 1);
    broker.command(&format!("run -e -t {other} --prefix {}", broker.prefix)).exits(0);
    broker.admin("baseline import baseline.json --wait 0").exits(0);
    broker.run("-e").exits(0).logs("resuming from its imported baseline");
    orders.change(|shop| shop.sends_referrer = false, 3.0);
    broker.run("-e").exits(0);
    assert_eq!(alerts(&broker.events()), ["opened ticket field_removed order.referrer"]);
}
