//! `diff`, as a producer's CI job uses it.

use serde_json::{Value, json};

use crate::support::*;

const CHECK: &str = "diff orders.profile.json samples.jsonl --config strict.yaml -o json";

fn with_saved_profile() -> (Scratch, String) {
    let scratch = Scratch::new();
    scratch.write("orders.jsonl", lines(&orders(1000, 1))).write("strict.yaml", STRICT);
    let saved = scratch.run("profile orders.jsonl -o json").exits(0).stdout;
    scratch.write("orders.profile.json", &saved);
    (scratch, saved)
}

#[test]
fn ten_sound_samples_pass() {
    let (scratch, _) = with_saved_profile();
    for seed in 2..12 {
        let run = scratch.write("samples.jsonl", lines(&orders(10, seed))).run(CHECK).exits(0);
        assert_eq!(run.remarks("too little data to judge").alerts(), [""; 0], "seed {seed}");
    }
}

#[test]
fn ten_samples_fail_on_one_bad_message() {
    let (scratch, _) = with_saved_profile();
    type Fault = fn(&mut Value);
    let faults: [(Fault, &str); 3] = [
        (quote_price, "page type_changed price_cents"),
        (|order| order["order"] = json!({}), "page presence_shifted order.id"),
        (|order| order["channel"] = "web".into(), "ticket field_added channel"),
    ];
    for (fault, expected) in faults {
        let mut samples = orders(10, 2);
        fault(&mut samples[6]);
        assert_eq!(scratch.write("samples.jsonl", lines(&samples)).run(CHECK).exits(1).alerts(), [expected]);
    }
}

#[test]
fn either_side_may_be_data_or_a_profile_however_it_was_saved() {
    let (scratch, saved) = with_saved_profile();
    let mut changed = orders(1000, 2);
    changed.iter_mut().for_each(|order| order["line_items"].as_array_mut().unwrap().truncate(1));
    let new_profile = scratch.write("new.jsonl", lines(&changed)).run("profile new.jsonl -o json").stdout;
    scratch.write("new.json", new_profile).write("powershell.json", powershell(&saved));
    scratch.write("bom.json", format!("\u{feff}{saved}"));
    scratch.write("sorted.json", serde_json::from_str::<Value>(&saved).unwrap().to_string());
    for old in ["orders.jsonl", "orders.profile.json", "powershell.json", "bom.json", "sorted.json"] {
        for new in ["new.jsonl", "new.json"] {
            let run = scratch.run(&format!("diff {old} {new} -o json")).exits(1);
            assert_eq!(run.alerts(), ["ticket array_length_shifted line_items"], "{old} {new}");
        }
    }
    scratch.pipe(saved.as_bytes(), "diff - orders.jsonl").exits(0).prints("1,000 old messages: no drift");
}

#[test]
fn a_profile_of_format_version_1_still_opens() {
    let scratch = Scratch::new();
    let fixture = std::fs::read_to_string(format!("{ROOT}/tests/fixtures/orders-v1.profile.json")).unwrap();
    let parsed: Value = serde_json::from_str(&fixture).unwrap();
    assert_eq!(parsed["profile_version"], 1);
    scratch.write("orders.profile.json", fixture).write("strict.yaml", STRICT);
    scratch.write("samples.jsonl", lines(&orders(1000, 2))).run(CHECK).exits(0);
    let run = scratch.write("samples.jsonl", lines(&drifting_orders(10, 9))).run(CHECK).exits(1);
    assert_eq!(run.alerts(), ["page type_changed price_cents"]);
}

/// After a change of format, `TOPICDRIFT_UPDATE_FIXTURES=1 cargo test --test cli fixture` writes the new version's.
#[test]
fn the_current_profile_format_has_a_fixture() {
    let (_, saved) = with_saved_profile();
    let version = &serde_json::from_str::<Value>(&saved).unwrap()["profile_version"];
    let path = format!("{ROOT}/tests/fixtures/orders-v{version}.profile.json");
    if std::env::var_os("TOPICDRIFT_UPDATE_FIXTURES").is_some() {
        std::fs::write(&path, &saved).unwrap();
    }
    schema("profile").validate(&serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()).unwrap();
}

#[test]
fn a_profile_that_cannot_serve_is_an_error() {
    let (scratch, saved) = with_saved_profile();
    let newer = saved.replace("\"profile_version\": 1", "\"profile_version\": 99");
    scratch.write("newer.json", newer).run("diff newer.json orders.jsonl").fails("version 99", "upgrade");
    scratch.write("cut.json", &saved[..900]).run("diff cut.json orders.jsonl").fails("damaged", "write it again");
    scratch.run("profile orders.jsonl orders.profile.json").fails("cannot be combined", "alone");
    scratch.run("profile orders.profile.json orders.jsonl").fails("cannot be combined", "alone");
    scratch.run("replay orders.profile.json").fails("is a saved profile", "diff");
    scratch.run("profile orders.profile.json").fails("is a saved profile", "diff");
    scratch.write("noisy.json", format!("> npm run profile\n{saved}"));
    scratch.run("diff noisy.json orders.jsonl").fails("noisy.json line 2", "no other text");
    let deep = saved.replace(r#"\"order.id\""#, &format!(r#"\"{}*\""#, "a.".repeat(200_000)));
    scratch.write("deep.json", deep).run("diff deep.json orders.jsonl").fails("over 256 levels deep", "write the file");
    scratch.run("diff - -").fails("both sides", "give a file");
}

#[test]
fn a_message_may_have_a_profile_version_of_its_own() {
    let users = "{\"profile_version\": 3, \"nickname\": \"a\"}\n".repeat(3);
    assert_eq!(Scratch::new().write("users.jsonl", users).run("profile users.jsonl -o json").profile()["messages"], 3);
}

#[test]
fn a_dump_and_a_plain_file_of_the_same_messages_do_not_differ() {
    let (scratch, orders) = (Scratch::new(), orders(300, 1));
    let dump = Vec::from_iter(orders.iter().enumerate().map(|(at, order)| dumped(order, 0, at)));
    scratch.write("dump.jsonl", lines(&dump)).write("plain.jsonl", lines(&orders));
    for sides in ["dump.jsonl plain.jsonl", "plain.jsonl dump.jsonl"] {
        assert_eq!(scratch.run(&format!("diff {sides} -o json")).exits(0).stdout, "", "{sides}");
    }
}
