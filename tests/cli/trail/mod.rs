//! `history`, `drifted`, `sql` and `export`.

mod captured;
mod export;
mod postgresql;

use serde_json::{Value, json};

use crate::{
    manual::run_examples,
    support::{Run, START, Scratch, lines},
};

const SIGNATURES: &str = "
SELECT column_name, data_type, length, precision, scale, code_page,
       MIN(effective_from) AS first_seen, MAX(effective_from) AS last_seen
FROM column_info WHERE topic = 'customers' GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1, 7;";
const DRIFTED: &str = "
SELECT topic, column_name, COUNT(*) AS signatures
FROM (SELECT DISTINCT topic, segment, part, column_name, data_type, length, precision, scale, code_page FROM column_info) AS s
GROUP BY topic, segment, part, column_name HAVING COUNT(*) > 1;";

/// 10:00 on that day of March 2026, in milliseconds.
fn march(day: i64) -> i64 {
    (START + (day - 4) * 86_400) * 1000
}

/// A change event as Debezium writes it, whose `CustomerName` is widened on the 4th.
fn customer(day: i64, name: &str) -> Value {
    let typed = |kind: &str, length: &str| json!({"__debezium.source.column.type": kind, "__debezium.source.column.length": length});
    let fields = json!([
        {"field": "id", "type": "int32", "optional": false, "parameters": typed("INT4", "10")},
        {"field": "CustomerName", "type": "string", "optional": false, "parameters": typed("VARCHAR", if day < 4 { "50" } else { "200" })},
    ]);
    let row = |field: &str| json!({"field": field, "type": "struct", "optional": true, "fields": fields});
    let source = json!({"field": "source", "type": "struct", "fields": [{"field": "connector", "type": "string"}]});
    let parts = [row("before"), row("after"), source, json!({"field": "op", "type": "string"})];
    let source = json!({"connector": "postgresql", "table": "customers", "ts_ms": march(day)});
    json!({
        "schema": {"type": "struct", "optional": false, "name": "shop.public.customers.Envelope", "fields": parts},
        "payload": {"before": null, "after": {"id": day, "CustomerName": name}, "source": source, "op": "c"},
    })
}

fn with_customers() -> Scratch {
    let scratch = Scratch::new();
    let rows = [(2, "Ada Quill"), (3, "Bram Oakhollow"), (4, "Cleo Varn"), (5, "Dov Pellam"), (9, "Esme Tarrow")];
    scratch.write("customers.jsonl", lines(&rows.map(|(day, name)| customer(day, name))));
    scratch
}

/// Adds messages to `trail`, each with its time in milliseconds.
fn replay(scratch: &Scratch, topic: &str, messages: &[(i64, Value)]) {
    let dumped = |(time, value): &(i64, Value)| json!({"topic": topic, "partition": 0, "offset": time, "tstype": "create", "ts": time, "payload": value.to_string()});
    scratch.write("dump.jsonl", lines(&messages.iter().map(dumped).collect::<Vec<_>>()));
    let run = scratch.run(&format!("replay dump.jsonl -t {topic} --data-dir trail"));
    assert!(matches!(run.code, Some(0 | 1)), "{run:#?}");
}

fn with_trail() -> Scratch {
    let scratch = with_customers();
    scratch.run("replay customers.jsonl --data-dir trail").exits(1);
    replay(
        &scratch,
        "orders",
        &[(march(1), json!({"price": 1, "gift": null})), (march(2) + 500, json!({"price": "1"}))],
    );
    scratch
}

fn objects(run: Run) -> Vec<Value> {
    run.exits(0).stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The named columns of each row that a command prints.
fn columns(scratch: &Scratch, command: &str, names: &[&str]) -> Value {
    let rows = objects(scratch.run(&format!("{command} --data-dir trail -o json")));
    rows.iter().map(|row| names.iter().map(|name| row.get(name).expect(name).clone()).collect::<Value>()).collect()
}

fn sql(scratch: &Scratch, query: &str) -> Run {
    Run::of(scratch.command("sql --data-dir trail -o json").arg(query))
}

#[test]
fn the_manuals_examples_run() {
    assert!(run_examples("docs/paper-trail.md", &with_customers(), str::to_owned) >= 8);
}

#[test]
fn history_has_the_contracts_columns() {
    let scratch = with_trail();
    let mut row = objects(scratch.run("history customers CustomerName --data-dir trail -o json")).remove(0);
    assert!(row["column_info_id"].take().is_i64() && row["recorded_at"].take().is_string());
    let expected = json!({
        "column_info_id": null, "cluster": null, "topic": "customers", "segment": null, "part": "value",
        "lineage_id": "CustomerName", "column_name": "CustomerName", "data_type": "varchar", "length": 50,
        "precision": null, "scale": null, "code_page": null, "nullable": false, "source": "declared", "schema_id": null,
        "observed_max_length": 14, "first_offset": 0, "recorded_at": null,
        "effective_from": "2026-03-02T10:00:00.000Z", "effective_to": "2026-03-03T10:00:00.000Z",
        "first_seen": "2026-03-02T10:00:00.000Z", "last_seen": "2026-03-03T10:00:00.000Z",
    });
    assert_eq!(row, expected);
    assert_eq!(
        columns(&scratch, "drifted", &["topic", "segment", "part", "column_name", "signatures"]),
        json!([["customers", null, "value", "CustomerName", 2], ["orders", null, "value", "price", 2]])
    );
}

#[test]
fn no_rows_are_explained_and_a_misspelling_is_an_error() {
    let scratch = with_trail();
    let history = |arguments: &str| scratch.run(&format!("history --data-dir trail {arguments}"));
    for (arguments, remark) in [
        ("customers --as-of 2026-03-07 -o json", "not observed on 2026-03-07 (UTC); the nearest days that were are"),
        ("customers --as-of 2020-01-01", "the first day that was is 2026-03-02"),
        ("orders gift", "only been null"),
        ("orders --decisions", "no decision"),
    ] {
        assert_eq!(history(arguments).exits(0).remarks(remark).stdout, "");
    }
    history("custommers").fails("no topic", "\"customers\"");
    history("customers customername").fails("no field", "CustomerName");
    history("customers --as-of 03/04/2026").fails("year, month and day", "");
}

#[test]
fn sql_answers_joins_and_conditions_of_any_kind() {
    let scratch = with_trail();
    for (query, expected) in [
        ("SELECT COUNT(*) AS n FROM column_info", 12),
        ("SELECT COUNT(DISTINCT column_info_id) AS n FROM column_info", 12),
        ("SELECT COUNT(*) AS n FROM column_info WHERE topic = 'ORDERS' COLLATE NOCASE", 2),
        (
            "SELECT COUNT(*) AS n FROM column_info WHERE topic IN ('orders', 'customers', 'none') AND column_name = 'id'",
            5,
        ),
        ("SELECT COUNT(*) AS n FROM column_info WHERE topic = 'customers' OR column_name = 'id'", 10),
        ("SELECT COUNT(*) AS n FROM column_info WHERE topic = NULL OR topic = 5", 0),
        ("SELECT COUNT(*) AS n FROM column_info WHERE date(effective_from) = '2026-03-02'", 3),
        (
            "SELECT COUNT(*) AS n FROM column_info a JOIN column_info b USING (topic, column_name) WHERE a.length < b.length",
            6,
        ),
        ("SELECT COUNT(*) AS n FROM pragma_table_info('column_info')", 20),
    ] {
        assert_eq!(objects(sql(&scratch, query)), [json!({"n": expected})], "{query}");
    }
    let saved = crate::support::powershell("-- audit\nSELECT 1 AS a, 2 AS a;\n");
    assert_eq!(objects(scratch.pipe(&saved, "sql - --data-dir trail -o json")), [json!({"a": 1, "a:2": 2})]);
    let text = Run::of(scratch.command("sql --data-dir trail").arg("SELECT char(27) || '[2J' AS text"));
    text.exits(0).prints("\\u001b[2J");
}

#[test]
fn sql_changes_nothing_writes_no_file_and_ends() {
    let scratch = with_trail();
    for query in [
        "DELETE FROM column_info",
        "UPDATE column_info SET length = 1",
        "DROP TABLE column_info",
        "CREATE TEMP TABLE copy AS SELECT * FROM column_info",
        "ATTACH 'made.db' AS other",
        "VACUUM INTO 'made.db'",
        "PRAGMA query_only = OFF",
        "SELECT 1; SELECT 2",
    ] {
        sql(&scratch, query).remarks("`sql` is read-only").fails("", "SELECT");
    }
    assert!(!scratch.path().join("made.db").exists());
    sql(&scratch, "SELECT \"colum_name\" FROM column_info").fails("no such column", "column_name");
    sql(&scratch, "").fails("empty", "column_info");
    sql(&scratch, "SELECT zeroblob(1000000000)").fails("too big", "");
    let endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT COUNT(*) FROM n";
    Run::of(scratch.command("sql --data-dir trail --timeout 1s").arg(endless)).fails("took over 1s", "--timeout");
    let one_long_step = "SELECT printf('%.*c', 8000000, 'a') LIKE '%' || printf('%.*c', 40000, 'a') || 'b'";
    Run::of(scratch.command("sql --data-dir trail --timeout 1s").arg(one_long_step)).fails("took over 1s", "--timeout");
    sql(&scratch, "SELECT zeroblob(3000000), zeroblob(3000000)").fails("a row of the result is over", "substr");
    let sorted = endless.replace("COUNT(*) FROM n", "i, zeroblob(9000) FROM n ORDER BY -i");
    Run::of(scratch.command("sql --data-dir trail --max-memory 8MiB").arg(sorted)).fails("over 8 MiB", "--max-memory");
}

#[test]
fn sql_prints_a_huge_cell_whole_and_does_not_pad_other_rows_to_it() {
    let scratch = with_trail();
    let query = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4000), \
                 t(i, text) AS (SELECT i, iif(i = 1, replace(printf('%.*c', 450000, 'a'), 'a', 'a '), 'b') FROM n) \
                 SELECT text, i, text FROM t";
    let printed = Run::of(scratch.command("sql --data-dir trail").arg(query)).exits(0).stdout;
    assert_eq!((printed.lines().count(), printed.matches('a').count()), (4001, 900_000));
    assert!(printed.len() < 4 << 20, "{} bytes", printed.len());
}

#[test]
fn diff_takes_its_new_side_as_the_later_whatever_the_dates_of_its_rows() {
    let scratch = Scratch::new();
    scratch.write("wide.jsonl", lines(&[customer(9, "Ada")])).write("narrow.jsonl", lines(&[customer(2, "Ada")]));
    let run = scratch.run("diff wide.jsonl narrow.jsonl -o json").exits(1);
    assert_eq!(run.alerts(), ["ticket signature_changed CustomerName"]);
}
