//! Conversions of fields, their sketches and their schemas.

use super::{Convert, enums, reshaped, structs};
use crate::v2;
use topicdrift_decode::{Compression, Encoding, Framing, SchemaKind, SchemaRef, SchemaSource, WireFormat};
use topicdrift_model::{Column, Declaration, FieldId, Signature};
use topicdrift_profile::{
    FieldStats, Layout, List, NumberStats, Split, ValueType,
    sketch::{Bin, Counted, Histogram, Lengths, Table, Tally, ValueSummary},
    text::TextStats,
};

structs! {
    FieldId => FieldId { part, path }
    Layout => Layout {
        segment_by, subdivided_by, split, schema_names, maps, lists, is_numeric; is_text, named, covered, purged_keys
    }

    FieldStats => FieldStats {
        missing, nulls, types, empty, records, parent_records, text, numbers, arrays, values, sensitive;
        last_present, lags, sample_size, is_withheld_key, name_hints, documents, first_non_document, repeated, meanings,
        least_hashes, copies
    }
    TextStats => TextStats { traits, shapes, is_prose, lengths }
    NumberStats => NumberStats { decimals, histogram; range }
    Lengths => Lengths { table, sum, longest }
    ValueSummary => Census { total, distinct, repeats, common; estimate }
    Counted => Counted { hash, tally, label }

    WireFormat => WireFormat { encoding, framing, compression }
    Declaration => Declaration { schema_id, name, is_table, columns, fingerprint }
    Column => Column { signature, nullable, position, lineage, aliases }
    Signature => Signature { data_type, length, precision, scale, code_page }
    crate::CachedSchema => CachedSchema { registry, wanted, source }
    SchemaSource => SchemaSource { kind, text, references, annotations }
}

enums! {
    ValueType => ValueType { String, Number, Boolean, Object, Array, Bytes }
    Split => Split { Schema, CloudEvent, Operation }
    Encoding => Encoding { Unknown, Json, Avro, Protobuf, Text, MessagePack, Cbor, BinaryNumber }
    Compression => Compression { Gzip, Zlib, Zstd }
    List => List { Unordered, Positions, Pairs { key, names }, Cells { delimiter, texts } }
    Framing => Framing { None, Confluent, ConfluentHeader, Apicurio, ApicurioHeader, SingleObject, Glue, Connect }
    SchemaRef => SchemaRef { Id(id), Guid(id), GlobalId(id), ContentId(id), Fingerprint(id), Container(id), Glue(id) }
    SchemaKind => SchemaKind { Avro, Protobuf, Json }
}

reshaped! {
    impl for Tally => u64 { |Tally { count, first: _ }| *count, |count| Tally::from(count) }
    impl[K: Convert] for Table<K> => v2::Table<K::Stored> {
        |Table(tallies)| tallies.store(),
        |tallies| Table(Convert::load(tallies)),
    }
    impl for Histogram => v2::Histogram {
        |Histogram(bins)| bins.store(),
        |bins| Histogram(Convert::load(bins)),
    }
    impl for Bin => (i32, u64, f64, f64) {
        |Bin(number, tally, lowest, highest)| (*number, tally.store(), *lowest, *highest),
        |(number, count, lowest, highest)| Bin(number, Tally::load(count), lowest, highest),
    }
}
