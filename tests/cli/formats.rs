//! The same messages give the same result however a file holds them.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::*;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_form_of_a_file_gives_the_same_profile() {
    let mut messages = orders(40, 1);
    messages[3]["status"] = "größer 😀 }{".into();
    messages[7] = Value::Null;
    let clean = lines(&messages);
    let (early, late) = (lines(&messages[..20]), lines(&messages[20..]));
    let pretty: String = messages.iter().map(|message| format!("{message:#}\n")).collect();
    let forms: [(&str, Vec<u8>); 14] = [
        ("crlf and blank lines", clean.replace('\n', "\r\n \r\n").into()),
        ("no last newline", clean.trim_end().into()),
        ("byte-order mark", format!("\u{feff}{clean}").into()),
        ("two files joined", format!("\u{feff}{}\u{feff}{late}", early.trim_end()).into()),
        ("utf-16le", powershell(&clean)),
        ("utf-16be", format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("concatenated", clean.replace('\n', "").into()),
        ("pretty", pretty.into()),
        ("array", json!(messages).to_string().into()),
        ("pretty array", format!("{:#}", json!(messages)).into()),
        ("gzip", gzip(clean.as_bytes())),
        ("gzip in two members", [gzip(early.as_bytes()), gzip(late.as_bytes())].concat()),
        ("gzip of utf-16", gzip(&powershell(&clean))),
        ("zstd", zstd::encode_all(clean.as_bytes(), 1).unwrap()),
    ];
    let scratch = Scratch::new();
    let expected = scratch.write("clean.jsonl", &clean).run("profile clean.jsonl -o json").exits(0);
    let profile = expected.profile();
    assert_eq!(json!([profile["messages"], profile["tombstones"], profile["undecodable"]]), json!([40, 1, 0]));
    for (name, content) in forms {
        assert_eq!(scratch.write("form", &content).run("profile form -o json"), expected, "{name}");
        assert_eq!(scratch.pipe(&content, "profile - -o json"), expected, "{name}, piped");
    }
}

#[test]
fn a_folder_is_read_in_the_order_in_which_it_was_written() {
    let (scratch, orders) = (Scratch::new(), drifting_orders(3000, 2700));
    scratch.write("orders.jsonl", lines(&orders)).write("export/README.md", "# Orders").write("export/_SUCCESS", "{}");
    for (index, part) in orders.chunks(250).enumerate() {
        scratch.write(&format!("export/day/part-{index}.json.gz"), gzip(lines(part).as_bytes()));
    }
    let from_folder = scratch.run("replay export -t orders -o json").exits(1).remarks("skipped export/README.md:");
    assert_eq!(from_folder.stdout, scratch.run("replay orders.jsonl -o json").stdout);
}

#[test]
fn bad_lines_are_counted_and_the_first_few_named() {
    let sound = lines(&orders(10, 1));
    let bad = "{\"cut\": \"sho\n{\"secret\": hunter2}\n\nplain text\n";
    let content = format!("{sound}{}{sound}", bad.repeat(3));
    let scratch = Scratch::new();
    let profile = scratch.write("orders.jsonl", &content).run("profile orders.jsonl -o json").profile();
    assert_eq!(
        json!([profile["messages"], profile["undecodable"], profile["fields"]["status"]["of"]]),
        json!([29, 9, 20])
    );
    let piped = scratch.pipe(content.as_bytes(), "replay -");
    for run in [scratch.run("profile orders.jsonl"), scratch.run("replay orders.jsonl"), piped] {
        let named = run.stderr.lines().filter_map(|line| line.split_once(" is undecodable")?.0.rsplit(' ').next());
        assert_eq!(named.collect::<Vec<_>>(), ["11", "12", "14", "15", "16"], "{}", run.stderr);
        assert!(!run.remarks("undecodable messages in all: 9").stderr.contains("hunter2"));
    }
}

#[test]
fn invalid_utf8_reaches_the_engine_as_it_is() {
    let old = "{\"city\":\"Köln\"}\n".repeat(200);
    let latin1 = b"{\"city\":\"K\xf6ln\"}\n".repeat(200);
    let scratch = Scratch::new();
    scratch.write("old.jsonl", old).write("new.jsonl", [b"\xef\xbb\xbf", latin1.as_slice()].concat());
    assert_eq!(scratch.run("diff old.jsonl new.jsonl -o json").exits(1).alerts(), ["ticket encoding_changed city"]);
}

#[test]
fn a_dump_gives_keys_headers_and_tombstones() {
    let mut records: Vec<Value> =
        orders(20, 1).iter().enumerate().map(|(at, order)| dumped(order, at % 2, at)).collect();
    records[4]["payload"] = Value::Null;
    records[5]["payload"] = "not JSON".into();
    records[6]["payload"] = Value::Null;
    records[6]["payload_error"] = "schema not found".into();
    let content = format!("{}% Reached end of topic orders [0] at offset 20\n{{\"topic\":\"ord", lines(&records));
    let scratch = Scratch::new();
    let profile = scratch.write("dump.json", content).run("profile dump.json -o json").remarks("line 22").profile();
    assert_eq!(json!([profile["messages"], profile["tombstones"], profile["undecodable"]]), json!([21, 1, 3]));
    assert_eq!(profile["headers"]["client"]["values"], json!({"web": 1.0}));
    assert_eq!(profile["key"]["$"]["distinct"], 17);
    assert_eq!(profile["fields"]["price_cents"]["count"], 17);
    scratch.run("replay dump.json").prints("Replayed 21 messages").remarks("line 22 is undecodable");
}

#[test]
fn the_format_flag_outranks_names_and_content() {
    let (scratch, orders) = (Scratch::new(), orders(5, 1));
    let dump: Vec<Value> = orders.iter().enumerate().map(|(at, order)| dumped(order, 0, at)).collect();
    let edited = lines(&dump).replace("tstype", "clock");
    scratch.write("dump.json", lines(&dump)).write("edited.json", edited).write("orders.csv", lines(&orders));
    let cases = [
        ("dump.json", "price_cents"),
        ("dump.json --format json", "payload"),
        ("edited.json", "payload"),
        ("edited.json --format kcat", "price_cents"),
        ("orders.csv --format json", "price_cents"),
    ];
    for (arguments, field) in cases {
        let profile = scratch.run(&format!("profile {arguments} -o json")).profile();
        assert_eq!(profile["fields"][field]["count"], 5, "{arguments}");
    }
    scratch.run("profile dump.json --format text").fails("json, kcat, avro or message", "");
}

#[test]
fn what_cannot_be_read_is_refused_with_what_can() {
    let sound = lines(&orders(200, 1));
    let cases: [(&str, Vec<u8>, &str); 9] = [
        ("a.tar", sound.clone().into(), "a tar archive"),
        ("a.csv", "price\n1\n2\n".into(), "a CSV table"),
        ("a.txt", "id,price\n1,2\n\"a\",3\n".into(), "no line of it is JSON"),
        ("a.bin", b"\x9c\x01\x02\x03".into(), "nothing decodes"),
        ("a.parquet", "PAR1".into(), "a Parquet file"),
        ("no-bom.jsonl", powershell(&sound)[2..].into(), "no line of it is JSON"),
        ("empty.jsonl", "\n".into(), "there are no messages in empty.jsonl"),
        ("empty.json", "[]".into(), "there are no messages"),
        ("tombstones.jsonl", "null\nnull\n".into(), "nothing decodes"),
    ];
    let scratch = Scratch::new();
    scratch.write("sound.jsonl", &sound).write("folder/notes.md", "").write("sound.json", "{}");
    for (name, content, cause) in cases {
        scratch.write(name, content);
        for command in ["profile", "replay", "diff sound.json"] {
            scratch.run(&format!("{command} {name}")).fails(cause, "JSON Lines, one JSON array");
        }
    }
    scratch.run("profile sound.jsonl a.txt").fails("a.txt", "JSON Lines");
    scratch.run("profile folder").fails("holds no JSON or Avro file", "JSON Lines");
    scratch.run("replay sound.jsonl missing.jsonl").fails("cannot read missing.jsonl", "check the path");
    scratch.write("cut.gz", &gzip(sound.as_bytes())[..900]).run("profile cut.gz").fails("cut.gz", "cut short");
    scratch.write("cut.json", "[{},{}").run("profile cut.json").fails("array still open", "cut short");
}
