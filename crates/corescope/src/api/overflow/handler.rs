//! Our signal handler, and lending it a signal.

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};

use libc::{SIG_DFL, SIG_IGN, SIGIO, SIGTRAP, sighandler_t, siginfo_t};

use super::routes::{Key, deliver};
use crate::api::error::{Error, Result, failed_to};

const POLL_IN: c_int = 1;
const POLL_HUP: c_int = 6;
const TRAP_PERF: c_int = 6;
const SIGNALS: usize = 129;

/// The start of a `siginfo_t` of either kind that the kernel sends for an event.
#[repr(C)]
struct Info<T> {
    _head: [c_int; 3],
    _band_or_address: usize,
    /// The descriptor, or the event's own number.
    source: T,
}

/// What the handler may know of the action before ours.
struct Earlier {
    handler: AtomicUsize,
    takes_info: AtomicBool,
}

static EARLIER: [Earlier; SIGNALS] = [const {
    Earlier {
        handler: AtomicUsize::new(SIG_DFL),
        takes_info: AtomicBool::new(false),
    }
}; SIGNALS];
/// The times that the kernel could queue no more real-time signals, and sent a bare SIGIO.
pub(super) static QUEUE_OVERRUNS: AtomicU64 = AtomicU64::new(0);

extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: under SA_SIGINFO the kernel passes a whole `siginfo_t`, whose code says which of its
    // fields are set. `errno` is this thread's own.
    let (code, is_ours) = unsafe {
        let (code, errno) = ((*info).si_code, *libc::__errno_location());
        let is_ours = match (signal, code) {
            (SIGTRAP, TRAP_PERF) => {
                deliver(Key::Trap((*info.cast::<Info<usize>>()).source as u64), None)
            }
            (SIGTRAP, _) => false,
            (_, POLL_IN | POLL_HUP) => deliver(
                Key::Descriptor((*info.cast::<Info<c_int>>()).source),
                Some(code == POLL_HUP),
            ),
            _ => false,
        };
        *libc::__errno_location() = errno;
        (code, is_ours)
    };
    let Some(earlier) = EARLIER.get(signal as usize).filter(|_| !is_ours) else {
        return;
    };
    let is_overrun = (signal, code) == (SIGIO, libc::SI_KERNEL);
    let is_of_an_event = is_overrun
        || if signal == SIGTRAP {
            code == TRAP_PERF
        } else {
            matches!(code, POLL_IN | POLL_HUP)
        };
    match earlier.handler.load(SeqCst) {
        // It may be from an alarm that has just gone, and must not end the process.
        SIG_DFL | SIG_IGN if is_of_an_event => {
            QUEUE_OVERRUNS.fetch_add(is_overrun.into(), SeqCst);
        }
        SIG_IGN => {}
        // SAFETY: both calls are async-signal-safe. The signal is blocked until we return.
        SIG_DFL => unsafe {
            libc::signal(signal, SIG_DFL);
            libc::raise(signal);
        },
        // SAFETY: this is the handler that the kernel would have called, in the same way.
        handler => unsafe {
            match earlier.takes_info.load(SeqCst) {
                true => std::mem::transmute::<
                    sighandler_t,
                    extern "C" fn(c_int, *mut siginfo_t, *mut c_void),
                >(handler)(signal, info, context),
                false => std::mem::transmute::<sighandler_t, extern "C" fn(c_int)>(handler)(signal),
            }
        },
    }
}

fn action(handler: sighandler_t) -> libc::sigaction {
    // SAFETY: all zeros are a valid `sigaction`, with an empty mask.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    action.sa_sigaction = handler;
    action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
    action
}

/// Sets the action if one is given, and returns the one before.
fn exchange(signal: c_int, new: Option<&libc::sigaction>) -> io::Result<libc::sigaction> {
    let mut old = action(SIG_DFL);
    // SAFETY: both pointers are valid or null, and the handler is ours or was there before.
    match unsafe {
        libc::sigaction(
            signal,
            new.map_or(std::ptr::null(), std::ptr::from_ref),
            &mut old,
        )
    } {
        0 => Ok(old),
        _ => Err(io::Error::last_os_error()),
    }
}

struct Lent {
    signal: c_int,
    loans: usize,
    earlier: libc::sigaction,
}

fn lent() -> MutexGuard<'static, Vec<Lent>> {
    static LENT: Mutex<Vec<Lent>> = Mutex::new(Vec::new());
    LENT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Our handler has a signal for as long as any of these lives.
#[derive(Debug)]
pub(super) struct Loan(pub c_int);

pub(super) fn is_real_time(signal: c_int) -> bool {
    (libc::SIGRTMIN()..=libc::SIGRTMAX()).contains(&signal)
}

impl Loan {
    /// `None` is any real-time signal that nothing else handles.
    pub fn new(signal: Option<c_int>) -> Result<Self> {
        let mut lent = lent();
        let is_free = |signal: &c_int| match lent.iter().find(|it| it.signal == *signal) {
            Some(ours) => ours.earlier.sa_sigaction == SIG_DFL,
            None => exchange(*signal, None).is_ok_and(|action| action.sa_sigaction == SIG_DFL),
        };
        // Programs count up from the first, and valgrind keeps the last.
        let signal = signal.or_else(|| (libc::SIGRTMIN()..libc::SIGRTMAX()).rev().find(is_free));
        let signal = signal.ok_or_else(|| {
            Error::misuse("every real-time signal has a handler; name one with Delivery::Signal")
        })?;
        if let Some(known) = lent.iter_mut().find(|it| it.signal == signal) {
            known.loans += 1;
            return Ok(Self(signal));
        }
        let earlier = exchange(signal, None).map_err(failed_to("handle a signal"))?;
        EARLIER[signal as usize]
            .takes_info
            .store(earlier.sa_flags & libc::SA_SIGINFO != 0, SeqCst);
        EARLIER[signal as usize]
            .handler
            .store(earlier.sa_sigaction, SeqCst);
        let mut ours = action(on_signal as *const () as sighandler_t);
        ours.sa_mask = earlier.sa_mask;
        ours.sa_flags |= earlier.sa_flags & libc::SA_ONSTACK;
        exchange(signal, Some(&ours)).map_err(failed_to("handle a signal"))?;
        lent.push(Lent {
            signal,
            loans: 1,
            earlier,
        });
        Ok(Self(signal))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut lent = lent();
        lent.iter_mut()
            .filter(|it| it.signal == self.0)
            .for_each(|it| it.loans -= 1);
        for Lent {
            signal, earlier, ..
        } in lent.extract_if(.., |it| it.loans == 0)
        {
            // Ignoring a signal discards it wherever it is pending, in every thread.
            if let Ok(current) = exchange(signal, Some(&action(SIG_IGN))) {
                let is_still_ours = current.sa_sigaction == on_signal as *const () as sighandler_t;
                let _ = exchange(
                    signal,
                    Some(if is_still_ours { &earlier } else { &current }),
                );
            }
        }
    }
}
