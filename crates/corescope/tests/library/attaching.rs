//! Opening inherited events on threads that start others meanwhile.

use std::cell::Cell;
use std::process::Command;
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use corescope::internal::{Descriptor, Site, open, open_inherited_group, open_on_every_thread};
use corescope::perfdata::{Attr, AttrFlags, ReadFormat};
use corescope::{Cause, Delivery, Group, Listener, Target};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use crate::support::*;

/// Opens a group of two on this thread, with `between` called after the leader's first open.
/// Returns the number of attempts.
fn open_interrupted(between: impl FnOnce()) -> usize {
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 2);
    attr.flags |= AttrFlags::INHERIT | AttrFlags::EXCLUDE_KERNEL;
    attr.read_format =
        ReadFormat::GROUP | ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
    let (site, mut between, mut attempts) = (Site::thread(0), Some(between), 0);
    let attempt = || {
        attempts += 1;
        let leader = open("leader", &attr, &site, None)?;
        if let Some(between) = between.take() {
            between();
        }
        let member = open("member", &attr, &site, Some(&leader))?;
        Ok([leader, member])
    };
    let group: [Descriptor; 2] =
        open_inherited_group("leader", 0, &[attr.kind; 2], attempt, |it| it.first()).unwrap();
    assert_eq!(group[0].read_group(2).unwrap().unwrap().len(), 2);
    attempts
}

#[test]
fn a_thread_that_starts_between_leader_and_member_does_not_spoil_the_group() {
    let Some(_turn) = turn() else { return };
    let gate = RwLock::new(());
    thread::scope(|scope| {
        let _closed = gate.write().unwrap();
        // Older kernels read such a group without complaint, and need no second attempt.
        let attempts = open_interrupted(|| _ = scope.spawn(|| drop(gate.read())));
        assert!(attempts <= 2, "{attempts}");
    });
}

#[test]
fn a_thread_that_runs_between_leader_and_member_does_not_take_the_leader() {
    let Some(_turn) = turn() else { return };
    // The kernel trades events only when it switches straight from one thread to the other.
    move_to(allowed_cpus()[0]);
    for _ in 0..20 {
        open_interrupted(|| thread::spawn(|| ()).join().unwrap());
    }
}

#[test]
fn a_thread_that_ends_between_leader_and_member_is_said_to_have_ended() {
    let Some(_turn) = turn() else { return };
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 2);
    attr.flags |= AttrFlags::EXCLUDE_KERNEL;
    // A zombie keeps its ID, as a thread does while it is ending.
    let mut child = Command::new("sleep").arg("600").spawn().unwrap();
    let site = Site::thread(child.id());
    let leader = open("leader", &attr, &site, None).unwrap();
    child.kill().unwrap();
    let pid = WaitId::Pid(Pid::from_child(&child));
    waitid(pid, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
    let error = open("member", &attr, &site, Some(&leader)).unwrap_err();
    child.wait().unwrap();
    assert_eq!(error.cause(), Cause::NoSuchTask, "{error}");
}

#[test]
fn a_group_on_a_process_that_is_starting_threads_can_be_read() {
    let Some(_turn) = turn() else { return };
    for _ in 0..if is_in_guest() { 1 } else { 10 } {
        let (gate, is_open) = (RwLock::new(()), AtomicBool::new(false));
        thread::scope(|scope| {
            let _closed = gate.write().unwrap();
            scope.spawn(|| {
                for _ in (0..20).take_while(|_| !is_open.load(SeqCst)) {
                    scope.spawn(|| drop(gate.read()));
                    thread::sleep(Duration::from_micros(50));
                }
            });
            let group = Group::on(["page-faults"; 20], &Target::this_process());
            is_open.store(true, SeqCst);
            let mut group = group.unwrap();
            let (_, counts) = group.measure(|| Pages::new(100).touch(100)).unwrap();
            assert!(counts.iter().all(|(_, count)| count.value() >= Some(100)));
        });
    }
}

#[test]
fn a_process_that_is_starting_threads_is_still_known_as_this_one() {
    let Some(_turn) = turn() else { return };
    let (listener, is_done) = (
        Listener::new(Delivery::SigTrap).unwrap(),
        AtomicBool::new(false),
    );
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(SeqCst) {
                thread::spawn(|| ()).join().unwrap();
            }
        });
        let open = || listener.alarm_on("page-faults", 1 << 40, &Target::this_process());
        let rounds = if is_in_guest() { 2 } else { 100 };
        let opened = (0..rounds).try_for_each(|_| open().map(drop));
        is_done.store(true, SeqCst);
        opened.unwrap();
    });
}

#[test]
fn threads_are_listed_again_until_none_is_new() {
    for (starts, expected) in [(0, (1, true)), (2, (3, true)), (100, (4, false))] {
        let threads = Cell::new(1);
        let list = || (0..threads.get()).rev().collect();
        let open = |listed: &[u32]| {
            threads.set((threads.get() + 1).min(1 + starts));
            Ok::<_, ()>(listed.len())
        };
        assert_eq!(open_on_every_thread(list, open), Ok(expected));
    }
}
