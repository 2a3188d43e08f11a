//! Field paths: `order.id`, `line_items[].sku`, `prices.*.amount`, `point[0]`, `tags[env].value`, `["a.b"]` and the root, `$`.

mod globs;
mod lists;

use std::{borrow::Cow, fmt, str::FromStr, sync::Arc};

pub use globs::matches_glob;
pub use lists::is_value_key;
use serde::{Deserialize, Serialize};

/// A longer path is not watched, and is refused where a person gives it.
pub const MAX_PATH_BYTES: usize = 2048;
/// Against a limit on the number of paths, one counts again for each of these bytes. That bounds their bytes too.
pub const BYTES_PER_PATH: usize = 256;
/// Twice as deep as a message may be. Code that follows a path calls itself at each step.
const MAX_STEPS: usize = 256;

/// The part of a record in which a path lies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Part {
    #[default]
    Value,
    Key,
    Headers,
}

impl Part {
    pub const ALL: [Self; 3] = [Self::Value, Self::Key, Self::Headers];

    pub fn name(self) -> &'static str {
        ["value", "key", "headers"][self as usize]
    }
}

/// One move from a value to a value inside it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Key(String),
    /// Each element of an array.
    Element,
    /// Each entry of an object whose keys are data.
    Entry,
    /// One position, from 0, in an array of fixed length or in a line of delimited text.
    Position(u32),
    /// The elements that carry this name, in a list of pairs.
    Name(String),
}

/// A path in its one canonical spelling, so that equal paths are equal text.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema), schemars(with = "String"))]
#[cfg_attr(
    feature = "schemas",
    schemars(description = "A field's path, such as `order.id`, `items[].sku` or `prices.*.amount`.")
)]
pub struct Path(Arc<str>);

impl Path {
    pub fn root() -> Self {
        Self("$".into())
    }

    pub fn is_root(&self) -> bool {
        self.as_str() == "$"
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn child(&self, step: &Step) -> Self {
        let mut spelled = String::with_capacity(self.0.len() + 32);
        spelled.push_str(if self.is_root() { "" } else { self.as_str() });
        append(&mut spelled, step);
        Self(spelled.into())
    }

    pub fn steps(&self) -> Vec<Step> {
        split(self.as_str()).unwrap_or_default()
    }

    pub fn length(&self) -> PathLength {
        PathLength(if self.is_root() { 0 } else { self.0.len() })
    }

    /// How many paths it counts as.
    pub fn weight(&self) -> usize {
        self.length().weight()
    }

    /// Refuses a path that no watched field can have.
    pub fn check(&self) -> Result<(), String> {
        self.check_depth()?;
        match self.length().is_watchable() {
            true => Ok(()),
            false => Err(malformed(self.as_str(), &format!("it is over {MAX_PATH_BYTES} bytes long"))),
        }
    }

    /// For a path in a file that an earlier version may have written, when there was no limit on bytes.
    pub fn check_depth(&self) -> Result<(), String> {
        match self.steps().len() {
            ..=MAX_STEPS => Ok(()),
            _ => Err(malformed(self.as_str(), &format!("it is over {MAX_STEPS} levels deep"))),
        }
    }

    pub fn parent(&self) -> Option<Self> {
        if let Some((above, _)) = self.0.rsplit_once('.').filter(|_| is_plain(&self.0) && !self.0.ends_with(']')) {
            return Some(Self(above.into()));
        }
        self.steps().split_last().map(|(_, above)| Self::from_steps(above))
    }

    /// The last of `names`, which is the field's own.
    pub fn name(&self) -> Option<String> {
        self.names().pop().map(Cow::into_owned)
    }

    /// The keys on the way here. The value of a pair goes by the pair's name, since its own key says nothing.
    pub fn names(&self) -> Vec<Cow<'_, str>> {
        if is_plain(&self.0) {
            return self.0.split('.').map(|step| step.trim_end_matches("[]").into()).collect();
        }
        let (mut names, mut is_in_pair) = (Vec::new(), false);
        for step in self.steps() {
            match step {
                Step::Key(key) if is_in_pair && is_value_key(&key) => {}
                Step::Key(key) => names.push(key.into()),
                Step::Name(name) => {
                    names.push(name.into());
                    is_in_pair = true;
                }
                _ => {}
            }
        }
        names
    }

    /// Whether this path is `other` or lies inside it.
    pub fn is_within(&self, other: &Self) -> bool {
        other.is_root()
            || self.0.strip_prefix(other.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }

    fn from_steps(steps: &[Step]) -> Self {
        let mut spelled = String::new();
        steps.iter().for_each(|step| append(&mut spelled, step));
        if steps.is_empty() { Self::root() } else { Self(spelled.into()) }
    }

    /// Of any length, since stored state may hold a path from before there was a limit.
    fn read(text: &str) -> Result<Self, String> {
        if is_plain(text) {
            return Ok(Self(text.into()));
        }
        split(text).map(|steps| Self::from_steps(&steps)).map_err(|why| malformed(text, why))
    }
}

/// The bytes of a path, which are known before it is spelled out. The default is the root's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PathLength(usize);

impl PathLength {
    pub fn key(self, key: &str) -> Self {
        // Whether a key that is too long anyway needs quotes is not worth reading it for.
        let is_quoted = key.len() <= MAX_PATH_BYTES && needs_quotes(key);
        Self(self.0 + if is_quoted { bracketed(key).len() } else { usize::from(self.0 > 0) + key.len() })
    }

    pub fn element(self) -> Self {
        Self(self.0.max("$".len()) + "[]".len())
    }

    pub fn entry(self) -> Self {
        Self(self.0 + usize::from(self.0 > 0) + "*".len())
    }

    pub fn is_watchable(self) -> bool {
        self.0 <= MAX_PATH_BYTES
    }

    /// How many paths one of this length counts as.
    pub fn weight(self) -> usize {
        self.0.div_ceil(BYTES_PER_PATH).max(1)
    }
}

/// Adds a step to a path's spelling, which is empty for the root.
fn append(spelled: &mut String, step: &Step) {
    let (root, dot) = if spelled.is_empty() { ("$", "") } else { ("", ".") };
    match step {
        Step::Element => spelled.extend([root, "[]"]),
        Step::Position(position) => spelled.extend([root, "[", &position.to_string(), "]"]),
        Step::Name(name) if is_plain_name(name) => spelled.extend([root, "[", name, "]"]),
        Step::Name(name) => spelled.extend([root, "[=", &serde_json::Value::from(&**name).to_string(), "]"]),
        Step::Entry => spelled.extend([dot, "*"]),
        Step::Key(key) if needs_quotes(key) => spelled.push_str(&bracketed(key)),
        Step::Key(key) => spelled.extend([dot, key]),
    }
}

/// Whether it has only simple keys and elements, as most paths do. It is then in its canonical spelling.
fn is_plain(text: &str) -> bool {
    text.as_bytes().split(|byte| *byte == b'.').all(|step| {
        let key = step.strip_suffix(b"[]").unwrap_or(step);
        !key.is_empty() && key.iter().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
    })
}

fn bracketed(key: &str) -> String {
    format!("[{}]", serde_json::Value::from(key))
}

fn malformed(text: &str, why: &str) -> String {
    let start = &text[..text.floor_char_boundary(100)];
    let rest = if start.len() < text.len() { "..." } else { "" };
    format!("{start:?}{rest} is not a path such as line_items[].sku: {why}")
}

fn needs_quotes(key: &str) -> bool {
    matches!(key, "" | "$" | "*")
        || key.contains(|c: char| matches!(c, '.' | '[' | ']' | '"') || c.is_whitespace() || c.is_control())
}

/// Whether a pair's name can stand in brackets as it is. `[*]`, `[-1]` and `['a']` mean other things in JSONPath.
fn is_plain_name(name: &str) -> bool {
    name.contains(char::is_alphabetic)
        && name.trim() == name
        && !name.starts_with(['\'', '=', '?'])
        && !name.contains(|c: char| matches!(c, '[' | ']' | '"') || c.is_control())
}

/// Reads what follows an opening bracket, and gives the text after the closing one.
fn split_brackets(text: &str) -> Option<(Step, &str)> {
    let quoted = text.strip_prefix('=').unwrap_or(text);
    if quoted.starts_with('"') {
        let mut words = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
        let step = if quoted.len() < text.len() { Step::Name } else { Step::Key }(words.next()?.ok()?);
        return Some((step, quoted[words.byte_offset()..].strip_prefix(']')?));
    }
    let (inside, rest) = text.split_once(']')?;
    let step = match inside {
        "" => Step::Element,
        name if is_plain_name(name) => Step::Name(name.to_owned()),
        digits => Step::Position(digits.parse().ok()?),
    };
    Some((step, rest))
}

fn split(text: &str) -> Result<Vec<Step>, &'static str> {
    let mut steps = Vec::new();
    let mut rest =
        text.strip_prefix('$').filter(|rest| rest.is_empty() || rest.starts_with(['.', '['])).unwrap_or(text);
    if text.is_empty() {
        return Err("it is empty");
    }
    while !rest.is_empty() {
        if let Some(inside) = rest.strip_prefix('[') {
            const BRACKETS: &str =
                r#"brackets must be [] for every element, [0] for a position, [name] for a pair or ["key"] for a key"#;
            let (step, after) = split_brackets(inside).ok_or(BRACKETS)?;
            steps.push(step);
            rest = after;
        } else {
            let named =
                if rest.len() == text.len() { rest } else { rest.strip_prefix('.').ok_or("a dot is missing")? };
            let (key, after) = named.split_at(named.find(['.', '[']).unwrap_or(named.len()));
            steps.push(match key {
                "" => return Err("a key between dots is empty"),
                "*" => Step::Entry,
                key => Step::Key(key.to_owned()),
            });
            rest = after;
        }
    }
    Ok(steps)
}

impl FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path = Self::read(text)?;
        path.check().map(|()| path)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.0)
    }
}

impl Serialize for Path {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Path {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

/// A path together with its part.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FieldId {
    pub part: Part,
    pub path: Path,
}

impl FieldId {
    pub fn value(path: Path) -> Self {
        Self { part: Part::Value, path }
    }

    pub fn parent(&self) -> Option<Self> {
        Some(Self { part: self.part, path: self.path.parent()? })
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.part == other.part && self.path.is_within(&other.path)
    }
}

/// The field as a sentence names it.
impl fmt::Display for FieldId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.part, self.path.is_root()) {
            (Part::Value, true) => out.write_str("the payload"),
            (Part::Value, false) => self.path.fmt(out),
            (Part::Key, true) => out.write_str("the record key"),
            (Part::Key, false) => write!(out, "key field {}", self.path),
            (Part::Headers, _) => write!(out, "header {}", self.path),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_keys_survive_spelling_and_parsing() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["a", ".", "[", "]", "\"", "*", "$", " ", "\\", "\n", "é", "7", "=", "'"];
        for _ in 0..2000 {
            let steps: Vec<Step> = (0..random.usize(..4))
                .map(|_| match random.u8(..8) {
                    0 => Step::Element,
                    1 => Step::Entry,
                    2 => Step::Position(random.u32(..300)),
                    kind => [Step::Key, Step::Name][usize::from(kind == 3)](
                        (0..random.usize(..3)).map(|_| pieces[random.usize(..pieces.len())]).collect(),
                    ),
                })
                .collect();
            let path = Path::from_steps(&steps);
            assert_eq!(path.steps(), steps, "{path}");
            let length = steps.iter().try_fold(PathLength::default(), |length, step| match step {
                Step::Key(key) => Some(length.key(key)),
                Step::Element => Some(length.element()),
                Step::Entry => Some(length.entry()),
                Step::Position(_) | Step::Name(_) => None,
            });
            assert!(length.is_none_or(|length| length == path.length()), "{path}");
            assert_eq!(steps.iter().fold(Path::root(), |path, step| path.child(step)), path);
            assert_eq!(Path::read(path.as_str()).as_ref(), Ok(&path));
            assert_eq!(path.parent(), steps.split_last().map(|(_, above)| Path::from_steps(above)), "{path}");
            assert!(path.parent().is_none_or(|parent| path.is_within(&parent)), "{path}");
        }
    }

    #[test]
    fn typed_paths_are_normalised_or_refused() {
        for (typed, spelled) in
            [("$.a.b", "a.b"), (r#"["a"].b"#, "a.b"), (r#"x["a.b"]"#, r#"x["a.b"]"#), ("[].id", "$[].id")]
        {
            assert_eq!(typed.parse::<Path>().unwrap().as_str(), spelled);
        }
        for wrong in ["", "a..b", "items[*].sku", "a[-1]", "a['b']", "a[]b", "a."] {
            assert!(wrong.parse::<Path>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_path_past_a_limit_is_refused_in_a_few_words() {
        let (deep, long) = (|steps| vec!["a"; steps].join("."), |bytes: usize| "é".repeat(bytes / 2));
        assert!(deep(MAX_STEPS).parse::<Path>().is_ok() && long(MAX_PATH_BYTES).parse::<Path>().is_ok());
        let (too_deep, too_long) = (format!("over {MAX_STEPS} levels"), format!("over {MAX_PATH_BYTES} bytes"));
        let cases = [
            (deep(MAX_STEPS + 1), &too_deep),
            (deep(200_000), &too_deep),
            ("[]".repeat(200_000), &too_deep),
            (long(MAX_PATH_BYTES + 2), &too_long),
        ];
        for (text, limit) in cases {
            let why = text.parse::<Path>().unwrap_err();
            assert!(why.contains(limit) && why.len() < 300, "{why}");
        }
        assert!(serde_json::from_value::<Path>(deep(200_000).into()).is_ok(), "stored state must open");
    }
}
