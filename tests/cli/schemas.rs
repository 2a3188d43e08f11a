//! Keeps the files in `schemas/` equal to the types that they describe.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};

use topicdrift_config::ConfigFile;
use topicdrift_model::{DriftEvent, TopicStatus};
use topicdrift_profile::ProfileReport;
use topicdrift_trail::HistoryRecord;

const UPDATE: &str = "TOPICDRIFT_UPDATE_SCHEMAS";

fn schema<T: JsonSchema>(title: &str, settings: SchemaSettings) -> String {
    let generator = settings.with_transform(RecursiveTransform(drop_rust_formats)).into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    schema.insert("title".to_owned(), title.into());
    serde_json::to_string_pretty(&schema).unwrap() + "\n"
}

/// Strict validators refuse formats such as `uint64`, which JSON Schema does not define.
fn drop_rust_formats(schema: &mut Schema) {
    if schema.get("format").is_some_and(|format| format != "date-time") {
        schema.remove("format");
    }
}

#[test]
fn committed_schemas_match_the_types() {
    // What we write always has every key, so a nullable one is still required.
    let written = || SchemaSettings::draft2020_12().for_serialize();
    let schemas = [
        ("event", schema::<DriftEvent>("topicdrift event", written())),
        ("status", schema::<TopicStatus>("topicdrift status", written())),
        ("history", schema::<HistoryRecord>("topicdrift history record", written())),
        ("profile", schema::<ProfileReport>("topicdrift profile", written())),
        ("config", schema::<ConfigFile>("topicdrift config", SchemaSettings::draft2020_12())),
    ];
    for (name, generated) in schemas {
        let path = format!("{}/schemas/{name}.schema.json", env!("CARGO_MANIFEST_DIR"));
        if std::env::var_os(UPDATE).is_some() {
            std::fs::write(&path, &generated).unwrap();
        }
        let committed = std::fs::read_to_string(&path).unwrap_or_default().replace("\r\n", "\n");
        assert!(committed == generated, "{path} is out of date; run `{UPDATE}=1 cargo test --test cli schemas`");
    }
}
