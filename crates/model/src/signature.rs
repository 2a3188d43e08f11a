//! What a schema states about a field.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Path;

/// A field's declared type. Whether it may be null is no part of it.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Signature {
    /// In lower case: the source column's type where Debezium gives it, and otherwise the format's.
    pub data_type: String,
    pub length: Option<u64>,
    /// Digits of a decimal, or of the fraction of a second.
    pub precision: Option<u32>,
    pub scale: Option<i32>,
    pub code_page: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    pub signature: Signature,
    pub nullable: bool,
    /// Its rank among the fields of its object.
    pub position: u32,
    /// The format's own identity for it, which survives a rename: Protobuf numbers, or the path under its oldest Avro alias.
    pub lineage: Option<String>,
    /// Earlier names of its last key.
    pub aliases: Vec<String>,
}

/// One writer schema, as the fields that it declares. Paths start at the row of an envelope.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declaration {
    /// The registry's id, where the schema has one.
    pub schema_id: Option<String>,
    /// The full name of its record or message, or of the table that it describes.
    pub name: Option<String>,
    /// It describes a table, from a schema-change topic, and not the record that carries it.
    pub is_table: bool,
    /// Objects, arrays and their elements too. The root is listed only if it is no object.
    pub columns: BTreeMap<Path, Column>,
    /// A hash of `name` and `columns`.
    pub fingerprint: u64,
}

impl Signature {
    pub fn named(data_type: &str) -> Self {
        Self { data_type: data_type.to_lowercase(), ..Self::default() }
    }
}

impl Declaration {
    pub fn new(schema_id: Option<&str>, name: Option<String>, columns: BTreeMap<Path, Column>) -> Self {
        let fingerprint = xxh3_64(&serde_json::to_vec(&(&name, &columns)).expect("paths are text"));
        Self { schema_id: schema_id.map(str::to_owned), name, is_table: false, columns, fingerprint }
    }
}

/// As SQL would write it: `varchar(50) latin1`, `decimal(18,2)`.
impl fmt::Display for Signature {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.data_type)?;
        match (self.length.or(self.precision.map(u64::from)), self.scale) {
            (Some(size), Some(scale)) => write!(out, "({size},{scale})")?,
            (Some(size), None) => write!(out, "({size})")?,
            (None, Some(scale)) => write!(out, "(scale {scale})")?,
            (None, None) => {}
        }
        self.code_page.iter().try_for_each(|code_page| write!(out, " {code_page}"))
    }
}
