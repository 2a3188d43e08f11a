//! The binary as a child process, in a scratch folder, with its output in files.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::TcpStream,
    path::Path,
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::NamedTempFile;

/// Only a hang should reach it, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(180);

#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        if let Some(found) = attempt() {
            return found;
        }
        thread::sleep(Duration::from_millis(200));
    }
    panic!("gave up waiting for {what}");
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn start(folder: &Path, arguments: &str) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let mut command = Command::new(env!("CARGO_BIN_EXE_topicdrift"));
        command.args(arguments.split_whitespace()).current_dir(folder);
        for inherited in ["COLUMNS", "CLICOLOR_FORCE", "RUST_LOG"] {
            command.env_remove(inherited);
        }
        if arguments.starts_with("run") {
            command.env("RUST_LOG", "info,topicdrift_service=debug");
        }
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    pub fn signal(self, name: &str) -> Self {
        let script = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
        self
    }

    /// `None` is death by a signal.
    #[track_caller]
    pub fn exits(mut self, code: impl Into<Option<i32>>) -> Self {
        let status = eventually("topicdrift to exit", || self.child.try_wait().unwrap());
        assert_eq!(status.code(), code.into());
        self
    }

    #[track_caller]
    pub fn fails(self, cause: &str, remedy: &str) {
        let stderr = self.exits(2).stderr();
        let error = stderr.split_once("error: ").and_then(|(_, error)| error.split_once("\nhelp: "));
        assert!(error.is_some_and(|(said, help)| said.contains(cause) && help.contains(remedy)), "{stderr}");
    }

    /// Waits for a log line with `text`, and gives the word after it.
    #[track_caller]
    pub fn logs(&self, text: &str) -> String {
        let next_word =
            |log: String| Some(log.split_once(text)?.1.split_whitespace().next().unwrap_or_default().to_owned());
        eventually(text, || next_word(self.stderr()))
    }

    /// The status code of a GET on the address that `--listen` took.
    pub fn probe(&self, path: &str) -> u16 {
        let mut stream = TcpStream::connect(self.logs("listening on http://")).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response.split(' ').nth(1).unwrap().parse().unwrap()
    }

    pub fn ready(self) -> Self {
        eventually("/readyz", || (self.probe("/readyz") == 200).then_some(()));
        self
    }

    pub fn printed_events(&self) -> Vec<Value> {
        valid("event", self.stdout().lines().map(|line| serde_json::from_str(line).unwrap()).collect())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("--- stdout\n{}--- stderr\n{}", self.stdout(), self.stderr());
        }
    }
}

/// Checks documents against a published schema.
pub fn valid(schema: &str, documents: Vec<Value>) -> Vec<Value> {
    let text = fs::read_to_string(format!("{}/schemas/{schema}.schema.json", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let validator = jsonschema::validator_for(&serde_json::from_str(&text).unwrap()).unwrap();
    documents.iter().for_each(|document| validator.validate(document).unwrap());
    documents
}

/// Tickets and pages in order, such as `opened page type_changed price_cents`.
pub fn alerts<'a>(events: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    let name =
        |event: &Value| ["state", "severity", "kind", "path"].map(|key| event[key].as_str().unwrap_or("-")).join(" ");
    events.into_iter().filter(|event| event["severity"] != "log").map(name).collect()
}
