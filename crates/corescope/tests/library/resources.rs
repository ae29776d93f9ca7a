//! Nothing stays open, and reading allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use corescope::{Counter, Group, Listener, Sampler, Sampling, Target};

use crate::support::*;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call goes on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as the caller promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn reading_allocates_nothing() {
    let Some(_turn) = turn() else { return };
    let mut group = Group::on(["page-faults", "task-clock"], &Target::this_process()).unwrap();
    let counter = Counter::new("task-clock").unwrap();
    group.enable().and(counter.enable()).unwrap();
    let before = ALLOCATIONS.get();
    assert!(
        group
            .read()
            .unwrap()
            .iter()
            .all(|(_, count)| count.value().is_some())
            && counter.read().unwrap().value().is_some()
    );
    assert_eq!(ALLOCATIONS.get(), before);
}

#[test]
fn ten_thousand_opens_and_failures_leave_nothing_open() {
    const ALONE: &str = "CORESCOPE_TEST_ALONE";
    let Some(_turn) = turn() else { return };
    // Tests that need no turn open files meanwhile, so this one counts in a process of its own.
    if std::env::var_os(ALONE).is_none() {
        let mut suite = std::process::Command::new(std::env::current_exe().unwrap());
        let report = corescope_testkit::stdout_of(
            suite.arg("ten_thousand_opens_and_failures").env(ALONE, "1"),
        );
        return assert!(report.contains(" 1 passed"), "{report}");
    }
    let held = || {
        let rings = std::fs::read_to_string("/proc/self/maps")
            .unwrap()
            .matches("perf_event")
            .count();
        (std::fs::read_dir("/proc/self/fd").unwrap().count(), rings)
    };
    let before = held();
    // While one stays open, the kernel need not patch its code for each of the others.
    let keeper = Counter::new("page-faults").unwrap();
    for round in 0..if is_in_guest() { 100 } else { 10_000 } {
        Group::new(["page-faults", "task-clock"]).unwrap();
        Group::new(["page-faults", "software/config=9999/"]).unwrap_err();
        if round % 25 == 0 {
            Listener::new(DELIVERIES[round / 25 % 4])
                .unwrap()
                .alarm("page-faults", 100)
                .unwrap();
            Sampler::new("page-faults", Sampling::every(1).buffer_size(1)).unwrap();
            Counter::new("cycles:u").ok();
        }
    }
    drop(keeper);
    assert_eq!(held(), before);
}

#[test]
fn a_new_program_inherits_no_descriptor() {
    let Some(_turn) = turn() else { return };
    let open_in_a_child =
        || corescope_testkit::stdout_of(std::process::Command::new("ls").arg("/proc/self/fd"));
    let before = open_in_a_child();
    let listeners = DELIVERIES.map(|delivery| Listener::new(delivery).unwrap());
    let _alarms = listeners
        .each_ref()
        .map(|listener| listener.alarm("page-faults", 100).unwrap());
    let _others = (
        Group::new(["page-faults", "task-clock"]).unwrap(),
        Sampler::new("page-faults", Sampling::every(1)).unwrap(),
    );
    assert_eq!(open_in_a_child(), before);
}

#[test]
fn a_forked_child_can_drop_its_copies_and_the_parents_go_on() {
    let Some(_turn) = turn() else { return };
    for delivery in DELIVERIES {
        let listener = Listener::new(delivery).unwrap();
        let alarm = listener.alarm("page-faults", 1000).unwrap();
        let mut sampler = Sampler::new("page-faults", Sampling::every(1)).unwrap();
        alarm.refresh(2).unwrap();
        let mut status = -1;
        // SAFETY: the tests take turns, so no other thread holds one of the library's locks.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                let drained = sampler.drain(|_| ());
                drop((alarm, sampler));
                libc::_exit(drained.is_err().into());
            }
            libc::waitpid(child, &mut status, 0);
        }
        assert_eq!(status, 0, "{delivery:?}");
        Pages::new(3000).touch(3000);
        assert_eq!(stops(&listener), [false, true], "{delivery:?}");
    }
}
