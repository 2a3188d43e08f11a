//! One stream as JSON, Avro and Protobuf gives the same events for the same fault.

use std::io::BufRead;

use super::*;
use topicdrift_decode::{
    Encoding,
    samples::{Outline, Writer},
};

const ENCODINGS: [Encoding; 3] = [Encoding::Json, Encoding::Avro, Encoding::Protobuf];

/// Its name, the edit, and its one event as JSON, Avro and Protobuf. They differ only where a schema leaves no choice.
type Fault = (&'static str, fn(&mut Value, &mut Rng), [&'static str; 3]);

/// Gives the tickets and pages of each fault in each encoding, after `clean` records.
fn check(clean: &[(i64, Value)], later: &[(i64, Value)], config: &str, faults: &[Fault]) {
    let rules = || Config::parse(config, "test").unwrap().rules_for("orders", None);
    let feed = |engine: &mut TopicEngine, writer: &Writer, records: &[(i64, Value)], first: i64| {
        engine.open_partition(0, 0);
        for ((time, document), offset) in records.iter().zip(first..) {
            let (position, value) =
                (Position { timestamp: Timestamp(*time), partition: 0, offset }, writer.write(document));
            engine.handle(Input::Record { message: &Message::new(position, Some(&value)), now: None });
        }
        engine.handle(Input::EndOfInput);
        engine.drain_events().iter().filter(|event| event.severity > Severity::Log).map(brief).collect::<Vec<_>>()
    };
    let outline = Outline::of(clean.iter().chain(later).map(|(_, document)| document));
    let mut wrong = Vec::new();
    for (index, encoding) in ENCODINGS.into_iter().enumerate() {
        let catalog = Catalog::default();
        let mut learner = TopicEngine::new(name(), rules(), catalog.clone(), TopicState::new(7));
        assert_eq!(feed(&mut learner, &Writer::new(encoding, &outline, 1, &catalog), clean, 0), [""; 0]);
        for (fault, edit, expected) in faults {
            let (mut random, mut faulty) = (Rng::with_seed(3), later.to_vec());
            faulty.iter_mut().for_each(|(_, document)| edit(document, &mut random));
            let writer = Writer::new(encoding, &Outline::of(faulty.iter().map(|(_, document)| document)), 2, &catalog);
            let mut engine = TopicEngine::new(name(), rules(), catalog.clone(), learner.state().clone());
            let found = feed(&mut engine, &writer, &faulty, clean.len() as i64).join(", ");
            if found.replace("opened ticket ", "") != expected[index] {
                wrong.push(format!("{fault} as {encoding:?}: {found}"));
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}

fn take(holder: &mut Value, key: &str) -> Value {
    holder.as_object_mut().unwrap().remove(key).unwrap()
}

#[test]
#[ignore = "reads ../shared"]
fn bike_trips_give_the_same_events_in_every_encoding() {
    let file = std::fs::File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/corpus/bike_trips.jsonl.gz"))
        .unwrap();
    let lines = std::io::BufReader::new(flate2::read::GzDecoder::new(file)).lines();
    // Every fourth trip, which keeps this quick without optimisation.
    let trips = lines.step_by(4).map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let trips: Vec<(i64, Value)> =
        trips.map(|trip| (Timestamp::parse(trip["started_at"].as_str().unwrap()).unwrap().0, trip)).collect();
    let until = |day: &str| trips.partition_point(|(time, _)| *time < Timestamp::parse(day).unwrap().0);
    let (clean, later) = trips[..until("2020-03-05")].split_at(until("2020-02-27"));
    let faults: [Fault; 11] = [
        ("none", |_, _| {}, [""; 3]),
        ("removed", |trip, _| drop(take(trip, "bike_id")), ["field_removed bike_id"; 3]),
        ("object removed", |trip, _| drop(take(trip, "rider")), ["field_removed rider"; 3]),
        ("added", |trip, _| trip["rider"]["plan"] = json!("annual"), ["field_added rider.plan"; 3]),
        ("renamed", |trip, _| trip["seconds"] = take(trip, "duration_s"), ["field_renamed duration_s"; 3]),
        (
            "unit",
            |trip, _| trip["duration_s"] = json!(trip["duration_s"].as_i64().unwrap() * 1000),
            ["unit_changed duration_s"; 3],
        ),
        (
            "new value",
            |trip, random| {
                trip["rider"]["type"] = if random.f64() < 0.2 { json!("Staff") } else { trip["rider"]["type"].take() }
            },
            ["value_added rider.type"; 3],
        ),
        (
            "date respelled",
            |trip, _| trip["ended_at"] = json!(trip["ended_at"].as_str().unwrap()[..10]),
            ["format_changed ended_at"; 3],
        ),
        (
            "quoted",
            |trip, random| {
                trip["bike_id"] =
                    if random.f64() < 0.04 { json!(trip["bike_id"].to_string()) } else { trip["bike_id"].take() }
            },
            // No schema lets a type change without saying so.
            ["type_changed bike_id", "signature_changed bike_id", "signature_changed bike_id"],
        ),
        (
            "often missing",
            |trip, random| drop((random.f64() < 0.3).then(|| take(trip, "duration_s"))),
            // Avro cannot leave a field out, and Protobuf has no null.
            ["presence_shifted duration_s", "null_rate_shifted duration_s", "presence_shifted duration_s"],
        ),
        (
            "often null",
            |trip, random| drop((random.f64() < 0.3).then(|| trip["duration_s"].take())),
            ["null_rate_shifted duration_s", "null_rate_shifted duration_s", "presence_shifted duration_s"],
        ),
    ];
    check(clean, later, "topics: [{match: '*', window: 1d}]", &faults);
}

#[test]
fn orders_give_the_same_profile_in_every_encoding() {
    let mut random = Rng::with_seed(2);
    let orders: Vec<Value> = (0..300).map(|_| order(&mut random)).collect();
    let [json, avro, protobuf] = ENCODINGS.map(|encoding| {
        let catalog = Catalog::default();
        let writer = Writer::new(encoding, &Outline::of(&orders), 1, &catalog);
        let mut survey = Survey::new(rules("")).with_catalog(catalog);
        for (order, offset) in orders.iter().zip(0..) {
            let (position, value) = (Position { offset, ..Position::default() }, writer.write(order));
            survey.add(&Message::new(position, Some(&value)));
        }
        serde_json::to_value(survey.finish().profile.report().fields).unwrap()
    });
    assert_eq!(json["shop.floor"]["presence"], 1.0);
    assert_eq!((&avro, &protobuf), (&json, &json));
}
