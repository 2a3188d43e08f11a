//! A SQLite file as the destination of an export.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, OptionalExtension, params_from_iter};

use super::sync::{Database, MARK, names};
use topicdrift_model::error::{Error, Result};
use topicdrift_query::view::{Datum, SqlType};

const LOCK_WAIT: Duration = Duration::from_secs(30);

pub struct Sqlite {
    connection: Connection,
    path: PathBuf,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        // Without a folder before it, SQLite would take `file:…` or `:memory:` for something other than a file's name.
        let opened = Connection::open(Path::new(".").join(path));
        let connection = opened.and_then(|connection| connection.busy_timeout(LOCK_WAIT).map(|()| connection));
        Ok(Self { connection: connection.map_err(|why| failed(path, &why))?, path: path.to_owned() })
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.connection).map_err(|why| failed(&self.path, &why))
    }
}

fn failed(path: &Path, why: &rusqlite::Error) -> Error {
    Error::new(
        format!("cannot export to {}: {why}", path.display()),
        "name a new file or a SQLite database, which you can write to and no other program has locked",
    )
}

impl Database for Sqlite {
    fn begin(&mut self) -> Result<()> {
        self.run("BEGIN IMMEDIATE", &[]).map(drop)
    }

    fn run(&mut self, sql: &str, parameters: &[Datum<'_>]) -> Result<Vec<Vec<i64>>> {
        self.with(|connection| {
            let mut statement = connection.prepare(sql)?;
            let width = statement.column_count();
            statement
                .query_map(params_from_iter(parameters), |row| (0..width).map(|at| row.get(at)).collect())?
                .collect()
        })
    }

    fn is_marked(&mut self, table: &str) -> Result<Option<bool>> {
        const SQL: &str = "SELECT instr(sql, ?2) > 0 FROM sqlite_schema WHERE lower(name) = ?1 AND type != 'trigger'";
        let mark = format!("/* {MARK} */");
        self.with(|connection| connection.query_row(SQL, [table.trim_matches('"'), &mark], |row| row.get(0)).optional())
    }

    fn create_marked(&mut self, table: &str, columns: &[(&str, SqlType)]) -> Result<()> {
        let columns: Vec<String> = columns.iter().map(|(name, kind)| format!("{name} {}", kind.in_sqlite())).collect();
        self.run(&format!("CREATE TABLE {table} (/* {MARK} */ {})", columns.join(", ")), &[]).map(drop)
    }

    fn insert(
        &mut self,
        table: &str,
        columns: &[(&str, SqlType)],
        rows: &mut dyn Iterator<Item = Vec<Datum<'_>>>,
    ) -> Result<()> {
        let sql = format!("INSERT INTO {table} ({}) VALUES ({})", names(columns), vec!["?"; columns.len()].join(", "));
        self.with(|connection| {
            let mut statement = connection.prepare(&sql)?;
            for row in rows {
                statement.execute(params_from_iter(row))?;
            }
            Ok(())
        })
    }
}
