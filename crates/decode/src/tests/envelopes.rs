//! Connect's and Debezium's envelopes.

use serde_json::json;

use super::*;
use crate::schema::source_type::column_signature;

fn opened(document: &Json) -> (Decoded, Json) {
    let mut decoded = Decoded::default();
    let value = read(&mut decoded, document.to_string().as_bytes(), None, &[]).unwrap();
    (decoded, value)
}

#[test]
fn connect_types_are_spelled_as_in_any_other_format() {
    let field = |field: &str, base: &str, name: &str| json!({"field": field, "type": base, "name": name, "parameters": {"scale": "2"}});
    let parts = [field("scale", "int32", ""), field("value", "bytes", "")];
    let fields = [
        field("cost", "bytes", "org.apache.kafka.connect.data.Decimal"),
        field("at", "int64", "io.debezium.time.MicroTimestamp"),
        field("never", "int64", "io.debezium.time.Timestamp"),
        field("day", "int32", "org.apache.kafka.connect.data.Date"),
        json!({"field": "any", "type": "struct", "name": "io.debezium.data.VariableScaleDecimal", "fields": parts}),
        json!({"field": "tags", "type": "map", "keys": {"type": "string"}, "values": {"type": "int16"}, "optional": true}),
    ];
    let payload = json!({"cost": "/zg=", "at": 1, "never": i64::MAX, "day": 365, "any": {"scale": 1, "value": "Dw=="}, "tags": {"k": 1}});
    let (decoded, row) = opened(&json!({"schema": {"type": "struct", "fields": fields}, "payload": payload}));
    let at = "1970-01-01T00:00:00.000001Z";
    assert_eq!(
        row,
        json!({"cost": -2, "at": at, "never": "infinity", "day": "1971-01-01", "any": 1.5, "tags": {"k": 1}})
    );
    assert!(decoded.part(Part::Value).root().get("tags").unwrap().is_map());
    let columns =
        "any decimal; at timestamp(6); cost decimal(scale 2); day date; never timestamp(3); tags map?; tags.* short";
    assert_eq!(declared(&decoded).join("; "), columns);
}

#[test]
fn documents_that_only_resemble_an_envelope_stay_whole() {
    for document in [
        json!({"schema": "v1", "payload": {"a": 1}}),
        json!({"schema": {"type": "order", "fields": []}, "payload": {"a": 1}}),
        json!({"schema": {"type": "string"}, "payload": "a"}),
        json!({"op": "c", "after": {"a": 1}, "source": {"app": "web"}}),
        json!({"op": "create", "after": {"a": 1}, "source": {"connector": "x"}}),
    ] {
        assert_eq!(opened(&document).1, document);
    }
}

#[test]
fn a_change_event_is_its_row_and_a_delete_has_none() {
    let event = |op: &str, before: Json, after: Json| {
        opened(&json!({"op": op, "before": before, "after": after, "source": {"connector": "postgresql", "ts_ms": 5}}))
    };
    let (update, _) = event("u", Json::Null, json!({"id": 1, "bio": "__debezium_unavailable_value"}));
    let row = update.part(Part::Value).root();
    assert_eq!((row.get("id").unwrap().as_whole(), update.source_time()), (Some(1), Some(Timestamp(5))));
    assert!(matches!(row.get("bio").unwrap().token(), Token::Filler) && update.lacks_column_types());
    assert!(update.has_row() && !event("d", json!({"id": 1, "bio": ""}), Json::Null).0.has_row());
    assert!(!opened(&json!({"Id": 1, "Bio": "", "__deleted": "true"})).0.has_row());
    assert_eq!(opened(&json!({"Id": 1, "__op": "r"})).0.operation(), Some(Operation::Read));
}

#[test]
fn a_column_keeps_only_the_sizes_that_its_ddl_states() {
    let cases = [
        ("VARCHAR", Some(50), Some(0), "varchar(50)"),
        ("TEXT", Some(2_147_483_647), Some(0), "text"),
        ("NUMERIC", Some(18), Some(2), "numeric(18,2)"),
        ("NUMERIC", Some(0), None, "numeric"),
        ("NUMERIC", Some(131_089), Some(0), "numeric"),
        ("DECIMAL UNSIGNED", Some(10), None, "decimal unsigned(10,0)"),
        ("TIMESTAMP", Some(26), Some(3), "timestamp(3)"),
        ("DATETIME", Some(6), None, "datetime(6)"),
        ("DATETIME", None, None, "datetime(0)"),
        ("SERIAL", Some(10), Some(0), "int4"),
        ("INT", Some(11), None, "int"),
        ("FLOAT8", Some(17), Some(17), "float8"),
        ("\"shop\".\"MOOD\"", Some(2_147_483_647), Some(0), "mood"),
    ];
    for (type_name, length, scale, spelled) in cases {
        assert_eq!(column_signature(type_name, length, scale).to_string(), spelled);
    }
}
