//! The benchmark's way in. It exists only under the `bench` feature, and is no part of the supported interface.

use super::Survey;
use topicdrift_config::Config;
use topicdrift_decode::{Catalog, Decoded, Schema, SchemaKind, SchemaRef, SchemaSource};
use topicdrift_model::{Message, Position, Timestamp};

/// A topic with at most one schema. The default has none, as for JSON.
#[doc(hidden)]
#[derive(Default)]
pub struct TopicForBenchmark(Catalog);

impl TopicForBenchmark {
    pub fn avro(id: u32, schema: &str) -> Result<Self, String> {
        Self::with_schema(SchemaKind::Avro, id, schema)
    }

    pub fn protobuf(id: u32, schema: &str) -> Result<Self, String> {
        Self::with_schema(SchemaKind::Protobuf, id, schema)
    }

    fn with_schema(kind: SchemaKind, id: u32, text: &str) -> Result<Self, String> {
        let (id, catalog) = (SchemaRef::Id(id), Catalog::default());
        let schema = Schema::compile(&SchemaSource { kind, text: text.to_owned(), references: Vec::new() }, Some(&id))?;
        catalog.answer(id, Ok(schema));
        Ok(Self(catalog))
    }

    /// Only decodes `values`, and returns how many it could.
    pub fn decode(&self, values: &[&[u8]]) -> u64 {
        let (mut decoded, position) = (Decoded::new(self.0.clone()), Position::default());
        let rest = Message::new(position, None);
        values.iter().filter(|value| decoded.read(value, &rest).is_ok()).count() as u64
    }

    /// Makes one finished profile of `values`, as for one window, and returns how many it holds.
    pub fn profile(&self, values: &[&[u8]]) -> u64 {
        let mut survey = Survey::new(Config::default().rules_for("bench", None)).with_catalog(self.0.clone());
        for (offset, value) in (0..).zip(values) {
            let position = Position { timestamp: Timestamp(offset), partition: 0, offset };
            survey.add(&Message::new(position, Some(value)));
        }
        survey.finish().profile.profiled()
    }
}
