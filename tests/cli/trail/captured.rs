//! What Debezium really wrote, moved to days in March.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{columns, march};
use crate::support::{ROOT, Scratch, lines};

/// Replays a capture into `trail`. Only `source.ts_ms` is moved, so the records keep the much later time of their sending.
fn replay_redated(scratch: &Scratch, capture: &str, topic: &str, day_of: impl Fn(i64) -> i64) {
    let text = std::fs::read_to_string(format!("{ROOT}/../shared/formats/connect/captured-{capture}.jsonl")).unwrap();
    let redate = |line: &str| {
        let record: Value = serde_json::from_str(line).unwrap();
        let offset = record["offset"].as_i64().unwrap();
        let decoded = |name: &str| Some(String::from_utf8(STANDARD.decode(record[name].as_str()?).unwrap()).unwrap());
        let payload = decoded("value_base64").map(|value| {
            let mut value: Value = serde_json::from_str(&value).unwrap();
            value["payload"]["source"]["ts_ms"] = (march(day_of(offset)) + 500 * offset).into();
            value.to_string()
        });
        json!({
            "topic": topic, "partition": 0, "offset": offset, "tstype": "create", "ts": record["timestamp"],
            "key": decoded("key_base64"), "payload": payload,
        })
    };
    scratch.write("dump.jsonl", lines(&text.lines().map(redate).collect::<Vec<_>>()));
    scratch.run(&format!("replay dump.jsonl -t {topic} --data-dir trail")).exits(1);
}

pub fn with_captures() -> Scratch {
    let scratch = Scratch::new();
    replay_redated(&scratch, "postgres", "customers", |offset| match offset {
        0..2 => 2,
        2..6 => 3,
        6..8 => 4,
        8..14 => 5,
        _ => 8,
    });
    replay_redated(&scratch, "mariadb-ddl", "maria", |offset| offset.max(5) - 2);
    scratch
}

#[test]
#[ignore = "reads ../shared"]
fn a_widened_column_has_its_length_on_each_day() {
    let scratch = with_captures();
    let as_of = |date: &str| {
        columns(
            &scratch,
            &format!("history customers CustomerName --as-of {date}"),
            &["length", "first_seen", "last_seen"],
        )
    };
    assert_eq!(as_of("2026-03-03"), json!([[50, "2026-03-02T10:00:00.000Z", "2026-03-03T10:00:02.000Z"]]));
    assert_eq!(as_of("2026-03-05"), json!([[200, "2026-03-04T10:00:03.000Z", "2026-03-08T10:00:09.500Z"]]));
    assert_eq!(columns(&scratch, "history customers credit_limit", &["precision", "scale"]), json!([[18, 2], [18, 4]]));
    assert_eq!(columns(&scratch, "history customers email", &["data_type", "length"]), json!([["varchar", 120]]));
    assert_eq!(
        columns(&scratch, "drifted -t customers", &["segment", "column_name", "signatures"]),
        json!([[null, "CustomerName", 2], [null, "created_at", 2], [null, "credit_limit", 2]])
    );
    let unobserved = scratch.run("history customers CustomerName --as-of 2026-03-06 --data-dir trail");
    assert_eq!(unobserved.exits(0).remarks("was not observed on 2026-03-06").stdout, "");

    let profile = scratch.run("show customers --as-of 2026-03-03 --data-dir trail -o json").exits(0).stdout;
    assert!(
        profile.contains("varchar(50)") && !profile.contains("varchar(200)") && !profile.contains("Ada"),
        "{profile}"
    );
}

#[test]
#[ignore = "reads ../shared"]
fn a_change_of_character_set_is_a_signature_of_the_tables_column() {
    let scratch = with_captures();
    assert_eq!(
        columns(&scratch, "history maria CustomerName", &["segment", "length", "code_page", "effective_from"]),
        json!([
            ["shop.customers", 50, "latin1", "2026-03-03T10:00:02.500Z"],
            ["shop.customers", 50, "utf8mb4", "2026-03-04T10:00:03.000Z"],
            ["shop.customers", 200, "utf8mb4", "2026-03-05T10:00:03.500Z"],
        ])
    );
    assert_eq!(columns(&scratch, "history maria notes", &["code_page"]), json!([["latin1"], ["utf8mb4"]]));
    assert_eq!(columns(&scratch, "history maria id", &["source"]), json!([["declared"]]));
}
