use apache_avro::{reader::datum::GenericDatumReader, types::Value as Avro, writer::datum::GenericDatumWriter};
use fastrand::Rng;
use serde_json::{Value as Json, json};

use crate::{
    Schema, SchemaKind, Tape,
    refusal::{Limit, Refusal},
    tests::{agrees, bare, compiled, damaged, declared, float, hex, read, source},
};

fn generated_schema(random: &mut Rng, depth: u32, names: &mut u32) -> Json {
    *names += 1;
    let name = format!("N{names}");
    let mut inner = |random: &mut Rng| generated_schema(random, depth + 1, names);
    let logical = |base: &str, name: &str| json!({"type": base, "logicalType": name});
    match random.u8(if depth == 0 {
        10..15
    } else if depth < 4 {
        0..15
    } else {
        0..10
    }) {
        0..4 => json!(random.choice(["null", "boolean", "int", "long", "float", "double", "bytes", "string"])),
        4 => json!({"type": "enum", "name": name, "symbols": ["A", "B", "C"]}),
        5 => json!({"type": "fixed", "name": name, "size": random.u8(..5)}),
        6 => json!({"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": random.u8(..30)}),
        7 => logical("int", "date"),
        8 => logical("long", random.choice(["timestamp-millis", "timestamp-micros", "timestamp-nanos"]).unwrap()),
        9 => json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"}),
        10 => json!({"type": "array", "items": inner(random)}),
        11 => json!({"type": "map", "values": inner(random)}),
        12 => {
            json!(["null", "string", {"type": "record", "name": name, "fields": [{"name": "a", "type": inner(random)}]}])
        }
        _ => {
            let fields = (0..random.u8(..5)).map(|index| json!({"name": format!("f{index}"), "type": inner(random)}));
            json!({"type": "record", "name": name, "fields": fields.collect::<Vec<_>>()})
        }
    }
}

fn generated_value(random: &mut Rng, schema: &apache_avro::Schema) -> Avro {
    use apache_avro::Schema as Type;
    let bytes = |random: &mut Rng, length| (0..length).map(|_| random.u8(..)).collect::<Vec<u8>>();
    let text = |random: &mut Rng| (0..random.usize(..5)).map(|_| random.char(..'\u{2000}')).collect::<String>();
    let (whole, length) = (random.i64(..) >> random.u8(..64), random.usize(..4));
    match schema {
        Type::Boolean => Avro::Boolean(random.bool()),
        Type::Int => Avro::Int(whole as i32),
        Type::Long => Avro::Long(whole),
        Type::Float => Avro::Float(f32::from_bits(random.u32(..))),
        Type::Double => Avro::Double(f64::from_bits(random.u64(..))),
        Type::Bytes => Avro::Bytes(bytes(random, length)),
        Type::String => Avro::String(text(random)),
        Type::Enum(symbols) => Avro::Enum(length as u32 % 3, symbols.symbols[length % 3].clone()),
        Type::Fixed(fixed) => Avro::Fixed(fixed.size, bytes(random, fixed.size)),
        Type::Decimal(_) => Avro::Decimal(apache_avro::Decimal::new(bytes(random, 1 + length * 4)).unwrap()),
        Type::Date => Avro::Date(random.i32(-100_000..100_000)),
        Type::TimestampMillis => Avro::TimestampMillis(whole >> 20),
        Type::TimestampMicros => Avro::TimestampMicros(whole >> 10),
        Type::TimestampNanos => Avro::TimestampNanos(whole),
        Type::Uuid(_) => Avro::Uuid(apache_avro::Uuid::from_u128(random.u128(..))),
        Type::Array(array) => Avro::Array((0..length).map(|_| generated_value(random, &array.items)).collect()),
        Type::Map(map) => {
            Avro::Map((0..length.min(1)).map(|_| (text(random), generated_value(random, &map.types))).collect())
        }
        Type::Union(union) => {
            Avro::Union(length as u32 % 3, Box::new(generated_value(random, &union.variants()[length % 3])))
        }
        Type::Record(record) => Avro::Record(
            record.fields.iter().map(|field| (field.name.clone(), generated_value(random, &field.schema))).collect(),
        ),
        _ => Avro::Null,
    }
}

/// `None` for a value that has no spelling here, such as a time past the year 9999.
fn spelled(value: &Avro, schema: &apache_avro::Schema) -> Option<Json> {
    use apache_avro::Schema as Type;
    let time = |nanos: i128| {
        let time =
            jiff::Timestamp::from_nanosecond(Some(nanos).filter(|nanos| nanos.abs() < 6 * 10i128.pow(19))?).ok()?;
        Some(if nanos % 1000 == 0 { format!("{time:.6}") } else { format!("{time:.9}") })
    };
    Some(match (value, schema) {
        (Avro::Null, _) => Json::Null,
        (Avro::Boolean(truth), _) => json!(truth),
        (Avro::Int(whole), _) => json!(whole),
        (Avro::Long(whole), _) => json!(whole),
        (Avro::Float(real), _) => float((*real).into()),
        (Avro::Double(real), _) => float(*real),
        (Avro::Bytes(bytes) | Avro::Fixed(_, bytes), _) => json!(hex(bytes)),
        (Avro::String(text) | Avro::Enum(_, text), _) => json!(text),
        (Avro::Uuid(uuid), _) => json!(uuid.to_string()),
        (Avro::Date(days), _) => json!(time(i128::from(*days) * 86_400_000_000_000)?.split('T').next()),
        (Avro::TimestampMillis(count), _) => json!(time(i128::from(*count) * 1_000_000)?),
        (Avro::TimestampMicros(count), _) => json!(time(i128::from(*count) * 1000)?),
        (Avro::TimestampNanos(count), _) => json!(time((*count).into())?),
        (Avro::Decimal(decimal), Type::Decimal(declared)) => {
            let bytes = Vec::try_from(decimal).ok().filter(|bytes| (1..16).contains(&bytes.len()))?;
            let unscaled =
                bytes.iter().skip(1).fold(i128::from(bytes[0] as i8), |sum, byte| sum * 256 + i128::from(*byte));
            let power = 10i128.pow(declared.scale as u32);
            json!(if unscaled % power == 0 {
                (unscaled / power).to_string()
            } else {
                format!("{unscaled}e-{}", declared.scale)
            })
        }
        (Avro::Union(index, inner), Type::Union(union)) => spelled(inner, &union.variants()[*index as usize])?,
        (Avro::Array(items), Type::Array(array)) => {
            items.iter().map(|item| spelled(item, &array.items)).collect::<Option<_>>()?
        }
        (Avro::Map(entries), Type::Map(map)) => entries
            .iter()
            .map(|(key, value)| Some((key.clone(), spelled(value, &map.types)?)))
            .collect::<Option<_>>()?,
        (Avro::Record(values), Type::Record(record)) => {
            let fields = values.iter().zip(&record.fields);
            fields
                .map(|((name, value), field)| Some((name.clone(), spelled(value, &field.schema)?)))
                .collect::<Option<_>>()?
        }
        _ => return None,
    })
}

#[test]
fn agrees_with_apache_avro_on_whole_and_damaged_data() {
    let (mut random, mut tape, mut compared) = (Rng::with_seed(5), Tape::default(), [0; 2]);
    for _ in 0..300 {
        let json = generated_schema(&mut random, 0, &mut 0);
        let (ours, theirs) =
            (compiled(SchemaKind::Avro, &json.to_string()), apache_avro::Schema::parse(json.clone()).unwrap());
        let (writer, reader) = (
            GenericDatumWriter::builder(&theirs).build().unwrap(),
            GenericDatumReader::builder(&theirs).build().unwrap(),
        );
        for _ in 0..5 {
            let whole = writer.write_value_to_vec(generated_value(&mut random, &theirs)).unwrap();
            for (index, bytes) in [damaged(&whole, &mut random), whole].iter().enumerate() {
                // apache-avro allocates what a damaged length asks for, so it sees only what we accept.
                if let Err(why) = super::read(&ours, bytes, false, &mut tape) {
                    assert_eq!(index, 0, "{why}: {bytes:?} under {json}");
                    continue;
                }
                let Some(expected) =
                    reader.read_value(&mut bytes.as_slice()).ok().and_then(|value| spelled(&value, &theirs))
                else {
                    continue;
                };
                assert!(agrees(tape.root(), &expected), "{} is not {expected}, under {json}", tape.root().to_json());
                compared[index] += 1;
            }
        }
    }
    assert!(compared[0] > 100 && compared[1] == 1500, "{compared:?}");
}

#[test]
fn a_few_bytes_cannot_ask_for_unbounded_work() {
    let endless = r#"{"type": "record", "name": "A", "fields": [{"name": "a", "type": "A"}]}"#;
    let many = b"\xfe\xff\xff\xff\x0f";
    let cases: [(&str, &[u8], Limit); 4] = [
        (endless, b"\x02", Limit::Depth),
        (r#"{"type": "array", "items": "null"}"#, many, Limit::Values),
        (
            r#"{"type": "array", "items": {"type": "array", "items": "null"}}"#,
            b"\x06\x80\x89\x7a\x00\x80\x89\x7a\x00\x80\x89\x7a\x00\x00",
            Limit::Values,
        ),
        (r#""string""#, many, Limit::DeclaredLength),
    ];
    for (schema, bytes, limit) in cases {
        assert_eq!(
            read(&mut bare(SchemaKind::Avro, schema, None), bytes, None, &[]),
            Err(Refusal::Limit(limit)),
            "{schema}"
        );
    }
}

#[test]
fn declares_unions_maps_recursion_and_logical_types() {
    let schema = json!({"type": "record", "name": "Node", "namespace": "n", "fields": [
        {"name": "cost", "type": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}]},
        {"name": "at", "type": {"type": "long", "logicalType": "local-timestamp-micros"}},
        {"name": "odd", "type": {"type": "string", "logicalType": "date"}},
        {"name": "tags", "type": {"type": "map", "values": ["string", "long"]}},
        {"name": "wait", "type": {"type": "fixed", "name": "Wait", "size": 12, "logicalType": "duration"}},
        {"name": "big", "type": {"type": "bytes", "logicalType": "big-decimal"}},
        {"name": "next", "type": ["null", "n.Node"]},
    ]});
    let mut decoded = bare(SchemaKind::Avro, &schema.to_string(), None);
    let bytes = b"\x02\x02\x9c\x02\x00\x01\x08\x02k\x02\x06\x00\x01\0\0\0\x02\0\0\0\xdc\x05\0\0\x06\x02\x7b\x04\x00";
    let expected = json!({"cost": -1, "at": "1970-01-01T00:00:00.000001", "odd": "", "tags": {"k": 3}, "wait": "P1M2DT1.500S", "big": 1.23, "next": null});
    assert_eq!(read(&mut decoded, bytes, None, &[]), Ok(expected));
    let columns = "at local-timestamp(6); big decimal; cost decimal(9,2)?; next object?; odd string; tags map; tags.* long|string; wait duration";
    assert_eq!(declared(&decoded).join("; "), columns);
}

#[test]
fn a_faulty_schema_is_refused_with_its_fault() {
    for (schema, fault) in [
        ("{", "not JSON"),
        (
            r#"{"type": "record", "name": "A", "fields": [{"name": "a", "type": "Strng"}]}"#,
            r#"in the field "a", the type "Strng" is not defined"#,
        ),
        (r#"[["null"]]"#, "another union"),
        (r#"{"type": "array"}"#, r#""items" is missing"#),
    ] {
        let why = Schema::compile(&source(SchemaKind::Avro, schema), None).unwrap_err();
        assert!(why.contains(fault), "{why}");
    }
}

#[test]
fn a_schema_declares_no_more_bytes_of_paths_than_a_topic_may_have() {
    use topicdrift_model::{BYTES_PER_PATH, MAX_PATH_BYTES};

    let record =
        |name: String, fields: serde_json::Value| serde_json::json!({"type": "record", "name": name, "fields": fields});
    for depth in [2, 30] {
        let leaves = (0..15_000).map(|leaf| serde_json::json!({"name": format!("f{leaf}"), "type": "null"})).collect();
        let schema = (0..depth).fold(record("Leaves".to_owned(), leaves), |inner, level| {
            record(format!("Level{level}"), serde_json::json!([{"name": "k".repeat(1000), "type": inner}]))
        });
        let mut decoded = bare(SchemaKind::Avro, &schema.to_string(), None);
        read(&mut decoded, &[], None, &[]).unwrap();
        let lengths =
            || decoded.declarations().flat_map(|(_, schema)| schema.columns.keys()).map(|path| path.as_str().len());
        assert!(lengths().count() >= 2 && lengths().max() <= Some(MAX_PATH_BYTES), "{depth}");
        assert!(lengths().sum::<usize>() <= 20_000 * BYTES_PER_PATH, "{depth}");
    }
}
