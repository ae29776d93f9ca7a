//! The overflow functions of `perf/evsel.h`.

use std::ffi::{c_int, c_uint};

use crate::boundary::{INVALID, Result, guard, or_negated};
use crate::evsel::Evsel;
use crate::message::refuse;
use crate::signal::Delivery;

fn refresh(evsel: Option<&Evsel>, overflows: c_int, cpu: Option<c_int>) -> Result {
    let evsel = evsel.ok_or(INVALID)?;
    let attr = evsel.head();
    evsel
        .open_slots(cpu)?
        .try_for_each(|slot| slot.refresh(&attr, overflows))
}

fn set_period(evsel: Option<&Evsel>, period: u64, cpu: Option<c_int>) -> Result {
    let evsel = evsel.ok_or(INVALID)?;
    let attr = evsel.head();
    if attr.ignores_period() && period > 1 {
        return Err(refuse(
            INVALID,
            c"with PERF_SAMPLE_PERIOD this event ignores its period",
        ));
    }
    evsel
        .open_slots(cpu)?
        .try_for_each(|slot| slot.set_period(&attr, period))
}

fn set_signal(
    evsel: Option<&Evsel>,
    owner_type: c_int,
    signal: c_uint,
    handler: Option<&libc::sigaction>,
    cpu: Option<c_int>,
) -> Result {
    Delivery::new(owner_type, signal.cast_signed(), handler)?.arm(evsel.ok_or(INVALID)?, cpu)
}

/// Leaves errno alone, for the sake of the code that a handler interrupts.
fn has_fd(evsel: Option<&Evsel>, fd: c_int, cpu: Option<c_int>) -> bool {
    guard(false, || {
        let slots = evsel.and_then(|evsel| evsel.open_slots(cpu).ok());
        slots.is_some_and(|mut slots| slots.any(|slot| slot.fd() == Ok(fd)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__refresh(evsel: Option<&Evsel>, overflows: c_int) -> c_int {
    or_negated(|| refresh(evsel, overflows, None))
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__refresh_cpu(
    evsel: Option<&Evsel>,
    overflows: c_int,
    cpu: c_int,
) -> c_int {
    or_negated(|| refresh(evsel, overflows, Some(cpu)))
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__period(evsel: Option<&Evsel>, period: u64) -> c_int {
    or_negated(|| set_period(evsel, period, None))
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__period_cpu(evsel: Option<&Evsel>, period: u64, cpu: c_int) -> c_int {
    or_negated(|| set_period(evsel, period, Some(cpu)))
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__set_signal(
    evsel: Option<&Evsel>,
    owner_type: c_int,
    signal: c_uint,
    handler: Option<&libc::sigaction>,
) -> c_int {
    or_negated(|| set_signal(evsel, owner_type, signal, handler, None))
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__set_signal_cpu(
    evsel: Option<&Evsel>,
    owner_type: c_int,
    signal: c_uint,
    handler: Option<&libc::sigaction>,
    cpu: c_int,
) -> c_int {
    or_negated(|| set_signal(evsel, owner_type, signal, handler, Some(cpu)))
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__has_fd(evsel: Option<&Evsel>, fd: c_int) -> bool {
    has_fd(evsel, fd, None)
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__check_fd(evsel: Option<&Evsel>, fd: c_int) -> c_int {
    if has_fd(evsel, fd, None) { 0 } else { -1 }
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__check_fd_cpu(evsel: Option<&Evsel>, cpu: c_int, fd: c_int) -> c_int {
    if has_fd(evsel, fd, Some(cpu)) { 0 } else { -1 }
}
