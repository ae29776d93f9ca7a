//! Times naming and unwinding: `cargo bench -p corescope-symbols -- BINARY`.

#[allow(dead_code)]
#[path = "../tests/suite/snapshot.rs"]
mod snapshot;
#[allow(dead_code)]
#[path = "../tests/suite/support.rs"]
mod support;

use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use corescope_symbols::{Arch, Binary, Identity, SearchPaths, Unwinder};
use snapshot::Snapshot;
use support::{Section, Workshop};

const ADDRESSES: u64 = 3000;

fn main() {
    let mut arguments = std::env::args().skip(1);
    match arguments.find(|argument| !argument.starts_with('-')) {
        Some(path) => naming(Path::new(&path)),
        None => eprintln!("Name a binary with debug info to time naming too."),
    }
    if support::on_x86_64() {
        unwinding();
    }
}

/// Addresses spread evenly over the code are the worst case: they touch every unit.
fn naming(path: &Path) {
    let text = Section::text(path);
    let path = path.canonicalize().unwrap();
    let time = |what: &str, name: fn(&Binary, u64) -> usize| {
        let start = Instant::now();
        let request = support::request(&path, &Identity::Unknown);
        let binary = SearchPaths::default().find(&request).unwrap();
        let offsets = (0..ADDRESSES).map(|index| text.offset + index * text.size / ADDRESSES);
        let names: usize = offsets.map(|offset| name(&binary, offset)).sum();
        println!(
            "{what}: {names} names for {ADDRESSES} addresses in {:.1?}; resident: {} heap, {} mapped",
            start.elapsed(),
            own_status("RssAnon:"),
            own_status("RssFile:")
        );
    };
    time("symbols", |binary, offset| {
        black_box(support::name_at(binary, offset)).iter().count()
    });
    time("inlined frames", |binary, offset| {
        binary.source_frames(offset).len()
    });
}

fn own_status(field: &str) -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status
        .lines()
        .find_map(|line| line.strip_prefix(field))
        .unwrap()
        .trim()
        .to_owned()
}

/// The stack at every instruction of `tour.c`, where signal frames are unusually common.
fn unwinding() {
    let workshop = Workshop::new();
    workshop.build("stepper", "stepper.c", "gcc");
    workshop.build("tour", "tour.c", "gcc");
    workshop.shell("./stepper steps entry ./tour");
    let steps = std::fs::read(workshop.path("steps")).unwrap();
    let snapshots = snapshot::parse(&steps, snapshot::open_mapped);
    let (mut unwinder, mut frames) = (Unwinder::default(), Vec::new());
    let mut time = |snapshot: &Snapshot, repeats: u32| {
        let (state, start) = (snapshot.state(Arch::X86_64), Instant::now());
        for _ in 0..repeats {
            frames.clear();
            unwinder.unwind(black_box(&state), &mut &snapshot.maps, &mut frames);
        }
        start.elapsed() / repeats
    };
    let first: Duration = snapshots.iter().map(|it| time(it, 1)).sum();
    // The best of several leaves out the time that other processes took.
    let cached: Duration = snapshots
        .iter()
        .flat_map(|it| (0..10).map(|_| time(it, 20)).min())
        .sum();
    let count = snapshots
        .iter()
        .map(|it| it.truth.len() as u32)
        .sum::<u32>();
    println!(
        "unwinding {count} frames: {:?} each at first, {:?} with cached rules",
        first / count,
        cached / count
    );
}
