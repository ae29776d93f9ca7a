//! The memory that a recorder shares with the programs that it starts, for their regions.
//!
//! It is a pool of chunks. A thread takes one, appends marks and publishes its length; the recorder
//! copies what is new, and frees the chunk once the thread has closed it. Neither waits for the
//! other, and what is published outlives a crash.
//!
//! A System V segment needs no descriptor in the program and no file, and goes with its last user.
//! Programs keep the library that they were built with, so this layout changes only with `VERSION`.

use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::*};

use corescope_perfdata::marks::{Miss, encode};

/// Holds `VERSION:SEGMENT:TOKEN`.
pub const VARIABLE: &str = "CORESCOPE_REGIONS";
const VERSION: u64 = 1;

pub const MOST_EVENTS: usize = 12;
const CHUNKS: usize = 2048;
/// A chunk fits in one record.
pub(crate) const CHUNK_WORDS: usize = 7168;

const TOKEN: usize = 0;
const CLOCK: usize = 1;
const PID_NAMESPACE: usize = 2;
const NEXT_ID: usize = 16;
const LAST_TICKET: usize = 32;
const MISSED: usize = 48;
const MISS_KINDS: usize = 16;
/// A bit for each chunk.
const TAKEN: usize = 64;
/// Names with a line break after each, and then zeros.
const EVENTS: usize = 512;
const HEADS: usize = 1024;
const HEAD_WORDS: usize = 16;
const DATA: usize = HEADS + CHUNKS * HEAD_WORDS;
const WORDS: usize = DATA + CHUNKS * CHUNK_WORDS;

/// In a chunk's head. Tickets put a thread's chunks in order, and are 0 until the owner is set.
const OWNER: usize = 0;
const TICKET: usize = 1;
const LENGTH: usize = 2;
const CLOSED: u64 = 1 << 63;

pub(crate) struct Arena(NonNull<AtomicU64>);

// SAFETY: the memory is only ever used as atomics.
unsafe impl Send for Arena {}
// SAFETY: the same.
unsafe impl Sync for Arena {}

fn pid_namespace() -> u64 {
    rustix::fs::stat("/proc/self/ns/pid").map_or(0, |file| file.st_ino)
}

impl Arena {
    fn attach(segment: i32) -> io::Result<Self> {
        // SAFETY: the kernel picks a free address, and all zeros are a valid `shmid_ds` for it to fill.
        unsafe {
            let mut status: libc::shmid_ds = std::mem::zeroed();
            if libc::shmctl(segment, libc::IPC_STAT, &mut status) != 0 {
                return Err(io::Error::last_os_error());
            }
            if status.shm_segsz != 8 * WORDS {
                return Err(io::ErrorKind::InvalidData.into());
            }
            let address = libc::shmat(segment, std::ptr::null(), 0);
            let mapped = NonNull::new(address.cast()).filter(|_| address as isize != -1);
            let arena = Self(mapped.ok_or_else(io::Error::last_os_error)?);
            libc::madvise(address, 8 * WORDS, libc::MADV_DONTDUMP);
            Ok(arena)
        }
    }

    /// That of the recorder which started this program, if one did.
    pub fn inherited() -> Option<Self> {
        // SAFETY: it only reads what the kernel gave this process.
        let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
        let value = std::env::var(VARIABLE).ok().filter(|_| !is_privileged)?;
        let numbers: Option<Vec<u64>> = value.split(':').map(|part| part.parse().ok()).collect();
        let [VERSION, segment, token] = numbers?[..] else {
            return None;
        };
        // The recorder may be long gone, and its number someone else's.
        Self::attach(segment.try_into().ok()?)
            .ok()
            .filter(|arena| arena.words()[TOKEN].load(Acquire) == token)
    }

    #[inline]
    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the segment has this size, and stays mapped until the drop.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr(), WORDS) }
    }

    fn chunk(&self, index: usize) -> Chunk<'_> {
        Chunk {
            head: &self.words()[HEADS + index * HEAD_WORDS..][..HEAD_WORDS],
            data: &self.words()[DATA + index * CHUNK_WORDS..][..CHUNK_WORDS],
            length: 0,
        }
    }

    pub fn clock(&self) -> i32 {
        self.words()[CLOCK].load(Relaxed) as i32
    }

    /// Whether this process has the IDs that the recorder knows it by.
    pub fn shares_ids(&self) -> bool {
        let (own, recorders) = (pid_namespace(), self.words()[PID_NAMESPACE].load(Relaxed));
        own == recorders || own == 0 || recorders == 0
    }

    pub fn events(&self) -> Vec<String> {
        let bytes = self.words()[EVENTS..HEADS]
            .iter()
            .flat_map(|word| word.load(Relaxed).to_ne_bytes());
        let bytes: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
        String::from_utf8_lossy(&bytes)
            .lines()
            .take(MOST_EVENTS)
            .map(String::from)
            .collect()
    }

    pub fn next_id(&self) -> &AtomicU64 {
        &self.words()[NEXT_ID]
    }

    pub fn miss(&self, what: Miss) {
        self.words()[MISSED + usize::from(what.0)].fetch_add(1, Relaxed);
    }

    /// The first free chunk, whose memory is most likely in use already.
    pub fn take_chunk(&self, pid: u32, tid: u32) -> Option<Chunk<'_>> {
        let words = self.words();
        let take = |(group, taken): (usize, &AtomicU64)| {
            let before =
                taken.fetch_update(Acquire, Relaxed, |bits| Some(bits | bits.checked_add(1)?));
            Some(64 * group + before.ok()?.trailing_ones() as usize)
        };
        let chunk = self.chunk(
            words[TAKEN..][..CHUNKS / 64]
                .iter()
                .enumerate()
                .find_map(take)?,
        );
        chunk.head[OWNER].store(u64::from(pid) << 32 | u64::from(tid), Relaxed);
        chunk.head[TICKET].store(words[LAST_TICKET].fetch_add(1, AcqRel) + 1, Release);
        Some(chunk)
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: this is the address that `shmat` gave, and nothing borrows from it any more.
        unsafe { libc::shmdt(self.0.as_ptr().cast()) };
    }
}

/// One thread's place to write.
#[derive(Default)]
pub(crate) struct Chunk<'a> {
    head: &'a [AtomicU64],
    data: &'a [AtomicU64],
    length: usize,
}

impl Chunk<'_> {
    #[inline]
    pub fn room(&self) -> usize {
        self.data.len() - self.length
    }

    /// There must be room.
    #[inline]
    pub fn push(&mut self, words: impl IntoIterator<Item = u64>) {
        let mut length = self.length;
        words.into_iter().for_each(|word| {
            self.data[length].store(word, Relaxed);
            length += 1;
        });
        self.length = length;
    }

    #[inline]
    pub fn publish(&self) {
        self.head[LENGTH].store(self.length as u64, Release);
    }

    /// Takes all of a new chunk's page faults now.
    pub fn touch(&self) {
        self.data
            .iter()
            .step_by(512)
            .for_each(|word| word.store(0, Relaxed));
    }

    pub fn close(self) {
        if let Some(length) = self.head.get(LENGTH) {
            length.store(self.length as u64 | CLOSED, Release);
        }
    }
}

/// The recorder's side. It trusts nothing that it reads.
pub struct ArenaReader {
    arena: Arena,
    address: String,
    /// For each chunk, the words that have been read.
    read: Vec<usize>,
    missed: [u64; MISS_KINDS],
    bytes: Vec<u8>,
}

impl ArenaReader {
    /// Programs will count `events`, and take their times from `clock`.
    pub fn create(clock: i32, events: &[String]) -> io::Result<Self> {
        let names: String = events.iter().map(|name| format!("{name}\n")).collect();
        if names.len() >= 8 * (HEADS - EVENTS) {
            return Err(io::Error::other(
                "the names of the events take more than 4 KiB",
            ));
        }
        // SAFETY: no memory is involved.
        let segment =
            unsafe { libc::shmget(libc::IPC_PRIVATE, 8 * WORDS, libc::SHM_NORESERVE | 0o600) };
        if segment < 0 {
            return Err(io::Error::last_os_error());
        }
        let arena = Arena::attach(segment);
        // SAFETY: the request reads no buffer. Linux still lets others attach afterwards.
        unsafe { libc::shmctl(segment, libc::IPC_RMID, std::ptr::null_mut()) };
        let arena = arena?;
        let token = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), segment);
        let words = arena.words();
        words[EVENTS..]
            .iter()
            .zip(encode::text(names.as_bytes()))
            .for_each(|(word, value)| word.store(value, Relaxed));
        words[CLOCK].store(clock as u64, Relaxed);
        words[PID_NAMESPACE].store(pid_namespace(), Relaxed);
        words[TOKEN].store(token, Release);
        Ok(Self {
            arena,
            address: format!("{VERSION}:{segment}:{token}"),
            read: vec![0; CHUNKS],
            missed: [0; MISS_KINDS],
            bytes: Vec::new(),
        })
    }

    /// The value of [`VARIABLE`].
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Gives `visit` the new marks of each process and thread, in each thread's order. With
    /// `reclaim`, it also looks for chunks whose threads died without closing them.
    pub fn drain(&mut self, reclaim: bool, mut visit: impl FnMut((u32, u32), &[u8])) {
        let words = self.arena.words();
        // With later chunks left for next time, none is seen before the end of its predecessor.
        let last_ticket = words[LAST_TICKET].load(Acquire);
        let mut taken = Vec::new();
        for group in 0..CHUNKS / 64 {
            let mut bits = words[TAKEN + group].load(Acquire);
            while bits != 0 {
                let index = 64 * group + bits.trailing_zeros() as usize;
                taken.push((self.arena.chunk(index).head[TICKET].load(Acquire), index));
                bits &= bits - 1;
            }
        }
        taken.retain(|(ticket, _)| (1..=last_ticket).contains(ticket));
        taken.sort_unstable();
        for (_, index) in taken {
            let Chunk { head, data, .. } = self.arena.chunk(index);
            let owner = head[OWNER].load(Relaxed);
            let is_orphan = reclaim && has_ended(owner as i32);
            let state = head[LENGTH].load(Acquire);
            let length = (state as u32 as usize).clamp(self.read[index], CHUNK_WORDS);
            let new = &data[std::mem::replace(&mut self.read[index], length)..length];
            if !new.is_empty() {
                self.bytes.resize(8 * new.len(), 0);
                for (bytes, word) in self.bytes.as_chunks_mut().0.iter_mut().zip(new) {
                    *bytes = word.load(Relaxed).to_ne_bytes();
                }
                visit(((owner >> 32) as u32, owner as u32), &self.bytes);
            }
            if state & CLOSED != 0 || is_orphan {
                self.read[index] = 0;
                head[TICKET].store(0, Relaxed);
                head[LENGTH].store(0, Relaxed);
                words[TAKEN + index / 64].fetch_and(!(1 << (index % 64)), Release);
            }
        }
    }

    /// What programs could not record since the last call, and how often.
    pub fn missed(&mut self) -> impl Iterator<Item = (Miss, u64)> {
        let counters = self.arena.words()[MISSED..]
            .iter()
            .zip(&mut self.missed)
            .zip(0..);
        counters.filter_map(|((counter, told), kind)| {
            let total = counter.load(Relaxed);
            let count = total.saturating_sub(std::mem::replace(told, total));
            (count > 0).then_some((Miss(kind), count))
        })
    }
}

fn has_ended(tid: i32) -> bool {
    let thread = rustix::process::Pid::from_raw(tid.max(0));
    thread.is_none_or(|thread| {
        rustix::process::test_kill_process(thread) == Err(rustix::io::Errno::SRCH)
    })
}
