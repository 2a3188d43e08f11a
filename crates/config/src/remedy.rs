//! Makes the YAML parser's errors safe to show, and says what to do about them.

/// An error may quote what was written in the wrong place, and a webhook's address is a secret.
pub fn without_addresses(text: &str) -> String {
    let words = text.split(' ').map(|word| if word.contains("://") { "(an address)" } else { word });
    words.collect::<Vec<_>>().join(" ")
}

pub fn remedy(why: &str, text: &str) -> String {
    const MANUAL: &str = "docs/configuration.md lists every key and its values";
    const HINTS: [(&str, &str); 5] = [
        ("anchor", r#"put a pattern that starts with * in quotes, as in match: "*""#),
        ("alias", r#"put a pattern that starts with * in quotes, as in match: "*""#),
        ("expected mapping", "write `key: value` pairs there, and quote a path that has brackets"),
        ("expected sequence", "write a list there, as [a, b] or as lines that start with `- `"),
        ("expected string", "write one piece of text there, in quotes if it has brackets"),
    ];
    if let Some(index) = text.lines().position(|line| line.contains('\u{a0}')) {
        return format!("line {} has a no-break space, which YAML does not take for a space; {MANUAL}", index + 1);
    }
    if text.lines().any(|line| line.split_once(": ${").is_some_and(|(before, _)| before.contains('{'))) {
        return format!(r#"between braces, put a placeholder in quotes, as in {{url: "${{env:NAME}}"}}; {MANUAL}"#);
    }
    match (nearest_key(why), HINTS.iter().find(|(symptom, _)| why.contains(symptom))) {
        (Some(key), _) => format!("did you mean `{key}`? {MANUAL}"),
        (None, Some((_, hint))) => format!("{hint}; {MANUAL}"),
        (None, None) => MANUAL.to_owned(),
    }
}

/// Reads serde's "unknown field `x`, expected one of `a`, `b`".
fn nearest_key(why: &str) -> Option<&str> {
    let mut quoted = why.split_once("unknown ")?.1.split('`').skip(1).step_by(2);
    let typed = quoted.next()?.to_lowercase();
    let scored = quoted.map(|key| (strsim::jaro_winkler(&typed, key), key));
    scored.filter(|(likeness, _)| *likeness > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, key)| key)
}
