//! What Kafka Connect and Debezium add to a type: a logical name, and the type of the database's column.

use super::shape::{Form, Shape};
use crate::meaning::Meaning;
use topicdrift_model::Signature;

/// PostgreSQL's length for a type that has none.
const UNBOUNDED: u64 = i32::MAX as u64;
/// No database allows more digits. A bare `numeric` gives 0 in a snapshot, and 131089 when streamed.
const MAX_PRECISION: u64 = 1000;

/// Applies a Connect schema's `name` and its parameters.
pub fn annotate(mut shape: Shape, name: Option<&str>, parameter: &dyn Fn(&str) -> Option<String>) -> Shape {
    let number = |key: &str| parameter(key)?.parse::<i64>().ok();
    let unsigned = |key: &str| u64::try_from(number(key)?).ok();
    let scale = |key: &str| i32::try_from(number(key)?).ok();
    let short_name =
        name.filter(|name| name.starts_with("io.debezium.") || name.starts_with("org.apache.kafka.connect."));
    let meaning = match (short_name.and_then(|name| name.rsplit('.').next()), &shape.form) {
        (Some("Decimal"), Form::Bytes) => Meaning::Decimal { scale: scale("scale").unwrap_or(0) },
        (Some("VariableScaleDecimal"), Form::Record(_)) => Meaning::ScaledDecimal,
        (Some("Date"), Form::Whole(_)) => Meaning::Date,
        (Some("Time"), Form::Whole(_)) => Meaning::Time(3),
        (Some("MicroTime"), Form::Whole(_)) => Meaning::Time(6),
        (Some("NanoTime"), Form::Whole(_)) => Meaning::Time(9),
        (Some("Timestamp"), Form::Whole(_)) => Meaning::Timestamp(3),
        (Some("MicroTimestamp"), Form::Whole(_)) => Meaning::Timestamp(6),
        (Some("NanoTimestamp"), Form::Whole(_)) => Meaning::Timestamp(9),
        (Some("Uuid"), Form::Text) => Meaning::Uuid,
        _ => Meaning::Plain,
    };
    if meaning != Meaning::Plain {
        shape = shape.meaning(meaning);
    }
    if matches!(meaning, Meaning::Decimal { .. }) {
        shape.signature.precision = unsigned("connect.decimal.precision").map(|digits| digits as u32);
    }
    if let Some(type_name) = parameter("__debezium.source.column.type") {
        let (length, scale) = (unsigned("__debezium.source.column.length"), scale("__debezium.source.column.scale"));
        (shape.signature, shape.is_from_source) = (column_signature(&type_name, length, scale), true);
    }
    shape
}

/// Keeps only the sizes that the column's own DDL states: display widths differ between a snapshot and the stream.
pub fn column_signature(type_name: &str, length: Option<u64>, scale: Option<i32>) -> Signature {
    let spelled = type_name.rsplit('.').next().unwrap_or(type_name).trim_matches('"').to_lowercase();
    let data_type = match spelled.as_str() {
        "smallserial" => "int2",
        "serial" => "int4",
        "bigserial" => "int8",
        "integer" => "int",
        other => other,
    };
    let stem = data_type.trim_start_matches('_').split([' ', '(']).next().unwrap_or_default();
    let stem = stem.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let mut signature = Signature::named(data_type);
    match stem {
        "numeric" | "decimal" | "dec" | "number" => {
            signature.precision =
                length.filter(|digits| (1..=MAX_PRECISION).contains(digits)).map(|digits| digits as u32);
            signature.scale = signature.precision.map(|_| scale.unwrap_or(0));
        }
        // PostgreSQL gives the digits of a second as the scale, and MySQL as the length.
        "time" | "timetz" | "timestamp" | "timestamptz" | "datetime" | "datetimeoffset" => {
            let digits = scale.and_then(|digits| u64::try_from(digits).ok()).or(length).filter(|digits| *digits <= 9);
            signature.precision = Some(digits.unwrap_or(0) as u32);
        }
        "int" | "tinyint" | "smallint" | "mediumint" | "bigint" | "oid" | "float" | "double" | "real" | "bool"
        | "boolean" | "date" | "year" | "interval" | "enum" | "set" => {}
        _ => signature.length = length.filter(|length| (1..UNBOUNDED).contains(length)),
    }
    signature
}
