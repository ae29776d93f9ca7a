//! Alarms, by every way of delivery.

use std::os::fd::AsFd;
use std::sync::Barrier;
use std::time::Duration;

use corescope::{Cause, Count, Delivery, Event, Listener, Target};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::support::*;

#[test]
fn a_refresh_of_three_gives_two_overflows_and_a_last() {
    let Some(_turn) = turn() else { return };
    for delivery in DELIVERIES {
        let (listener, mut pages) = (Listener::new(delivery).unwrap(), Pages::new(2000));
        let alarm = listener.alarm("page-faults", 100).unwrap();
        alarm.refresh(3).unwrap();
        pages.touch(1000);
        assert_eq!(stops(&listener), [false, false, true], "{delivery:?}");
        assert_eq!(alarm.read().unwrap(), Count::Measured(300));

        alarm.refresh(1).unwrap();
        alarm.refresh(1).unwrap();
        pages.touch(1000);
        assert_eq!(stops(&listener), [false, true], "{delivery:?}");
        assert_eq!(
            (alarm.read().unwrap(), listener.lost()),
            (Count::Measured(500), 0)
        );
    }
}

#[test]
fn each_overflow_says_which_event_it_is_of() {
    let Some(_turn) = turn() else { return };
    for delivery in [
        Delivery::RealTime,
        Delivery::Signal(libc::SIGRTMIN() + 1),
        Delivery::Descriptor,
    ] {
        let (listener, mut pages) = (Listener::new(delivery).unwrap(), Pages::new(1050));
        // The first two overflow together, where a signal that does not queue would tell of one.
        let alarms = [
            ("page-faults", 100),
            ("page-faults", 100),
            ("minor-faults", 250),
            ("major-faults", 500),
        ];
        let alarms = alarms.map(|(event, period)| listener.alarm(event, period).unwrap());
        alarms.iter().for_each(|alarm| alarm.enable().unwrap());
        pages.touch(1050);
        alarms.iter().for_each(|alarm| alarm.disable().unwrap());
        let overflows = heard(&listener);
        assert_eq!(
            alarms
                .each_ref()
                .map(|alarm| overflows.iter().filter(|it| it.alarm == alarm.id()).count()),
            [10, 10, 4, 0]
        );
        assert!(
            overflows
                .iter()
                .all(|it| !it.stopped && it.thread == Some(own_thread()))
        );
    }
}

/// Four threads, spread over the CPUs, each with an alarm of its own on one listener.
fn assert_threads_are_told_apart(event: &str, period: u64, work: fn()) {
    let cpus = allowed_cpus();
    for delivery in DELIVERIES {
        let (listener, start) = (Listener::new(delivery).unwrap(), Barrier::new(4));
        let expected = std::thread::scope(|threads| {
            let worker = |number: usize| {
                let cpu = cpus[number % cpus.len()];
                move_to(cpu);
                let alarm = listener.alarm(event, period).unwrap();
                start.wait();
                alarm.refresh(2).unwrap();
                work();
                (alarm, Some(own_thread()), Some(cpu))
            };
            [0, 1, 2, 3]
                .map(|number| threads.spawn(move || worker(number)))
                .map(|thread| thread.join().unwrap())
        });
        let overflows = heard(&listener);
        for (alarm, thread, cpu) in expected {
            let own: Vec<_> = overflows
                .iter()
                .filter(|it| it.alarm == alarm.id())
                .map(|it| (it.thread, it.cpu, it.stopped))
                .collect();
            assert_eq!(
                own,
                [(thread, cpu, false), (thread, cpu, true)],
                "{delivery:?}"
            );
        }
    }
}

#[test]
fn threads_and_cpus_are_told_apart() {
    let Some(_turn) = turn() else { return };
    assert_threads_are_told_apart("page-faults", 100, || Pages::new(500).touch(500));
}

#[test]
fn hardware_cycles_overflow_in_the_same_way() {
    let Some(_turn) = turn_in_guest() else { return };
    for delivery in DELIVERIES {
        let listener = Listener::new(delivery).unwrap();
        let alarm = listener.alarm("cycles:u", 1_000_000).unwrap();
        alarm.refresh(3).unwrap();
        spin(5_000_000);
        assert_eq!(stops(&listener), [false, false, true], "{delivery:?}");
        assert_about(alarm.read().unwrap(), 3_000_000, 30_000);
    }
    let listener = Listener::new(Delivery::RealTime).unwrap();
    let alarms = [1_000_000, 3_000_000].map(|period| listener.alarm("cycles:u", period).unwrap());
    alarms.iter().for_each(|alarm| alarm.enable().unwrap());
    spin(5_250_000);
    alarms.iter().for_each(|alarm| alarm.disable().unwrap());
    let overflows = heard(&listener);
    assert_eq!(
        alarms
            .each_ref()
            .map(|alarm| overflows.iter().filter(|it| it.alarm == alarm.id()).count()),
        [10, 3]
    );
    drop(alarms);
    assert_threads_are_told_apart("cycles:u", 1_000_000, || spin(5_000_000));
}

#[test]
fn an_alarm_on_a_cpu_names_it() {
    let Some(_turn) = turn_in_guest() else { return };
    let cpu = *allowed_cpus().last().unwrap();
    move_to(cpu);
    for (delivery, thread) in [
        (Delivery::RealTime, None),
        (Delivery::Descriptor, Some(own_thread())),
    ] {
        let listener = Listener::new(delivery).unwrap();
        let alarm = listener
            .alarm_on("page-faults", 100, &Target::all_cpus())
            .unwrap();
        alarm.refresh(1).unwrap();
        Pages::new(500).touch(500);
        let overflow = listener.wait(Duration::from_secs(60)).unwrap().unwrap();
        assert_eq!(
            (overflow.thread, overflow.cpu, overflow.stopped),
            (thread, Some(cpu), true)
        );
    }
}

#[test]
fn a_new_period_or_a_reset_starts_afresh_without_a_false_overflow() {
    let Some(_turn) = turn() else { return };
    for delivery in DELIVERIES {
        let (listener, mut pages) = (Listener::new(delivery).unwrap(), Pages::new(3000));
        let mut alarm = listener.alarm("page-faults", 100).unwrap();
        alarm.refresh(2).unwrap();
        pages.touch(70);
        alarm.set_period(400).unwrap();
        pages.touch(350);
        assert!(stops(&listener).is_empty(), "{delivery:?}");
        alarm.reset().unwrap();
        pages.touch(350);
        assert!(stops(&listener).is_empty(), "{delivery:?}");
        pages.touch(1000);
        // It has stopped, which nothing has yet taken from the listener.
        alarm.set_period(10).unwrap();
        pages.touch(1000);
        assert_eq!(
            (stops(&listener), alarm.read().unwrap()),
            (vec![false, true], Count::Measured(800)),
            "{delivery:?}"
        );
    }
}

#[test]
fn inherited_threads_count_their_periods_apart() {
    let Some(_turn) = turn() else { return };
    for (delivery, knows_thread) in [
        (Delivery::RealTime, false),
        (Delivery::SigTrap, true),
        (Delivery::Descriptor, true),
    ] {
        let listener = Listener::new(delivery).unwrap();
        let alarm = listener
            .alarm_on("page-faults", 1000, &Target::this_thread().inherit(true))
            .unwrap();
        assert_eq!(alarm.refresh(1).unwrap_err().cause(), Cause::InvalidUse);
        alarm.enable().unwrap();
        let child = std::thread::spawn(|| {
            move_to(allowed_cpus()[0]);
            Pages::new(1500).touch(1500);
            own_thread()
        });
        let child = child.join().unwrap();
        assert_eq!(
            listener
                .wait(Duration::from_secs(60))
                .unwrap()
                .unwrap()
                .thread,
            knows_thread.then_some(child),
            "{delivery:?}"
        );
        assert_eq!(heard(&listener), []);
    }
}

#[test]
fn the_descriptor_is_readable_only_after_an_overflow() {
    let Some(_turn) = turn() else { return };
    for delivery in DELIVERIES {
        let listener = Listener::new(delivery).unwrap();
        let is_ready = |tv_sec| {
            poll(
                &mut [PollFd::new(&listener.as_fd(), PollFlags::IN)],
                Some(&Timespec { tv_sec, tv_nsec: 0 }),
            ) == Ok(1)
        };
        let alarm = listener.alarm("page-faults", 100).unwrap();
        for _ in 0..2 {
            alarm.refresh(1).unwrap();
            assert!(
                listener.wait(Duration::from_millis(1)).unwrap().is_none() && !is_ready(0),
                "{delivery:?}"
            );
            Pages::new(200).touch(200);
            assert!(is_ready(60), "{delivery:?}");
            assert_eq!(stops(&listener), [true]);
        }
    }
}

#[test]
fn overflows_that_nobody_takes_are_counted_as_lost() {
    let Some(_turn) = turn() else { return };
    for (delivery, overflows) in [(Delivery::RealTime, 70_000), (Delivery::Descriptor, 5000)] {
        let listener = Listener::new(delivery).unwrap();
        let alarm = listener.alarm("page-faults", 1).unwrap();
        alarm.refresh(overflows).unwrap();
        (0..overflows / 1000).for_each(|_| Pages::new(1000).touch(1000));
        let mut taken = heard(&listener).len() as u64;
        // A ring tells of its loss with its next record.
        alarm.refresh(1).unwrap();
        Pages::new(10).touch(10);
        let last = stops(&listener);
        taken += last.len() as u64;
        assert!(listener.lost() > 0);
        assert_eq!(
            (taken + listener.lost(), last),
            (u64::from(overflows) + 1, vec![true]),
            "{delivery:?}"
        );
    }
}

#[test]
fn what_the_kernel_cannot_do_is_refused_with_the_reason() {
    let Some(_turn) = turn() else { return };
    let reason = |result: corescope::Result<()>| {
        let error = result.unwrap_err();
        assert_eq!(error.cause(), Cause::InvalidUse);
        error.to_string()
    };
    let listener = Listener::new(Delivery::SigTrap).unwrap();
    assert!(reason(Listener::new(Delivery::Signal(libc::SIGSEGV)).map(drop)).contains("real-time"));
    assert!(reason(listener.alarm("page-faults", 0).map(drop)).contains("at least 1"));
    assert!(reason(listener.alarm("page-faults", 1).unwrap().refresh(0)).contains("use enable"));
    assert!(
        reason(
            listener
                .alarm_on("page-faults", 1, &Target::thread(u32::MAX))
                .map(drop)
        )
        .contains("another process")
    );

    if !is_in_guest() {
        let listener = Listener::new(Delivery::RealTime).unwrap();
        let breakpoint = listener
            .alarm(Event::breakpoint(spin as *const () as usize).user_only(), 2)
            .unwrap();
        breakpoint.refresh(2).unwrap();
        (0..10).for_each(|_| std::hint::black_box(spin as fn(u64))(1));
        assert_eq!(stops(&listener), [false, true]);
        assert!(reason(breakpoint.refresh(1)).contains("open a new alarm"));
    }
}
