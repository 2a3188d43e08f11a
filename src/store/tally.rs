//! Notices when the only copy has lost writes. sled takes damage to its log for a torn write, and cuts it off in silence.
//!
//! Each batch counts itself inside the database, and once it is flushed, in a file beside it too.

use std::{fs, os::unix::fs::FileExt};

use super::{Store, unusable};
use crate::{
    error::{Error, Result},
    record::Change,
};

const FILE: &str = "writes";
/// It lies past every family of records.
const KEY: &str = "~writes";

impl Store {
    pub(super) fn apply_counted(&self, mut changes: Vec<Change>) -> Result<()> {
        // Always as long, so that one write in place replaces it.
        let count = format!("{:020}\n", self.writes_held()? + 1);
        changes.push((KEY.to_owned(), Some(count.clone().into_bytes())));
        self.apply(&self.database, changes)?;
        let file = fs::File::options().create(true).write(true).truncate(false).open(self.directory.join(FILE));
        file.and_then(|file| file.write_all_at(count.as_bytes(), 0)).map_err(|why| unusable(&self.directory, &why))
    }

    pub(super) fn check_whole(&self) -> Result<()> {
        let path = self.directory.join(FILE);
        let (made, held) = (fs::read(&path).map_or(0, |bytes| number(&bytes)), self.writes_held()?);
        if held >= made {
            return Ok(());
        }
        Err(Error::new(
            format!(
                "the database in {} is damaged: it holds only {held} of its {made} writes",
                self.directory.display()
            ),
            format!("restore a backup; or to go on with what is left, delete {}", path.display()),
        ))
    }

    fn writes_held(&self) -> Result<u64> {
        let stored = self.database.get(KEY).map_err(|why| unusable(&self.directory, &why))?;
        Ok(stored.map_or(0, |bytes| number(&bytes)))
    }
}

fn number(bytes: &[u8]) -> u64 {
    String::from_utf8_lossy(bytes).trim().parse().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Role;

    #[test]
    fn a_flipped_byte_is_refused_until_a_person_gives_up_what_was_lost() {
        let (directory, role) = (tempfile::tempdir().unwrap(), Role::Primary { cluster_id: None });
        let store = Store::open(directory.path(), &role).unwrap();
        for value in ["first-record", "second-record", "third-record"] {
            store.write(vec![(value.to_owned(), Some(value.into()))]).unwrap();
        }
        drop(store);
        let log = directory.path().join("sled/db");
        let mut bytes = fs::read(&log).unwrap();
        let place = memchr::memmem::find(&bytes, b"second-record").unwrap();
        bytes[place] ^= 1;
        fs::write(&log, bytes).unwrap();

        for _ in 0..2 {
            let refusal = Store::open(directory.path(), &role).err().unwrap();
            assert!(refusal.cause.contains("1 of its 3 writes") && refusal.help.contains("delete"), "{refusal:?}");
        }
        fs::remove_file(directory.path().join(FILE)).unwrap();
        assert!(Store::open(directory.path(), &role).unwrap().database.contains_key("first-record").unwrap());
    }
}
