//! What a region's begin and end cost together, against the calls that they cannot do without.
//! `scripts/bench-regions` runs it with and without a recorder.

use std::hint::black_box;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Instant;

use corescope::internal::{Site, base_attr, open, restrict_to_user};
use corescope::perfdata::{AttrFlags, ReadFormat};

const ROUNDS: usize = 501;

fn nanoseconds_each(turns: u32, mut work: impl FnMut()) -> f64 {
    let start = Instant::now();
    (0..turns).for_each(|_| work());
    start.elapsed().as_nanos() as f64 / f64::from(turns)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn region() {
    drop(corescope::region(black_box("benchmark")));
}

fn compare(label: &str, peer: &str, turns: u32, mut call: impl FnMut()) {
    let round = |_| {
        (
            nanoseconds_each(turns, region),
            nanoseconds_each(turns, || (0..2).for_each(|_| call())),
        )
    };
    let (ours, theirs): (Vec<f64>, Vec<f64>) = (0..ROUNDS).map(round).unzip();
    let ratio = median(
        ours.iter()
            .zip(&theirs)
            .map(|(ours, theirs)| ours / theirs)
            .collect(),
    );
    println!(
        "{label}: {:.1} ns, {ratio:.2} times two {peer} ({:.1} ns)",
        median(ours),
        median(theirs)
    );
    println!("{} calls", ROUNDS * turns as usize);
}

fn read_the_clock() {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the call writes one `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, black_box(&mut time)) };
}

fn compare_with_reads(list: &str) {
    let events = corescope_events::Catalog::host()
        .parse(&format!("{{{list}}}"))
        .unwrap()
        .remove(0)
        .events;
    let mut group = Vec::new();
    for event in &events {
        let mut attr = base_attr(event).unwrap();
        attr.read_format =
            ReadFormat::GROUP | ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
        attr.flags.set(AttrFlags::DISABLED, group.is_empty());
        restrict_to_user(&mut attr);
        group.push(open(&event.name, &attr, &Site::thread(0), group.first()).unwrap());
    }
    group[0].enable().unwrap();
    let mut bytes = vec![0; 8 * (3 + events.len())];
    let fd = group[0].as_fd().as_raw_fd();
    compare("With counters", "group reads by libc's read", 1000, || {
        // SAFETY: the buffer is as long as stated.
        assert!(unsafe { libc::read(fd, bytes.as_mut_ptr().cast(), bytes.len()) } > 0);
    });
    // No return follows these. Under some mitigations, the first after a system call is slow.
    compare("With counters", "inlined system calls", 1000, || {
        rustix::io::read(&group[0], black_box(&mut bytes[..])).unwrap();
    });
}

fn main() {
    let arguments: Vec<String> = std::env::args()
        .skip(1)
        .filter(|it| it != "--bench")
        .collect();
    match arguments.first().map(String::as_str) {
        None => println!(
            "Nothing listening: {:.2} ns",
            median(
                (0..ROUNDS)
                    .map(|_| nanoseconds_each(100_000, region))
                    .collect()
            )
        ),
        Some("time") => compare("Time only", "clock_gettime calls", 4000, read_the_clock),
        Some(events) => compare_with_reads(events),
    }
}
