//! Change data capture: a table's rows in Debezium's envelope.

use super::*;

/// Each column's name, type and length.
type Table<'a> = &'a [(&'a str, &'a str, u32)];

const ORDERS: Table<'static> = &[("id", "VARCHAR", 50), ("status", "VARCHAR", 20), ("price", "FLOAT8", 17)];

/// Wraps the draft's row, with no schema if there is no `table`.
fn capture(draft: &mut Draft, op: &str, table: Option<Table<'_>>) {
    let columns = table.unwrap_or(ORDERS);
    let row: Value =
        columns.iter().map(|(name, ..)| (*name, draft.value.get(name).cloned().unwrap_or(json!("x")))).collect();
    let filler: Value = columns.iter().map(|(name, ..)| (*name, Value::Null)).collect();
    let (before, after) = if op == "d" { (filler, Value::Null) } else { (Value::Null, row) };
    let source =
        json!({"connector": "postgresql", "ts_ms": draft.time, "lsn": draft.time, "snapshot": (op == "r").to_string()});
    draft.value = json!({"before": before, "after": after, "op": op, "source": source});
    draft.headers = vec![("__debezium.context.runId".to_owned(), Some((draft.time / (26 * HOUR)).to_string().into()))];
    let Some(table) = table else { return };
    let column = |(name, type_name, length): &(&str, &str, u32)| {
        let parameters =
            json!({"__debezium.source.column.type": type_name, "__debezium.source.column.length": length.to_string()});
        json!({"field": name, "type": if *type_name == "FLOAT8" { "double" } else { "string" }, "parameters": parameters})
    };
    let row = |name: &str| json!({"field": name, "type": "struct", "optional": true, "fields": table.iter().map(column).collect::<Vec<_>>()});
    let fields = [
        row("before"),
        row("after"),
        json!({"field": "op", "type": "string"}),
        json!({"field": "source", "type": "struct", "fields": []}),
    ];
    draft.value =
        json!({"schema": {"type": "struct", "name": "shop.orders.Envelope", "fields": fields}, "payload": draft.value});
}

impl Topic {
    /// A table that changes once an hour.
    fn quiet_table(config: &str, versions: &[Table<'_>]) -> Self {
        let mut topic = Self { per_window: 1, ..Self::new(config) };
        for table in versions {
            topic.run(1, |draft, _| capture(draft, "c", Some(table))).events();
        }
        topic
    }
}

#[test]
fn each_alter_is_one_event_at_the_next_row() {
    let cases: [(Table<'_>, &[&str]); 5] = [
        (&[("id", "VARCHAR", 200), ORDERS[1], ORDERS[2]], &["signature_changed id"]),
        (&[ORDERS[0], ORDERS[2]], &["field_removed status"]),
        (&[ORDERS[0], ("stage", "VARCHAR", 20), ORDERS[2]], &["field_renamed status"]),
        (&[ORDERS[0], ORDERS[1], ("tax", "FLOAT8", 17)], &["field_removed price", "field_added tax"]),
        (&[("id", "TEXT", 0), ("status", "TEXT", 0), ORDERS[2]], &["signature_changed id"]),
    ];
    for (altered, expected) in cases {
        let expected: Vec<String> = expected.iter().map(|event| format!("opened ticket {event}")).collect();
        assert_eq!(Topic::quiet_table("", &[ORDERS, altered, altered, altered]).loud(), expected);
    }
}

#[test]
fn a_longer_declared_length_breaks_max_length() {
    let wider: Table<'_> = &[("id", "VARCHAR", 200), ORDERS[1], ORDERS[2]];
    let alert = Topic::quiet_table("fields: {id: {max_length: 50}}", &[ORDERS, wider, wider]).only_alert();
    assert_eq!(
        (brief(&alert).as_str(), alert.related[0].kind),
        ("opened ticket contract_violated id", topicdrift_model::Kind::SignatureChanged)
    );
}

#[test]
fn rows_sent_again_after_a_restart_are_no_change_back() {
    let wider: Table<'_> = &[("id", "VARCHAR", 200), ORDERS[1], ORDERS[2]];
    let mut topic = Topic { per_window: 64, ..Topic::new("") };
    topic.engine.handle(Input::Backlog { ends: [(0, 64), (1, 64)].into() });
    topic.run(1, |draft, _| capture(draft, "c", Some(ORDERS))).run(1, |draft, _| capture(draft, "c", Some(wider)));
    topic.run(1, |draft, _| {
        capture(draft, "c", Some(ORDERS));
        draft.value["payload"]["source"]["ts_ms"] = json!(START);
    });
    assert_eq!(topic.loud(), [""; 0]);
    topic.run(1, |draft, _| capture(draft, "c", Some(ORDERS)));
    assert_eq!(topic.loud(), ["opened ticket signature_changed id"]);
}

#[test]
fn deletes_updates_and_restarts_are_nothing_new() {
    let mut topic = Topic::new("fields: {status: {required: true}}");
    topic.run(2, |draft, _| capture(draft, "r", None)).run(STEADY, |draft, _| capture(draft, "c", None)).run(
        8,
        |draft, random| {
            let op = pick(random, &["c", "u", "d"]);
            if op == "u" {
                draft.value["status"] = json!("__debezium_unavailable_value");
            }
            capture(draft, op, None);
        },
    );
    assert_eq!(topic.events().iter().map(brief).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_second_snapshot_is_one_log_line_that_checks_types_and_teaches_nothing() {
    let mut topic = Topic::new("");
    topic.run(STEADY, |draft, _| capture(draft, "c", None)).run(8, |draft, random| {
        let is_snapshot = random.f64() < 0.7;
        if is_snapshot {
            (draft.value["status"], draft.value["price"]) = (json!("archived"), json!(90_000));
            draft.value["id"] = json!(7);
        }
        capture(draft, if is_snapshot { "r" } else { "c" }, None);
    });
    topic.run(6, |draft, _| capture(draft, "c", None));
    let events: Vec<String> = topic.events().iter().map(brief).collect();
    assert_eq!(
        events,
        ["opened ticket type_changed id", "opened log snapshot_started -", "resolved log snapshot_started -"]
    );
}

#[test]
fn a_schema_change_topic_tells_of_each_table_its_character_sets() {
    let mut topic = Topic { per_window: 1, ..Topic::new("") };
    let statements = [
        ("DROP", "a", ""),
        ("CREATE", "a", "latin1"),
        ("CREATE", "b", "latin1"),
        ("DROP", "a", ""),
        ("CREATE", "a", "latin1"),
    ];
    for (verb, table, charset) in statements.into_iter().chain([("ALTER", "a", "utf8mb4"), ("ALTER", "b", "utf8mb4")]) {
        let columns = json!([{"name": "note", "typeName": "VARCHAR", "length": 50, "charsetName": charset}]);
        let change = json!({"type": verb, "id": format!("\"shop\".\"{table}\""), "table": {"columns": columns}});
        topic.run(1, |draft, _| draft.value = json!({"source": {"connector": "mariadb", "ts_ms": draft.time}, "ddl": "", "tableChanges": [change]}));
        topic.events();
    }
    let summaries: Vec<&str> = topic.events().iter().map(|event| event.summary.as_str()).collect();
    let expected = ["a", "b"].map(|table| {
        format!("note in \"shop.{table}\" events is now declared as varchar(50) utf8mb4, and was varchar(50) latin1")
    });
    assert_eq!(summaries, expected);
}
