//! The files of a ring: which are its own, which are spared, and which have to go.

use std::fs::{File, TryLockError};
use std::io::{self, BufWriter, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::keep::Keep;
use crate::capture::{BATCH_BYTES, PcapngWriter};
use crate::model::Timestamp;

const EXTENSION: &str = ".pcapng";
const SPARED: &str = "-finding";
/// A file's mark lies within this many bytes of its start.
const HEAD_LEN: u64 = 256;

struct Own {
    /// This is its name without what marks it as spared, and without the extension. The names sort by time.
    stem: String,
    is_spared: bool,
    bytes: u64,
    /// Its packets are from between these times.
    began: SystemTime,
    ended: SystemTime,
}

pub(super) struct Folder {
    path: PathBuf,
    keep: Keep,
    /// The oldest comes first.
    files: Vec<Own>,
    /// The files of this span are spared, also those that are still to come.
    spared_until: Option<SystemTime>,
    /// This holds the folder's lock.
    _lock: Option<File>,
}

/// A file names itself in its header, so that no copy or other program's file is ever taken for the ring's.
fn mark(stem: &str) -> String {
    format!("{stem} of a ring.")
}

impl Own {
    fn path(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}{}{EXTENSION}", self.stem, if self.is_spared { SPARED } else { "" }))
    }

    /// Recognises a file that an earlier run has left.
    fn adopt(path: &Path) -> Option<Own> {
        let name = path.file_name()?.to_str()?.strip_suffix(EXTENSION).filter(|name| name.starts_with("amqp-pcap-"))?;
        let stem = name.strip_suffix(SPARED).unwrap_or(name);
        let facts = path.symlink_metadata().ok().filter(|facts| facts.is_file())?;
        let mut head = Vec::new();
        File::open(path).ok()?.take(HEAD_LEN).read_to_end(&mut head).ok()?;
        memchr::memmem::find(&head, mark(stem).as_bytes())?;
        let ended = facts.modified().ok()?;
        Some(Own { stem: stem.into(), is_spared: stem != name, bytes: facts.len(), began: ended, ended })
    }
}

impl Folder {
    pub(super) fn open(path: &Path, keep: Keep) -> io::Result<Folder> {
        let mut builder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(path)?;
        let lock = File::open(path).ok();
        if let Some(Err(TryLockError::WouldBlock)) = lock.as_ref().map(File::try_lock) {
            return Err(io::Error::other("another run keeps its ring there"));
        }
        // A folder that cannot be written should stop the run now, and not at its first packet.
        tempfile::tempfile_in(path).map_err(|error| io::Error::from(error.kind()))?;
        let mut files: Vec<Own> = path.read_dir()?.flatten().filter_map(|entry| Own::adopt(&entry.path())).collect();
        files.sort_by_key(|own| (own.ended, own.stem.clone()));
        Ok(Folder { path: path.into(), keep, files, spared_until: None, _lock: lock })
    }

    /// Begins a file whose first packet has this time. Only the owner may read it.
    pub(super) fn create(&mut self, time: Timestamp) -> io::Result<PcapngWriter<BufWriter<File>>> {
        let stem = format!("amqp-pcap-{}", time.civil().strftime("%Y%m%dT%H%M%S%.6fZ"));
        let began = time.system_time();
        let own = Own { stem, is_spared: self.spared_until >= Some(began), bytes: 0, began, ended: began };
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.write(true).create_new(true).open(own.path(&self.path))?;
        let mark = mark(&own.stem);
        self.files.push(own);
        PcapngWriter::new(BufWriter::with_capacity(BATCH_BYTES, file), Some(&mark))
    }

    /// Gives the size of the newest file, and the time at which it began.
    pub(super) fn newest(&self) -> Option<(u64, SystemTime)> {
        self.files.last().map(|own| (own.bytes, own.began))
    }

    /// The newest file is whole up to this size and time.
    pub(super) fn grow(&mut self, bytes: u64, time: Option<SystemTime>) {
        if let Some(newest) = self.files.last_mut() {
            newest.bytes = bytes;
            newest.ended = time.unwrap_or(newest.ended);
        }
    }

    /// Cuts the newest file back to what is whole, after a write has failed. One that has nothing is removed.
    pub(super) fn mend(&mut self, file: &File) {
        match self.files.pop_if(|newest| newest.bytes == 0) {
            Some(empty) => drop(std::fs::remove_file(empty.path(&self.path))),
            None => drop(file.set_len(self.files.last().map_or(0, |newest| newest.bytes))),
        }
    }

    /// Spares the files that have packets from between these times, and gives them names that say so.
    pub(super) fn spare(&mut self, from: SystemTime, to: SystemTime) {
        self.spared_until = self.spared_until.max(Some(to));
        for own in self.files.iter_mut().filter(|own| !own.is_spared && own.ended >= from && own.began <= to) {
            let old = own.path(&self.path);
            own.is_spared = true;
            let new = own.path(&self.path);
            own.is_spared = !new.exists() && std::fs::rename(old, new).is_ok();
        }
    }

    /// Deletes the oldest files until the ring is within its bounds. The newest always stays.
    pub(super) fn prune(&mut self, now: SystemTime) -> io::Result<()> {
        while let Some(place) = self.next_to_go(now) {
            let path = self.files.remove(place).path(&self.path);
            // Someone may have moved the file away, or put another in its place.
            if Own::adopt(&path).is_some() {
                std::fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    fn next_to_go(&self, now: SystemTime) -> Option<usize> {
        let (_, older) = self.files.split_last()?;
        let spared = || older.iter().filter(|own| own.is_spared);
        let oldest = |is_spared: bool| older.iter().position(|own| own.is_spared == is_spared);
        if self.keep.bytes.is_some_and(|most| self.files.iter().map(|own| own.bytes).sum::<u64>() > most) {
            let is_spared = self.keep.spares_too_much(spared().count(), spared().map(|own| own.bytes).sum());
            return oldest(is_spared).or(oldest(!is_spared));
        }
        let is_expired =
            |own: &Own| self.keep.time.is_some_and(|most| now.duration_since(own.ended).is_ok_and(|age| age > most));
        let expired_spared = spared().filter(|own| is_expired(own)).count();
        if self.keep.bytes.is_none() && self.keep.spares_too_much(expired_spared, 0) {
            return oldest(true);
        }
        oldest(false).filter(|&place| is_expired(&older[place]))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::time::Duration;

    use super::*;
    use crate::model::SECOND;

    fn at(second: i64) -> SystemTime {
        Timestamp(second * SECOND).system_time()
    }

    /// Adds a file of one second that counts as 100 bytes.
    fn add(folder: &mut Folder, second: i64) {
        folder.create(Timestamp(second * SECOND)).unwrap().get_mut().flush().unwrap();
        folder.grow(100, Some(at(second)));
        folder.prune(at(second)).unwrap();
    }

    /// Gives the second of each file of the ring, with `!` if it is spared.
    fn seconds(path: &Path) -> String {
        let mut files: Vec<Own> = path.read_dir().unwrap().filter_map(|own| Own::adopt(&own.unwrap().path())).collect();
        files.sort_by_key(|own| own.stem.clone());
        let shown = |own: &Own| format!("{}{}", &own.stem[23..25], if own.is_spared { "!" } else { "" });
        files.iter().map(shown).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn files_around_findings_outlive_the_others_within_half_of_the_size() {
        let path = tempfile::tempdir().unwrap();
        let mut folder = Folder::open(path.path(), Keep { time: None, bytes: Some(600) }).unwrap();
        for second in 10..30 {
            add(&mut folder, second);
            if second == 12 {
                folder.spare(at(12), at(13));
            }
        }
        assert_eq!(seconds(path.path()), "12! 13! 26 27 28 29");
        folder.spare(at(28), at(29));
        for second in 30..40 {
            add(&mut folder, second);
        }
        assert_eq!(seconds(path.path()), "13! 28! 29! 37 38 39");
    }

    #[test]
    fn a_later_run_deletes_the_files_of_an_earlier_one_and_no_others() {
        let path = tempfile::tempdir().unwrap();
        let keep = Keep { time: Some(Duration::from_secs(2)), bytes: None };
        let mut folder = Folder::open(path.path(), keep).unwrap();
        for second in 10..20 {
            add(&mut folder, second);
        }
        assert_eq!(seconds(path.path()), "17 18 19");
        assert!(Folder::open(path.path(), keep).is_err());
        let first = folder.files[0].path(path.path());
        drop(folder);

        let others = ["copy.pcapng", "amqp-pcap-19700101T000001.000000Z.pcapng"].map(|name| path.path().join(name));
        for other in &others {
            std::fs::copy(&first, other).unwrap();
        }
        let mut folder = Folder::open(path.path(), keep).unwrap();
        add(&mut folder, Timestamp::now().0 / SECOND + 60);
        assert_eq!(path.path().read_dir().unwrap().count(), 3);
        assert!(others.iter().all(|other| other.exists()));
    }
}
