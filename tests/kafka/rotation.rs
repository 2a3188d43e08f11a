//! A replica with too many fields to keep open, which reads its topics in rotation.

use serde_json::Value;

use crate::{broker::Broker, orders::Orders, process::alerts};

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn a_parked_topic_is_judged_gated_decided_on_and_restored() {
    let broker = Broker::small();
    let object = |width, value: Value| Value::from_iter((0..width).map(|key| (format!("f{key}"), value.clone())));
    let wide = object(16, object(10, 1.into()));
    // Under the smallest budget, 17 of these pass the limit.
    let crowd = broker.topics((0..18).map(|number| format!("wide{number}")));
    crowd.iter().for_each(|topic| broker.append(topic, [serde_json::to_vec(&wide).unwrap()]));
    let mut orders = Orders::steady(&broker, "orders");
    broker.write("rules.yaml", "topics: [{match: '*-orders', fields: {price_cents: {arithmetic: true}}}]");
    // The orders are dated in the past, so the wall clock's windows only set how soon a visit comes.
    let run = || broker.run("--from beginning --config rules.yaml --max-memory 256MiB --window 5s").ready();
    let gate = format!("gate {} --wait 2m -o json", orders.topic);

    let service = run();
    service.logs("reading topics in rotation");
    broker.admin(&gate).exits(0);
    orders.change(|shop| shop.quoted_prices = 0.3, 2.0);
    let verdict: Value = serde_json::from_str(&broker.admin(&gate).exits(1).stdout()).unwrap();
    broker.admin(&format!("accept {}", verdict["pages"][0]["incident"].as_str().unwrap())).exits(0);
    orders.send(1.0);
    broker.admin(&gate).exits(0);
    service.signal("KILL").exits(None);

    orders.change(|shop| shop.sends_fulfillment_channel = true, 4.0);
    let service = run();
    service.logs("reading topics in rotation");
    assert_eq!(broker.judged(&orders.topic, &orders.ends)["state"], "watching");
    crowd.iter().for_each(|topic| assert_eq!(broker.judged(topic, &[(0, 1)].into())["reason"], Value::Null));
    service.signal("TERM").exits(0);
    let events = broker.events();
    assert_eq!(
        alerts(events.iter().filter(|event| event["topic"] == orders.topic.as_str())),
        [
            "opened page type_changed price_cents",
            "accepted page type_changed price_cents",
            "opened ticket field_added order.fulfillment_channel",
        ]
    );
}
