//! The table `column_info`, which `history`, `sql` and every export spell from this one list.

use std::{borrow::Cow, fmt};

use serde::{Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::history::{Row, Series};
use topicdrift_model::Timestamp;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SqlType {
    Integer,
    Boolean,
    Text,
    Time,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Datum<'a> {
    Null,
    Integer(i64),
    Boolean(bool),
    Text(Cow<'a, str>),
    Time(Timestamp),
}

#[derive(Debug, Clone, Copy)]
pub struct ColumnInfo<'a> {
    pub topic: &'a str,
    pub series: &'a Series,
    pub row: &'a Row,
}

pub struct Column {
    pub name: &'static str,
    pub sql_type: SqlType,
    pub read: fn(ColumnInfo<'_>) -> Datum<'_>,
}

const fn column(name: &'static str, sql_type: SqlType, read: fn(ColumnInfo<'_>) -> Datum<'_>) -> Column {
    Column { name, sql_type, read }
}

pub const COLUMNS: [Column; 20] = {
    use SqlType::{Boolean, Integer, Text, Time};
    [
        column("column_info_id", Integer, |info| Datum::Integer(info.id())),
        column("cluster", Text, |info| Datum::text(info.row.cluster.as_deref())),
        column("topic", Text, |info| Datum::text(info.topic)),
        column("segment", Text, |info| Datum::text(info.series.segment.as_deref())),
        column("part", Text, |info| Datum::text(info.series.field.part.name())),
        column("lineage_id", Text, |info| Datum::text(&*info.row.lineage)),
        column("column_name", Text, |info| Datum::text(info.series.field.path.as_str())),
        column("data_type", Text, |info| Datum::text(info.series.signature.data_type.as_str())),
        column("length", Integer, |info| integer(info.series.signature.length)),
        column("precision", Integer, |info| integer(info.series.signature.precision)),
        column("scale", Integer, |info| integer(info.series.signature.scale)),
        column("code_page", Text, |info| Datum::text(info.series.signature.code_page.as_deref())),
        column("nullable", Boolean, |info| Datum::Boolean(info.row.nullable)),
        column("source", Text, |info| Datum::text(info.row.source())),
        column("schema_id", Text, |info| Datum::text(info.row.first.schema_id.as_deref())),
        column("observed_max_length", Integer, |info| integer(info.row.longest)),
        column("first_offset", Integer, |info| Datum::Integer(info.row.first.at.offset)),
        column("effective_from", Time, |info| Datum::Time(info.row.first.at.timestamp)),
        column("effective_to", Time, |info| info.row.effective_to.map_or(Datum::Null, Datum::Time)),
        column("recorded_at", Time, |info| Datum::Time(info.row.recorded_at)),
    ]
};

fn integer<'a>(number: Option<impl TryInto<i64>>) -> Datum<'a> {
    number.map_or(Datum::Null, |number| Datum::Integer(number.try_into().unwrap_or(i64::MAX)))
}

impl<'a> ColumnInfo<'a> {
    /// A hash of all that makes it a row of its own, so it is the same in every export.
    pub fn id(self) -> i64 {
        let of_day = xxh3_64_with_seed(&self.row.day().0.to_le_bytes(), self.series.identity);
        (xxh3_64_with_seed(self.row.cluster.as_deref().unwrap_or_default().as_bytes(), of_day) >> 1) as i64
    }

    pub fn data(self) -> impl Iterator<Item = Datum<'a>> {
        COLUMNS.iter().map(move |column| (column.read)(self))
    }
}

impl<'a> Datum<'a> {
    /// PostgreSQL holds no NUL, which a producer can put in the name of an event type.
    pub fn text(text: impl Into<Option<&'a str>>) -> Self {
        match text.into() {
            None => Self::Null,
            Some(text) if text.contains('\0') => Self::Text(text.replace('\0', "\u{fffd}").into()),
            Some(text) => Self::Text(text.into()),
        }
    }
}

impl fmt::Display for Datum<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Integer(number) => number.fmt(out),
            Self::Boolean(truth) => truth.fmt(out),
            Self::Text(text) => text.fmt(out),
            // Always with milliseconds, so that as text they sort as times do.
            Self::Time(time) => write!(out, "{:.3}", jiff::Timestamp::from_millisecond(time.0).unwrap_or_default()),
        }
    }
}

impl Serialize for Datum<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Integer(number) => number.serialize(serializer),
            Self::Boolean(truth) => truth.serialize(serializer),
            Self::Text(_) | Self::Time(_) => serializer.collect_str(self),
        }
    }
}

impl rusqlite::ToSql for Datum<'_> {
    fn to_sql(&self, place: rusqlite::types::Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => rusqlite::types::Null.to_sql(place),
            Self::Integer(number) => number.to_sql(place),
            Self::Boolean(truth) => truth.to_sql(place),
            Self::Text(text) => text.to_sql(place),
            Self::Time(_) => self.to_string().into_sql(place),
        }
    }
}

impl SqlType {
    pub fn in_sqlite(self) -> &'static str {
        match self {
            Self::Integer | Self::Boolean => "INTEGER",
            Self::Text | Self::Time => "TEXT",
        }
    }
}
