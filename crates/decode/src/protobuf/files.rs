//! Builds a descriptor pool from `.proto` text or descriptors, with the imports that registries take for granted.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use prost_reflect::{
    FileDescriptor,
    prost::{Message, bytes::Bytes},
};
use protox::file::{File, FileResolver, GoogleFileResolver};

use crate::schema::SchemaSource;

const MAIN_FILE: &str = "schema.proto";
/// protox parses by recursion, with no bound of its own.
const MAX_NESTING: usize = 100;

/// Confluent's registry serves schemas that import these, and lists no reference for them.
const BUILT_IN: [(&str, &str); 7] = [
    (
        "confluent/meta.proto",
        "package confluent; import 'google/protobuf/descriptor.proto';
         message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
         extend google.protobuf.FileOptions { Meta file_meta = 1088; }
         extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
         extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
         extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
         extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }",
    ),
    (
        "confluent/type/decimal.proto",
        "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    ("google/type/date.proto", "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    ("google/type/decimal.proto", "package google.type; message Decimal { string value = 1; }"),
    ("google/type/latlng.proto", "package google.type; message LatLng { double latitude = 1; double longitude = 2; }"),
    (
        "google/type/money.proto",
        "package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ),
    (
        "google/type/timeofday.proto",
        "package google.type;
         message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

/// Gives the main file, whose pool holds all the others.
pub fn load(source: &SchemaSource) -> Result<FileDescriptor, String> {
    let mut files = Files::default();
    for (name, text) in &source.references {
        files.add(Some(name), text)?;
    }
    let names = files.add(None, &source.text)?;
    let mut compiler = protox::Compiler::with_file_resolver(files);
    // Only the debug form of protox's error has the line.
    compiler.open_files(&names).map_err(|why| format!("{why:?}"))?;
    let main = names.last().and_then(|name| compiler.descriptor_pool().get_file_by_name(name));
    main.ok_or_else(|| "it holds no file".into())
}

#[derive(Default)]
struct Files(BTreeMap<String, File>);

/// A `FileDescriptorSet` whose files stay bytes, since prost's own type drops custom options.
#[derive(Message)]
#[prost(prost_path = "prost_reflect::prost")]
struct RawSet {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    files: Vec<Bytes>,
}

impl Files {
    /// Returns the names of the files that `text` holds. Of a descriptor set, the last is the main one.
    fn add(&mut self, name: Option<&str>, text: &str) -> Result<Vec<String>, String> {
        let files = match BASE64_STANDARD.decode(text.trim()).map(Bytes::from) {
            Ok(bytes) if !bytes.is_empty() => descriptors(bytes)?,
            _ if nesting(text) > MAX_NESTING => return Err(format!("it is nested over {MAX_NESTING} levels deep")),
            _ => vec![File::from_source(name.unwrap_or(MAIN_FILE), text).map_err(|why| format!("{why:?}"))?],
        };
        let name_of = |file: &File| {
            let own = Some(file.name()).filter(|own| !own.is_empty());
            name.filter(|_| files.len() == 1).or(own).unwrap_or(MAIN_FILE).to_owned()
        };
        let names: Vec<String> = files.iter().map(name_of).collect();
        for (name, file) in names.iter().zip(files) {
            // A registry may name a descriptor otherwise than its importers do.
            let renamed = || {
                let descriptor = file.file_descriptor_proto().clone();
                File::from(prost_reflect::prost_types::FileDescriptorProto { name: Some(name.clone()), ..descriptor })
            };
            self.0.insert(name.clone(), if file.name() == name { file } else { renamed() });
        }
        Ok(names)
    }
}

fn descriptors(bytes: Bytes) -> Result<Vec<File>, String> {
    let files = RawSet::decode(bytes.clone()).map(|set| set.files).unwrap_or_default();
    let files: Result<Vec<File>, _> = files.into_iter().map(File::decode_file_descriptor_proto).collect();
    match files {
        Ok(files) if !files.is_empty() && files.iter().all(|file| !file.name().is_empty()) => Ok(files),
        _ => Ok(vec![File::decode_file_descriptor_proto(bytes).map_err(|why| format!("it is no descriptor: {why}"))?]),
    }
}

fn nesting(text: &str) -> usize {
    let depths = text.bytes().scan(0usize, |depth, byte| {
        *depth = depth.saturating_add_signed(isize::from(byte == b'{') - isize::from(byte == b'}'));
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

impl FileResolver for Files {
    fn resolve_path(&self, path: &std::path::Path) -> Option<String> {
        path.to_str().map(str::to_owned)
    }

    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        match (self.0.get(name), BUILT_IN.iter().find(|(known, _)| *known == name)) {
            (Some(file), _) => Ok(file.clone()),
            (None, Some((_, text))) => File::from_source(name, &format!("syntax = 'proto3'; {text}")),
            (None, None) => GoogleFileResolver::new().open_file(name),
        }
    }
}
