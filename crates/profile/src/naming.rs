//! Reads the words in a field's name.

use topicdrift_model::Path;

/// Splits `snake_case`, `kebab-case` and `camelCase` into lower-case words.
pub fn words(key: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for letter in key.chars() {
        if after_lower && letter.is_uppercase() {
            spaced.push(' ');
        }
        after_lower = letter.is_lowercase();
        spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

pub fn ends_with_one_of(path: &Path, endings: &[&str]) -> bool {
    words(&path.name().unwrap_or_default()).last().is_some_and(|last| endings.contains(&last.as_str()))
}
