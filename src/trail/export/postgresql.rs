//! A PostgreSQL database as the destination of an export.

use std::time::{Duration, SystemTime};

use postgres::{
    Client,
    binary_copy::BinaryCopyInWriter,
    types::{IsNull, ToSql, Type, private::BytesMut, to_sql_checked},
};

use super::{
    connect::describe,
    sync::{Database, MARK, names},
};
use topicdrift_model::error::{Error, Result};
use topicdrift_query::view::{Datum, SqlType};

/// An advisory lock's number, which spells `topicdri`.
const EXPORT_LOCK: i64 = 0x746f_7069_6364_7269;

pub struct Postgresql(pub Client);

fn failed(why: postgres::Error) -> Error {
    Error::new(
        format!("cannot export to PostgreSQL: {}", describe(&why)),
        "the user must be able to create a table and write to it; then run the export again, which goes on where it stopped",
    )
}

/// Text sorts by its bytes, as in SQLite, whatever the database's locale.
fn postgres_type(sql_type: SqlType) -> (&'static str, Type) {
    match sql_type {
        SqlType::Integer => ("bigint", Type::INT8),
        SqlType::Boolean => ("boolean", Type::BOOL),
        SqlType::Text => ("text COLLATE \"C\"", Type::TEXT),
        SqlType::Time => ("timestamptz", Type::TIMESTAMPTZ),
    }
}

impl Database for Postgresql {
    fn begin(&mut self) -> Result<()> {
        // Under a stricter default, an export that waited for the lock would not see what the one before it wrote.
        let sql = format!("BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({EXPORT_LOCK})");
        self.0.batch_execute(&sql).map_err(failed)
    }

    fn run(&mut self, sql: &str, parameters: &[Datum<'_>]) -> Result<Vec<Vec<i64>>> {
        let parameters = Vec::from_iter(parameters.iter().map(Parameter));
        let parameters: Vec<&(dyn ToSql + Sync)> = parameters.iter().map(|datum| datum as _).collect();
        let rows = self.0.query(sql, &parameters).map_err(failed)?;
        rows.iter().map(|row| (0..row.len()).map(|at| row.try_get(at).map_err(failed)).collect()).collect()
    }

    fn is_marked(&mut self, table: &str) -> Result<Option<bool>> {
        const SQL: &str =
            "SELECT obj_description(oid, 'pg_class') IS NOT DISTINCT FROM $2 FROM pg_class WHERE oid = to_regclass($1)";
        self.0
            .query_opt(SQL, &[&table, &MARK])
            .and_then(|row| row.map(|row| row.try_get(0)).transpose())
            .map_err(failed)
    }

    fn create_marked(&mut self, table: &str, columns: &[(&str, SqlType)]) -> Result<()> {
        let columns: Vec<String> =
            columns.iter().map(|(name, kind)| format!("{name} {}", postgres_type(*kind).0)).collect();
        let sql = format!("CREATE TABLE {table} ({}); COMMENT ON TABLE {table} IS '{MARK}'", columns.join(", "));
        self.0.batch_execute(&sql).map_err(failed)
    }

    fn insert(
        &mut self,
        table: &str,
        columns: &[(&str, SqlType)],
        rows: &mut dyn Iterator<Item = Vec<Datum<'_>>>,
    ) -> Result<()> {
        let types: Vec<Type> = columns.iter().map(|(_, kind)| postgres_type(*kind).1).collect();
        let copy = self.0.copy_in(&format!("COPY {table} ({}) FROM STDIN BINARY", names(columns))).map_err(failed)?;
        let mut writer = BinaryCopyInWriter::new(copy, &types);
        for row in rows {
            writer.write_raw(row.iter().map(Parameter)).map_err(failed)?;
        }
        writer.finish().map(drop).map_err(failed)
    }
}

#[derive(Debug)]
struct Parameter<'a>(&'a Datum<'a>);

impl ToSql for Parameter<'_> {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut BytesMut,
    ) -> std::result::Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        match self.0 {
            Datum::Null => Ok(IsNull::Yes),
            Datum::Integer(number) => number.to_sql_checked(kind, out),
            Datum::Boolean(truth) => truth.to_sql_checked(kind, out),
            Datum::Text(text) => text.to_sql_checked(kind, out),
            Datum::Time(time) => {
                let (epoch, distance) = (SystemTime::UNIX_EPOCH, Duration::from_millis(time.0.unsigned_abs()));
                if time.0 < 0 { epoch - distance } else { epoch + distance }.to_sql_checked(kind, out)
            }
        }
    }

    /// Each variant checks for itself.
    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
