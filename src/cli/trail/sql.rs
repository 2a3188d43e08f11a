//! `topicdrift sql`: one read-only query on the paper trail.

use std::time::Duration;

use serde_json::Value;

use super::Object;
use crate::{
    cli::{
        access_args::AccessArgs,
        output::{self, Format, notify},
        text::Table,
    },
    config::{decode_text, parse_duration},
    error::{Error, Result},
    files::Notice,
    view,
};

/// A longer result comes as several tables, so that it is never all in memory.
const ROWS_PER_TABLE: usize = 5000;
const BYTES_PER_TABLE: usize = 16 << 20;
const MAX_QUERY_BYTES: u64 = 1 << 20;

const EXAMPLES: &str = "\
The table has a row for each field, signature and day:
  column_info(column_info_id, cluster, topic, segment, part, lineage_id, column_name, data_type, length, precision,
              scale, code_page, nullable, source, schema_id, observed_max_length, first_offset,
              effective_from, effective_to, recorded_at)

Examples:
  topicdrift sql -b localhost:9092 \"SELECT DISTINCT column_name, data_type FROM column_info WHERE topic = 'orders'\"
  topicdrift sql --data-dir trail -o json - < audit.sql";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct SqlArgs {
    /// One SELECT in SQLite's dialect, or - to read it from standard input
    query: String,
    /// Give up after this long
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    access: AccessArgs,
}

pub fn run(args: SqlArgs, format: Format) -> Result<()> {
    let query = if args.query == "-" { read_query()? } else { args.query };
    let (mut held, mut bytes, mut is_empty) = (Vec::new(), 0, true);
    let names = view::query(args.access.open()?, &query, args.timeout, &mut |names, row| {
        is_empty = false;
        if format == Format::Json {
            // Of two columns with one name, a reader of JSON would keep only the last.
            let key = |(index, name): (usize, &String)| match names[..index].contains(name) {
                true => format!("{name}:{}", index + 1),
                false => name.clone(),
            };
            return output::print_line(&Object(names.iter().enumerate().map(key).zip(row).collect()));
        }
        bytes += row.iter().filter_map(Value::as_str).map(str::len).sum::<usize>();
        held.push(row);
        if held.len() < ROWS_PER_TABLE && bytes < BYTES_PER_TABLE {
            return Ok(());
        }
        bytes = 0;
        print_table(names, std::mem::take(&mut held))
    })?;
    if is_empty {
        notify(Notice::Note("the query gave no rows".to_owned()));
    }
    if held.is_empty() { Ok(()) } else { print_table(&names, held) }
}

fn read_query() -> Result<String> {
    decode_text(std::io::stdin(), MAX_QUERY_BYTES).map_err(|why| {
        Error::new(format!("cannot read the query: {why}"), "give one SELECT on standard input, as UTF-8")
    })
}

fn print_table(names: &[String], rows: Vec<Vec<Value>>) -> Result<()> {
    let heading = |(index, name): (usize, &String)| match rows.iter().any(|row| row[index].is_string()) {
        true => name.clone(),
        false => format!(">{name}"),
    };
    let mut table = Table::new(names.iter().enumerate().map(heading));
    for row in rows {
        table.row(row.into_iter().map(|value| match value {
            Value::Null => String::new(),
            Value::String(text) => text,
            number => number.to_string(),
        }));
    }
    output::print(&table.render())
}
