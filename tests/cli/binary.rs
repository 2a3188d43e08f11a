//! Avro containers, change capture in plain files, and schemas from local files.

use std::io::Write;

use apache_avro::{Codec, Schema, Writer, types::Value as Avro};
use prost_reflect::prost::Message;
use serde_json::{Value, json};

use crate::{
    registry::dump,
    support::{START, Scratch, lines, powershell},
};

const SALE: &str = r#"{"type": "record", "name": "Sale", "fields": [
  {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
  {"name": "shop", "type": "string"}
]}"#;
const CLICK: &str = r#"{"type": "record", "name": "Click",
  "fields": [{"name": "page", "type": "string"}, {"name": "count", "type": "int"}]}"#;
/// `{page: "home", count: 77}`
const CLICK_AVRO: &[u8] = b"\x08home\x9a\x01";
const ORDER: &str = r#"syntax = "proto3";
package shop;
import "shop/common/money.proto";
import "google/protobuf/timestamp.proto";
message Key { string id = 1; }
message Order { Money total = 1; google.protobuf.Timestamp at = 2; }
"#;
const MONEY: &str = "syntax = \"proto3\";\npackage shop;\nmessage Money { int64 cents = 1; }\n";
/// `{total: {cents: 154}}`
const ORDER_PROTOBUF: &[u8] = b"\x0a\x03\x08\x9a\x01";

/// A sale a minute, ten to a block.
fn container(codec: &str, count: i64) -> Vec<u8> {
    let schema = Schema::parse_str(SALE).unwrap();
    let mut writer = Writer::with_codec(&schema, Vec::new(), codec.parse::<Codec>().unwrap()).unwrap();
    for index in 0..count {
        let at = ("at".to_owned(), Avro::TimestampMillis((START + 60 * index) * 1000));
        writer.append_value(Avro::Record(vec![at, ("shop".to_owned(), Avro::String(format!("s{index:03}")))])).unwrap();
        if index % 10 == 9 {
            writer.flush().unwrap();
        }
    }
    writer.into_inner().unwrap()
}

fn profile(scratch: &Scratch, arguments: &str) -> Value {
    scratch.run(&format!("profile -o json {arguments}")).exits(0).profile()
}

#[test]
fn a_container_reads_the_same_in_every_codec_and_wrapping() {
    let (scratch, plain) = (Scratch::new(), container("null", 30));
    let expected = profile(scratch.write("sales.avro", &plain), "sales.avro");
    assert_eq!([&expected["messages"], &expected["fields"]["shop"]["distinct"]], [30, 30]);
    assert_eq!(expected["headers"], json!({}));
    for codec in ["deflate", "snappy", "zstandard", "bzip2", "xz"] {
        assert_eq!(profile(scratch.write("sales.avro", container(codec, 30)), "sales.avro"), expected, "{codec}");
    }
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&plain).unwrap();
    assert_eq!(profile(scratch.write("day/sales.avro.gz", gzip.finish().unwrap()), "day"), expected);
    assert_eq!(scratch.pipe(&plain, "profile - -o json").exits(0).profile(), expected);
    let joined = [plain, container("snappy", 5)].concat();
    assert_eq!(scratch.pipe(&joined, "profile - -o json").exits(0).profile()["messages"], 35);
}

#[test]
fn a_bad_record_is_named_and_a_damaged_container_is_refused() {
    let (scratch, sound) = (Scratch::new(), container("null", 30));
    let mut bad = sound.clone();
    // The 18th record's text now claims to be longer than its block.
    let at = bad.windows(4).position(|bytes| bytes == b"s017").unwrap();
    bad[at - 1] = 0x7e;
    for command in ["profile", "replay"] {
        let run = scratch.write("bad.avro", &bad).run(&format!("{command} bad.avro -o json")).exits(0);
        run.remarks("bad.avro record 18 is undecodable: it is not valid Avro")
            .remarks("record 20 is undecodable: it follows");
    }
    assert_eq!(profile(&scratch, "bad.avro")["undecodable"], 3);

    let header = container("null", 0);
    let marker = &header[header.len() - 16..];
    let cases = [
        (sound[..sound.len() - 20].to_vec(), "it ends inside an Avro block, after record 20"),
        ([&sound[..sound.len() - 1], &[!marker[15]]].concat(), "marker"),
        ([&header[..], b"\x02\x80\x80\x80\x80\x80\x01"].concat(), "the limit is 256 MiB"),
        ([&header[..], b"\x80\x80\x80\x80\x80\x01\x00", marker].concat(), "declares 17179869184 records"),
    ];
    for (bytes, cause) in cases {
        scratch.write("bad.avro", bytes).run("profile bad.avro").fails(cause, "damaged");
    }
    scratch.write("empty.avro", &header).run("profile empty.avro").fails("no messages", "Avro");
}

#[test]
fn replay_finds_the_time_inside_any_encoding() {
    let change = |index: i64| {
        let source = json!({"connector": "postgresql", "ts_ms": (START + 60 * index) * 1000, "table": "t"});
        let row = json!({"id": index, "born": (START + 3600 * index) * 1000});
        json!({"before": null, "after": row, "source": source, "op": "c", "ts_ms": START * 1000})
    };
    let envelope = |payload| json!({"schema": {"type": "struct", "fields": []}, "payload": payload});
    let scratch = Scratch::new();
    scratch.write("sales.avro", container("deflate", 30));
    scratch.write("bare.jsonl", lines(&(0..30).map(change).collect::<Vec<_>>()));
    scratch.write("wrapped.jsonl", lines(&(0..30).map(change).map(envelope).collect::<Vec<_>>()));
    let cases = [
        ("sales.avro", "from the field at;", 5),
        ("sales.avro --time-field at", "", 5),
        ("bare.jsonl", "from source.ts_ms", 5),
        ("wrapped.jsonl", "from source.ts_ms", 5),
        ("wrapped.jsonl --time-field source.ts_ms", "", 5),
        ("wrapped.jsonl --time-field born", "", 29),
    ];
    for (arguments, note, windows) in cases {
        scratch.run(&format!("replay {arguments}")).exits(0).remarks(note).prints(&format!("got to {windows} windows"));
    }
    scratch.run("replay sales.avro --time-field when").fails("in none of the 30 messages", "--time-field at");
}

#[test]
fn an_avro_schema_file_reads_bare_messages_and_single_objects() {
    let scratch = Scratch::new();
    let fingerprint = Schema::parse_str(CLICK).unwrap().fingerprint::<apache_avro::rabin::Rabin>().bytes;
    scratch.write("click.avsc", CLICK).write("windows.avsc", powershell(CLICK)).write("sale.avsc", SALE);
    scratch.write("one.bin", [b"\xc3\x01", &fingerprint[..], CLICK_AVRO].concat());
    scratch.write("bare/1.bin", CLICK_AVRO).write("t.jsonl", dump([CLICK_AVRO.to_vec()]));
    scratch.write("teams/web/t.yaml", r"topics: [{match: t, schema: ..\..\click.avsc}]");
    let cases = [
        "one.bin --schema click.avsc --schema sale.avsc",
        "bare --schema windows.avsc",
        "t.jsonl --schema click.avsc",
        "t.jsonl --config teams",
    ];
    for arguments in cases {
        assert_eq!(profile(&scratch, arguments)["fields"]["count"]["numeric"]["max"], 77, "{arguments}");
    }
    assert_eq!(scratch.pipe(CLICK_AVRO, "profile - --schema click.avsc -o json").exits(0).profile()["messages"], 1);
    scratch.pipe(b"topics: [{match: t, schema: click.avsc}]", "profile t.jsonl --config -").exits(0).prints("count");
    scratch.run("profile one.bin --schema sale.avsc").fails("Avro fingerprint", "--schema");
    scratch.run("profile bare").fails("local schema", "--schema");

    scratch
        .write("visit.avsc", r#"{"type": "record", "name": "Visit", "fields": [{"name": "last", "type": "Click"}]}"#);
    scratch.run("profile bare --schema visit.avsc").fails("invalid schema visit.avsc", "-I");
    assert_eq!(profile(&scratch, "bare --schema visit.avsc -I click.avsc")["fields"]["last.page"]["count"], 1);
}

#[test]
fn protobuf_reads_alike_from_sources_and_from_a_descriptor_set() {
    let scratch = Scratch::new();
    scratch.write("protos/shop/order.proto", ORDER).write("protos/shop/common/money.proto", powershell(MONEY));
    let sources = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(sources.path().join("shop/common")).unwrap();
    std::fs::write(sources.path().join("shop/common/money.proto"), MONEY).unwrap();
    std::fs::write(sources.path().join("order.proto"), ORDER).unwrap();
    scratch.write("shop.desc", protox::compile(["order.proto"], [sources.path()]).unwrap().encode_to_vec());
    scratch.write("apart/order.proto", ORDER).write("t.bin", ORDER_PROTOBUF);
    let keyed = dump([ORDER_PROTOBUF.to_vec()]);
    scratch.write("t.jsonl", [br#"{"key":"\n\u0002o1","#, &keyed[1..]].concat());
    let config = "
topics:
  - match: t
    schema: {file: apart/order.proto, message: shop.Order, include: [protos]}
    key_schema: shop.desc";
    scratch.write("t.yaml", config);
    let cases = [
        "t.bin --schema protos/shop/order.proto --message shop.Order",
        "t.bin --schema apart/order.proto -I protos --message Order",
        "t.bin --schema shop.desc --message shop.Order",
        "t.jsonl --config t.yaml",
    ];
    for arguments in cases {
        assert_eq!(profile(&scratch, arguments)["fields"]["total.cents"]["numeric"]["max"], 154, "{arguments}");
    }
    assert_eq!(profile(&scratch, "t.jsonl --config t.yaml")["key"]["id"]["count"], 1);

    scratch
        .write("broken.proto", "syntax = \"proto3\";\nmessage {")
        .write("t.yaml", config.replace("message", "mesage"));
    scratch.run("profile t.bin --schema broken.proto").fails("broken.proto:2:", "protoc");
    scratch.run("profile t.bin --schema apart/order.proto").fails("imports \"shop/common/money.proto\"", "-I");
    scratch.run("profile t.bin --schema shop.desc --message Ordr").fails("shop.Order", "--message");
    scratch.run("profile t.bin --schema nowhere.avsc").fails("cannot read the schema nowhere.avsc", ".avsc");
    scratch.run("profile t.bin --config t.yaml").fails("mesage", "did you mean `message`");
}
