//! The fuzzer's way in, one target for each parser of ours. It is no part of the supported interface.

use std::sync::{Arc, LazyLock};

use topicdrift_config::Config;
use topicdrift_decode::{Catalog, Schema, SchemaKind, SchemaRef, SchemaSource};
use topicdrift_engine::Survey;
use topicdrift_model::{Header, Message, Part, Path, Position, Timestamp};
use topicdrift_sources::files::{Inputs, ReadOptions};

#[doc(hidden)]
pub struct Target {
    pub name: &'static str,
    /// It must return, without a panic, whatever the bytes.
    pub run: fn(&[u8]),
    pub seeds: &'static [&'static [u8]],
}

#[doc(hidden)]
pub const TARGETS: [Target; 4] = [
    Target {
        name: "avro",
        run: |bytes| under_own_schema(SchemaKind::Avro, bytes),
        seeds: &[
            b"{\"type\":\"record\",\"name\":\"a.R\",\"fields\":[{\"name\":\"n\",\"aliases\":[\"o\"],\"type\":[\"null\",\"R\"]},\
              {\"name\":\"m\",\"type\":{\"type\":\"map\",\"values\":{\"type\":\"array\",\"items\":\"string\"}}}]}\n\0\x02\x02k\x02\x02v\0\0",
            b"[{\"type\":\"bytes\",\"logicalType\":\"decimal\",\"precision\":9,\"scale\":2},{\"type\":\"long\",\"logicalType\":\"timestamp-nanos\"},\
              {\"type\":\"fixed\",\"name\":\"F\",\"size\":12,\"logicalType\":\"duration\"},{\"type\":\"enum\",\"name\":\"E\",\"symbols\":[\"A\"]},\
              {\"type\":\"int\",\"logicalType\":\"date\"},{\"type\":\"bytes\",\"logicalType\":\"big-decimal\"},\"double\",\"float\",\"boolean\"]\n\0\x02\x7b",
        ],
    },
    Target { name: "protobuf", run: protobuf, seeds: &[b"\0\x08\x01\x12\x02\x08\x02\x1a\x02\x01\x02\x22\x03\x0a\x01k\x2b\x30\x01\x2c", b"\x04\0\x02\x30\x01"] },
    Target {
        name: "json",
        run: |bytes| under_own_schema(SchemaKind::Json, bytes),
        seeds: &[
            b"{\"properties\":{\"a\":{\"oneOf\":[{\"$ref\":\"#\"},{\"type\":[\"string\"],\"maxLength\":5}]}},\"allOf\":[{}]}\n{\"a\":[1.5e3,\"\\u00e9\",null]}",
            b"\n{\"schema\":{\"type\":\"struct\",\"fields\":[{\"field\":\"d\",\"type\":\"bytes\",\"name\":\"io.debezium.Decimal\",\"parameters\":\
              {\"scale\":\"2\",\"__debezium.source.column.type\":\"NUMERIC\"}},{\"field\":\"t\",\"type\":\"int64\",\"name\":\"io.debezium.Time\"}]},\
              \"payload\":{\"d\":\"AkoJ\",\"t\":5,\"__op\":\"c\"}}",
            b"\n{\"op\":\"r\",\"after\":{\"a\":1},\"source\":{\"connector\":\"x\",\"ts_ms\":1,\"snapshot\":\"first\"}}",
            b"\n{\"source\":{\"connector\":\"x\"},\"tableChanges\":[{\"id\":\"t\",\"table\":{\"columns\":[{\"name\":\"a\",\"typeName\":\"TIME\",\"length\":3}]}}]}",
        ],
    },
    Target {
        name: "files",
        run: file,
        seeds: &[
            b"[{\"a\": \"}\"},\r\n {\"b\": [1]}]\n{\n \"c\": 2\n}\n",
            b"{\"topic\":\"t\",\"partition\":0,\"offset\":1,\"ts\":5,\"headers\":[\"h\",\"v\"],\"key\":null,\"payload\":\"{\\\"a\\\":\\u0031}\"}\n",
            b"Obj\x01\x04\x16avro.schema\x0c\"long\"\x14avro.codec\x08null\0SIXTEEN BYTE TAG\x04\x04\x02\x04SIXTEEN BYTE TAG",
            b"a[].*[\"b.c\"]",
        ],
    },
];

const PROTO: &str = "syntax = 'proto2';
import 'google/protobuf/struct.proto'; import 'google/protobuf/timestamp.proto'; import 'google/protobuf/duration.proto';
import 'google/protobuf/wrappers.proto'; import 'confluent/type/decimal.proto';
message M {
  optional sint32 a = 1; optional M b = 2; repeated E c = 3; map<string, M> d = 4;
  repeated group G = 5 { required fixed64 e = 6; repeated float f = 7; }
  oneof h { bytes i = 8; google.protobuf.Value j = 9; google.protobuf.Timestamp k = 10; google.protobuf.Duration l = 11; }
  map<sint64, google.protobuf.DoubleValue> m = 12; optional confluent.type.Decimal n = 13; map<bool, bool> o = 14;
  enum E { ZERO = 0; }
}";

fn compile(kind: SchemaKind, text: &str) -> Result<Arc<Schema>, String> {
    Schema::compile(&SchemaSource { kind, text: text.to_owned(), references: Vec::new() }, None)
}

fn profile(catalog: Catalog, bytes: &[u8], headers: &[Header]) {
    let mut survey = Survey::new(Config::default().rules_for("fuzz", None)).with_catalog(catalog);
    survey.add(&Message { position: Position::default(), key: Some(bytes), value: Some(bytes), headers, damage: None });
    let report = survey.finish().profile.report();
    assert_eq!(report.messages, 1);
}

/// The first line is a schema, and the rest a payload.
fn under_own_schema(kind: SchemaKind, bytes: &[u8]) {
    let (text, payload) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(0, |end| end + 1));
    let catalog = Catalog::default();
    if let Ok(schema) = compile(kind, &String::from_utf8_lossy(text)) {
        catalog.set_unframed(Part::Value, schema, None).expect("it needs no message type");
    }
    profile(catalog, payload, &[]);
}

/// The bytes follow a schema id, in the payload and then in a header.
fn protobuf(bytes: &[u8]) {
    static SCHEMA: LazyLock<Result<Arc<Schema>, String>> = LazyLock::new(|| compile(SchemaKind::Protobuf, PROTO));
    let catalog = Catalog::default();
    catalog.answer(SchemaRef::Id(1), Ok(SCHEMA.clone().expect("the schema above is valid")));
    let framed = [&[0, 0, 0, 0, 1], bytes].concat();
    profile(catalog.clone(), &framed, &[]);
    profile(catalog, &bytes[bytes.len().min(1)..], &[("__value_schema_id".to_owned(), Some(framed))]);
}

/// As a data file, and as the paths and times that people type.
fn file(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(path) = text.parse::<Path>() {
        assert_eq!(path.as_str().parse(), Ok(path));
    }
    Timestamp::parse(&text);
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, bytes).expect("a temporary file");
    let (catalog, mut records) = (Catalog::default(), 0);
    let reading = ReadOptions { catalog: &catalog, format: None, has_schema: false, on_bytes: |_| {} };
    let inputs = Inputs::find(&[file.path().to_owned()], |_| {}).expect("the file exists");
    // A refusal is as good an outcome as any. A few compressed bytes can hold any number of records.
    let _ = inputs.read_until(&reading, |_| {
        records += 1;
        Ok(records > 1000)
    });
}

#[test]
fn damaged_seeds_are_survived() {
    let mut random = fastrand::Rng::with_seed(8);
    for (target, seed) in TARGETS.iter().flat_map(|target| target.seeds.iter().map(move |seed| (target, seed))) {
        (0..100).for_each(|_| (target.run)(&topicdrift_decode::samples::damaged(seed, &mut random)));
    }
}
