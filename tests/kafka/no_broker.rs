//! What needs no broker: the demo, and a run that cannot start.

use std::{net::TcpListener, thread};

use serde_json::Value;

use crate::process::{Process, alerts, eventually};

#[test]
fn the_demo_finds_every_drift_of_its_story_and_leaves_no_files() {
    let folder = tempfile::tempdir().unwrap();
    let demo = Process::start(folder.path(), "demo -o json").exits(0);
    let expected = [
        "opened ticket field_removed order.referrer",
        "opened ticket field_added order.fulfillment_channel",
        "opened page type_changed price_cents",
        "resolved page type_changed price_cents",
        "opened ticket presence_shifted discount_code",
        "opened ticket value_added status",
    ];
    assert_eq!(alerts(&demo.printed_events()), expected);
    assert_eq!(demo.stderr(), "");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_kept_demo_serves_other_commands_until_interrupted() {
    let folder = tempfile::tempdir().unwrap();
    let demo = Process::start(folder.path(), "demo --keep");
    let suggestion = eventually("the demo's last words", || {
        demo.stdout().lines().find_map(|line| line.trim().strip_prefix("topicdrift profile ").map(str::to_owned))
    });
    let profile = Process::start(folder.path(), &format!("profile {suggestion} -o json")).exits(0).stdout();
    assert_eq!(serde_json::from_str::<Value>(&profile).unwrap()["messages"], 10_000);

    let brokers = suggestion.split_whitespace().nth(1).unwrap();
    let admin = |command: &str| Process::start(folder.path(), &format!("{command} -b {brokers}")).exits(0);
    let open = admin("events --open --kind value_added -o json").printed_events();
    let incident = open[0]["incident"].as_str().unwrap();
    let commands = ["topics", "show orders", "history orders", "doctor", &format!("explain {incident}")];
    assert!(commands.iter().all(|command| !admin(command).stdout().is_empty()));
    Process::start(folder.path(), &format!("gate orders -b {brokers}")).exits(1);
    admin("accept --topic orders --kind type_changed");
    admin("gate orders");
    admin(&format!("accept {incident}"));
    assert_eq!(alerts(&admin("events -o json").printed_events()).last().unwrap(), "accepted ticket value_added status");

    let story = demo.signal("INT").exits(0).stdout();
    let places =
        ["A type changes", "PAGE", "The fix ships", "resolved", "1 page, 4 tickets"].map(|text| story.find(text));
    assert!(places[0].is_some() && places.is_sorted(), "{story}");
}

#[test]
fn an_address_that_is_not_kafka_fails_with_its_cause() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || listener.incoming().for_each(drop));
    let folder = tempfile::tempdir().unwrap();
    let run = Process::start(folder.path(), &format!("run -b {address} --listen 0 --data-dir cache"));
    let profile = Process::start(folder.path(), &format!("profile -b {address} -t orders"));
    assert_eq!([run.probe("/healthz"), run.probe("/readyz")], [200, 503]);
    for process in [run, profile] {
        process.fails(&format!("cannot reach Kafka at {address}"), "check the host and port");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn bad_arguments_fail_before_any_connection() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let cases = [
        ("run".to_owned(), "no broker is given", "-b HOST:PORT"),
        (format!("run -b {address} -X sasl.pasword=hunter2"), "sasl.pasword", "spelling"),
        (format!("run -b {address} -X hunter2"), "has no `=`", "KEY=VALUE"),
        (format!("run -b {address} -F missing.properties"), "cannot read missing.properties", "KEY=VALUE"),
        (format!("run -b {address} --config missing.yaml"), "cannot read config", "--config"),
        (format!("run -b {address} -t orders["), "orders[", "a glob such as"),
        (format!("run -b {address} --prefix a/b"), "letters, digits", "--help"),
        (format!("run -b {address} --listen {address}"), "cannot listen", "a free port"),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (arguments, cause, remedy) in cases {
        let process = Process::start(folder.path(), &arguments).exits(2);
        assert!(!process.stderr().contains("hunter2"), "{arguments}");
        process.fails(cause, remedy);
    }
}
