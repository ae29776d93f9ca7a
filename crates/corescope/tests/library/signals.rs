//! Borrowing a signal, and giving it back.

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering};

use corescope::{Delivery, Listener};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::support::*;

static CALLS: AtomicU32 = AtomicU32::new(0);

extern "C" fn earlier_handler(_: c_int) {
    CALLS.fetch_add(1, Ordering::SeqCst);
}

fn handler_of(signal: c_int) -> usize {
    // SAFETY: zeros are a valid action, and the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction
    }
}

fn with_all_blocked(work: impl FnOnce()) {
    // SAFETY: the sets are locals, and the mask is this thread's own.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
    }
}

#[test]
fn the_earlier_handler_gets_other_signals_and_comes_back() {
    let Some(_turn) = turn() else { return };
    let (handler, real_time) = (earlier_handler as *const () as usize, libc::SIGRTMIN() + 2);
    for (delivery, signal) in [
        (Delivery::Signal(real_time), real_time),
        (Delivery::SIGIO, libc::SIGIO),
        (Delivery::SigTrap, libc::SIGTRAP),
    ] {
        CALLS.store(0, Ordering::SeqCst);
        // SAFETY: the handler only touches an atomic.
        unsafe { libc::signal(signal, handler) };
        let listener = Listener::new(delivery).unwrap();
        let [first, second] =
            [1 << 40, 100].map(|period| listener.alarm("page-faults", period).unwrap());
        drop(first);
        second.refresh(1).unwrap();
        Pages::new(200).touch(200);
        // SAFETY: the signal has a handler.
        unsafe { libc::raise(signal) };
        assert_eq!(
            (stops(&listener), CALLS.load(Ordering::SeqCst)),
            (vec![true], 1),
            "{delivery:?}"
        );
        drop(second);
        assert_eq!(handler_of(signal), handler);
        // SAFETY: nothing sends the signal any more.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

#[test]
fn dropping_an_alarm_leaves_no_signal_pending() {
    let Some(_turn) = turn() else { return };
    for delivery in DELIVERIES {
        // Any of these signals would end the process as it is unblocked.
        with_all_blocked(|| {
            let alarm = Listener::new(delivery)
                .unwrap()
                .alarm("page-faults", 10)
                .unwrap();
            alarm.enable().unwrap();
            Pages::new(200).touch(200);
        });
        let mut signals = [libc::SIGIO, libc::SIGTRAP]
            .into_iter()
            .chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
        assert!(
            signals.all(|signal| handler_of(signal) == libc::SIG_DFL),
            "{delivery:?}"
        );
    }
}

#[test]
fn alarms_come_and_go_while_other_threads_overflow() {
    let Some(_turn) = turn() else { return };
    let is_done = std::sync::atomic::AtomicBool::new(false);
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::scope(|threads| {
        threads.spawn(|| {
            sender.send(own_thread()).unwrap();
            while !is_done.load(Ordering::SeqCst) {
                Pages::new(100).touch(100);
            }
        });
        let busy = corescope::Target::thread(receiver.recv().unwrap());
        let rounds = if is_in_guest() { 20 } else { 400 };
        let all_heard = DELIVERIES.into_iter().cycle().take(rounds).all(|delivery| {
            let listener = Listener::new(delivery).unwrap();
            let alarm = listener.alarm_on("page-faults", 3, &busy).unwrap();
            alarm.enable().unwrap();
            listener
                .wait(std::time::Duration::from_secs(60))
                .unwrap()
                .is_some_and(|overflow| overflow.alarm == alarm.id())
        });
        is_done.store(true, Ordering::SeqCst);
        assert!(all_heard);
    });
}

#[test]
fn a_full_signal_queue_is_a_loss_and_not_the_end() {
    let Some(_turn) = turn() else { return };
    let before = getrlimit(Resource::Sigpending);
    setrlimit(
        Resource::Sigpending,
        Rlimit {
            current: Some(20),
            ..before
        },
    )
    .unwrap();
    let listener = Listener::new(Delivery::RealTime).unwrap();
    let alarm = listener.alarm("page-faults", 1).unwrap();
    with_all_blocked(|| {
        alarm.refresh(100).unwrap();
        Pages::new(200).touch(200);
    });
    setrlimit(Resource::Sigpending, before).unwrap();
    assert!(heard(&listener).len() <= 20 && listener.lost() > 0);
}
