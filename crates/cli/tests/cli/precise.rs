//! Precise sampling on the machines that no guest has.

use crate::fake_machine::*;
use crate::support::*;

#[test]
fn ibs_with_a_filter_leaves_the_kernel_out() {
    if let Some(machine) = Machine::new("AuthenticAMD-25-1-1", &[CORE, IBS, IBS_FILTER], 0) {
        machine.assert_same("-e cycles:upp", "-e ibs_op/swfilt=1/u");
    }
}

#[test]
fn arm_points_to_spe() {
    if let Some(machine) = Machine::new("0x00000000410fd0c0", &[&CORE[..1], SPE], 3) {
        assert_has(&machine.remarks("-e cycles:pp", true), "SPE (arm_spe_0)");
    }
}

#[test]
fn loads_that_open_only_without_precision_are_refused() {
    const LISTED: Files = &[("cpu/events/mem-loads", "event=0xcd,umask=0x1")];
    if let Some(machine) = Machine::new("GenuineIntel-6-55-4", &[CORE, LISTED], 0) {
        assert_has(
            &machine.remarks("--mem", false),
            "cannot sample the addresses",
        );
    }
}

#[test]
fn a_cpu_without_memory_events_is_offered_page_faults() {
    if let Some(machine) = Machine::new("GenuineIntel-6-55-4", &[CORE], 0) {
        assert_has(&machine.remarks("--mem", false), "--mem -e page-faults");
    }
}
