//! What the formats that are one file have in common.

use crate::consumers::chain;
use crate::lab::*;
use crate::made_up;
use crate::support::*;

#[test]
fn a_file_is_the_same_for_any_number_of_workers() {
    let Some(lab) = chain() else { return };
    for format in ["pprof", "firefox", "perfetto"] {
        let export = |threads| lab.run(&format!("export --format {format} --threads {threads}"));
        assert!(export(1).stdout == export(4).stdout, "{format}");
    }
}

#[test]
fn a_name_that_ends_in_gz_is_compressed() {
    let Some(lab) = chain() else { return };
    lab.run("export --format FOLDED -o stacks.gz");
    let unpacked = corescope_testkit::stdout_of(&mut lab.shell("zcat stacks.gz"));
    assert_eq!(Folded::parse(&unpacked), lab.folded(""));
}

#[test]
fn what_a_format_cannot_hold_is_refused_before_the_output_is_touched() {
    let lab = Lab::plain();
    let start = ("_text", made_up::KERNEL);
    made_up::kernel(&lab.path("perf.data"), start, &[made_up::MODULE], |_, _| {});
    for format in ["firefox", "perfetto"] {
        let said = lab.refusal(&format!("export --format {format} -o out"));
        assert_has(&said, "no times");
    }
    assert_has(
        &lab.refusal("export --format pprof perf.data out"),
        "name the output with -o",
    );
    assert_has(
        &lab.refusal("export --format pprof -o perf.data"),
        "the recording itself",
    );
    assert!(!lab.path("out").exists());
}

#[test]
fn an_empty_selection_is_announced_and_an_ambiguous_event_is_refused() {
    let Some(lab) = Lab::new() else { return };
    lab.build("ledger", &[]);
    lab.run("record -e page-faults/period=1/u,page-faults/period=9/u ./ledger");
    for format in ["folded", "pprof", "firefox", "perfetto", "parquet"] {
        let export = format!("export --format {format} -o {format}");
        let says_so =
            |symbol| (lab.remarks(&format!("{export} -S {symbol}"))).contains("none matches");
        assert_eq!(["tuch", "touch"].map(says_so), [true, false], "{format}");
        let said = lab.refusal(&format!("{export} -e page-faults"));
        assert_has(
            &said,
            "name one of page-faults/period=1/u, page-faults/period=9/u",
        );
    }
}

#[test]
fn by_default_the_types_of_core_count_together() {
    let Some(lab) = Lab::new() else { return };
    lab.build("ledger", &[]);
    let event = |core| format!("page-faults/period=1,name='cpu_{core}.cycles.'/u");
    lab.run(&format!(
        "record -m 32M -e {} -e {} ./ledger",
        event("core"),
        event("atom")
    ));
    // No event may be named with a slash.
    corescope_testkit::succeed(&mut lab.shell("sed -i 's,[.]cycles[.],/cycles/,g' perf.data"));
    assert_eq!(lab.folded("-e cpu_atom/cycles/").weight("touch"), 600);
    assert_eq!(lab.folded("").weight("touch"), 1200);
}
