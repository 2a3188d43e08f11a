//! Conversions of the rules that a topic's state was saved under.

use super::{Convert, enums, structs};
use crate::v2;
use topicdrift_config::{Assertion, TopicRules, file};

structs! {
    TopicRules => TopicRules { window, segment_by, max_silence, sample, assertions, withheld, entries; purged_keys, hash_key }
    Assertion => Assertion { segment, field, required, max_length, values, owner }
    file::TopicEntry => ConfigEntry {
        topics, segment, part, window, segment_by, schema, key_schema, max_silence, sample, values, owner, labels,
        runbook, thresholds, fields,
    }
    file::FieldEntry => FieldEntry { required, arithmetic, max_length, values, page, sensitive, ignore, thresholds }
    file::LocalSchema => LocalSchema { file, message, include }
    file::Thresholds => Thresholds { rate, always_filled, value_share, factor, outliers }
}

enums! {
    file::Required => Required { Always(always), Share(share) }
    file::Scalar => Scalar { Boolean(truth), Integer(number), Number(number), Text(text) }
    file::ValuePolicy => ValuePolicy { None, Auto }
}
