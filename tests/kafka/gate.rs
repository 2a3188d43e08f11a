//! `gate` on every kind of load that it must not pass, and the example consumer.

use std::{sync::mpsc, thread};

use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, CommitMode, Consumer},
};
use serde_json::{Value, json};

use crate::{
    broker::{Broker, TIMEOUT},
    consumer,
    orders::{Orders, PER_WINDOW, START},
    process::{alerts, eventually},
};

const RULES: &str =
    "topics: [{match: '*', fields: {order.referrer: {required: true}, price_cents: {arithmetic: true}}}]";

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn a_page_holds_a_load_until_its_records_are_accepted() {
    let broker = Broker::small();
    let mut orders = Orders::steady(&broker, "orders");
    let gate = |flags: &str| broker.admin(&format!("gate {}-orders {flags}", broker.prefix));
    let incident = |verdict: String| {
        serde_json::from_str::<Value>(&verdict).unwrap()["pages"][0]["incident"].as_str().unwrap().to_owned()
    };
    gate("").fails("there is no topic", "`topicdrift run` creates it");
    broker.write("rules.yaml", RULES);
    let service = broker.run("--from beginning --config rules.yaml").ready();
    orders.send(0.3);
    gate("--wait 2m").exits(0);
    broker.admin("gate unknown").fails("there is no topic", "check the name");

    // Twenty bad records, in a window that stays open.
    orders.change(|shop| shop.sends_referrer = false, 0.1);
    let removal = incident(gate("--wait 2m -o json").exits(1).stdout());
    broker.admin(&format!("mute {removal} --for 7d")).exits(0);
    assert!(gate("").exits(1).stdout().contains("Hold the load"));

    let (lines, printed) = mpsc::channel();
    let (address, prefix) = (broker.address.clone(), broker.prefix.clone());
    let mut left = 4;
    thread::spawn(move || {
        consumer::follow(&address, &prefix, |line| {
            left -= 1;
            lines.send(line).is_ok() && left > 0
        })
        .unwrap();
    });
    let next_line = || printed.recv_timeout(TIMEOUT).unwrap().split(':').next().unwrap().to_owned();
    let topic = orders.topic.clone();
    assert_eq!(next_line(), format!("hold {topic} ({removal} muted)"));

    orders.change(|shop| shop.sends_referrer = true, 12.0);
    orders.change(|shop| shop.quoted_prices = 0.04, 2.0);
    broker.judged(&topic, &orders.ends);
    let quoting = incident(gate("--wait 2m -o json").exits(1).stdout());
    assert_eq!(next_line(), format!("release {topic} ({removal} resolved)"));
    assert_eq!(next_line(), format!("hold {topic} ({quoting} opened)"));
    broker.admin(&format!("accept {quoting}")).exits(0);
    assert_eq!(next_line(), format!("release {topic} ({quoting} accepted)"));
    assert!(gate("").exits(1).stdout().contains(&removal), "the page that resolved still holds it");
    broker.admin(&format!("accept {}", &removal[..5])).exits(0);
    gate("").exits(0);

    service.signal("TERM").exits(0);
    orders.send(0.1);
    gate("--wait 2s").fails("was judged within 2s", "check that the service is up");
    gate("--wait 0s").fails("no longer watched", "check that the service is up");
    gate("--wait 0s --max-age 1s").fails("is stale", "--max-age");
}

const ID_RULE: &str = "topics: [{match: '*', fields: {id: {required: true}}}]";

fn sound(count: usize) -> impl Iterator<Item = Vec<u8>> {
    (0..count).map(|id| json!({"id": id}).to_string().into_bytes())
}

fn bad(count: usize) -> impl Iterator<Item = Vec<u8>> {
    std::iter::repeat_n(br#"{"other":1}"#.to_vec(), count)
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn a_range_is_held_only_by_the_records_in_it() {
    let broker = Broker::small();
    broker.write("rules.yaml", RULES);
    let mut orders = Orders::new(&broker, "orders");
    orders.send(2.0);
    let before = orders.ends.clone();
    orders.change(|shop| shop.sends_referrer = false, 1.0);
    let (after, mended_at) = (orders.ends.clone(), START + orders.sent / PER_WINDOW * 300_000);
    orders.change(|shop| shop.sends_referrer = true, 8.0);
    broker.run("--from beginning --config rules.yaml -e").exits(0);
    assert_eq!(alerts(&broker.events()).last().unwrap(), "resolved page field_removed order.referrer");

    let gate = |flags: &str| broker.admin(&format!("gate {} {flags}", orders.topic));
    for (name, starts, time, code) in [("early", &before, mended_at - 60_000, 1), ("late", &after, mended_at, 0)] {
        let offsets = Vec::from_iter(starts.iter().map(|(partition, offset)| format!("{partition}:{offset}")));
        gate(&format!("--offsets {}", offsets.join(","))).exits(code);
        gate(&format!("--since {}", jiff::Timestamp::from_millisecond(time).unwrap())).exits(code);
        let (group, mut list) = (format!("{}-{name}", broker.prefix), TopicPartitionList::new());
        starts.iter().for_each(|(id, at)| list.add_partition_offset(&orders.topic, *id, Offset::Offset(*at)).unwrap());
        let consumer: BaseConsumer = broker.config().set("group.id", &group).create().unwrap();
        eventually("a commit", || consumer.commit(&list, CommitMode::Sync).ok());
        gate(&format!("--group {group}")).exits(code);
    }
    gate("--group nobody").exits(1);
    gate("--offsets 9:0").fails("has no partition 9", "check the range");
    gate("").exits(1);
    broker.expire(&orders.topic, &after);
    gate("").exits(0);
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn bad_records_hold_a_load_whenever_they_came() {
    let broker = Broker::small();
    broker.write("rules.yaml", ID_RULE);
    let [clean, mended, broken] =
        broker.topics(["clean", "mended", "broken"].map(String::from).into_iter()).try_into().unwrap();
    broker.append(&clean, sound(300));
    broker.append(&mended, sound(100).chain(bad(20)).chain(sound(300)));
    broker.append(&broken, sound(300).chain(bad(20)));
    let _service = broker.run("--config rules.yaml").ready();
    let new = broker.topic("new", 1);
    broker.append(&new, sound(100).chain(bad(1)).chain(sound(300)));

    let gate = |topics: &str| broker.admin(&format!("gate {topics} -o json"));
    gate(&clean).exits(0);
    gate(&broken).exits(1);
    gate(&new).exits(1);
    let unwatched = format!("{}.unwatched", broker.prefix);
    broker.create(&unwatched, 1, "delete");
    assert!(gate(&format!("{unwatched} {new}")).exits(1).stderr().contains("was not waited for"));
    let verdicts = gate(&format!("{clean} {mended}")).exits(1).stdout();
    let verdicts: Vec<Value> = verdicts.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!([&verdicts[0]["passed"], &verdicts[1]["passed"]], [true, false]);
    let mut paged = Vec::from_iter(broker.events().iter().map(|event| event["topic"].as_str().unwrap().to_owned()));
    paged.sort();
    assert_eq!(paged, [broken, new], "a rule that had mended notifies nobody");

    broker.admin(&format!("accept {}", verdicts[1]["holds"][0]["incident"].as_str().unwrap())).exits(0);
    gate(&mended).exits(0);
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn the_status_of_a_topic_that_was_recreated_with_as_many_records_vouches_for_nothing() {
    let broker = Broker::small();
    broker.write("rules.yaml", ID_RULE);
    let topic = broker.topic("orders", 1);
    broker.append(&topic, sound(50));
    broker.run("--config rules.yaml -e").exits(0);
    let gate = |flags: &str| broker.admin(&format!("gate {topic} {flags}"));
    gate("").exits(0);
    broker.delete(&topic);
    broker.append(&broker.topic("orders", 1), bad(50));
    ["--wait 0s", "--wait 2s"].into_iter().for_each(|wait| gate(wait).fails("was created again", "--wait"));
    let _service = broker.run("--config rules.yaml");
    gate("").exits(1);
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn a_lagging_or_opaque_topic_is_not_vouched_for() {
    let broker = Broker::small();
    let (opaque, mut random) = (broker.topic("opaque", 1), fastrand::Rng::with_seed(1));
    broker.append(&opaque, (0..300).map(|_| (0..40).map(|_| random.u8(128..)).collect()));
    broker.run("-e").exits(0);
    broker.admin(&format!("gate {opaque}")).fails("is opaque", "doctor");

    let slow = broker.topic("slow", 1);
    broker.append(&slow, (0..5_000).map(|id| json!({"id": id, "text": "x".repeat(1_000)}).to_string().into_bytes()));
    let _service = broker.run("--max-read-rate 20kB");
    let is_limited = |status: &Value| status["reason"].as_str().is_some_and(|why| why.contains("--max-read-rate"));
    eventually("the reason for the lag", || broker.statuses(&slow).pop().filter(is_limited));
    for wait in ["0s", "1s"] {
        broker.admin(&format!("gate {slow} --wait {wait}")).fails("it is lagging", "--wait");
    }
}
