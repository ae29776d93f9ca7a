//! From what a signal says to the alarm that it means, without locks.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering::SeqCst};

use super::alarm::Limit;
use super::mailbox::Mailbox;
use super::{AlarmId, Overflow};
use crate::api::error::{Error, Result};
use crate::api::target::own_thread;

const CAPACITY: usize = 16_384;

/// What a signal names.
#[derive(Clone, Copy)]
pub(super) enum Key {
    Descriptor(i32),
    /// The number that a `sigtrap` event was given.
    Trap(u64),
}

impl Key {
    /// Never 0, which is a free slot.
    fn word(self) -> u64 {
        match self {
            Self::Descriptor(number) => u64::from(number as u32) << 2 | 1,
            Self::Trap(number) => number << 2 | 2,
        }
    }
}

/// One event on one thread or CPU.
pub(super) struct Destination {
    pub alarm: AlarmId,
    pub mailbox: Arc<Mailbox>,
    pub limit: Arc<Limit>,
    pub thread: Option<u32>,
    pub cpu: Option<u32>,
    /// Whether the signal goes to the thread that overflowed.
    pub is_local: bool,
}

struct Slot {
    key: AtomicU64,
    destination: AtomicPtr<Destination>,
    /// The handlers that are looking at the destination.
    visitors: AtomicUsize,
}

static SLOTS: [Slot; CAPACITY] = [const {
    Slot {
        key: AtomicU64::new(0),
        destination: AtomicPtr::new(ptr::null_mut()),
        visitors: AtomicUsize::new(0),
    }
}; CAPACITY];
/// No slot past this many has ever been taken.
static USED: AtomicUsize = AtomicUsize::new(0);

/// Signals reach the destination for as long as this lives.
#[derive(Debug)]
pub(super) struct Route(usize);

impl Route {
    pub fn new(key: Key, destination: Destination) -> Result<Self> {
        let free = SLOTS.iter().position(|slot| {
            slot.key
                .compare_exchange(0, key.word(), SeqCst, SeqCst)
                .is_ok()
        });
        let index = free.ok_or_else(|| {
            Error::misuse(format!(
                "signals serve at most {CAPACITY} events; use Delivery::Descriptor"
            ))
        })?;
        SLOTS[index]
            .destination
            .store(Box::into_raw(Box::new(destination)), SeqCst);
        USED.fetch_max(index + 1, SeqCst);
        Ok(Self(index))
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        let slot = &SLOTS[self.0];
        let destination = slot.destination.swap(ptr::null_mut(), SeqCst);
        while slot.visitors.load(SeqCst) != 0 {
            std::thread::yield_now();
        }
        slot.key.store(0, SeqCst);
        // SAFETY: it came from `Box::into_raw`, and no handler can see it any more.
        drop(unsafe { Box::from_raw(destination) });
    }
}

/// Posts an overflow, and says whether `key` is ours. `stopped` is the kernel's word, if it gave
/// one. Async-signal-safe.
pub(super) fn deliver(key: Key, stopped: Option<bool>) -> bool {
    let key = key.word();
    let Some(slot) = SLOTS
        .iter()
        .take(USED.load(SeqCst))
        .find(|slot| slot.key.load(SeqCst) == key)
    else {
        return false;
    };
    slot.visitors.fetch_add(1, SeqCst);
    // SAFETY: a destination is freed only after it has left its slot and the visitors have gone.
    let destination = unsafe { slot.destination.load(SeqCst).as_ref() };
    if let Some(to) = destination.filter(|_| slot.key.load(SeqCst) == key) {
        // SAFETY: the call takes no arguments.
        let own_cpu = unsafe { libc::sched_getcpu() }.try_into().ok();
        to.mailbox.post(Overflow {
            alarm: to.alarm,
            thread: if to.is_local {
                Some(own_thread())
            } else {
                to.thread
            },
            cpu: to.cpu.or(own_cpu.filter(|_| to.is_local)),
            stopped: to.limit.spend(stopped),
        });
    }
    slot.visitors.fetch_sub(1, SeqCst);
    true
}
