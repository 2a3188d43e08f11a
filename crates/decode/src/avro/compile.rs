//! An Avro schema's JSON into shapes.
//!
//! apache-avro's parser drops the attributes of primitive types, and those hold Debezium's column types.

use rustc_hash::FxHashMap;
use serde_json::Value as Json;

use crate::{
    meaning::Meaning,
    schema::{
        SchemaSource, parse_json,
        shape::{Field, Form, Id, Record, Shape, Shapes},
        source_type,
    },
};

/// Gives the shapes, the root among them, and the schema's single-object fingerprint.
pub fn compile(source: &SchemaSource) -> Result<(Shapes, Id, u64), String> {
    let mut compiler = Compiler::default();
    for (name, text) in &source.references {
        compiler.shape(&parse_json(text)?, "").map_err(|why| format!("in {name}, {why}"))?;
    }
    let root = compiler.shape(&parse_json(&source.text)?, "")?;
    Ok((compiler.shapes, root, fingerprint(source).unwrap_or_default()))
}

/// `None` for a schema that only lenient writers accept, such as one with a default of the wrong type.
fn fingerprint(source: &SchemaSource) -> Option<u64> {
    let references = source.references.iter().map(|(_, text)| text);
    let (mut schema, named) = apache_avro::Schema::parse_str_with_list(&source.text, references).ok()?;
    if !named.is_empty() {
        schema.denormalize(&named).ok()?;
    }
    Some(u64::from_le_bytes(schema.fingerprint::<apache_avro::rabin::Rabin>().bytes.try_into().ok()?))
}

#[derive(Default)]
struct Compiler {
    shapes: Shapes,
    named: FxHashMap<String, Id>,
}

impl Compiler {
    /// serde_json bounds the depth of `json`, and so of this recursion.
    fn shape(&mut self, json: &Json, namespace: &str) -> Result<Id, String> {
        let type_name = match json {
            Json::String(name) => name,
            Json::Array(members) => return self.union(members, namespace),
            Json::Object(object) => match object.get("type").ok_or("a type has no \"type\"")? {
                Json::String(name) => name,
                nested => return self.shape(nested, namespace),
            },
            _ => return Err("a type is not a name, a list or an object".into()),
        };
        let shape = match type_name.as_str() {
            "null" => Shape::new(Form::Null, type_name),
            "boolean" => Shape::new(Form::Boolean, type_name),
            "int" | "long" => Shape::new(
                Form::LONG,
                match json["connect.type"].as_str() {
                    Some("int8") => "byte",
                    Some("int16") => "short",
                    _ => type_name,
                },
            ),
            "float" => Shape::new(Form::Float, type_name),
            "double" => Shape::new(Form::Double, type_name),
            "string" => Shape::new(Form::Text, type_name),
            "bytes" => Shape::new(Form::Bytes, type_name),
            "array" => Shape::new(Form::Array(self.shape(required(json, "items")?, namespace)?), type_name),
            "map" => {
                let key = self.shapes.add(Shape::new(Form::Text, "string"))?;
                Shape::new(Form::Map { key, value: self.shape(required(json, "values")?, namespace)? }, type_name)
            }
            "record" | "error" | "enum" | "fixed" if json.is_object() => {
                return self.define(type_name, json, namespace);
            }
            name => {
                let known = self.named.get(&format!("{namespace}.{name}")).or_else(|| self.named.get(name));
                return known.copied().ok_or_else(|| format!("the type {name:?} is not defined"));
            }
        };
        self.shapes.add(annotated(shape, json))
    }

    fn union(&mut self, members: &[Json], namespace: &str) -> Result<Id, String> {
        let members: Vec<Id> = members.iter().map(|member| self.shape(member, namespace)).collect::<Result<_, _>>()?;
        if members.iter().any(|member| matches!(self.shapes[*member].form, Form::Union(_))) {
            return Err("a union holds another union".into());
        }
        self.shapes.add(Shape::new(Form::Union(members), "union"))
    }

    fn define(&mut self, type_name: &str, json: &Json, namespace: &str) -> Result<Id, String> {
        let name = text(json, "name")?;
        let (namespace, name) =
            name.rsplit_once('.').unwrap_or((json["namespace"].as_str().unwrap_or(namespace), name));
        let full_name = if namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") };
        // It has its place before its fields do, since they may refer to it.
        let id = self.shapes.add(Shape::default())?;
        self.named.insert(full_name.clone(), id);
        let shape = match type_name {
            "enum" => {
                let symbols = texts(required(json, "symbols")?);
                Shape::new(Form::Enum((0..).zip(symbols).collect()), type_name)
            }
            "fixed" => {
                let size = json["size"].as_u64().ok_or_else(|| format!("{full_name} has no \"size\""))?;
                let mut shape = Shape::new(Form::Fixed(size), type_name);
                shape.signature.length = Some(size);
                shape
            }
            _ => {
                let fields =
                    json["fields"].as_array().ok_or_else(|| format!("{full_name} has no list of \"fields\""))?;
                let fields = fields.iter().map(|field| self.field(field, namespace)).collect::<Result<_, _>>()?;
                Shape::new(Form::Record(Record { name: Some(full_name), fields }), "object")
            }
        };
        self.shapes[id] = annotated(shape, json);
        if self.shapes[id].meaning == Meaning::ScaledDecimal {
            self.shapes.read_value_as_whole(id);
        }
        Ok(id)
    }

    fn field(&mut self, json: &Json, namespace: &str) -> Result<Field, String> {
        let name = text(json, "name")?.to_owned();
        let shape = required(json, "type").and_then(|declared| self.shape(declared, namespace));
        let shape = shape.map_err(|why| format!("in the field {name:?}, {why}"))?;
        Ok(Field { name, shape, aliases: texts(&json["aliases"]), ..Field::default() })
    }
}

/// By Avro's rule, a logical type that is unknown or does not fit its type is disregarded.
fn annotated(mut shape: Shape, json: &Json) -> Shape {
    let size = |key: &str| json[key].as_i64().and_then(|size| i32::try_from(size).ok());
    let meaning = match (json["logicalType"].as_str().unwrap_or_default(), &shape.form) {
        ("decimal", Form::Bytes | Form::Fixed(_)) => Meaning::Decimal { scale: size("scale").unwrap_or(0) },
        ("big-decimal", Form::Bytes) => Meaning::BigDecimal,
        ("uuid", Form::Text | Form::Fixed(16)) => Meaning::Uuid,
        ("duration", Form::Fixed(12)) => Meaning::Period,
        ("date", Form::Whole(_)) => Meaning::Date,
        (name, Form::Whole(_)) => match name.rsplit_once('-').and_then(|(stem, unit)| Some((stem, digits(unit)?))) {
            Some(("time", digits)) => Meaning::Time(digits),
            Some(("timestamp", digits)) => Meaning::Timestamp(digits),
            Some(("local-timestamp", digits)) => Meaning::LocalTimestamp(digits),
            _ => Meaning::Plain,
        },
        _ => Meaning::Plain,
    };
    shape = shape.meaning(meaning);
    match (meaning, &shape.form) {
        (Meaning::Decimal { .. }, _) => shape.signature.precision = size("precision").map(i32::unsigned_abs),
        // Hive and the tools that follow it state a varchar's length so.
        (Meaning::Plain, Form::Text) => shape.signature.length = json["maxLength"].as_u64(),
        _ => {}
    }
    let parameter = |key: &str| json["connect.parameters"][key].as_str().map(str::to_owned);
    let name = json["connect.name"].as_str().filter(|_| meaning == Meaning::Plain);
    source_type::annotate(shape, name, &parameter)
}

fn digits(unit: &str) -> Option<u32> {
    [("millis", 3), ("micros", 6), ("nanos", 9)].into_iter().find_map(|(name, digits)| (name == unit).then_some(digits))
}

fn required<'a>(json: &'a Json, key: &str) -> Result<&'a Json, String> {
    json.get(key).ok_or_else(|| format!("{key:?} is missing"))
}

fn text<'a>(json: &'a Json, key: &str) -> Result<&'a str, String> {
    json[key].as_str().ok_or_else(|| format!("{key:?} is missing, or is not text"))
}

fn texts(json: &Json) -> Vec<String> {
    json.as_array().into_iter().flatten().map(|each| each.as_str().unwrap_or_default().to_owned()).collect()
}
