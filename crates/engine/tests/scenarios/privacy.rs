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
        ("fields: {ward: {sensitive: true}}}, {match: '*', fields: {ward: {sensitive: false}}", "ward", plain, false),
        ("values: none}, {match: '*', values: auto, fields: {ward: {sensitive: false}}", "ward", plain, false),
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

/// The report of a field `name` that takes `value` of each index.
fn field_report(name: &str, value: impl Fn(u64) -> Value) -> Value {
    report((0..600).map(|index| json!({name: value(index)}).to_string()))["fields"][name].take()
}

fn with_luhn_digit(stem: u64) -> u64 {
    (stem * 10..).find(|number| topicdrift_model::personal::passes_luhn(&number.to_string())).unwrap()
}

#[test]
fn personal_values_are_withheld_and_ordinary_ones_are_not() {
    type Make<'a> = &'a dyn Fn(u64) -> Value;
    let scattered = |index: u64, range: std::ops::Range<u64>| Rng::with_seed(index).u64(range);
    let nine_digits: Make<'_> = &|index| scattered(index, 100_000_000..999_999_999).into();
    let names: Make<'_> = &|index| ["ajones", "bsmith"][index as usize % 2].into();
    let hashes: Make<'_> = &|index| format!("{:032x}", Rng::with_seed(index % 3).u128(..)).into();
    let cases: [(&str, Make<'_>, bool); 18] = [
        ("paid_with", &|index| [4111111111111111u64, 378282246310005][index as usize % 2].into(), true),
        ("paid_with", &|index| with_luhn_digit(scattered(index, 453201000000000..453202000000000)).into(), true),
        ("amount", &|index| if index == 7 { 5555555555554444 } else { index }.into(), true),
        ("order", &|index| scattered(index, 1 << 40..1 << 53).into(), false),
        ("tax_number", nine_digits, true),
        ("vatNo", nine_digits, true),
        ("tin", nine_digits, true),
        ("tin", &|index| (index as f64 / 8.0).into(), false),
        ("tax", nine_digits, false),
        ("order_number", nine_digits, false),
        ("holder", &|index| with_luhn_digit(scattered(index, 10_000_000..99_999_999)).into(), true),
        ("user", names, true),
        ("createdBy", names, true),
        ("user", nine_digits, false),
        (
            "editor",
            &|index| if index % 5 == 0 { format!("10.0.{}.7", index / 5) } else { format!("n{index}") }.into(),
            true,
        ),
        ("category", hashes, false),
        ("session", hashes, true),
        ("place", &|_| "51.50741,-0.12784".into(), true),
    ];
    for (name, value, is_withheld) in cases {
        let field = field_report(name, value);
        assert_eq!(field["sensitive"], is_withheld, "{name}: {field}");
        assert_eq!(field["values"].is_null() && field["numeric"]["max"].is_null(), is_withheld, "{name}: {field}");
    }
}

#[test]
fn a_position_is_rounded_to_about_a_kilometre() {
    let homes = |index: u64| json!([51.507412, 51.523767, 51.531234][index as usize % 3]);
    let field = field_report("pickup_lat", homes);
    assert_eq!(
        (&field["numeric"], &field["values"]),
        (&json!({"min": 51.5, "median": 51.52, "max": 51.54}), &json!(null))
    );
    assert_eq!(field_report("latitudeE7", |_| json!(515074120))["numeric"]["max"], 515100000);
    assert_eq!(field_report("ratio", homes)["numeric"]["max"], 51.531234);
}

/// All that the topic has published or stored, with its history and daily profiles.
fn everything(topic: &mut Topic) -> String {
    let events = json!(topic.events());
    let trail = topic.final_trail(Timestamp(START));
    let status = topic.engine.status(Timestamp(START));
    let reports = Vec::from_iter(trail.profiles.iter().map(|profile| &profile.report));
    format!("{} {}", json!([events, status, trail.records, reports]), String::from_utf8_lossy(&topic.stored()))
}

#[test]
fn a_personal_key_is_reported_without_its_name_and_hides_no_later_field() {
    type Put = fn(&mut Draft, &str);
    let places: [(Put, &str); 4] = [
        (|draft, key| draft.value[key] = json!(1), ""),
        (|draft, key| draft.value["shop"][key] = json!({"seen": true}), "shop."),
        (|draft, key| draft.headers.push((key.to_owned(), Some(b"1".to_vec()))), ""),
        (
            |draft, key| {
                let mut object: Value = serde_json::from_str(draft.key.as_ref().unwrap()).unwrap();
                object[key] = json!(1);
                draft.key = Some(object.to_string());
            },
            "",
        ),
    ];
    for ((put, parent), people) in places.into_iter().flat_map(|place| [(place, 1), (place, 5000)]) {
        let with = |keys: usize| {
            move |draft: &mut Draft, random: &mut Rng| {
                draft.key = Some(json!({"shard": 1}).to_string());
                let address = format!("jo{}@corp.example", random.u32(..people));
                [address.as_str(), "note"][..keys].iter().for_each(|key| put(draft, key));
            }
        };
        let mut topic = Topic::new("");
        let loud = topic.run(STEADY, with(0)).run(16, with(1)).run(2, with(2)).loud();
        assert_eq!(loud, ["*", "note"].map(|name| format!("opened ticket field_added {parent}{name}")));
        assert!(!everything(&mut topic).contains("corp.example"), "{parent}");
    }
}

#[test]
fn keys_that_vary_are_folded_where_values_are_withheld() {
    for (config, is_shown) in [("", true), ("values: none", false), ("fields: {scores: {sensitive: true}}", false)] {
        let mut topic = Topic::new(config);
        topic.run(STEADY, |draft, random| draft.value["scores"] = json!({pick(random, &["ajones", "bsmith"]): 1}));
        let all = everything(&mut topic);
        assert_eq!((all.contains("ajones"), all.contains("shop.city")), (is_shown, true), "{config}");
    }
}

#[test]
fn personal_map_keys_and_record_keys_are_not_kept() {
    let mut topic = Topic::new("");
    let edit = |draft: &mut Draft, random: &mut Rng| {
        let who = pick(random, &["ann@example.com", "bo@example.com"]);
        (draft.value["shares"], draft.key) = (json!({who: 1}), Some(who.to_owned()));
    };
    assert_eq!(topic.run(STEADY + 3, edit).events(), []);
    assert!(!everything(&mut topic).contains("example.com"));
}
