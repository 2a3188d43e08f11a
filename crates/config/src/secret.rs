//! Placeholders that keep secrets out of files and command lines, spelled as for Kafka's own config providers.

use std::{fmt, path::Path};

use serde::Deserialize;

use super::{is_web_address, read_properties, read_text};
use topicdrift_model::error::{Error, Result};

const MAX_SECRET_BYTES: u64 = 1 << 20;

/// Text that is never printed. It may hold `${env:NAME}` or `${file:PATH}`, which only `run` and `doctor` fill in.
#[derive(Clone, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Secret(String);

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("(secret)")
    }
}

impl Secret {
    pub fn reveal(&self) -> Result<String> {
        let text = fill_secrets(&self.0)?.trim().to_owned();
        if text.is_empty() {
            return Err(Error::new("it is empty", "check the file or variable that it names"));
        }
        Ok(text)
    }

    /// Checks all that can be without filling it in.
    pub(super) fn check(&self, key: &str) -> std::result::Result<(), String> {
        let is_known =
            |piece: &str| ["env:", "file:", "dir:"].iter().any(|it| piece.starts_with(it)) && piece.contains('}');
        if !self.0.split("${").skip(1).all(is_known) {
            return Err(format!("`{key}` has a placeholder that is neither ${{env:NAME}} nor ${{file:PATH}}"));
        }
        if has_shell_variable(&self.0) {
            return Err(format!("`{key}` has a $NAME, which nothing fills in; write ${{env:NAME}}"));
        }
        if self.0.trim().is_empty() {
            return Err(format!("`{key}` is empty"));
        }
        if key == "url" && !self.0.contains("${") && !is_web_address(self.0.trim()) {
            return Err("`url` is not an http:// or https:// address".to_owned());
        }
        Ok(())
    }
}

/// Whether a word is `$KEY` or `$(KEY)`, which a shell or Kubernetes was probably meant to fill in.
fn has_shell_variable(text: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_uppercase())
            && name.chars().all(|letter| letter.is_ascii_uppercase() || letter.is_ascii_digit() || letter == '_')
    };
    let words = text.split([' ', '/', '=', '&', ':', '@']);
    words.filter_map(|word| word.strip_prefix('$')).any(|name| is_name(name.trim_matches(['(', ')'])))
}

/// Fills in each `${env:NAME}`, `${file:PATH}`, `${file:PATH:KEY}` and `${dir:FOLDER:FILE}`, and leaves other text alone.
///
/// An error names the placeholder, and nothing that it gave.
pub fn fill_secrets(text: &str) -> Result<String> {
    fill(text, &|name| std::env::var(name).ok())
}

fn fill(text: &str, variable: &dyn Fn(&str) -> Option<String>) -> Result<String> {
    let mut pieces = text.split("${");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let parts = piece.split_once('}').and_then(|(inside, after)| Some((inside.split_once(':')?, after)));
        let Some(((provider @ ("env" | "file" | "dir"), place), after)) = parts else {
            filled.extend(["${", piece]);
            continue;
        };
        let found = match (provider, place.split_once(':')) {
            ("env", _) => variable(place).ok_or_else(|| "that variable is not set".to_owned()),
            ("file", Some((path, key))) => property(path.as_ref(), key),
            (_, Some((folder, file))) => contents(&Path::new(folder).join(file)),
            (_, None) => contents(place.as_ref()),
        };
        let secret = found.map_err(|why| {
            let help = if provider == "env" { "set it where topicdrift runs" } else { "check the path, and its mount" };
            Error::new(format!("cannot fill in ${{{provider}:{place}}}: {why}"), help)
        })?;
        // An editor or `echo` ends a secret with a newline that is no part of it.
        filled.extend([secret.trim_end_matches(['\r', '\n']), after]);
    }
    Ok(filled)
}

fn contents(path: &Path) -> std::result::Result<String, String> {
    read_text(path, MAX_SECRET_BYTES).map_err(|why| why.to_string())
}

fn property(path: &Path, wanted: &str) -> std::result::Result<String, String> {
    let properties = read_properties(path).map_err(|why| why.cause)?;
    let found = properties.into_iter().rfind(|(key, _)| key == wanted);
    found.map(|(_, value)| value).ok_or_else(|| "the file has no such key".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_placeholder_is_filled_once_and_other_text_stays() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("plain"), "\u{feff} s3cret ${env:A} \r\n").unwrap();
        std::fs::write(folder.path().join("keyed"), "user=ana\npassword=hunter2\n").unwrap();
        let cases = [
            ("${env:A}:${env:A}", "a:a"),
            ("<${file:HERE/plain}>", "< s3cret ${env:A} >"),
            ("${dir:HERE:plain}", " s3cret ${env:A} "),
            ("${file:HERE/keyed:password}", "hunter2"),
            ("pa$${x}${vault:y}${env:A", "pa$${x}${vault:y}${env:A"),
        ];
        let fill = |text: &str| {
            fill(&text.replace("HERE", folder.path().to_str().unwrap()), &|name| (name == "A").then(|| "a\n".into()))
        };
        for (text, filled) in cases {
            assert_eq!(fill(text).unwrap(), filled);
        }
        for (text, cause) in [("${env:B}", "not set"), ("${file:HERE/no}", "/no"), ("${file:HERE/keyed:pw}", "key")] {
            let error = fill(&format!("hunter2{text}")).unwrap_err();
            assert!(error.cause.contains(cause) && !error.cause.contains("hunter2"), "{error}");
        }
    }
}
