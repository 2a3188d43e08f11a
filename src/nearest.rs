//! What someone probably meant, when a topic, field or kind is unknown.

/// The name that `typed` most likely stands for, if any is close.
pub fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| name.to_lowercase().replace("[]", "").replace(['_', '-'], "");
    let typed = plain(typed);
    let likeness = |name: &str| {
        let name = plain(name);
        // People leave out the objects around a field, or the end of its name.
        let is_part =
            name.ends_with(&format!(".{typed}")) || typed.ends_with(&format!(".{name}")) || name.starts_with(&typed);
        let likeness = strsim::normalized_damerau_levenshtein(&typed, &name);
        if is_part { likeness.midpoint(1.0) } else { likeness }
    };
    let scored = names.map(|name| (likeness(name), name)).filter(|(likeness, _)| *likeness >= 0.5);
    scored.min_by(|left, right| right.0.total_cmp(&left.0)).map(|(_, name)| name)
}

/// A clause to end a sentence with, or nothing.
pub fn did_you_mean<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> String {
    nearest(typed, names).map(|name| format!("; did you mean {name}?")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_name_is_the_one_that_was_meant() {
        let names = ["order.id", "price_cents", "line_items[].sku", "CustomerName", "status"];
        let cases = [
            ("price_cent", Some("price_cents")),
            ("price", Some("price_cents")),
            ("sku", Some("line_items[].sku")),
            ("line_items.sku", Some("line_items[].sku")),
            ("after.customer_name", Some("CustomerName")),
            ("order_id", Some("order.id")),
            ("warehouse", None),
        ];
        for (typed, meant) in cases {
            assert_eq!(nearest(typed, names.into_iter()), meant, "{typed}");
        }
    }
}
