//! Who takes note of this process's regions: a recorder, the process itself, or nobody.

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};
use std::sync::{Once, OnceLock};

use super::{thread, totals};
use crate::arena::Arena;

const UNKNOWN: u8 = 0;
const ABSENT: u8 = 1;
const PRESENT: u8 = 2;
static STATE: AtomicU8 = AtomicU8::new(UNKNOWN);

#[inline]
pub(super) fn are_absent() -> bool {
    STATE.load(Relaxed) == ABSENT
}

/// The first call looks for it.
pub(super) fn recorder() -> Option<&'static Arena> {
    static ARENA: OnceLock<Option<Arena>> = OnceLock::new();
    let find = || {
        let arena = Arena::inherited();
        match arena {
            Some(_) => announce(),
            None => drop(STATE.compare_exchange(UNKNOWN, ABSENT, Relaxed, Relaxed)),
        }
        arena
    };
    ARENA.get_or_init(find).as_ref()
}

pub(super) fn announce() {
    extern "C" fn before() {
        totals::before_fork();
    }
    extern "C" fn in_parent() {
        totals::after_fork(false);
    }
    extern "C" fn in_child() {
        totals::after_fork(true);
        thread::after_fork();
    }
    static HANDLERS: Once = Once::new();
    // SAFETY: the handlers are functions without arguments, which libc forgets if it unloads them.
    HANDLERS.call_once(|| unsafe {
        libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child));
    });
    STATE.store(PRESENT, Relaxed);
}

/// IDs that no other thread has; under a recorder, none of another process either.
pub(super) fn reserve_ids() -> std::ops::Range<u64> {
    const BLOCK: u64 = 1 << 20;
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let first = recorder()
        .map_or(&NEXT, Arena::next_id)
        .fetch_add(BLOCK, Relaxed);
    first + 1..first + BLOCK
}
