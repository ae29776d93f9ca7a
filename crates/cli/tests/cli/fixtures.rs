//! What a release stored opens, whole, in every later one.
//!
//! Each file is a recording of `tests/workloads/arm64/calls.c`, made in the guest with a sample
//! every 250,000 cycles and a stack copy of 256 bytes. They are never made again.

use corescope_testkit::repository;

use crate::lab::Lab;
use crate::support::assert_has;

#[test]
fn recordings_of_the_first_format_open_whole() {
    let lab = Lab::plain();
    std::os::unix::fs::symlink(repository().join("tests/fixtures"), lab.path("fixtures")).unwrap();
    let input = |name| format!("-f --symfs fixtures/symfs -i fixtures/v1/{name}");
    for name in [
        "unwound.data",
        "kept-stacks.data",
        "compressed.data",
        "killed.data",
    ] {
        let folded = lab.folded(&format!("-c calls {}", input(name)));
        assert_eq!(
            folded.weight("calls;_start;shallow;spin"),
            3_000_000,
            "{name}"
        );
        assert_eq!(
            (folded.weight("deep;spin"), folded.weight("[truncated]")),
            (1_000_000, 1_000_000),
            "{name}"
        );
    }
    assert_has(
        &lab.remarks(&format!("report {}", input("killed.data"))),
        "unfinished",
    );
    for event in ["cycles", "instructions"] {
        assert_eq!(
            lab.folded(&format!("-e {event} {}", input("group.pipe")))
                .weight("spin"),
            4_000_000
        );
    }
}
