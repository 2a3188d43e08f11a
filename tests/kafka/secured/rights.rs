//! The manual's ACLs are enough, and `doctor` misses none of them.

use std::sync::mpsc;

use serde_json::Value;

use super::{PASSWORD, SASL, acl::Acl, scram};
use topicdrift_mock_http::StandIn;

use crate::{
    broker::{Broker, TIMEOUT},
    orders::Orders,
    process::{alerts, eventually},
};

/// As an administrator would, for a user who may not create them.
fn with_own_topics() -> Broker {
    let broker = Broker::new();
    for (name, cleanup) in [
        ("events", "delete"),
        ("status", "compact"),
        ("state", "compact"),
        ("history", "delete"),
        ("commands", "delete"),
    ] {
        broker.create(&format!("{}.{name}", broker.prefix), 1, cleanup);
    }
    broker
}

/// Grants the rows of the manual's table whose last column is among `needed`.
fn grant_documented(broker: &Broker, watched: &str, needed: &[&str]) -> Vec<Acl> {
    let mut acls = Vec::new();
    for line in include_str!("../../../docs/security.md").lines() {
        if let ["", resource, name, operations, when, ""] = line.split('|').map(str::trim).collect::<Vec<_>>()[..]
            && needed.contains(&when)
        {
            let name =
                name.trim_matches('`').replace("topicdrift", &broker.prefix).replace("Each watched topic", watched);
            acls.extend(operations.split(", ").map(|operation| Acl::new(resource, &name, operation)));
        }
    }
    acls.iter().for_each(|acl| acl.set(broker, true));
    acls
}

fn route_to(broker: &Broker, url: &str) {
    let config = format!("{{receivers: {{hook: {{webhook: {{url: '{url}'}}}}}}, routes: [{{to: hook}}]}}");
    broker.write("routes.yaml", &config);
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn the_service_works_with_exactly_the_documented_acls() {
    let broker = with_own_topics();
    let mut orders = Orders::steady(&broker, "orders");
    grant_documented(&broker, &orders.topic, &["Always"]);
    let run = format!("run -t {} --prefix {} --from beginning --listen 0", orders.topic, broker.prefix);
    orders.change(|shop| shop.partial_refunds = 0.05, 6.0);
    let service = broker.secured(SASL, &scram(PASSWORD), &run).ready();
    broker.judged(&orders.topic, &orders.ends);
    broker.admin(&format!("accept --topic {} --wait 2m", orders.topic)).exits(0);
    assert_eq!(alerts(&broker.events()), ["opened ticket value_added status", "accepted ticket value_added status"]);
    let log = service.signal("TERM").exits(0).stderr();
    assert!(!log.contains("WARN") && !log.contains(PASSWORD), "{log}");

    let (sender, delivered) = mpsc::channel();
    let receiver =
        StandIn::new(move |request| (sender.send(request.head.clone()).map_or(500, |()| 200), String::new()));
    route_to(&broker, &receiver.url);
    grant_documented(&broker, &orders.topic, &["With routes"]);
    let _service = broker.secured(SASL, &scram(PASSWORD), &format!("{run} --config routes.yaml")).ready();
    orders.change(|shop| shop.sends_referrer = false, 6.0);
    assert!(delivered.recv_timeout(TIMEOUT).unwrap().contains("field_removed"));
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn gate_vouches_for_a_denied_topic_only_once_it_has_been_read() {
    let broker = with_own_topics();
    let topic = broker.topic("orders", 1);
    broker.append(&topic, [b"{}".to_vec()]);
    Acl::new("Topic", &topic, "Describe").set(&broker, true);
    Acl::new("Topic", &format!("{}.status", broker.prefix), "Read").set(&broker, true);
    grant_documented(&broker, "nothing", &["Always"]);
    let as_watcher =
        |words: &str| broker.secured(SASL, &scram(PASSWORD), &format!("{words} --prefix {}", broker.prefix));
    let _service = as_watcher(&format!("run -t {topic}"));
    eventually("the denial", || broker.statuses(&topic).pop().filter(|status| status["state"] == "denied"));
    for wait in ["0s", "1s"] {
        as_watcher(&format!("gate {topic} --wait {wait}")).fails("it is denied", "--wait");
    }
    Acl::new("Topic", &topic, "Read").set(&broker, true);
    as_watcher(&format!("gate {topic}")).exits(0);
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn doctor_names_each_acl_that_is_taken_away() {
    let broker = with_own_topics();
    let topic = broker.topic("orders", 1);
    let acls = grant_documented(&broker, &topic, &["Always", "With routes"]);
    assert_eq!(acls.len(), 12);
    route_to(&broker, "http://127.0.0.1:1");
    let doctor = format!("doctor -t {topic} --prefix {} --config routes.yaml -o json", broker.prefix);
    // The broker acts on an ACL a moment after it answers, so `doctor` is asked until it says what is expected.
    let await_failures = |what: &str, are_expected: &dyn Fn(&[String]) -> bool| {
        eventually(what, || {
            let run = broker.secured(SASL, &scram(PASSWORD), &doctor);
            let has_ended = || ["Ready to run", "error: "].iter().any(|end| run.stderr().contains(end));
            eventually("doctor's verdict", || has_ended().then_some(()));
            let printed = run.stdout();
            let findings = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
            let failed = findings.filter(|finding| finding["result"] == "failed");
            let details: Vec<String> = failed.map(|finding| finding["detail"].as_str().unwrap().to_owned()).collect();
            are_expected(&details).then(|| drop(run.exits(if details.is_empty() { 0 } else { 2 })))
        })
    };
    await_failures("no failure", &<[String]>::is_empty);
    for acl in &acls {
        acl.set(&broker, false);
        let is_named = |detail: &String| {
            detail.contains(&format!("lacks {} on", acl.operation)) && detail.contains(acl.name.trim_end_matches('*'))
        };
        await_failures(&format!("{acl:?} alone to be named"), &|failed| failed.len() == 1 && is_named(&failed[0]));
        acl.set(&broker, true);
    }
    // Being allowed to see a thing is not enough.
    for acl in acls.iter().filter(|acl| acl.name == topic || acl.name == broker.prefix) {
        Acl::new(&acl.resource, &acl.name, "Describe").set(&broker, true);
        acl.set(&broker, false);
    }
    await_failures("the topic and the group to be named", &|failed| failed.len() == 2);
}
