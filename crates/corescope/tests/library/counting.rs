//! Counters and groups.

use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};

use corescope::{Access, Cause, Count, Counter, Event, Group, Hardware, Software, Target};

use crate::support::*;

#[test]
fn a_closures_faults_are_counted_by_name_and_by_type() {
    let Some(_turn) = turn() else { return };
    for event in [
        Event::from(" Page-Faults "),
        Software::MinorFaults.into(),
        Event::from(Software::PageFaults).user_only(),
    ] {
        let (mut counter, mut pages) = (Counter::new(event).unwrap(), Pages::new(1100));
        counter.measure(|| pages.touch(100)).unwrap();
        assert_eq!(
            counter.measure(|| pages.touch(1000)).unwrap().1,
            Count::Measured(1000)
        );
    }
}

#[test]
fn a_counter_stands_while_disabled_and_restarts_on_reset() {
    let Some(_turn) = turn() else { return };
    let (mut counter, mut pages) = (Counter::new("page-faults").unwrap(), Pages::new(700));
    pages.touch(100);
    assert_eq!(counter.read().unwrap(), Count::NotCounted);
    counter.enable().unwrap();
    pages.touch(200);
    counter.disable().unwrap();
    pages.touch(400);
    assert_about(counter.read().unwrap(), 200, 5);
    counter.reset().unwrap();
    assert_eq!(counter.read().unwrap(), Count::NotCounted);
}

#[test]
fn a_clock_counts_from_the_start_under_any_leader() {
    let Some(_turn) = turn() else { return };
    let (mut group, mut pages) = (
        Group::new(["page-faults", "task-clock", "minor-faults"]).unwrap(),
        Pages::new(500),
    );
    assert!(
        group
            .read()
            .unwrap()
            .iter()
            .all(|(_, count)| count == Count::NotCounted)
    );
    let ((), counts) = group.measure(|| pages.touch(500)).unwrap();
    assert_about(counts.get(0).unwrap(), 500, 5);
    assert!(counts.get(1).unwrap().value() > Some(0));
    assert_eq!((counts.get(2), counts.get(3)), (counts.get(0), None));
    assert_eq!(counts.time_enabled(), counts.time_running());
    assert!(counts.iter().nth(1).unwrap().0.starts_with("task-clock"));
}

#[test]
fn breakpoints_count_every_hit() {
    static WATCHED: AtomicU64 = AtomicU64::new(0);
    let Some(_turn) = turn().filter(|_| !is_in_guest()) else {
        return;
    };
    let store = Event::watchpoint(WATCHED.as_ptr() as usize, 8, Access::Write).user_only();
    let mut group = Group::new([
        store,
        Event::breakpoint(spin as *const () as usize).user_only(),
    ])
    .unwrap();
    let ((), counts) = group
        .measure(|| {
            (1..=7).for_each(|step| {
                std::hint::black_box(spin as fn(u64))(step);
                WATCHED.store(step, Ordering::SeqCst);
            })
        })
        .unwrap();
    assert_eq!(
        [counts.get(0), counts.get(1)],
        [Some(Count::Measured(7)); 2]
    );
}

#[test]
fn targets_decide_whose_work_counts() {
    let Some(_turn) = turn() else { return };
    let in_a_new_thread = || {
        std::thread::spawn(|| Pages::new(1000).touch(1000))
            .join()
            .unwrap()
    };
    for (target, expected) in [
        (Target::this_thread(), 0),
        (Target::this_thread().inherit(true), 1000),
        (Target::this_process(), 1000),
        (Target::this_process().inherit(false), 0),
    ] {
        assert_about(
            Counter::on("page-faults", &target)
                .unwrap()
                .measure(in_a_new_thread)
                .unwrap()
                .1,
            expected,
            100,
        );
    }

    let (cpus, mut pages) = (allowed_cpus(), Pages::new(300));
    let mut counter =
        Counter::on("page-faults", &Target::thread(own_thread()).on_cpu(cpus[0])).unwrap();
    move_to(cpus[0]);
    assert_about(counter.measure(|| pages.touch(100)).unwrap().1, 100, 5);
    if let Some(&other) = cpus.get(1) {
        move_to(other);
        assert_eq!(
            counter.measure(|| pages.touch(200)).unwrap().1,
            Count::NotCounted
        );
        let here_and_there =
            || [other, cpus[0], other].map(|cpu| (move_to(cpu), Pages::new(100).touch(100)));
        assert_about(counter.measure(here_and_there).unwrap().1, 100, 20);
    }
}

#[test]
fn another_process_is_counted() {
    let Some(_turn) = turn() else { return };
    let mut child = Command::new("cat")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut echo = || {
        child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(b"x")
            .and_then(|()| child.stdout.as_mut().unwrap().read_exact(&mut [0]))
            .unwrap()
    };
    echo();
    let id = child.id();
    let clock = Counter::on("task-clock", &Target::process(id)).unwrap();
    clock.enable().unwrap();
    drop(child.stdin.take());
    child.wait().unwrap();
    assert!(clock.read().unwrap().value() > Some(0));
    assert_eq!(
        Counter::on("task-clock", &Target::process(id))
            .unwrap_err()
            .cause(),
        Cause::NoSuchTask
    );
}

#[test]
fn errors_carry_a_cause_and_a_fix() {
    let Some(_turn) = turn() else { return };
    for name in [
        "",
        "no-such-event",
        "page-faults,task-clock",
        "{page-faults,task-clock}",
        "duration_time",
        "page-faults/period=5/",
    ] {
        assert_eq!(
            Counter::new(name).unwrap_err().cause(),
            Cause::InvalidEvent,
            "{name}"
        );
    }
    assert_eq!(Group::new([""; 0]).unwrap_err().cause(), Cause::InvalidUse);
    if !has_pmu() {
        let error = Counter::new(Hardware::Cycles).unwrap_err();
        assert_eq!(
            (error.cause(), error.raw_os_error()),
            (Cause::NoPmu, Some(libc::ENOENT))
        );
        assert!(
            error.to_string().contains("'cycles'")
                && error
                    .to_string()
                    .contains(&error.fix().unwrap().to_string())
        );
    }
}

#[test]
fn hardware_counts_are_exact_by_either_way_of_reading() {
    let Some(_turn) = turn_in_guest() else { return };
    move_to(0);
    for (user_access, system_calls) in [("0", 101), ("1", 1)] {
        std::fs::write("/proc/sys/kernel/perf_user_access", user_access).unwrap();
        for event in [
            Event::from(Hardware::Instructions),
            Event::raw(0x08),
            Hardware::Cycles.into(),
        ] {
            let mut counter = Counter::new(event.user_only()).unwrap();
            counter.enable().unwrap();
            let cost = |iterations| {
                let before = counter.read().unwrap().value().unwrap();
                spin(iterations);
                counter.read().unwrap().value().unwrap() - before
            };
            assert_near(cost(2_000_000) - cost(1_000_000), 2_000_000);

            let mut calls = Counter::new("raw_syscalls:sys_enter").unwrap();
            assert_eq!(
                calls
                    .measure(|| (0..100).for_each(|_| _ = counter.read()))
                    .unwrap()
                    .1,
                Count::Measured(system_calls)
            );
            let own = counter.read().unwrap().value();
            assert!(
                std::thread::scope(|threads| threads
                    .spawn(|| counter.read().unwrap().value())
                    .join()
                    .unwrap())
                    > own
            );
            counter.reset().unwrap();
            assert_about(counter.read().unwrap(), 0, 10_000);
        }
    }
}

/// With two emulated CPUs, counts read up to 0.4% high.
#[track_caller]
fn assert_near(count: u64, expected: u64) {
    assert!(
        count.abs_diff(expected)
            <= if allowed_online() == 1 {
                0
            } else {
                expected / 100
            },
        "{count} is not {expected}"
    );
}

fn allowed_online() -> usize {
    corescope::internal::online_cpus().len()
}

#[test]
fn counts_say_whether_they_were_scaled_or_never_scheduled() {
    let Some(_turn) = turn_in_guest() else { return };
    let counters: Vec<_> = (0..12)
        .map(|_| Counter::new("instructions:u").unwrap())
        .collect();
    counters
        .iter()
        .for_each(|counter| counter.enable().unwrap());
    spin(1_000_000_000);
    for counter in counters
        .iter()
        .map(|counter| counter.read().unwrap())
        .collect::<Vec<_>>()
    {
        assert!(
            matches!(counter, Count::Scaled(value) if value.abs_diff(2_000_000_000) < 40_000_000),
            "{counter}"
        );
    }
    drop(counters);

    assert_eq!(
        Group::new(["instructions:u"; 12]).unwrap_err().cause(),
        Cause::GroupDoesNotFit
    );
    let pinned = Counter::new("instructions:uD").unwrap();
    pinned.enable().unwrap();
    let mut starved = Group::new(["instructions:u"; 6]).unwrap();
    assert!(
        starved
            .measure(|| spin(1_000_000))
            .unwrap()
            .1
            .iter()
            .all(|(_, count)| count == Count::NotCounted)
    );
}

#[test]
fn cpus_and_cgroups_are_counted() {
    let Some(_turn) = turn_in_guest() else { return };
    let mut pages = Pages::new(4000);
    move_to(0);
    for target in [Target::cpu(0), Target::all_cpus()] {
        assert_about(
            Counter::on("page-faults", &target)
                .unwrap()
                .measure(|| pages.touch(1000))
                .unwrap()
                .1,
            1000,
            50,
        );
    }
    std::fs::create_dir("/tmp/cgroups/batch").unwrap();
    let mut counter = Counter::on("page-faults", &Target::cgroup("/tmp/cgroups/batch")).unwrap();
    assert_eq!(
        counter.measure(|| pages.touch(1000)).unwrap().1,
        Count::NotCounted
    );
    std::fs::write("/tmp/cgroups/batch/cgroup.procs", "0").unwrap();
    assert_about(counter.measure(|| pages.touch(1000)).unwrap().1, 1000, 50);
}

#[test]
fn without_privilege_user_space_is_counted_with_a_note() {
    let Some(_turn) = turn_in_guest() else { return };
    std::fs::write("/proc/sys/kernel/perf_event_paranoid", "2").unwrap();
    // Capabilities belong to a thread, and each test has its own.
    let none = rustix::thread::CapabilitySet::empty();
    rustix::thread::set_capabilities(
        None,
        rustix::thread::CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        },
    )
    .unwrap();
    let counter = Counter::new("page-faults").unwrap();
    assert_eq!(counter.name(), "page-faults:u");
    assert!(counter.notes()[0].contains("perf_event_paranoid"));
    for (event, target) in [
        ("context-switches", Target::this_thread()),
        ("page-faults", Target::cpu(0)),
    ] {
        assert!(Counter::on(event, &target).unwrap_err().fix().is_some());
    }
}
