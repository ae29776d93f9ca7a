//! One thread's open regions, and the marks that it writes for the recorder.

use std::cell::RefCell;
use std::io::Write;
use std::ops::Range;

use corescope_perfdata::marks::encode::{self, FIXED_WORDS, LINK_WORDS};
use corescope_perfdata::marks::{Accuracy, Miss};

use super::listeners;
use super::meter::Meter;
use super::totals::{self, Account};
use crate::api::Event;
use crate::arena::{Arena, CHUNK_WORDS, Chunk, MOST_EVENTS};

pub(super) const MOST_OPEN: usize = 256;
const LONGEST_NAME: usize = 255;
/// A chunk keeps room for the end of every open region, so that none is left half recorded.
const _: () = assert!(MOST_OPEN * (FIXED_WORDS + MOST_EVENTS) < CHUNK_WORDS * 3 / 4);

thread_local! {
    static THREAD: RefCell<Thread> = RefCell::default();
}

#[derive(Default)]
struct Thread {
    is_set_up: bool,
    ids: Range<u64>,
    open: Vec<Open>,
    log: Option<Log>,
    account: Option<Account>,
}

#[derive(Clone, Copy, Default)]
struct Open {
    id: u64,
    is_logged: bool,
    is_accounted: bool,
}

/// The way to the recorder.
struct Log {
    arena: &'static Arena,
    clock: i32,
    chunk: Chunk<'static>,
    meter: Option<Meter>,
    end_words: usize,
}

/// `None` in a signal handler or an allocator that interrupts this, and once the thread is ending.
#[inline]
fn with<T>(work: impl FnOnce(&mut Thread) -> T) -> Option<T> {
    THREAD
        .try_with(|thread| Some(work(&mut *thread.try_borrow_mut().ok()?)))
        .ok()?
}

pub(super) fn begin(name: &[u8]) -> u64 {
    if name.len() > LONGEST_NAME {
        return begin_shortened(name);
    }
    with(|thread| thread.begin(name)).unwrap_or(0)
}

/// Ends the name in `~` and a hash of all of it, so that names which begin alike stay apart.
#[cold]
fn begin_shortened(name: &[u8]) -> u64 {
    const SUFFIX: usize = "~01234567".len();
    // FNV-1a, which gives the same name in every run.
    let step = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let hash = name.iter().fold(0x811c_9dc5, step);
    let longest = LONGEST_NAME - SUFFIX;
    let starts_a_character = |&at: &usize| name[at] & 0xc0 != 0x80;
    let kept = (longest - 3..=longest)
        .rfind(starts_a_character)
        .unwrap_or(longest);
    let mut short = [0; LONGEST_NAME];
    short[..kept].copy_from_slice(&name[..kept]);
    let _ = write!(&mut short[kept..], "~{hash:08x}");
    begin(&short[..kept + SUFFIX])
}

pub(super) fn end(id: u64) -> bool {
    with(|thread| thread.end(id)).unwrap_or(true)
}

pub(super) fn link(id: u64, dependency: u64) {
    with(|thread| {
        thread.prepare();
        if let Some(log) = &mut thread.log {
            let other = thread.account.as_mut().and_then(Account::meter);
            if log.make_room(LINK_WORDS, thread.open.len(), other) {
                log.chunk.push(encode::link(now(log.clock), id, dependency));
                log.chunk.publish();
            } else {
                log.arena.miss(Miss::LINK_FOUND_NO_ROOM);
            }
        }
    });
}

/// The chunk, the counters and the open regions are the parent's. The child may end those regions.
pub(super) fn after_fork() {
    with(|thread| {
        if let Some(log) = &mut thread.log {
            log.chunk = Chunk::default();
        }
        let open = thread
            .open
            .iter()
            .map(|open| Open {
                id: open.id,
                ..Open::default()
            })
            .collect();
        *thread = Thread {
            open,
            ..Thread::default()
        };
    });
}

#[inline]
pub(super) fn now(clock: i32) -> u64 {
    let mut time = std::mem::MaybeUninit::<libc::timespec>::zeroed();
    // SAFETY: the call writes one `timespec`, of which all zeros are a valid one too.
    let time = unsafe {
        libc::clock_gettime(clock, time.as_mut_ptr());
        time.assume_init()
    };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[inline]
fn cpu() -> Option<u32> {
    // SAFETY: no memory is involved.
    unsafe { libc::sched_getcpu() }.try_into().ok()
}

impl Thread {
    #[inline]
    fn prepare(&mut self) {
        if !self.is_set_up || self.ids.is_empty() || self.account.is_none() && totals::are_kept() {
            self.set_up();
        }
    }

    #[cold]
    fn set_up(&mut self) {
        if !std::mem::replace(&mut self.is_set_up, true) {
            self.log = listeners::recorder().and_then(Log::open);
            // Its pages are touched now, and not inside a region.
            let inherited = self.open.len();
            self.open.resize(MOST_OPEN, Open::default());
            self.open.truncate(inherited);
        }
        let meter = self.log.as_mut().and_then(|log| log.meter.as_mut());
        Meter::aside(meter, || {
            if self.account.is_none() {
                self.account = Account::open();
            }
            if self.ids.is_empty() {
                self.ids = listeners::reserve_ids();
            }
        });
    }

    #[inline]
    fn begin(&mut self, name: &[u8]) -> u64 {
        self.prepare();
        let position = self.open.len();
        if position == MOST_OPEN {
            self.log
                .iter()
                .for_each(|log| log.arena.miss(Miss::REGION_TOO_DEEP));
            return 0;
        }
        let Some(id) = self
            .ids
            .next()
            .filter(|_| self.log.is_some() || self.account.is_some())
        else {
            return 0;
        };
        let is_accounted = self.account.is_some();
        if let Some(account) = &mut self.account {
            account.begin(
                name,
                position,
                self.log.as_mut().and_then(|log| log.meter.as_mut()),
            );
        }
        let other = self.account.as_mut().and_then(Account::meter);
        let is_logged = self
            .log
            .as_mut()
            .is_some_and(|log| log.begin(id, name, position, other));
        if !is_logged && !is_accounted {
            return 0;
        }
        self.open.push(Open {
            id,
            is_logged,
            is_accounted,
        });
        id
    }

    #[inline]
    fn end(&mut self, id: u64) -> bool {
        let Some(position) = self.open.iter().rposition(|open| open.id == id) else {
            listeners::recorder().inspect(|arena| arena.miss(Miss::END_WITHOUT_BEGIN));
            return false;
        };
        let (open, count) = (self.open[position], self.open.len());
        if let Some(log) = self.log.as_mut().filter(|_| open.is_logged) {
            log.end(id, position);
        }
        if let Some(account) = self.account.as_mut().filter(|_| open.is_accounted) {
            account.end(position);
        }
        if position + 1 < count {
            self.close_gap(position);
        }
        self.open.pop();
        true
    }

    #[cold]
    fn close_gap(&mut self, position: usize) {
        let count = self.open.len();
        self.open.copy_within(position + 1.., position);
        if let Some(meter) = self.log.as_mut().and_then(|log| log.meter.as_mut()) {
            meter.remove(position, count);
        }
        if let Some(account) = &mut self.account {
            account.remove(position, count);
        }
    }
}

impl Log {
    fn open(arena: &'static Arena) -> Option<Self> {
        if !arena.shares_ids() {
            arena.miss(Miss::THREAD_IN_OTHER_NAMESPACE);
            return None;
        }
        let events: Vec<Event> = arena.events().iter().map(Event::from).collect();
        let open = || {
            Meter::open_pinned(&events)
                .inspect_err(|_| arena.miss(Miss::THREAD_WITHOUT_COUNTERS))
                .ok()
        };
        let meter = if events.is_empty() { None } else { open() };
        let end_words = FIXED_WORDS + meter.as_ref().map_or(0, Meter::events);
        Some(Self {
            arena,
            clock: arena.clock(),
            chunk: Chunk::default(),
            meter,
            end_words,
        })
    }

    /// For `words`, and then the ends of `open` regions. The `other` meter does not count this either.
    #[inline]
    fn make_room(&mut self, words: usize, open: usize, other: Option<&mut Meter>) -> bool {
        let is_counting = self.meter.is_some() || other.is_some();
        self.chunk.room() >= words + open * self.end_words
            || Meter::aside(other, || self.take_chunk(is_counting))
    }

    #[cold]
    fn take_chunk(&mut self, is_counting: bool) -> bool {
        Meter::aside(self.meter.as_mut(), || {
            let (pid, tid) = (
                std::process::id(),
                rustix::thread::gettid().as_raw_pid().unsigned_abs(),
            );
            let Some(chunk) = self.arena.take_chunk(pid, tid) else {
                return false;
            };
            if is_counting {
                chunk.touch();
            }
            std::mem::replace(&mut self.chunk, chunk).close();
            true
        })
    }

    /// Counters are read last here and first in `end`, so that they see little but the region.
    #[inline]
    fn begin(&mut self, id: u64, name: &[u8], position: usize, other: Option<&mut Meter>) -> bool {
        if !self.make_room(FIXED_WORDS + name.len().div_ceil(8), position + 1, other) {
            self.arena.miss(Miss::REGION_FOUND_NO_ROOM);
            return false;
        }
        self.chunk
            .push(encode::begin(now(self.clock), id, cpu(), name));
        self.chunk.push(encode::text(name));
        self.chunk.publish();
        if let Some(meter) = &mut self.meter {
            meter.start(position);
        }
        true
    }

    #[inline]
    fn end(&mut self, id: u64, position: usize) {
        if let Some(meter) = &mut self.meter {
            meter.stop();
            let (accuracy, counts) = meter.counts(position);
            self.chunk.push(encode::end(
                now(self.clock),
                id,
                cpu(),
                accuracy,
                meter.events(),
            ));
            self.chunk.push(counts);
        } else {
            self.chunk.push(encode::end(
                now(self.clock),
                id,
                cpu(),
                Accuracy::NotCounted,
                0,
            ));
        }
        self.chunk.publish();
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        std::mem::take(&mut self.chunk).close();
    }
}
