//! Field paths: `order.id`, `line_items[].sku`, `prices.*.amount`, `["a.b"]` and the root, `$`.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

/// The part of a record in which a path lies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
}

/// A path in its one canonical spelling, so that equal paths are equal text.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[cfg_attr(test, schemars(description = "A field's path, such as `order.id`, `items[].sku` or `prices.*.amount`."))]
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
        let (stem, dot) = if self.is_root() { ("", "") } else { (self.as_str(), ".") };
        let spelled = match step {
            Step::Element => [self.as_str(), "[]"].concat(),
            Step::Entry => [stem, dot, "*"].concat(),
            Step::Key(key) if needs_quotes(key) => format!("{stem}[{}]", serde_json::Value::from(key.as_str())),
            Step::Key(key) => [stem, dot, key].concat(),
        };
        Self(spelled.into())
    }

    pub fn steps(&self) -> Vec<Step> {
        split(self.as_str()).unwrap_or_default()
    }

    pub fn parent(&self) -> Option<Self> {
        self.steps().split_last().map(|(_, above)| Self::from_steps(above))
    }

    /// The last key on the way here, which is the field's own name.
    pub fn name(&self) -> Option<String> {
        self.steps().into_iter().rev().find_map(|step| if let Step::Key(key) = step { Some(key) } else { None })
    }

    /// Whether this path is `other` or lies inside it.
    pub fn is_within(&self, other: &Self) -> bool {
        other.is_root()
            || self.0.strip_prefix(other.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }

    fn from_steps(steps: &[Step]) -> Self {
        steps.iter().fold(Self::root(), |path, step| path.child(step))
    }
}

fn needs_quotes(key: &str) -> bool {
    matches!(key, "" | "$" | "*")
        || key.contains(|c: char| matches!(c, '.' | '[' | ']' | '"') || c.is_whitespace() || c.is_control())
}

fn split(text: &str) -> Result<Vec<Step>, &'static str> {
    let mut steps = Vec::new();
    let mut rest =
        text.strip_prefix('$').filter(|rest| rest.is_empty() || rest.starts_with(['.', '['])).unwrap_or(text);
    if text.is_empty() {
        return Err("it is empty");
    }
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix("[]") {
            steps.push(Step::Element);
            rest = after;
        } else if let Some(quoted) = rest.strip_prefix('[') {
            const BRACKETS: &str = r#"brackets must be [] for every element, or ["key"] for a quoted key"#;
            let mut keys = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
            steps.push(Step::Key(keys.next().and_then(Result::ok).ok_or(BRACKETS)?));
            rest = quoted[keys.byte_offset()..].strip_prefix(']').ok_or(BRACKETS)?;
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
        let steps = split(text).map_err(|why| format!("{text:?} is not a path such as line_items[].sku: {why}"))?;
        Ok(Self::from_steps(&steps))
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
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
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
        let pieces = ["a", ".", "[", "]", "\"", "*", "$", " ", "\\", "\n", "é"];
        for _ in 0..2000 {
            let steps: Vec<Step> = (0..random.usize(..4))
                .map(|_| match random.u8(..6) {
                    0 => Step::Element,
                    1 => Step::Entry,
                    _ => Step::Key((0..random.usize(..3)).map(|_| pieces[random.usize(..pieces.len())]).collect()),
                })
                .collect();
            let path = Path::from_steps(&steps);
            assert_eq!(path.steps(), steps, "{path}");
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
        for wrong in ["", "a..b", "items[0].sku", "a[]b", "a."] {
            assert!(wrong.parse::<Path>().is_err(), "{wrong}");
        }
    }
}
