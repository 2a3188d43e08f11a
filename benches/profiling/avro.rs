//! The documents as Avro, against decoding to apache-avro's `Value`.

use crate::topic::Topic;
use apache_avro::{Schema, reader::datum::GenericDatumReader, types::Value as Avro, writer::datum::GenericDatumWriter};
use serde_json::{Value as Json, json};

use crate::{
    Result, SCHEMA_ID, confluent_prefix,
    race::{Outcome, Race},
    shape::{Kind, Shape, legal_names, text},
};

pub fn measure(documents: &[Json], race: &Race) -> Result<Outcome> {
    let shape = Shape::of(documents)?;
    let declaration = declare(&shape, &mut 0).to_string();
    let (schema, prefix) = (Schema::parse_str(&declaration)?, confluent_prefix());
    let writer = GenericDatumWriter::builder(&schema).build()?;
    let mut messages = Vec::new();
    for document in documents {
        let mut message = prefix.clone();
        writer.write_value_ref(&mut message, &convert(document, &shape, &schema))?;
        messages.push(message);
    }
    // Built once, since it resolves the schema's names.
    let reader = GenericDatumReader::builder(&schema).build()?;
    let topic = Topic::avro(SCHEMA_ID, &declaration)?;
    race.run(&messages, &topic, |message| reader.read_value(&mut &message[prefix.len()..]))
}

fn declare(shape: &Shape, records: &mut usize) -> Json {
    let plain = match &shape.kind {
        Kind::Boolean => json!("boolean"),
        Kind::Long => json!("long"),
        Kind::Double => json!("double"),
        Kind::Text | Kind::Unknown => json!("string"),
        Kind::List(element) => json!({"type": "array", "items": declare(element, records)}),
        Kind::Record(fields) => {
            *records += 1;
            let name = format!("Record{records}");
            let field = |(name, shape)| json!({"name": name, "type": declare(shape, records)});
            let fields: Vec<_> = legal_names(fields).into_iter().zip(fields.values()).map(field).collect();
            json!({"type": "record", "name": name, "fields": fields})
        }
    };
    if shape.is_optional { json!(["null", plain]) } else { plain }
}

fn convert(value: &Json, shape: &Shape, schema: &Schema) -> Avro {
    match (schema, &shape.kind, value) {
        (Schema::Union(_), _, Json::Null) => Avro::Union(0, Box::new(Avro::Null)),
        (Schema::Union(union), ..) => Avro::Union(1, Box::new(convert(value, shape, &union.variants()[1]))),
        (Schema::Boolean, _, Json::Bool(truth)) => Avro::Boolean(*truth),
        (Schema::Long, ..) => Avro::Long(value.as_i64().expect("the shape holds every value")),
        (Schema::Double, ..) => Avro::Double(value.as_f64().expect("the shape holds every value")),
        (Schema::Array(array), Kind::List(element), Json::Array(items)) => {
            Avro::Array(items.iter().map(|item| convert(item, element, &array.items)).collect())
        }
        (Schema::Record(record), Kind::Record(fields), _) => {
            let pairs = record.fields.iter().zip(fields);
            let converted =
                pairs.map(|(field, (key, shape))| (field.name.clone(), convert(&value[key], shape, &field.schema)));
            Avro::Record(converted.collect())
        }
        _ => Avro::String(text(value)),
    }
}
