//! The narrowest type that holds some JSON documents, from which a schema is written.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use crate::Result;

#[derive(Default)]
pub struct Shape {
    pub kind: Kind,
    /// Somewhere it is null or missing.
    pub is_optional: bool,
}

#[derive(Default)]
pub enum Kind {
    /// Never seen but as null, so declared as text.
    #[default]
    Unknown,
    Boolean,
    Long,
    Double,
    /// Also for values of several types.
    Text,
    List(Box<Shape>),
    Record(Fields),
}

pub type Fields = BTreeMap<String, Shape>;

impl Shape {
    pub fn of(documents: &[Json]) -> Result<Self> {
        let mut shape = Self::default();
        for (index, document) in documents.iter().enumerate() {
            if !document.is_object() {
                return Err(format!("message {} is not an object, so no schema can be inferred", index + 1).into());
            }
            shape.widen(document);
        }
        Ok(shape)
    }

    fn widen(&mut self, value: &Json) {
        let is_first = matches!(self.kind, Kind::Unknown);
        if is_first {
            self.kind = match value {
                Json::Null => Kind::Unknown,
                Json::Bool(_) => Kind::Boolean,
                Json::Number(_) => Kind::Long,
                Json::String(_) => Kind::Text,
                Json::Array(_) => Kind::List(Box::default()),
                Json::Object(_) => Kind::Record(Fields::new()),
            };
        }
        match (&mut self.kind, value) {
            (_, Json::Null) => self.is_optional = true,
            (Kind::Long, Json::Number(number)) if !number.is_i64() => self.kind = Kind::Double,
            (Kind::Long | Kind::Double, Json::Number(_)) | (Kind::Boolean, Json::Bool(_)) => {}
            (Kind::List(element), Json::Array(items)) => items.iter().for_each(|item| element.widen(item)),
            (Kind::Record(fields), Json::Object(members)) => {
                for (key, field) in fields.iter_mut() {
                    field.is_optional |= !members.contains_key(key);
                }
                for (key, member) in members {
                    let new = || Self { kind: Kind::Unknown, is_optional: !is_first };
                    fields.entry(key.clone()).or_insert_with(new).widen(member);
                }
            }
            _ => self.kind = Kind::Text,
        }
    }
}

/// A name for each field that both Avro and Protobuf take. The latter ignores case and underscores when it compares.
pub fn legal_names(fields: &Fields) -> Vec<String> {
    let mut taken = BTreeSet::new();
    let legal = |key: &String| {
        let mut name = key.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
        if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
            name.insert(0, 'f');
        }
        while !taken.insert(name.replace('_', "").to_ascii_lowercase()) {
            name += &taken.len().to_string();
        }
        name
    };
    fields.keys().map(legal).collect()
}

pub fn text(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
