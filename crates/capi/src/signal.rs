//! Having an event's overflows sent as a signal.

use std::ffi::c_int;
use std::ptr;

use libc::pid_t;

use crate::attr::{Flag, Head};
use crate::boundary::{INVALID, Result, check};
use crate::evsel::Evsel;
use crate::message::refuse;
use crate::slot::Slot;
use crate::thread;

const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;
const F_OWNER_PID: c_int = 1;
const F_OWNER_PGRP: c_int = 2;

/// `struct f_owner_ex`.
#[repr(C)]
struct Owner {
    kind: c_int,
    id: pid_t,
}

/// Which signal goes to whom.
pub struct Delivery<'a> {
    owner_type: c_int,
    signal: c_int,
    handler: Option<&'a libc::sigaction>,
}

impl<'a> Delivery<'a> {
    pub fn new(
        owner_type: c_int,
        signal: c_int,
        handler: Option<&'a libc::sigaction>,
    ) -> Result<Self> {
        if ![F_OWNER_TID, F_OWNER_PID, F_OWNER_PGRP].contains(&owner_type) {
            return Err(refuse(
                INVALID,
                c"the owner type must be F_OWNER_TID, F_OWNER_PID or F_OWNER_PGRP",
            ));
        }
        // The kernel's default is SIGIO too, but it fills in `si_fd` only for a named signal.
        let signal = if signal == 0 { libc::SIGIO } else { signal };
        if !(1..=libc::SIGRTMAX()).contains(&signal)
            || [libc::SIGKILL, libc::SIGSTOP].contains(&signal)
        {
            return Err(refuse(
                INVALID,
                c"overflows need a signal that can be caught",
            ));
        }
        Ok(Self {
            owner_type,
            signal,
            handler,
        })
    }

    /// Arms the event on the CPU with this index, or on all.
    pub fn arm(&self, evsel: &Evsel, cpu: Option<c_int>) -> Result {
        let mut slots = evsel.open_slots(cpu)?;
        check_signals_are_true(&evsel.head())?;
        // The handler comes first: a running event signals at once, and the default is to die.
        if let Some(handler) = self.handler {
            // SAFETY: the action is the caller's own.
            check(unsafe { libc::sigaction(self.signal, handler, ptr::null_mut()) })?;
        }
        slots.try_for_each(|slot| {
            let (fd, owner) = (slot.fd()?, self.owner(slot));
            // SAFETY: the first command reads an owner, and the second takes an integer.
            unsafe {
                check(libc::fcntl(fd, F_SETOWN_EX, &raw const owner))?;
                check(libc::fcntl(fd, F_SETSIG, self.signal))?;
            }
            slot.start_signals()
        })
    }

    fn owner(&self, slot: &Slot) -> Owner {
        let id = match self.owner_type {
            F_OWNER_PID => std::process::id() as pid_t,
            // SAFETY: the call has no preconditions.
            F_OWNER_PGRP => unsafe { libc::getpgrp() },
            _ if thread::is_ours(slot.thread()) => slot.thread(),
            // Another process's thread has no handler for the signal.
            _ => thread::current(),
        };
        Owner {
            kind: self.owner_type,
            id,
        }
    }
}

/// Refuses the events that would not signal once in each period.
fn check_signals_are_true(attr: &Head) -> Result {
    let reason = if attr.period == 0 {
        c"an event without sample_period or sample_freq never overflows"
    } else if attr.has(Flag::Inherit) {
        c"an inherited event counts its period in each thread apart; open it on each thread instead"
    } else if attr.ignores_period() && attr.period > 1 {
        c"with PERF_SAMPLE_PERIOD this event overflows on every occurrence; take it out of sample_type"
    } else {
        return Ok(());
    };
    Err(refuse(INVALID, reason))
}
