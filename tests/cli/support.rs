//! A scratch folder to run the binary in, and a shop's orders to feed it.

use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// 2026-03-04T10:00:00Z
pub const START: i64 = 1_772_618_400;
pub const STRICT: &str = "
topics:
  - match: orders*
    owner: checkout
    fields:
      order.id: {required: true}
      price_cents: {arithmetic: true}
";

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn path(&self) -> &std::path::Path {
        self.0.path()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_topicdrift"));
        command.args(arguments.split_whitespace());
        command
    }

    /// A line as a person would type it, with `topicdrift` on the path.
    pub fn shell(&self, line: &str) -> Command {
        let folder = std::path::Path::new(env!("CARGO_BIN_EXE_topicdrift")).parent().unwrap();
        let mut command = self.program("sh");
        command.args(["-c", line]).env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
        command
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command.current_dir(self.path());
        for inherited in ["COLUMNS", "NO_COLOR", "CLICOLOR_FORCE"] {
            command.env_remove(inherited);
        }
        command
    }

    pub fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    pub fn pipe(&self, input: &[u8], arguments: &str) -> Run {
        let mut command = self.command(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        child.wait_with_output().unwrap().into()
    }
}

#[derive(Debug, PartialEq)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Run {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn remarks(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn fails(self, cause: &str, remedy: &str) {
        let run = self.exits(2);
        let error = run.stderr.split_once("error: ").and_then(|(_, error)| error.split_once("\nhelp: "));
        assert!(error.is_some_and(|(said, help)| said.contains(cause) && help.contains(remedy)), "{}", run.stderr);
        assert_eq!(run.stdout, "");
    }

    /// Every line of the output, each checked against the published schema.
    pub fn events(&self) -> Vec<Value> {
        let schema = schema("event");
        let events: Vec<Value> = self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        events.iter().for_each(|event| schema.validate(event).unwrap());
        events
    }

    /// Such as `page type_changed price_cents`, sorted.
    pub fn alerts(&self) -> Vec<String> {
        let loud = self.events().into_iter().filter(|event| event["severity"] != "log" && event["state"] == "opened");
        let name = |event: Value| ["severity", "kind", "path"].map(|key| event[key].as_str().unwrap_or("-")).join(" ");
        let mut alerts: Vec<String> = loud.map(name).collect();
        alerts.sort();
        alerts
    }

    pub fn profile(&self) -> Value {
        let profile = serde_json::from_str(&self.stdout).unwrap_or_else(|why| panic!("{why}: {self:#?}"));
        schema("profile").validate(&profile).unwrap();
        profile
    }
}

pub fn schema(name: &str) -> jsonschema::Validator {
    let text = fs::read_to_string(format!("{ROOT}/schemas/{name}.schema.json")).unwrap();
    jsonschema::validator_for(&serde_json::from_str(&text).unwrap()).unwrap()
}

pub fn rfc3339(seconds: i64) -> String {
    jiff::Timestamp::from_second(seconds).unwrap().to_string()
}

/// Steady orders, one every three seconds, which is 100 to a default window.
pub fn orders(count: usize, seed: u64) -> Vec<Value> {
    let mut random = fastrand::Rng::with_seed(seed);
    let order = |index: usize| {
        let items: Vec<Value> = (0..random.usize(1..5)).map(|_| json!({"quantity": random.u8(1..4)})).collect();
        let status = ["paid", "paid", "shipped", "refunded"][random.usize(..4)];
        json!({
            "at": rfc3339(START + 3 * index as i64),
            "order": {"id": format!("o-{:08}", random.u32(..100_000_000))},
            "price_cents": random.u32(1000..9000),
            "status": status,
            "line_items": items,
        })
    };
    (0..count).map(order).collect()
}

/// Steady orders, with one price in ten quoted from `first` on.
pub fn drifting_orders(count: usize, first: usize) -> Vec<Value> {
    let mut orders = orders(count, 1);
    orders[first..].iter_mut().step_by(10).for_each(quote_price);
    orders
}

pub fn quote_price(order: &mut Value) {
    order["price_cents"] = order["price_cents"].to_string().into();
}

pub fn lines(messages: &[Value]) -> String {
    messages.iter().map(|message| format!("{message}\n")).collect()
}

/// What `kcat -J` prints for `order`.
pub fn dumped(order: &Value, partition: usize, offset: usize) -> Value {
    let time: jiff::Timestamp = order["at"].as_str().unwrap().parse().unwrap();
    json!({
        "topic": "orders", "partition": partition, "offset": offset, "tstype": "create", "ts": time.as_millisecond(),
        "broker": 1, "headers": ["client", "web"], "key": order["order"]["id"], "payload": order.to_string(),
    })
}

/// As Windows PowerShell's `>` saves text.
pub fn powershell(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}
