//! The on-disk cache of the vendor compiler's results, which processes share without locks.
//!
//! An entry is a file that is named after its key. It holds a hash of the key and the value, and
//! then the value, so a truncated, altered or misplaced entry is a miss.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::SystemTime;

use clutch_discovery::get_secure_variable;

use crate::settings::CacheLocation;

const MAX_TOTAL_SIZE: u64 = 256 << 20;
/// An entry is counted in whole blocks, which also bounds the number of entries.
const BLOCK_SIZE: u64 = 4096;
/// Entries and their temporary files have it. No other file is ever removed.
const FILE_SUFFIX: &str = ".clutch-program";

pub type CacheKey = blake3::Hash;

pub struct ProgramCache {
    directory: PathBuf,
    max_total_size: u64,
}

impl ProgramCache {
    /// Returns `None` if the cache is disabled, or the user has no cache directory.
    pub fn new(location: &CacheLocation) -> Option<Self> {
        let get_directory =
            |name| get_secure_variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let directory = match location {
            CacheLocation::Disabled => return None,
            CacheLocation::Directory(directory) => std::path::absolute(directory).ok()?,
            CacheLocation::Default => get_directory("XDG_CACHE_HOME")
                .or_else(|| Some(get_directory("HOME")?.join(".cache")))?
                .join("clutch"),
        };
        Some(Self { directory, max_total_size: MAX_TOTAL_SIZE })
    }

    fn get_path(&self, key: &CacheKey) -> PathBuf {
        self.directory.join(format!("{key}{FILE_SUFFIX}"))
    }

    pub fn load(&self, key: &CacheKey) -> Option<Vec<u8>> {
        let (path, mut contents) = (self.get_path(key), Vec::new());
        let file = File::open(&path).ok()?;
        (&file).take(self.max_total_size).read_to_end(&mut contents).ok()?;
        let value = contents.split_off(blake3::OUT_LEN.min(contents.len()));
        if compute_checksum(key, &value) != contents[..] {
            log::info!("ignoring the damaged cache entry {}", path.display());
            return None;
        }
        // Eviction goes by this time. A read-only cache still serves.
        _ = file.set_modified(SystemTime::now());
        Some(value)
    }

    /// A failure is only logged, because the caller has the value.
    pub fn store(&self, key: &CacheKey, value: &[u8]) {
        if let Err(error) = self.write_entry(key, value).and_then(|()| self.evict_entries()) {
            log::info!("cannot write to the program cache {}: {error}", self.directory.display());
        }
    }

    fn write_entry(&self, key: &CacheKey, value: &[u8]) -> io::Result<()> {
        if (blake3::OUT_LEN + value.len()) as u64 > self.max_total_size {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        let mut file = tempfile::Builder::new().suffix(FILE_SUFFIX).tempfile_in(&self.directory)?;
        file.write_all(compute_checksum(key, value).as_bytes())?;
        file.write_all(value)?;
        file.persist(self.get_path(key))?;
        Ok(())
    }

    /// Removes the least recently used files, which in time include those of a crashed writer.
    fn evict_entries(&self) -> io::Result<()> {
        // Another process may remove a file at any time.
        let describe_entry = |entry: io::Result<fs::DirEntry>| {
            let entry = entry.ok()?;
            entry.file_name().to_str()?.strip_suffix(FILE_SUFFIX)?;
            let metadata = entry.metadata().ok()?;
            let size = metadata.len().next_multiple_of(BLOCK_SIZE);
            Some((metadata.modified().ok()?, size, entry.path()))
        };
        let mut entries: Vec<_> =
            fs::read_dir(&self.directory)?.filter_map(describe_entry).collect();
        entries.sort_unstable();
        let mut total_size = 0;
        for (_, size, path) in entries.into_iter().rev() {
            total_size += size;
            if total_size > self.max_total_size {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

fn compute_checksum(key: &CacheKey, value: &[u8]) -> blake3::Hash {
    blake3::keyed_hash(key.as_bytes(), value)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn create_cache(max_total_size: u64) -> (ProgramCache, tempfile::TempDir) {
        let parent = tempfile::tempdir().unwrap();
        (ProgramCache { directory: parent.path().join("new/a cache"), max_total_size }, parent)
    }

    fn create_key(index: u8) -> CacheKey {
        blake3::hash(&[index])
    }

    #[test]
    fn stored_value_is_loaded_only_by_its_key() {
        let (cache, _parent) = create_cache(MAX_TOTAL_SIZE);
        assert_eq!(cache.load(&create_key(0)), None);
        cache.store(&create_key(0), b"value");
        assert_eq!(cache.load(&create_key(0)).unwrap(), b"value");
        fs::copy(cache.get_path(&create_key(0)), cache.get_path(&create_key(1))).unwrap();
        assert_eq!(cache.load(&create_key(1)), None);
    }

    #[test]
    fn damaged_entry_is_a_miss_and_is_replaced() {
        let ((cache, _parent), key) = (create_cache(MAX_TOTAL_SIZE), create_key(0));
        cache.store(&key, b"value");
        let contents = fs::read(cache.get_path(&key)).unwrap();
        for index in 0..contents.len() {
            let mut altered = contents.clone();
            altered[index] ^= 1;
            for damaged in [&altered, &contents[..index]] {
                fs::write(cache.get_path(&key), damaged).unwrap();
                assert_eq!(cache.load(&key), None, "byte {index}");
            }
        }
        cache.store(&key, b"value");
        assert_eq!(cache.load(&key).unwrap(), b"value");
    }

    #[test]
    fn eviction_removes_least_recently_used_entries_and_no_other_file() {
        let (cache, _parent) = create_cache(3 * BLOCK_SIZE);
        for index in 0..3 {
            cache.store(&create_key(index), b"value");
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(index.into());
            File::open(cache.get_path(&create_key(index))).unwrap().set_modified(time).unwrap();
        }
        let other_path = cache.directory.join("notes.txt");
        fs::write(&other_path, [0; 4 * BLOCK_SIZE as usize]).unwrap();
        cache.load(&create_key(0)).unwrap();
        cache.store(&create_key(3), b"value");
        cache.store(&create_key(4), &[0; 3 * BLOCK_SIZE as usize]);
        let is_present = [0, 1, 2, 3, 4].map(|index| cache.load(&create_key(index)).is_some());
        assert_eq!(is_present, [true, false, true, true, false]);
        assert!(other_path.exists());
    }

    #[test]
    fn reader_never_sees_a_partial_entry() {
        let ((cache, _parent), key) = (create_cache(MAX_TOTAL_SIZE), create_key(0));
        cache.store(&key, &[0; 1 << 16]);
        std::thread::scope(|scope| {
            for byte in 1..4 {
                let cache = &cache;
                scope.spawn(move || {
                    for _ in 0..50 {
                        cache.store(&key, &[byte; 1 << 16]);
                        assert_eq!(cache.load(&key).unwrap().len(), 1 << 16);
                    }
                });
            }
        });
        assert_eq!(fs::read_dir(&cache.directory).unwrap().count(), 1);
    }

    #[test]
    fn unusable_directory_gives_misses() {
        let (cache, parent) = create_cache(MAX_TOTAL_SIZE);
        fs::write(parent.path().join("new"), "").unwrap();
        cache.store(&create_key(0), b"value");
        assert_eq!(cache.load(&create_key(0)), None);
    }
}
