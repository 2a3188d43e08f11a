use std::fs;

use super::*;
use topicdrift_model::Timestamp;

const NOW: Timestamp = Timestamp(1_000);

const REPLAY: Role = Role::Primary { cluster_id: None };

fn local(cluster_id: &str) -> Role {
    Role::Primary { cluster_id: Some(cluster_id.into()) }
}

fn refusal(directory: &Path, role: &Role) -> String {
    open(directory, role).err().expect("the directory should be refused").cause
}

fn open(directory: &Path, role: &Role) -> Result<Store> {
    if *role == Role::Cache { Store::open_cache(directory).map(Option::unwrap) } else { Store::open(directory, role) }
}

fn records(entries: &[&str]) -> Records {
    entries.iter().map(|key| (key.to_string(), key.as_bytes().to_vec())).collect()
}

#[test]
fn a_locked_directory_is_refused_and_keeps_its_data() {
    let directory = tempfile::tempdir().unwrap();
    let store = open(directory.path(), &Role::Cache).unwrap();
    store.replace_shard(0, &records(&["a"]), 7, NOW).unwrap();
    assert!(refusal(directory.path(), &Role::Cache).contains("in use by another topicdrift"));
    assert_eq!(store.load_shard(0, NOW).unwrap(), Some((records(&["a"]), 7)));
}

#[test]
fn a_write_is_kept_with_or_without_a_journal() {
    for role in [Role::Cache, REPLAY] {
        let directory = tempfile::tempdir().unwrap();
        let store = open(directory.path(), &role).unwrap();
        store.write(records(&["a"]).into_changes()).unwrap();
        assert_eq!(store.under(std::slice::from_ref(&("a".into().."b".into()))).unwrap(), records(&["a"]), "{role:?}");
    }
}

#[test]
fn a_directory_serves_only_the_role_it_was_stamped_with() {
    let cases = [
        (Role::Cache, REPLAY, "holds the cache of `run`"),
        (REPLAY, Role::Cache, "holds the state of `replay`"),
        (local("one"), local("two"), "on cluster \"one\""),
    ];
    for (stamped, asked, expected) in cases {
        let directory = tempfile::tempdir().unwrap();
        drop(open(directory.path(), &stamped).unwrap());
        let cause = refusal(directory.path(), &asked);
        assert!(cause.contains(expected), "{cause}");
    }
}

#[test]
fn a_cache_never_takes_a_directory_whose_stamp_is_newer_damaged_or_missing() {
    let cases = [
        (Some(r#"{"format_version": 99, "role": "archive"}"#), "format version 99"),
        (Some("{"), "cannot also hold the cache"),
        (None, "no stamp.json"),
    ];
    for (stamp, expected) in cases {
        let directory = tempfile::tempdir().unwrap();
        fs::create_dir(directory.path().join(DATABASE)).unwrap();
        if let Some(stamp) = stamp {
            fs::write(directory.path().join("stamp.json"), stamp).unwrap();
        }
        let cause = refusal(directory.path(), &Role::Cache);
        assert!(cause.contains(expected), "{cause}");
    }
}

#[test]
fn a_corrupt_cache_is_rebuilt() {
    let directory = tempfile::tempdir().unwrap();
    let database = directory.path().join(cache::CACHE);
    fs::create_dir(&database).unwrap();
    fs::write(database.join("conf"), "these are not sled's settings").unwrap();
    assert_eq!(open(directory.path(), &Role::Cache).unwrap().load_shard(0, NOW).unwrap(), None);
}

#[test]
fn shards_are_updated_and_replaced_apart() {
    let directory = tempfile::tempdir().unwrap();
    let store = open(directory.path(), &Role::Cache).unwrap();
    for shard in [0, 1] {
        store.replace_shard(shard, &records(&["a", "b"]), 2, NOW).unwrap();
    }
    store.update_shard(0, vec![("a".into(), None), ("c".into(), Some(b"c".into()))], 5, NOW).unwrap();
    store.replace_shard(1, &records(&["b", "d"]), 1, NOW).unwrap();
    assert_eq!(store.load_shard(0, NOW).unwrap(), Some((records(&["b", "c"]), 5)));
    assert_eq!(store.load_shard(1, NOW).unwrap(), Some((records(&["b", "d"]), 1)));
}

#[test]
fn a_smaller_value_leaves_no_chunk_of_the_one_before() {
    let directory = tempfile::tempdir().unwrap();
    let (store, key) =
        (Store::open(directory.path(), &REPLAY).unwrap(), topicdrift_state::record::Key::State("orders"));
    let mut random = fastrand::Rng::with_seed(1);
    let large: String = (0..1_400_000).map(|_| random.alphanumeric()).collect();
    for (value, chunks) in [(large.as_str(), 2), ("small", 1)] {
        store.write(store.changes(key, &value.to_owned()).unwrap()).unwrap();
        assert!(store.get::<String>(key).unwrap().unwrap() == value);
        assert_eq!(store.database.range(.."~").count(), chunks);
    }
}

#[test]
fn a_directory_of_imported_baselines_goes_to_its_first_user() {
    let directory = tempfile::tempdir().unwrap();
    drop(Store::open(directory.path(), &Role::Imported).unwrap());
    assert!(refusal(directory.path(), &Role::Cache).contains("holds imported baselines"));
    drop(Store::open(directory.path(), &local("one")).unwrap());
    assert!(refusal(directory.path(), &REPLAY).contains("on cluster \"one\""));
}

#[test]
fn a_cache_whose_stamp_is_lost_or_garbled_is_stamped_again() {
    for stamp in [None, Some(""), Some("\u{1}garbage")] {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("stamp.json");
        drop(open(directory.path(), &Role::Cache).unwrap());
        stamp.map_or_else(|| fs::remove_file(&file), |text| fs::write(&file, text)).unwrap();
        drop(open(directory.path(), &Role::Cache).unwrap());
        assert_eq!(Role::of(directory.path()).unwrap(), Some(Role::Cache));
    }
}

#[test]
fn a_copy_that_is_old_or_does_not_add_up_is_not_used() {
    let directory = tempfile::tempdir().unwrap();
    let store = open(directory.path(), &Role::Cache).unwrap();
    store.replace_shard(0, &records(&["a", "b"]), 2, NOW).unwrap();
    assert_eq!(store.load_shard(0, Timestamp(NOW.0 + 86_400_000)).unwrap(), None);

    store.database.open_tree("shard/0").unwrap().insert("a", "an older value").unwrap();
    store.update_shard(0, vec![("b".into(), None)], 3, NOW).unwrap();
    assert!(store.load_shard(0, NOW).unwrap_err().cause.contains("the copy of shard 0 is damaged"));
    drop(store);
    assert_eq!(open(directory.path(), &Role::Cache).unwrap().load_shard(0, NOW).unwrap(), None);
    assert!(!directory.path().join(cache::SUSPECT).exists());
}

#[test]
fn a_stamp_of_every_earlier_version_is_read() {
    for version in 1..topicdrift_state::record::FORMAT_VERSION {
        let roles = [("cache", Role::Cache), ("local", local("one")), ("replay", REPLAY), ("imported", Role::Imported)];
        for (name, role) in roles {
            let folder = format!("{}/../../tests/fixtures/stamps/v{version}/{name}", env!("CARGO_MANIFEST_DIR"));
            assert_eq!(Role::of(Path::new(&folder)).unwrap(), Some(role));
        }
    }
}

#[test]
fn the_event_log_keeps_the_newest() {
    use topicdrift_model::{DriftEvent, EventState, Severity, samples::event};
    use topicdrift_state::record::{Family, TopicUpdate};

    let directory = tempfile::tempdir().unwrap();
    let store = open(directory.path(), &REPLAY).unwrap();
    let events = Vec::from_iter((0..70).map(|id| event(&id.to_string(), EventState::Opened, Severity::Ticket)));
    store.commit(&mut [TopicUpdate { events: events.clone(), ..TopicUpdate::new("orders") }], Vec::new()).unwrap();
    assert_eq!(store.all::<DriftEvent>(Family::Events).unwrap(), events[20..]);
}
