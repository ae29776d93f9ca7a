//! Keeping the cache within its limit, by evicting the entries that were used longest ago.
//!
//! Measuring every entry is slow, so a file holds their running total. It errs on the high side,
//! and is measured anew before anything is evicted.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use rustc_hash::FxHashSet;

use super::is_own_file;

const TOTAL: &str = ".corescope-total";
/// The names of evicted entries, one on each line.
const EVICTED: &str = ".corescope-evicted";
const MAX_EVICTED_BYTES: usize = 8 << 20;
const ENTRY_NAME_LENGTH: usize = 40;
const DEFAULT_LIMIT: u64 = 4 << 30;
const BLOCK: u64 = 4096;
/// Each entry takes two inodes, of which a small file system has few.
const MIN_FREE_INODES: u64 = 256;

/// How full the cache is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheUsage {
    pub entries: usize,
    pub bytes: u64,
    pub limit: u64,
}

#[derive(Debug)]
pub(super) struct Eviction {
    dir: PathBuf,
    /// What was used since belongs to this recording or a simultaneous one, and stays.
    opened_at: SystemTime,
    is_exhausted: AtomicBool,
    evicted: OnceLock<FxHashSet<Box<str>>>,
}

struct Entry {
    used_at: SystemTime,
    name: String,
    bytes: u64,
}

/// What a file takes on disk, with a block for its entry's folder.
fn footprint(size: u64) -> u64 {
    size.next_multiple_of(BLOCK) + BLOCK
}

impl Eviction {
    pub fn new(dir: PathBuf) -> Self {
        Self {
            dir,
            opened_at: SystemTime::now(),
            is_exhausted: AtomicBool::new(false),
            evicted: OnceLock::new(),
        }
    }

    pub fn usage(&self) -> io::Result<CacheUsage> {
        let entries = self.entries();
        let bytes = entries.iter().map(|it| it.bytes).sum();
        Ok(CacheUsage {
            entries: entries.len(),
            bytes,
            limit: self.limit(bytes)?,
        })
    }

    pub fn has_evicted(&self, name: &str) -> bool {
        let read = || {
            let names = fs::read_to_string(self.dir.join(EVICTED)).unwrap_or_default();
            names.lines().map(Box::from).collect()
        };
        self.evicted.get_or_init(read).contains(name)
    }

    /// Adds a file of `size` bytes to the total, or fails if there can be no room for it.
    pub fn make_room(&self, size: u64) -> io::Result<()> {
        let mut file = self.open(TOTAL, File::options().read(true).write(true))?;
        // Where locks fail, a simultaneous recorder can only make the total inexact.
        let _ = file.lock();
        let mut text = Vec::new();
        file.read_to_end(&mut text)?;
        let known = String::from_utf8_lossy(&text).trim().parse().ok();
        let (needed, mut total) = (footprint(size), known.unwrap_or(0u64));
        let mut limit = self.limit(total)?;
        let is_full = total.saturating_add(needed) > limit;
        if known.is_none() || is_full && !self.is_exhausted.load(Ordering::Relaxed) {
            let mut entries = self.entries();
            total = entries.iter().map(|it| it.bytes).sum();
            limit = self.limit(total)?;
            // A file that can never fit is no reason to evict. Otherwise some room is made to
            // spare, so that the next file needs no measuring.
            let wanted = if needed <= limit { needed } else { 0 };
            if total + wanted > limit {
                let excess = (total + wanted).saturating_sub(limit - limit / 8);
                total -= self.evict(&mut entries, excess)?;
            }
        }
        let fits = total.saturating_add(needed) <= limit;
        total += if fits { needed } else { 0 };
        file.write_all_at(format!("{total:20}\n").as_bytes(), 0)?;
        match fits {
            true => Ok(()),
            false => Err(io::Error::other(format!(
                "the cache is limited to {} MiB, by CORESCOPE_CACHE_SIZE or the free space",
                limit >> 20
            ))),
        }
    }

    /// Gives the bytes that were freed.
    fn evict(&self, entries: &mut [Entry], excess: u64) -> io::Result<u64> {
        entries.sort_unstable_by_key(|entry| entry.used_at);
        let (mut freed, mut names) = (0, String::new());
        for entry in entries.iter().filter(|it| it.used_at < self.opened_at) {
            if freed >= excess {
                break;
            }
            let folder = self.dir.join(&entry.name);
            own_files(&folder).for_each(|file| drop(fs::remove_file(file.path())));
            let _ = fs::remove_dir(folder);
            freed += entry.bytes;
            names.extend([&entry.name, "\n"]);
        }
        self.is_exhausted.store(freed < excess, Ordering::Relaxed);
        let mut list = self.open(EVICTED, File::options().read(true).append(true))?;
        if list.metadata()?.len() > MAX_EVICTED_BYTES as u64 {
            let mut old = Vec::new();
            list.read_to_end(&mut old)?;
            list.set_len(0)?;
            list.write_all(&old[(old.len() / 2).next_multiple_of(ENTRY_NAME_LENGTH + 1)..])?;
        }
        list.write_all(names.as_bytes())?;
        Ok(freed)
    }

    fn open(&self, name: &str, options: &mut fs::OpenOptions) -> io::Result<File> {
        options.create(true).mode(0o600).open(self.dir.join(name))
    }

    /// Nothing else in the folder is touched: the user may have named one that holds more.
    fn entries(&self) -> Vec<Entry> {
        let entry = |folder: fs::DirEntry| {
            let name = folder.file_name().into_string().ok()?;
            let is_id =
                name.len() == ENTRY_NAME_LENGTH && name.bytes().all(|it| it.is_ascii_hexdigit());
            let metadata = folder.metadata().ok().filter(|it| is_id && it.is_dir())?;
            let sizes = own_files(&folder.path()).filter_map(|file| file.metadata().ok());
            Some(Entry {
                used_at: metadata.modified().ok()?,
                bytes: sizes.map(|it| footprint(it.len())).sum(),
                name,
            })
        };
        let folders = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        folders.filter_map(entry).collect()
    }

    /// The most that the cache may hold, if it holds `used` bytes now. The recording and the
    /// recorded program may need the same disk.
    fn limit(&self, used: u64) -> io::Result<u64> {
        let folder = self.dir.ancestors().find(|it| it.exists());
        let disk = rustix::fs::statvfs(folder.unwrap_or(Path::new(".")))?;
        let free = match disk.f_files > 0 && disk.f_favail < MIN_FREE_INODES {
            true => return Ok(used),
            false => disk.f_bavail.saturating_mul(disk.f_frsize),
        };
        let room = free.saturating_add(used);
        let setting = std::env::var("CORESCOPE_CACHE_SIZE").unwrap_or_default();
        if setting.trim().is_empty() {
            return Ok(DEFAULT_LIMIT.min(room / 4));
        }
        let size = parse_size(&setting).ok_or_else(|| {
            io::Error::other(format!(
                "CORESCOPE_CACHE_SIZE is {setting:?}, which is no size; write it as 500M or 10G"
            ))
        })?;
        Ok(size.min(room - room / 4))
    }
}

fn own_files(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    files.filter(|file| file.file_name().to_str().is_some_and(is_own_file))
}

/// Bytes, or a number with K, M, G or T, which are powers of 1024.
fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit
        .strip_suffix("IB")
        .or(unit.strip_suffix('B'))
        .unwrap_or(unit);
    let power = ["", "K", "M", "G", "T"].iter().position(|it| *it == unit)?;
    let number: f64 = number.trim().parse().ok().filter(|it| *it >= 0.0)?;
    Some((number * 1024f64.powi(power as i32)) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_read_as_people_write_it() {
        for text in [
            "1536M",
            " 1.5g\r\n",
            "1.5 GiB",
            "1536mb",
            "1610612736",
            "1572864K",
        ] {
            assert_eq!(parse_size(text), Some(1536 << 20), "{text}");
        }
        for text in ["much", "-1G", "1X", "G", "1GG", "nan"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }
}
