//! The documents as Protobuf, against decoding to prost-reflect's `DynamicMessage`.

use crate::topic::Topic;
use prost_reflect::{
    DescriptorPool, DynamicMessage, FieldDescriptor, Kind as Type, MessageDescriptor, Value as Proto, prost::Message,
};
use serde_json::Value as Json;

use crate::{
    Result, SCHEMA_ID, confluent_prefix,
    race::{Outcome, Race},
    shape::{Kind, Shape, legal_names, text},
};

/// Confluent's short form of the message indexes, which names the file's first message.
const FIRST_MESSAGE: u8 = 0;

pub fn measure(documents: &[Json], race: &Race) -> Result<Outcome> {
    let (shape, mut declarations) = (Shape::of(documents)?, Vec::new());
    let root_name = declare(&shape, &mut declarations);
    let source = format!("syntax = \"proto3\";\n{}", declarations.concat());
    let mut pool = DescriptorPool::new();
    pool.add_file_descriptor_proto(protox::file::File::from_source("bench.proto", &source)?.into())?;
    let root = pool.get_message_by_name(&root_name).ok_or("the schema lacks its first message")?;

    let prefix = [confluent_prefix(), vec![FIRST_MESSAGE]].concat();
    let encode = |document| [prefix.clone(), convert_message(document, &shape, &root).encode_to_vec()].concat();
    let messages: Vec<_> = documents.iter().map(encode).collect();
    let topic = Topic::protobuf(SCHEMA_ID, &source)?;
    race.run(&messages, &topic, |message| DynamicMessage::decode(root.clone(), &message[prefix.len()..]))
}

/// Gives the name of the type, and adds the messages that it needs. A list within a list takes a message of one field.
fn declare(shape: &Shape, declarations: &mut Vec<String>) -> String {
    let fields: Vec<(String, &Shape)> = match &shape.kind {
        Kind::Boolean => return "bool".into(),
        Kind::Long => return "int64".into(),
        Kind::Double => return "double".into(),
        Kind::Text | Kind::Unknown => return "string".into(),
        Kind::List(_) => vec![("items".into(), shape)],
        Kind::Record(fields) => legal_names(fields).into_iter().zip(fields.values()).collect(),
    };
    let index = declarations.len();
    declarations.push(String::new());
    let mut body = String::new();
    for (number, (name, field)) in (1..).zip(fields) {
        let (label, element) = match &field.kind {
            Kind::List(element) => ("repeated", &**element),
            _ => (if field.is_optional { "optional" } else { "" }, field),
        };
        body += &format!("  {label} {} {name} = {number};\n", declare(element, declarations));
    }
    declarations[index] = format!("message Message{index} {{\n{body}}}\n");
    format!("Message{index}")
}

/// Protobuf has no null, so those are left out.
fn convert_message(value: &Json, shape: &Shape, descriptor: &MessageDescriptor) -> DynamicMessage {
    let members = match &shape.kind {
        Kind::Record(fields) => fields.iter().map(|(key, field)| (&value[key], field)).collect(),
        _ => vec![(value, shape)],
    };
    let mut message = DynamicMessage::new(descriptor.clone());
    for (field, (member, shape)) in descriptor.fields().zip(members) {
        let converted = match (member, &shape.kind) {
            (Json::Null, _) => continue,
            (Json::Array(items), Kind::List(element)) => {
                let present = items.iter().filter(|item| !item.is_null());
                Proto::List(present.map(|item| convert(item, element, &field)).collect())
            }
            _ => convert(member, shape, &field),
        };
        message.set_field(&field, converted);
    }
    message
}

fn convert(value: &Json, shape: &Shape, field: &FieldDescriptor) -> Proto {
    let converted = match field.kind() {
        Type::Bool => value.as_bool().map(Proto::Bool),
        Type::Int64 => value.as_i64().map(Proto::I64),
        Type::Double => value.as_f64().map(Proto::F64),
        Type::Message(inner) => Some(Proto::Message(convert_message(value, shape, &inner))),
        _ => Some(Proto::String(text(value))),
    };
    converted.expect("the shape holds every value")
}
