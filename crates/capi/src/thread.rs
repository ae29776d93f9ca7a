//! Which thread is calling, and which threads are this process's.

use std::cell::Cell;
use std::sync::Once;

use libc::pid_t;

thread_local! {
    static CACHED_ID: Cell<pid_t> = const { Cell::new(0) };
}

/// The calling thread's ID, without a system call after the first.
#[inline]
pub fn current() -> pid_t {
    match CACHED_ID.get() {
        0 => look_up(),
        id => id,
    }
}

/// Whether the caller is known to be `tid`, as it is once it has called [`current`].
#[inline(always)]
pub fn is_current(tid: pid_t) -> bool {
    CACHED_ID.get() == tid
}

#[cold]
fn look_up() -> pid_t {
    extern "C" fn forget() {
        CACHED_ID.set(0);
    }
    static WATCH_FORKS: Once = Once::new();
    // SAFETY: the handler only writes a thread-local integer.
    WATCH_FORKS.call_once(|| unsafe {
        libc::pthread_atfork(None, None, Some(forget));
    });
    // SAFETY: the call has no arguments.
    CACHED_ID.set(unsafe { libc::syscall(libc::SYS_gettid) } as pid_t);
    CACHED_ID.get()
}

pub fn is_ours(tid: pid_t) -> bool {
    // SAFETY: signal 0 sends nothing.
    tid > 0 && unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), tid, 0) } == 0
}
