//! Reads the words in a field's name.

use topicdrift_model::Path;

/// Splits `snake_case`, `kebab-case` and `camelCase` into lower-case words.
pub fn words(key: &str) -> Vec<String> {
    spelled_words(key).map(str::to_ascii_lowercase).collect()
}

/// The words in the case that the key has them.
fn spelled_words(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|letter: char| !letter.is_alphabetic());
        let mut after_lower = false;
        let ends_word = |letter: char| {
            let was_lower = std::mem::replace(&mut after_lower, letter.is_lowercase());
            !letter.is_alphabetic() || (was_lower && letter.is_uppercase())
        };
        let word;
        (word, rest) = rest.split_at(rest.find(ends_word).unwrap_or(rest.len()));
        Some(word).filter(|word| !word.is_empty())
    })
}

fn is_one_of(word: &str, listed: &[&str]) -> bool {
    listed.iter().any(|other| word.eq_ignore_ascii_case(other))
}

pub fn ends_with_one_of(path: &Path, endings: &[&str]) -> bool {
    path.names().last().and_then(|name| spelled_words(name).last()).is_some_and(|last| is_one_of(last, endings))
}

/// Whether any word of the path's last so many names is `listed`.
pub fn has_one_of(path: &Path, listed: &[&str], levels: usize) -> bool {
    path.names().iter().rev().take(levels).flat_map(|name| spelled_words(name)).any(|word| is_one_of(word, listed))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_key_is_split_at_whatever_is_no_letter_and_before_a_capital() {
        for (key, words) in [("_userID2fa", "user id fa"), ("HTTPStatus-größeÄ", "httpstatus größe Ä"), ("42", "")]
        {
            assert_eq!(super::words(key).join(" "), words);
        }
    }
}
