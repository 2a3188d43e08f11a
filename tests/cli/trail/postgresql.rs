//! Exports to a real PostgreSQL.

use std::{process::Stdio, time::SystemTime};

use postgres::{Client, NoTls, types::Type};
use serde_json::{Value, json};

use super::{
    DRIFTED, SIGNATURES,
    captured::with_captures,
    export::{EVERYTHING, in_sqlite},
    march, objects, replay, sql, with_trail,
};
use crate::support::{Run, Scratch};

/// A database of this test's own.
struct Database {
    url: String,
    client: Client,
}

impl Database {
    fn new() -> Self {
        let server = std::env::var("TOPICDRIFT_TEST_POSTGRES").expect(
            "this test needs PostgreSQL: export TOPICDRIFT_TEST_POSTGRES=$(scripts/services/postgres.sh start)",
        );
        let connect = |url: &str| Client::connect(url.split('?').next().unwrap(), NoTls).unwrap();
        let name = format!("test{:08x}", fastrand::u32(..));
        connect(&server).batch_execute(&format!("CREATE DATABASE {name}")).unwrap();
        let url = server.replace("/postgres?", &format!("/{name}?"));
        Self { client: connect(&url), url }
    }

    fn export(&self, scratch: &Scratch) -> Run {
        scratch.run(&format!("export {} --data-dir trail -o json", self.url))
    }

    /// Spelled as SQLite gives them.
    fn rows(&mut self, query: &str) -> Vec<Value> {
        let cell = |row: &postgres::Row, index: usize| match *row.columns()[index].type_() {
            Type::INT8 => json!(row.get::<_, Option<i64>>(index)),
            Type::BOOL => json!(u8::from(row.get::<_, bool>(index))),
            Type::TIMESTAMPTZ => {
                let time = row.get::<_, Option<SystemTime>>(index);
                json!(time.map(|time| format!("{:.3}", jiff::Timestamp::try_from(time).unwrap())))
            }
            _ => json!(row.get::<_, Option<&str>>(index)),
        };
        let object = |row: &postgres::Row| (0..row.len()).map(|at| (row.columns()[at].name(), cell(row, at))).collect();
        self.client.query(query, &[]).unwrap().iter().map(object).collect()
    }
}

#[test]
#[ignore = "needs PostgreSQL and ../shared"]
fn the_auditors_queries_give_the_same_rows_everywhere() {
    let (scratch, mut database) = (with_captures(), Database::new());
    replay(&scratch, "odd", &[(march(1), json!({"'); DROP TABLE column_info; --": 1, "nul\u{0}": 1, "é": "x"}))]);
    scratch.run("export trail.sqlite --data-dir trail").exits(0);
    database.export(&scratch).exits(0);
    for (query, least) in [(SIGNATURES, 10), (DRIFTED, 7), (EVERYTHING, 50)] {
        let mut answers = [objects(sql(&scratch, query)), in_sqlite(&scratch, query), database.rows(query)];
        if !query.contains("ORDER BY") {
            answers.iter_mut().for_each(|rows| rows.sort_by_key(Value::to_string));
        }
        assert!(answers[0].len() >= least, "{query}: {:#?}", answers[0]);
        assert_eq!([&answers[1], &answers[2]], [&answers[0]; 2], "{query}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_export_can_be_repeated_interrupted_and_run_twice_at_once() {
    let (scratch, mut database) = (with_trail(), Database::new());
    let written = |run: Run| objects(run)[0]["written"].as_u64().unwrap();
    assert_eq!([written(database.export(&scratch)), written(database.export(&scratch))], [12, 0]);
    let before = database.rows(EVERYTHING);
    replay(&scratch, "orders", &[(march(3), json!({"price": true}))]);
    let start = |url: &str| {
        let mut command = scratch.command(&format!("export {url} --data-dir trail -o json"));
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let await_waiting = |database: &mut Database, count: i64| {
        let query = "SELECT COUNT(*) AS n FROM pg_locks JOIN pg_database d ON d.oid = database \
                     WHERE NOT granted AND datname = current_database()";
        let has_come = (0..600).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(50));
            database.rows(query) == [json!({"n": count})]
        });
        assert!(has_come, "{count} exports never came to wait");
    };

    // The lock stops an export after it has deleted its first stale rows.
    database.client.batch_execute("BEGIN; LOCK column_info_days IN SHARE MODE").unwrap();
    let mut killed = start(&database.url);
    await_waiting(&mut database, 1);
    killed.kill().unwrap();
    killed.wait().unwrap();
    database.client.batch_execute("COMMIT").unwrap();
    assert_eq!(database.rows(EVERYTHING), before);

    database.client.batch_execute("BEGIN; LOCK column_info_days IN SHARE MODE").unwrap();
    let both = [1, 2].map(|count| {
        let child = start(&database.url);
        await_waiting(&mut database, count);
        child
    });
    database.client.batch_execute("COMMIT").unwrap();
    assert_eq!(both.map(|child| written(child.wait_with_output().unwrap().into())), [2, 0]);
    assert_eq!(database.rows(EVERYTHING), objects(sql(&scratch, EVERYTHING)));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_users_table_of_the_same_name_is_left_alone() {
    let (scratch, mut database) = (with_trail(), Database::new());
    database.client.batch_execute("CREATE TABLE column_info AS SELECT 'orders' AS topic").unwrap();
    database.export(&scratch).fails("did not make", "--table");
    scratch.run(&format!("export {} --data-dir trail --table drift", database.url)).exits(0).prints("12 rows");
    assert_eq!(database.rows("SELECT * FROM column_info"), [json!({"topic": "orders"})]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sslmode_and_the_password_are_heeded() {
    let (scratch, database) = (with_trail(), Database::new());
    let (base, roots) = database.url.split_once("?sslmode=verify-full&").unwrap();
    let export = |url: String| scratch.run(&format!("export {url} --data-dir trail"));
    for mode in ["disable", "prefer", "require"] {
        export(format!("{base}?sslmode={mode}")).exits(0);
    }
    export(format!("{base}?sslmode=verify-full")).fails("certificate", "sslrootcert");
    // The certificate names only 127.0.0.1.
    let misnamed = base.replace("127.0.0.1", "localhost");
    export(format!("{misnamed}?hostaddr=127.0.0.1&sslmode=verify-ca&{roots}")).exits(0);
    export(format!("{misnamed}?hostaddr=127.0.0.1&sslmode=verify-full&{roots}")).fails("certificate", "sslmode");

    let (login, address) = base.split_once('@').unwrap();
    let (user, password) = login.rsplit_once(':').unwrap();
    let mut command = scratch.command(&format!("export {user}@{address} --data-dir trail"));
    Run::of(command.env("PGPASSWORD", password)).exits(0);
    let refused = Run::of(command.env("PGPASSWORD", "hunter2"));
    assert!(!refused.stderr.contains("hunter2"));
    refused.fails("password authentication failed", "PGPASSWORD");
}
