//! Runs a person's query on `column_info`, in a SQLite that can reach no file and change nothing.

mod table;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use rusqlite::{
    Connection, ErrorCode,
    config::DbConfig,
    hooks::{AuthAction, AuthContext, Authorization},
    limits::Limit,
    types::ValueRef,
};
use serde_json::Value;

use super::COLUMNS;
use crate::{
    access::Access,
    error::{Error, Result},
};

const MAX_HEAP_BYTES: i64 = 2 << 30;
const MAX_VALUE_BYTES: i32 = 16 << 20;
const STEPS_BETWEEN_CLOCK_READINGS: i32 = 1000;

type EachRow<'a> = &'a mut dyn FnMut(&[String], Vec<Value>) -> Result<()>;

/// Calls `each` with the names of the columns and one row of the result, and returns those names.
pub fn query(access: Access, sql: &str, timeout: Duration, each: EachRow<'_>) -> Result<Vec<String>> {
    let source = Arc::new(table::Source::new(access));
    let failed = |why: rusqlite::Error| source.take_failure().unwrap_or_else(|| explain(&why, timeout));
    let database = open(source.clone(), timeout).map_err(failed)?;
    let mut statement = database.prepare(sql).map_err(failed)?;
    if !statement.readonly() || statement.column_count() == 0 {
        return Err(only_queries());
    }
    let names: Vec<String> = statement.column_names().map(str::to_owned).collect();
    let mut rows = statement.query([]).map_err(failed)?;
    while let Some(row) = rows.next().map_err(failed)? {
        let values = (0..names.len()).map(|index| row.get_ref(index).map(json)).collect::<rusqlite::Result<_>>();
        each(&names, values.map_err(failed)?)?;
    }
    Ok(names)
}

fn open(source: Arc<table::Source>, timeout: Duration) -> rusqlite::Result<Connection> {
    let mut database = Connection::open_in_memory()?;
    table::create(&database, source)?;
    database.execute_batch(&format!(
        "PRAGMA temp_store = MEMORY; PRAGMA query_only = ON; PRAGMA hard_heap_limit = {MAX_HEAP_BYTES};"
    ))?;
    database.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    database.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
    // Otherwise a misspelled "column" would pass as text, and match nothing in silence.
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    database.authorizer(Some(authorize))?;
    let started = Instant::now();
    database.progress_handler(STEPS_BETWEEN_CLOCK_READINGS, Some(move || started.elapsed() > timeout))?;
    Ok(database)
}

fn authorize(context: AuthContext<'_>) -> Authorization {
    let is_allowed = match context.action {
        AuthAction::Select | AuthAction::Read { .. } | AuthAction::Recursive => true,
        AuthAction::Function { function_name } => function_name != "load_extension",
        AuthAction::Pragma { pragma_name, .. } => pragma_name.eq_ignore_ascii_case("table_info"),
        _ => false,
    };
    if is_allowed { Authorization::Allow } else { Authorization::Deny }
}

fn json(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into(),
    }
}

fn only_queries() -> Error {
    Error::new(
        "`sql` is read-only, and runs one SELECT",
        "try \"SELECT * FROM column_info LIMIT 5\", or make a copy of your own with `topicdrift export trail.sqlite`",
    )
}

fn explain(why: &rusqlite::Error, timeout: Duration) -> Error {
    const NARROW: &str = "select one topic with WHERE topic = '...', or query an export";
    let message = match why {
        rusqlite::Error::MultipleStatement => return only_queries(),
        rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
        other => other.to_string(),
    };
    match why.sqlite_error_code() {
        Some(ErrorCode::AuthorizationForStatementDenied | ErrorCode::ReadOnly) => only_queries(),
        _ if message.contains("may not be") || message.contains("not authorized") => only_queries(),
        Some(ErrorCode::OperationInterrupted) => Error::new(
            format!("the query took over {}", humantime::format_duration(timeout)),
            format!("raise --timeout, {NARROW}"),
        ),
        Some(ErrorCode::OutOfMemory) => {
            Error::new(format!("the query needs over {} GiB of memory", MAX_HEAP_BYTES >> 30), NARROW)
        }
        _ => Error::new(
            format!("the query failed: {message}"),
            format!(
                "write SQLite's SQL, with text in 'single quotes', on the table column_info({})",
                COLUMNS.map(|column| column.name).join(", ")
            ),
        ),
    }
}
