//! An operator's commands, on the data directory of a replay.

use serde_json::{Value, json};

use crate::{manual::run_examples, support::*};

const TYPE_CHANGED: &str = "ticket type_changed price_cents";
const PER_WINDOW: usize = 100;

/// A data directory, and the clock of the orders that go into it.
pub struct Shop {
    pub scratch: Scratch,
    pub sent: usize,
}

impl Shop {
    /// It has learned the topic `orders`.
    pub fn new() -> Self {
        let mut shop = Self { scratch: Scratch::new(), sent: 0 };
        shop.replay("-t orders", 22, |_, _| {}).exits(0);
        shop
    }

    pub fn replay(&mut self, flags: &str, windows: usize, mut edit: impl FnMut(usize, &mut Value)) -> Run {
        let mut orders = orders(self.sent + windows * PER_WINDOW, 1).split_off(self.sent);
        orders.iter_mut().enumerate().for_each(|(index, order)| edit(index, order));
        let dump: Vec<Value> =
            orders.iter().zip(self.sent..).map(|(order, at)| dumped(order, at % 2, at / 2)).collect();
        self.sent += orders.len();
        self.scratch.write("next.jsonl", lines(&dump));
        self.run(&format!("replay next.jsonl {flags} -o json"))
    }

    pub fn run(&self, arguments: &str) -> Run {
        Run::of(self.scratch.command(&format!("{arguments} --data-dir state")).env("USER", "ana"))
    }

    pub fn json(&self, arguments: &str) -> Vec<Value> {
        let run = self.run(&format!("{arguments} -o json")).exits(0);
        run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn only_incident(&self) -> String {
        let [event] = &self.json("events --open --min-severity ticket")[..] else { panic!("{:?}", self.run("events")) };
        event["incident"].as_str().unwrap().to_owned()
    }
}

fn quoted(_: usize, order: &mut Value) {
    quote_price(order);
}

#[test]
fn an_incident_is_seen_explained_and_accepted_and_a_second_change_still_alerts() {
    let mut shop = Shop::new();
    let drift = shop.replay("-t orders", 1, |index, order| {
        if index >= 41 {
            quote_price(order)
        }
    });
    assert_eq!(drift.alerts(), [TYPE_CHANGED]);
    let id = shop.only_incident();
    let status = &shop.json("topics")[0];
    schema("status").validate(status).unwrap();
    assert_eq!((&status["state"], &status["open"][0]["incident"]), (&json!("watching"), &json!(id)));

    let explained = &shop.json(&format!("explain {}", &id[..4]))[0];
    assert_eq!(explained["offsets"], json!([{"partition": 1, "first": 1120, "last": 1149}]));
    assert_eq!(explained["kcat"], "kcat -b HOST:PORT -C -t orders -p 1 -o 1120 -c 1 -e");
    shop.run(&format!("accept {id} --dry-run")).exits(0).prints("would accept");
    assert_eq!(shop.only_incident(), id);
    let accept = format!("{} --by 'Ana B' --reason \"it's planned\"", explained["accept"].as_str().unwrap());
    Run::of(&mut shop.scratch.shell(&accept)).exits(0).prints("accepted");

    let accepted = shop.run("events -o json").events().pop().unwrap();
    assert_eq!(
        [&accepted["state"], &accepted["decision"]["by"], &accepted["decision"]["reason"]],
        ["accepted", "Ana B", "it's planned"]
    );
    assert_eq!(shop.json(&format!("explain {id}"))[0]["is_open"], false);
    shop.run(&format!("accept {id}")).fails("is not open: it was accepted", "events --open");
    assert_eq!(shop.replay("-t orders", 8, quoted).exits(0).alerts(), [""; 0]);
    assert_eq!(
        shop.replay("-t orders", 1, |_, order| order["price_cents"] = json!({"eur": 1})).alerts(),
        [TYPE_CHANGED]
    );
}

#[test]
fn one_command_decides_for_many_topics_and_a_broken_rule_holds_up_no_other() {
    let mut shop = Shop::new();
    shop.scratch.write("base.json", shop.run("baseline export").stdout).write("strict.yaml", STRICT);
    let rename = |_: usize, order: &mut Value| order["order"] = json!({"uid": order["order"]["id"]});
    for (topic, config) in [("orders-eu", ""), ("orders-us", ""), ("orders-uk", "--config strict.yaml"), ("carts", "")]
    {
        shop.run(&format!("baseline import base.json --topic {topic}")).exits(0);
        shop.replay(&format!("-t {topic} {config}"), 1, rename).exits(1);
    }
    for flag in ["--dry-run", ""] {
        let run = shop.run(&format!(
            "accept --topic orders* --kind field_renamed --path order --since 2026-03-04 {flag} -o json"
        ));
        let run =
            run.exits(2).remarks("in orders-uk: incident").remarks("the rule `required` on order.id (owner checkout)");
        assert_eq!(run.stdout.lines().count(), 3);
    }
    let open: Vec<Value> = shop.json("events --open").iter().map(|event| event["topic"].clone()).collect();
    assert_eq!(open, ["orders-uk", "carts"]);
}

#[test]
fn a_mute_holds_back_a_later_page_until_it_ends() {
    let mut shop = Shop::new();
    shop.scratch.write("strict.yaml", STRICT);
    shop.run("mute -t orders --path price_cent --for 1h --dry-run").exits(0).remarks("did you mean price_cents?");
    shop.run("mute -t orders --for 1h --reason migration").exits(0).remarks("covers only later ones");
    shop.run("topics").prints("ana muted every incident until");
    let muted = shop.replay("-t orders --config strict.yaml", 1, quoted).events().remove(0);
    assert_eq!([&muted["state"], &muted["severity"], &muted["decision"]["reason"]], ["muted", "page", "migration"]);
    shop.run("events --open").prints("[muted until ");
    shop.run("unmute -t orders").exits(0).prints("unmuted");
    shop.run("unmute -t orders").fails("nothing that matches the selectors is muted", "events --open");

    shop.run(&format!("mute {} --for 3s", shop.only_incident())).exits(0);
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(shop.replay("-t orders --config strict.yaml", 1, quoted).alerts(), ["page type_changed price_cents"]);
    let states: Vec<Value> =
        shop.json("events --min-severity page").iter().map(|event| event["state"].clone()).collect();
    assert_eq!(states, ["muted", "opened", "muted", "opened"]);
}

#[test]
fn after_a_purge_the_value_is_in_no_output() {
    let mut shop = Shop::new();
    let secret = |status: &'static str| {
        move |index: usize, order: &mut Value| {
            if index.is_multiple_of(5) {
                order["status"] = status.into();
                quote_price(order);
            }
        }
    };
    shop.replay("-t orders", 2, secret("zq-secret")).exits(1);
    let explain = format!("explain {}", shop.only_incident());
    let commands = [
        "events",
        "events --open",
        &explain,
        "show orders",
        "show orders status",
        "show orders --as-of 2026-03-04",
        "baseline export",
    ];
    let telling = |shop: &Shop| {
        let outputs = commands.iter().flat_map(|command| [shop.run(command), shop.run(&format!("{command} -o json"))]);
        outputs
            .map(|run| run.exits(0))
            .filter(|run| run.stdout.contains("zq-") || run.stdout.contains("refunded"))
            .count()
    };
    assert_eq!(telling(&shop), 2 * commands.len());
    shop.run("purge orders status").exits(0).prints("purged");
    assert_eq!(telling(&shop), 0);
    assert!(shop.replay("-t orders", 2, secret("zq-other")).alerts().contains(&"ticket value_added status".to_owned()));
    assert_eq!(telling(&shop), 0);
    for command in ["topics -o json", "config suggest", "history orders -o json"] {
        assert!(!shop.run(command).exits(0).stdout.contains("zq-"), "{command}");
    }
}

#[test]
fn after_a_purge_a_key_is_in_no_output() {
    // A config that names an address has it stored and published, as earlier versions did by themselves.
    let named = r#"topics: [{match: orders, fields: {'["zq@corp.example"]': {}}}]"#;
    for (key, purge) in [("zq@corp.example", r#"["zq@corp.example"]"#), ("zq-miller", "zq-miller --key")] {
        let mut shop = Shop::new();
        shop.scratch.write("named.yaml", named);
        shop.replay("-t orders --config named.yaml", 2, |_, order| order[key] = 1.into()).exits(1);
        let commands = ["events", "show orders", "show orders --as-of 2026-03-04", "history orders", "baseline export"];
        let telling = |shop: &Shop| {
            let outputs = commands.iter().map(|command| shop.run(&format!("{command} -o json")).exits(0));
            outputs.filter(|run| run.stdout.contains(key)).count()
        };
        assert_eq!(telling(&shop), commands.len(), "{key}");
        assert!(!shop.run(&format!("purge orders {purge} --reason {key}")).exits(0).stdout.contains(key));
        assert_eq!(telling(&shop), 0, "{key}");
        assert_eq!(shop.replay("-t orders", 2, |_, order| order[key] = 1.into()).alerts(), [""; 0], "{key}");
        assert_eq!(telling(&shop), 0, "{key}");
        assert!(!shop.run("history --decisions -o json").exits(0).prints("purge").stdout.contains(key));
    }
}

#[test]
fn what_selects_nothing_is_a_failure_that_says_what_was_meant() {
    let shop = Shop::new();
    let cases = [
        ("accept", "nothing says what to accept", "--topic"),
        ("accept --topic ordrs", "no topic that matches \"ordrs\"", "did you mean orders?"),
        ("accept --topic orders", "no open incident matches", "events --open"),
        ("accept orders", "is a topic", "--topic orders"),
        ("accept --kind field_add", "did you mean field_added?", "--help"),
        ("mute 1234 --for 1h", "there is no incident 1234", "events --open"),
        ("mute --topic orders", "required arguments", "--for"),
        ("explain 1234", "there is no incident 1234", "topicdrift events"),
        ("events --topic carts*", "no topic that matches", "topicdrift topics"),
        ("show orders sku.quantity", "orders has no field sku.quantity", "show TOPIC"),
        ("purge orders", "no field to purge", "purge TOPIC PATH"),
        ("purge orders quantity", "orders has no field quantity", "did you mean line_items[].quantity?"),
        ("baseline reset", "no topic to reset", "'*'"),
    ];
    for (arguments, cause, remedy) in cases {
        shop.run(arguments).fails(cause, remedy);
    }
    shop.scratch.run("topics").fails("neither a broker nor a data directory", "-b HOST:PORT");
    assert_eq!(shop.run("events --open").exits(0).remarks("no open incident").stdout, "");
    assert_eq!(shop.run("show orders --as-of 2026-03-01").exits(0).remarks("no profile of orders").stdout, "");
}

#[test]
fn output_fits_the_terminal_and_carries_no_control_character() {
    let mut shop = Shop::new();
    let hostile = "\x1b]0;title\x07\u{9b}2J";
    shop.replay("-t orders", 2, |index, order| {
        if index % 4 == 0 {
            order["status"] = hostile.into()
        }
    });
    let id = shop.only_incident();
    Run::of(
        shop.scratch
            .command(&format!("mute {id} --for 1h --data-dir state"))
            .args(["--reason", hostile, "--by", hostile]),
    )
    .exits(0);
    for command in [
        "topics",
        "events",
        "events --open",
        &format!("explain {id}"),
        "show orders",
        "show orders status",
        "config suggest",
    ] {
        let run = Run::of(shop.scratch.command(&format!("{command} --data-dir state")).env("COLUMNS", "60")).exits(0);
        assert!(!run.stdout.contains(|letter: char| letter.is_control() && letter != '\n'), "{run:?}");
        let is_exempt = command == "config suggest";
        assert!(is_exempt || run.stdout.lines().all(|line| line.chars().count() <= 60), "{command}:\n{}", run.stdout);
    }
}

#[test]
fn every_command_has_examples_and_completes() {
    let scratch = Scratch::new();
    let commands = "topics,show,events,explain,accept,mute,unmute,purge,baseline,baseline export,baseline import,baseline reset,config,config check,config suggest,completion";
    for command in commands.split(',') {
        scratch.run(&format!("{command} --help")).exits(0).prints(&format!("Examples:\n  topicdrift {command}"));
    }
    for shell in ["bash", "zsh", "fish", "powershell"] {
        scratch.run(&format!("completion {shell}")).exits(0).prints("dry-run");
    }
    Run::of(&mut scratch.shell("topicdrift completion bash | bash -n")).exits(0);
}

#[test]
fn the_examples_of_the_operators_manual_run() {
    let mut shop = Shop::new();
    shop.scratch.write("strict.yaml", STRICT);
    shop.replay("-t orders --config strict.yaml", 3, |index, order| {
        if index >= 140 && index % 10 == 0 {
            quote_price(order);
        }
        if index >= 200 && index % 7 == 3 {
            order["status"] = "on_hold".into();
        }
    });
    shop.scratch.write("team.yaml", "topics: [{match: orders, fields: {price_cent: {arithmetic: true}}}]");
    let retarget = |command: &str| {
        command.replace("-b kafka:9092", "--data-dir state").replace("-b staging:9092", "--data-dir staging")
    };
    assert!(run_examples("docs/operating.md", &shop.scratch, retarget) >= 12);
}
