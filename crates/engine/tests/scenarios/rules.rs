//! What the config asserts, pages for and ignores.

use super::*;

#[test]
fn assertions_set_the_severity_at_the_first_window() {
    type Edit = fn(&mut Draft, &mut Rng);
    let cases: [(&str, Edit, &[&str]); 11] = [
        ("price: {required: true}", |draft, _| drop(draft.remove("price")), &["page field_removed price"]),
        ("price: {required: true}", |draft, _| draft.value["price"] = Value::Null, &["page null_rate_shifted price"]),
        ("shop.city: {required: true}", |draft, _| drop(draft.remove("shop")), &["page field_removed shop"]),
        (
            "price: {required: 0.99}",
            |draft, random| drop((random.u8(..10) == 0).then(|| draft.remove("price"))),
            &["page presence_shifted price"],
        ),
        ("price: {required: 0.5}", |draft, random| drop((random.u8(..10) == 0).then(|| draft.remove("price"))), &[]),
        (
            "price: {required: true}",
            |draft, random| draft.raw = (random.u8(..10) == 0).then(|| Some(vec![0])),
            &["page undecodable -"],
        ),
        (
            "price: {arithmetic: true}",
            |draft, _| draft.value["price"] = json!(draft.value["price"].as_f64().unwrap() * 100.0),
            &["page unit_changed price"],
        ),
        (
            "status: {values: [paid, shipped, refunded]}",
            |draft, _| draft.value["status"] = json!("lost"),
            &["ticket contract_violated status"],
        ),
        (
            "id: {max_length: 17, page: true}",
            |draft, _| draft.value["id"] = json!("x".repeat(18)),
            &["page contract_violated id"],
        ),
        ("shop: {ignore: true}", |draft, _| draft.value["shop"] = json!({"city": 1, "new": 2}), &[]),
        (
            "price: {required: true}}}, {match: '*', fields: {price: {ignore: true}",
            |draft, _| drop(draft.remove("price")),
            &["page field_removed price"],
        ),
    ];
    for (fields, fault, expected) in cases {
        let expected: Vec<String> = expected.iter().map(|what| format!("opened {what}")).collect();
        assert_eq!(Topic::steady(&format!("fields: {{{fields}}}")).run(1, fault).loud(), expected, "{fields}");
    }
}

#[test]
fn required_needs_no_baseline_and_no_busy_window() {
    let mut topic = Topic { per_window: 6, ..Topic::new("fields: {'items[].sku': {required: true}}") };
    topic.run(2, |draft, random| draft.value["items"] = if random.bool() { json!([]) } else { json!([{"sku": 1}]) });
    topic
        .run(1, |draft, _| draft.value["items"] = json!([{"sku": 1}, {}]))
        .run(30, |draft, _| draft.value["items"] = json!([{"sku": 1}, {}]));
    let event = topic.only_alert();
    assert_eq!(
        (brief(&event).as_str(), event.window.start.0),
        ("opened page presence_shifted items[].sku", START + 2 * HOUR)
    );
}

#[test]
fn arithmetic_pages_for_a_new_type_while_the_topic_still_learns() {
    let mut topic = Topic::new("fields: {price: {arithmetic: true}}");
    assert_eq!(
        topic.run(3, |_, _| {}).run(1, |draft, _| draft.value["price"] = json!("5")).loud(),
        ["opened page type_changed price"]
    );
}

/// Each case is what a quiet topic's prices are at first, what they become, and what that pages as.
#[test]
fn arithmetic_needs_no_baseline() {
    let cases = [
        (json!(5), json!("n/a"), "type_changed"),
        (json!(5), json!("5"), "type_changed"),
        (json!(5), json!({"cents": 5}), "type_changed"),
        (json!("5.5"), json!(5.5), "type_changed"),
        (json!("5.5"), json!("5,5"), "format_changed"),
    ];
    for (sound, odd, kind) in cases {
        for sound_windows in [1, 10, 32, 40] {
            let mut topic = Topic { per_window: 2, ..Topic::new("fields: {price: {arithmetic: true}}") };
            let set = |value: &Value| {
                let value = value.clone();
                move |draft: &mut Draft, _: &mut Rng| draft.value["price"] = value.clone()
            };
            let case = format!("{sound} to {odd} after {sound_windows} windows");
            assert_eq!(topic.run(sound_windows, set(&sound)).loud(), [""; 0], "{case}");
            assert_eq!(topic.run(1, set(&odd)).news(), [format!("opened page {kind} price")], "{case}");
            // The way back is no second change.
            topic.run(40, set(&odd)).per_window = 120;
            assert_eq!(topic.run(30, set(&sound)).news(), [format!("resolved page {kind} price")], "{case}");
        }
    }
}

#[test]
fn arithmetic_pages_for_words_from_the_start_until_they_are_accepted() {
    let unpriced = |draft: &mut Draft, random: &mut Rng| {
        if random.u8(..4) == 0 {
            draft.value["price"] = json!("n/a");
        }
    };
    let mut topic = Topic::new("fields: {price: {arithmetic: true}}");
    let page = topic.run(3, unpriced).only_alert();
    assert!(page.summary.contains("first values are strings, where `arithmetic` expects numbers"), "{page:?}");
    topic.decide(topicdrift_model::Action::Accept { incident: page.incident });
    let told = ["opened page type_changed price", "accepted page type_changed price"];
    assert_eq!(topic.run(40, unpriced).loud(), told);
}

#[test]
fn arithmetic_blames_the_rarer_type_even_if_it_comes_first() {
    let count = std::cell::Cell::new(0);
    let mut topic = Topic::new("fields: {price: {arithmetic: true}}");
    let page = topic
        .run(3, |draft, _| {
            draft.value["price"] = if count.replace(count.get() + 1) % 4 == 0 { json!("5") } else { json!(5) }
        })
        .only_alert();
    assert!(page.summary.contains("25% of its first values are strings"), "{page:?}");
}

#[test]
fn arithmetic_takes_nulls_and_empty_text_before_the_first_number_for_no_type() {
    for (blank, number) in [(Value::Null, json!(5)), (json!(""), json!("5"))] {
        let mut topic = Topic { per_window: 2, ..Topic::new("fields: {price: {arithmetic: true}}") };
        topic.run(3, |draft, _| draft.value["price"] = blank.clone()).events();
        assert_eq!(topic.run(50, |draft, _| draft.value["price"] = number.clone()).loud(), [""; 0], "{blank}");
    }
}

#[test]
fn a_wrong_type_in_the_backlog_is_not_learned() {
    let mut topic = Topic::new("fields: {price: {arithmetic: true}}");
    topic.engine.handle(Input::Backlog { ends: [(0, 30 * 60), (1, 30 * 60)].into() });
    topic.run(10, |_, _| {}).run(22, quote_price);
    assert_eq!(topic.loud(), ["opened page type_changed price"]);
}

#[test]
fn no_setting_of_another_entry_holds_back_a_page() {
    let others = [
        "sample: 0.001",
        "fields: {price: {ignore: true}, shop: {ignore: true}}",
        "thresholds: {rate: 1, value_share: 1, factor: 1000, outliers: 1}",
        "thresholds: {rate: 0.01}",
        "fields: {price: {thresholds: {always_filled: 1, factor: 1000}}, shop: {thresholds: {rate: 1}}}",
    ];
    type Edit = fn(&mut Draft, &mut Rng);
    let faults: [(&str, Edit, &str); 3] = [
        (
            "price: {arithmetic: true}",
            |draft, random| _ = (random.u16(..300) == 0).then(|| quote_price(draft, random)),
            "type_changed price",
        ),
        (
            "price: {page: true}",
            |draft, _| draft.value["price"] = json!(draft.value["price"].as_f64().unwrap() * 3.0),
            "numeric_shifted price",
        ),
        (
            "shop.city: {page: true}",
            |draft, random| drop((random.u8(..5) == 0).then(|| draft.remove("shop"))),
            "presence_shifted shop",
        ),
    ];
    for (rule, fault, expected) in faults {
        for other in others {
            let mut topic = Topic::steady(&format!("fields: {{{rule}}}}}, {{match: '*', {other}"));
            assert_eq!(topic.run(8, fault).loud()[0], format!("opened page {expected}"), "{rule} under {other}");
        }
    }
}

#[test]
fn a_page_goes_to_those_whose_assertion_broke() {
    let config = "owner: checkout, labels: {tier: gold}, runbook: general}, \
        {match: '*', owner: finance, segment: refunded, runbook: refunds, fields: {price: {required: true}}";
    let mut topic = Topic::steady(config);
    topic.run(3, |draft, _| {
        draft.value["extra"] = json!([]);
        if draft.value["status"] == "refunded" {
            draft.remove("price");
        }
    });
    let told: Vec<_> = topic
        .events()
        .iter()
        .map(|event| (brief(event), event.owners.join(" "), event.runbook.clone().unwrap(), event.labels.len()))
        .collect();
    let expected = [
        ("opened page field_removed price", "finance", "refunds"),
        ("opened ticket field_added extra", "checkout finance", "general"),
    ];
    assert_eq!(
        told,
        expected.map(|(what, owners, runbook)| (what.to_owned(), owners.to_owned(), runbook.to_owned(), 1))
    );
}

#[test]
fn thresholds_apply_per_topic_and_per_field() {
    let doubled = |config: &str| {
        Topic::steady(config)
            .run(8, |draft, _| draft.value["price"] = json!(draft.value["price"].as_f64().unwrap() * 2.0))
            .loud()
            .len()
    };
    assert_eq!(doubled("thresholds: {factor: 3}"), 0);
    assert_eq!(doubled("thresholds: {factor: 3}, fields: {price: {thresholds: {factor: 1.8}}}"), 1);
}

#[test]
fn a_unit_that_changes_inside_a_window_or_for_one_producer_pages_with_its_factor() {
    type Affects = fn(&Draft) -> bool;
    let cases: [Affects; 2] =
        [|draft| draft.time > START + STEADY as i64 * HOUR + HOUR / 2, |draft| draft.value["client"] == "android"];
    for affects in cases {
        let mut topic = Topic::steady("fields: {price: {arithmetic: true}}");
        topic.run(4, |draft, _| {
            draft.value["price"] =
                json!(draft.value["price"].as_f64().unwrap() * if affects(draft) { 100.0 } else { 1.0 })
        });
        let event = topic.only_alert();
        assert_eq!(
            (brief(&event).as_str(), &event.observed["factor"]),
            ("opened page unit_changed price", &json!(100.0))
        );
    }
}

#[test]
fn the_config_can_keep_a_key_out_of_a_map_and_declare_one() {
    let mut topic = Topic::new("fields: {parts.total: {required: true}, 'jobs.*': {}}");
    topic.run(STEADY + 6, |draft, random| {
        let uuid = format!("{:08x}-1111-4222-8333-444444444444", random.u32(..));
        (draft.value["parts"], draft.value["jobs"]) =
            (json!({"total": 1, uuid: 1}), json!({format!("job_{}", draft.time / HOUR): 1}));
    });
    assert_eq!(topic.loud(), [""; 0]);
    topic.run(1, |draft, _| (draft.value["parts"], draft.value["jobs"]) = (json!({}), json!({})));
    assert_eq!(topic.loud(), ["opened page field_removed parts.total"]);
}

#[test]
fn a_window_that_is_about_to_close_says_whether_it_may_page() {
    type Edit = fn(&mut Draft);
    let required = "fields: {shop.city: {required: true}}";
    let bounded = "checks: [{expr: 'message.price > 0.0', page: true}]";
    let cases: [(&str, Edit, bool); 8] = [
        (required, |draft| _ = draft.remove("price"), false),
        (required, |draft| _ = draft.remove("shop"), true),
        (required, |draft| draft.value["shop"] = json!("Lyon"), true),
        (required, |draft| draft.value["shop"]["city"] = Value::Null, true),
        (required, |draft| draft.raw = Some(Some(b"{".to_vec())), true),
        (bounded, |_| {}, false),
        (bounded, |draft| draft.value["price"] = json!(-1.5), true),
        ("fields: {price: {arithmetic: true}}", |_| {}, true),
    ];
    for (index, (config, edit, may_page)) in cases.into_iter().enumerate() {
        let mut topic = Topic::new(config);
        topic.run(1, |draft, _| {
            if draft.time == START + HOUR / 2 {
                edit(draft);
            }
        });
        assert!(!topic.engine.may_page_soon(), "{index}: no later record has come");
        topic.per_window = 1;
        topic.run(1, |_, _| {});
        assert_eq!(topic.engine.may_page_soon(), may_page, "{index}");
    }
}
