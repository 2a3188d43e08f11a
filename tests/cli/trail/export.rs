//! Exports to files.

use rusqlite::{Connection, types::ValueRef};
use serde_json::{Value, json};

use super::{DRIFTED, SIGNATURES, march, objects, replay, sql, with_trail};
use crate::support::Scratch;

pub const EVERYTHING: &str = "SELECT * FROM column_info ORDER BY column_info_id";

pub fn in_sqlite(scratch: &Scratch, query: &str) -> Vec<Value> {
    let database = Connection::open(scratch.path().join("trail.sqlite")).unwrap();
    let mut statement = database.prepare(query).unwrap();
    let names: Vec<String> = statement.column_names().map(String::from).collect();
    let cell = |row: &rusqlite::Row<'_>, name: &String| match row.get_ref_unwrap(name.as_str()) {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        text => text.as_str().unwrap().into(),
    };
    let rows = statement.query_map([], |row| Ok(names.iter().map(|name| (name.clone(), cell(row, name))).collect()));
    rows.unwrap().map(Result::unwrap).collect()
}

#[test]
fn a_sqlite_export_writes_only_what_changed_and_mends_what_was_lost() {
    let scratch = with_trail();
    let export = || {
        let written = objects(scratch.run("export trail.sqlite --data-dir trail -o json"))[0]["written"].clone();
        for query in [EVERYTHING, SIGNATURES, DRIFTED] {
            assert_eq!(in_sqlite(&scratch, query), objects(sql(&scratch, query)), "{query}");
        }
        written
    };
    assert_eq!([export(), export()], [12, 0]);
    replay(&scratch, "orders", &[(march(3), json!({"price": true}))]);
    assert_eq!(export(), 2, "the new day, and the one whose interval it ends");
    in_sqlite(&scratch, "DELETE FROM column_info WHERE length = 50");
    assert_eq!(export(), 10);
    in_sqlite(&scratch, "DROP TABLE column_info");
    assert_eq!(export(), 13);
}

#[test]
fn a_users_table_or_file_is_left_alone() {
    let scratch = with_trail();
    in_sqlite(&scratch, "CREATE TABLE Column_Info AS SELECT 'mine' AS topic");
    scratch.run("export trail.sqlite --data-dir trail").fails("did not make", "--table");
    scratch.run("export trail.sqlite --data-dir trail --table drift").exits(0).prints("12 rows");
    assert_eq!(in_sqlite(&scratch, "SELECT * FROM column_info"), [json!({"topic": "mine"})]);

    scratch.write("notes.db", "my notes, which are no database");
    scratch.run("export notes.db --data-dir trail").fails("not a database", "new file");
    assert_eq!(std::fs::read(scratch.path().join("notes.db")).unwrap(), b"my notes, which are no database");
    scratch.run("export trail.xlsx --data-dir trail").fails("does not say", "--format");
    scratch.run("export missing/trail.csv --data-dir trail").fails("cannot write", "folder");
}

#[test]
fn csv_cells_stay_text() {
    let scratch = Scratch::new();
    replay(
        &scratch,
        "orders",
        &[(march(1), json!({"=SUM(A1)": 1, "+1": 1, "-x": 1, "@a": 1, "a,\"b\n": 1, "plain": 1}))],
    );
    let printed = scratch.run("export --data-dir trail").exits(0).stdout;
    scratch.run("export trail.csv --data-dir trail").exits(0).prints("6 rows of 1 topic");
    assert_eq!(std::fs::read_to_string(scratch.path().join("trail.csv")).unwrap(), printed);
    let rows: Vec<csv::StringRecord> =
        csv::Reader::from_reader(printed.as_bytes()).records().map(Result::unwrap).collect();
    let names: Vec<&str> = rows.iter().map(|row| &row[6]).collect();
    assert_eq!(names, ["'+1", "'-x", "'=SUM(A1)", "'@a", r#"["a,\"b\n"]"#, "plain"]);
    assert!(rows.iter().flatten().all(|cell| !cell.starts_with(['=', '+', '-', '@'])));
}

#[test]
fn a_password_is_never_printed() {
    let scratch = with_trail();
    // It is ours, and hangs up on whoever connects.
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    std::thread::spawn(move || server.incoming().for_each(drop));
    for (destination, cause) in [
        (format!("postgresql://ana:hunter2@{address}/audit"), "cannot connect"),
        (format!("postgresql://ana:a@hunter2@{address}/audit"), "has an @"),
        (format!("postgresql://{address}/audit?password=a&hunter2=b"), "malformed"),
        (format!("postgresql://ana:hunter2@{address}/audit?sslmode=always"), "sslmode"),
        (format!("mysql://ana:hunter2@{address}/audit.db"), "neither"),
    ] {
        let run = scratch.run(&format!("export {destination} --data-dir trail"));
        assert!(!run.stderr.contains("hunter2"), "{}", run.stderr);
        run.fails(cause, "");
    }
}
