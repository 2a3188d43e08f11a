//! Java's `.properties` files.

use std::path::Path;

use super::read_text;
use topicdrift_model::error::{Error, Result};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Keys and values, in the file's order.
pub fn read_properties(path: &Path) -> Result<Vec<(String, String)>> {
    let unreadable = |why: &dyn std::fmt::Display| {
        Error::new(format!("cannot read {}: {why}", path.display()), "give a UTF-8 file of KEY=VALUE lines")
    };
    let text = read_text(path, MAX_FILE_BYTES).map_err(|why| unreadable(&why))?;
    let mut properties = Vec::new();
    java_properties::PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
        .read_into(|key, value| properties.push((key, value.trim_end().to_owned())))
        .map_err(|why| unreadable(&why))?;
    Ok(properties)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_properties_file_reads_the_same_however_it_was_saved() {
        let clean = "# login\nsasl.username=zoë\nsasl.password=a=b\n";
        let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let cases = [
            ("clean", clean.into()),
            ("byte-order mark and CRLF", format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes()),
            ("spaces and a continued line", "sasl.username = zo\\\n  ë \n\nsasl.password: a=b".into()),
            ("UTF-16", utf16),
        ];
        let file = tempfile::NamedTempFile::new().unwrap();
        for (name, bytes) in cases {
            std::fs::write(&file, bytes).unwrap();
            let expected = [("sasl.username".into(), "zoë".into()), ("sasl.password".into(), "a=b".into())];
            assert_eq!(read_properties(file.path()).unwrap(), expected, "{name}");
        }
    }
}
