//! What `doctor` says about a cluster, and that it leaves it as it was.

use serde_json::{Value, json};

use crate::{broker::Broker, orders::Orders};

/// A change event as Kafka Connect's JSON converter writes it.
fn change_event(parameters: &Value) -> Vec<u8> {
    let name = json!({"field": "name", "type": "string", "parameters": parameters});
    let row = |field| json!({"field": field, "type": "struct", "optional": true, "fields": [name]});
    let source = json!({"field": "source", "type": "struct", "fields": [{"field": "connector", "type": "string"}]});
    let schema =
        json!({"type": "struct", "fields": [row("before"), row("after"), source, {"field": "op", "type": "string"}]});
    let payload = json!({"before": null, "after": {"name": "Ana"}, "source": {"connector": "postgresql"}, "op": "c"});
    json!({"schema": schema, "payload": payload}).to_string().into_bytes()
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn it_names_what_would_go_unseen_and_creates_nothing() {
    let broker = Broker::new();
    Orders::new(&broker, "orders").send(1.0);
    let column = json!({"__debezium.source.column.type": "VARCHAR", "__debezium.source.column.length": "50"});
    broker.append(&broker.topic("typed", 1), [change_event(&column)]);
    broker.append(&broker.topic("bare", 1), [change_event(&json!({}))]);
    broker.append(&broker.topic("framed", 1), [vec![0, 0, 0, 0, 7, 2]]);
    broker.write(
        "rules.yaml",
        "topics: [{match: '*-orders', fields: {price_cent: {required: true}, status: {page: true}}}, {match: odrers}]",
    );
    let prefix = &broker.prefix;

    let printed = broker.admin(&format!("doctor -t {prefix}-* --config rules.yaml -o json")).exits(0).stdout();
    let findings: Vec<Value> = printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let said = |result: &str, check: &str| -> Vec<String> {
        let found = findings.iter().filter(|finding| finding["result"] == result && finding["check"] == check);
        found.map(|finding| format!("{} {}", finding["detail"], finding["help"])).collect()
    };
    let expected: [(&str, &str, &[&[&str]]); 7] = [
        ("ok", "topics", &[&["4 topics to watch, with 6 partitions"]]),
        ("ok", "own topics", &[&["can create", ".history"]]),
        ("ok", "transactions", &[&[prefix]]),
        ("warning", "messages", &[&["-framed", "-r"]]),
        ("warning", "rules", &[&["odrers"], &["price_cent", "price_cents"]]),
        (
            "warning",
            "change capture",
            &[&["-bare: ", "a widened column can't be seen", "column.propagate.source.type"]],
        ),
        ("ok", "traffic", &[&["about 203 messages", "then 3 messages"]]),
    ];
    for (result, check, lines) in expected {
        let said = said(result, check);
        let has_words = said.iter().zip(lines).all(|(line, words)| words.iter().all(|word| line.contains(word)));
        assert!(said.len() == lines.len() && has_words, "{result} {check}: {printed}");
    }
    assert!(!said("warning", "change capture")[0].contains("-typed"), "{printed}");
    assert_eq!(broker.partitions(&format!("{prefix}.state")), 0);

    broker.create(&format!("{prefix}.state"), 1, "delete");
    let failed = broker.admin(&format!("doctor -t {prefix}-typed -t paymnets"));
    failed.logs("2 checks failed");
    assert!(failed.exits(2).stdout().contains("cleanup.policy=compact"));
    broker.admin(&format!("doctor -t {prefix}-typed --local")).exits(0);
}
