//! What a read costs: `cargo bench -p corescope`. With a PMU, also in instructions.

use std::hint::black_box;
use std::time::Instant;

use corescope::internal::{Site, open};
use corescope::perfdata::{Attr, AttrFlags, ReadFormat};
use corescope::{Counter, Group};

const READS: u32 = 2_000;
const ROUNDS: usize = 1_001;

fn nanoseconds_each(mut read: impl FnMut()) -> f64 {
    let start = Instant::now();
    (0..READS).for_each(|_| read());
    start.elapsed().as_secs_f64() * 1e9 / f64::from(READS)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The same group of two, through the library and by hand, in rounds that take turns.
fn group_against_raw() -> Result<(), Box<dyn std::error::Error>> {
    let mut group = Group::new(["page-faults:u", "minor-faults:u"])?;
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 2);
    attr.read_format =
        ReadFormat::GROUP | ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
    attr.flags = AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
    let leader = open("page-faults", &attr, &Site::thread(0), None)?;
    attr.config = 5;
    let _member = open("minor-faults", &attr, &Site::thread(0), Some(&leader))?;
    leader.disable().and_then(|()| leader.enable())?;
    group.enable()?;

    let mut words = [0_u64; 5];
    let fd = std::os::fd::AsRawFd::as_raw_fd(&std::os::fd::AsFd::as_fd(&leader));
    let mut raw = || {
        // SAFETY: the buffer is as long as stated.
        let length = unsafe { libc::read(fd, words.as_mut_ptr().cast(), size_of_val(&words)) };
        assert_eq!(length, 40);
        (words[3], words[4])
    };
    let mut ours = || {
        let counts = group.read().expect("the group can be read");
        let value = |position| {
            counts
                .get(position)
                .and_then(|count| count.value())
                .expect("it was counted")
        };
        (value(0), value(1))
    };
    let _warm = (raw(), ours());
    let before = (raw(), ours());
    black_box(vec![1_u8; 64 << 20]);
    let after = (raw(), ours());
    assert!(after.0.0 > before.0.0);
    assert_eq!(
        (after.0.0 - before.0.0, after.0.1 - before.0.1),
        (after.1.0 - before.1.0, after.1.1 - before.1.1)
    );

    let round = |_| {
        (
            nanoseconds_each(|| _ = black_box(raw())),
            nanoseconds_each(|| _ = black_box(ours())),
        )
    };
    let rounds: Vec<(f64, f64)> = (0..ROUNDS).map(round).collect();
    let [raw, ours, ratio] = [
        |(raw, _)| raw,
        |(_, ours)| ours,
        |(raw, ours): (f64, f64)| ours / raw,
    ]
    .map(|of| median(rounds.iter().copied().map(of).collect()));
    println!(
        "A group of two: {raw:.0} ns by a raw read, {ours:.0} ns by Group::read; a ratio of {ratio:.3}."
    );
    Ok(())
}

/// A counter of instructions measures its own reads, with the loop around them.
fn instructions_of_a_read() -> corescope::Result<()> {
    let counter = Counter::new("instructions:u")?;
    let mut calls = Counter::new("raw_syscalls:sys_enter")?;
    counter.enable()?;
    let (instructions, calls) = calls.measure(|| {
        let before = counter.read()?.value();
        for _ in 0..READS {
            black_box(black_box(&counter).read()?);
        }
        corescope::Result::Ok(
            counter
                .read()?
                .value()
                .zip(before)
                .map(|(after, before)| (after - before) / u64::from(READS)),
        )
    })?;
    let instructions = instructions?.map_or(String::from("not counted"), |count| count.to_string());
    println!(
        "Counter::read: {instructions} instructions each; {calls} system calls in {READS} reads, with the one that ends the count."
    );
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if !std::env::args().any(|argument| argument == "instructions") {
        group_against_raw()?;
    }
    if let Err(error) = instructions_of_a_read() {
        println!("A user-space read is not measured: {error}");
    }
    Ok(())
}
