//! Sensitive values are judged like others, and appear nowhere.

use super::*;

/// Everything published or stored about a topic whose `field` gains the last of `values`, and then causes a fault.
fn traces(config: &str, field: &str, values: [&str; 3]) -> String {
    let mut topic = Topic::new(config);
    topic.run(STEADY, |draft, random| draft.value[field] = json!(pick(random, &values[..2])));
    topic.run(4, |draft, random| {
        draft.value[field] = json!(pick(random, &[values[0], values[0], values[1], values[1], values[2]]))
    });
    topic.run(8, |draft, random| {
        draft.value[field] = json!(pick(random, &[values[0], values[0], values[1], values[1], values[2]]))
    });
    topic.run(2, |draft, random| {
        draft.value[field] = json!(pick(random, &values));
        draft.value["price"] = if draft.value[field] == values[0] { json!("x") } else { draft.value["price"].take() };
    });
    assert_eq!(
        topic.loud(),
        [format!("opened ticket value_added {field}"), "opened ticket type_changed price".to_owned()]
    );
    assert_eq!(topic.events().last().unwrap().cause.as_ref().unwrap().path, field);
    let profile = survey(config, (0..60).map(|index| json!({field: values[index % 3]}).to_string())).profile.report();
    format!("{} {} {}", json!(topic.events()), json!(profile), String::from_utf8_lossy(&topic.stored()))
}

#[test]
fn sensitive_text_is_in_no_event_profile_or_state() {
    let (plain, mail) = (["alpha", "bravo", "charlie"], ["ann@example.com", "bo@example.com", "cy@example.com"]);
    let cases = [
        ("", "ward", plain, true),
        ("fields: {ward: {sensitive: true}}", "ward", plain, false),
        ("values: none", "ward", plain, false),
        ("", "password", plain, false),
        ("", "contact", mail, false),
        ("fields: {contact: {sensitive: false}}", "contact", mail, true),
    ];
    for (config, field, values, is_shown) in cases {
        let traces = traces(config, field, values);
        assert_eq!(values.map(|value| traces.contains(value)), [is_shown; 3], "{field} with {config:?}");
    }
}

#[test]
fn sensitive_numbers_show_no_size() {
    let config = "fields: {price: {sensitive: true}}";
    let mut topic = Topic::steady(config);
    let event = topic
        .run(4, |draft, _| draft.value["price"] = json!(draft.value["price"].as_f64().unwrap() * 1000.0))
        .only_alert();
    assert_eq!(event.summary, "price: values are now about 1000 times as large, as if the unit had changed");
    assert_eq!(event.observed.keys().collect::<Vec<_>>(), ["factor"]);
    let profile =
        json!(survey(config, (0..20).map(|index| json!({"price": 73_519 + index % 2}).to_string())).profile.report());
    assert!(!profile.to_string().contains("7351") && !profile.to_string().contains("7352"), "{profile}");
}

#[test]
fn personal_map_keys_and_record_keys_are_not_kept() {
    let mut topic = Topic::new("");
    let edit = |draft: &mut Draft, random: &mut Rng| {
        let who = pick(random, &["ann@example.com", "bo@example.com"]);
        (draft.value["shares"], draft.key) = (json!({who: 1}), Some(who.to_owned()));
    };
    assert_eq!(topic.run(STEADY + 3, edit).events(), []);
    assert!(!String::from_utf8_lossy(&topic.stored()).contains("example.com"));
}
