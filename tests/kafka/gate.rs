//! `gate`, and the example consumer, as a page opens, is muted and ends.

use std::{sync::mpsc, thread};

use serde_json::Value;

use crate::{
    broker::{Broker, TIMEOUT},
    consumer,
    orders::Orders,
};

const RULES: &str =
    "topics: [{match: '*', fields: {order.referrer: {required: true}, price_cents: {arithmetic: true}}}]";

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn a_load_is_held_exactly_while_a_page_is_open() {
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
    broker.admin("gate unknown").fails("has no status", "check the name");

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
    let quoting = incident(gate("--wait 2m -o json").exits(1).stdout());
    assert_eq!(next_line(), format!("release {topic} ({removal} resolved)"));
    assert_eq!(next_line(), format!("hold {topic} ({quoting} opened)"));
    broker.admin(&format!("accept {quoting}")).exits(0);
    gate("").exits(0);
    assert_eq!(next_line(), format!("release {topic} ({quoting} accepted)"));

    service.signal("TERM").exits(0);
    orders.send(0.1);
    gate("--wait 2s").fails("was judged within 2s", "check that the service is up");
    gate("--max-age 1s").fails("is stale", "--max-age");
}
