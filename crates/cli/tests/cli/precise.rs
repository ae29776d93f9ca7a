//! The attrs of precise sampling that no guest test compares with perf's, and machines that no guest has.

use std::collections::BTreeSet;

use crate::fake_machine::*;
use crate::support::*;

/// Not `mem-loads`: perf 6.1 ORs that alias's own `ldlat=3` into the one that is asked for.
const LOADS: &str = "cpu/event=0xcd,umask=0x1";
const SKYLAKE: &str = "GenuineIntel-6-55-4";
const SAPPHIRE_RAPIDS: &str = "GenuineIntel-6-8F-4";
const PEBS: Files = &[
    ("cpu/format/ldlat", "config1:0-15"),
    ("cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
    ("cpu/events/mem-stores", "event=0xd0,umask=0x82"),
];
const AUXILIARY: Files = &[("cpu/events/mem-loads-aux", "event=0x03,umask=0x82")];

#[test]
fn pebs_gets_the_attrs_that_perf_gives_it() {
    let Some(machine) = Machine::new(SKYLAKE, &[CORE, PEBS], 2) else {
        return;
    };
    for arguments in [
        "-e cpu/event=0xd1,umask=0x10/upp -c 10007",
        "-e '{cpu/event=0xd1,umask=0x10/pp,instructions}:S' -c 10007",
        "-e cycles:P",
    ] {
        machine.assert_same(arguments, arguments);
    }
    assert_eq!(
        machine.attrs("$0", "-e cycles:P").first().unwrap()["precise_ip"],
        2
    );
    assert_has(
        &machine.remarks("-e cycles:ppp", false),
        "precision 2 at most",
    );
    machine.assert_same(
        "--mem",
        &format!("-W -d -e {LOADS},ldlat=30/P -e cpu/mem-stores/P"),
    );
    machine.assert_same(
        "--mem=LOAD --ldlat 128",
        &format!("-W -d -e {LOADS},ldlat=128/P"),
    );
    machine.assert_same("--mem=store", "-W -d -e cpu/mem-stores/P");
}

#[test]
fn also_count_leaves_the_samples_fit_for_batching() {
    let Some(machine) = Machine::new(SKYLAKE, &[CORE, PEBS], 2) else {
        return;
    };
    let alone = "-e cpu/event=0xd1,umask=0x10/pp -c 10007";
    let (sampled, counted): (BTreeSet<_>, BTreeSet<_>) = machine
        .attrs("$0", &format!("{alone} --also-count instructions"))
        .into_iter()
        .partition(|attr| attr["period"] > 0);
    assert_eq!(sampled, machine.attrs("perf", alone));
    assert_eq!(
        counted
            .iter()
            .map(|attr| (attr["type"], attr["config"]))
            .collect::<Vec<_>>(),
        [(0, 1)]
    );
}

#[test]
fn loads_get_their_auxiliary_leader() {
    let Some(machine) = Machine::new(SAPPHIRE_RAPIDS, &[CORE, PEBS, AUXILIARY], 2) else {
        return;
    };
    // A precise leader would take the only counter that stores can use.
    machine.assert_same(
        "--mem=load",
        &format!("-W -d -e '{{cpu/mem-loads-aux/,{LOADS},ldlat=30/P}}'"),
    );
    for arguments in [
        "-c 1009 -e '{cpu/mem-loads-aux/,cpu/mem-loads/pp,instructions}:S'",
        "-c 1009 --mem=load --also-count instructions",
    ] {
        let attrs = machine.attrs("$0", arguments);
        let sampled: Vec<_> = attrs
            .iter()
            .filter(|attr| attr["period"] > 0)
            .map(|attr| attr["config"])
            .collect();
        assert_eq!((attrs.len(), sampled), (3, vec![0x1cd]), "{arguments}");
    }
}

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
    if let Some(machine) = Machine::new(SKYLAKE, &[CORE, LISTED], 0) {
        assert_has(
            &machine.remarks("--mem", false),
            "cannot sample the addresses",
        );
    }
}

#[test]
fn a_cpu_without_memory_events_is_offered_page_faults() {
    if let Some(machine) = Machine::new(SKYLAKE, &[CORE], 0) {
        assert_has(&machine.remarks("--mem", false), "--mem -e page-faults");
    }
}
