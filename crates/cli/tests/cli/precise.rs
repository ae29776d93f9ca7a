//! The attrs of precise sampling, against perf's.

use std::collections::BTreeSet;

use crate::fake_machine::*;
use crate::support::*;

/// Not `mem-loads`: perf 6.1 ORs that alias's own `ldlat=3` into the one that is asked for.
const LOADS: &str = "cpu/event=0xcd,umask=0x1";
const SKYLAKE: &str = "GenuineIntel-6-55-4";
const SAPPHIRE_RAPIDS: &str = "GenuineIntel-6-8F-4";
const ZEN: &str = "AuthenticAMD-25-1-1";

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
    machine.assert_same(
        "--mem=load",
        &format!("-W -d -e '{{cpu/mem-loads-aux/,{LOADS},ldlat=30/}}:P'"),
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
fn amd_gets_ibs_where_that_is_the_same_thing() {
    let Some(machine) = Machine::new(ZEN, &[CORE, IBS], 0) else {
        return;
    };
    machine.assert_same("-e cycles:pp", "-e ibs_op//");
    machine.assert_same("-e r76:p -c 100003", "-e ibs_op// -c 100000");
    machine.assert_same("-e rc1:p", "-e ibs_op/cnt_ctl=1/");
    machine.assert_same("--mem", "-W -d -e ibs_op//");
    machine.assert_same(
        "-e '{cycles:P,instructions}:S'",
        "-e '{cycles,instructions}:S'",
    );
    for (arguments, succeeds, remark) in [
        ("-e cycles:p -c 100003", true, "100000 instead of 100003"),
        (
            "-e cycles:p --also-count instructions",
            true,
            "with AMD's IBS, by cycles",
        ),
        ("-e cache-misses:pp", false, "record --mem"),
        ("-e '{cycles:pp,instructions}:S'", false, "--also-count"),
        (
            "-e cycles:upp",
            false,
            "cannot tell user space from the kernel",
        ),
        ("--mem=load", false, "loads and stores alike"),
        ("--mem --ldlat 128", false, "drop --ldlat"),
    ] {
        assert_has(&machine.remarks(arguments, succeeds), remark);
    }
    drop(machine);
    let Some(machine) = Machine::new(ZEN, &[CORE, IBS, IBS_FILTER], 0) else {
        return;
    };
    machine.assert_same("-e cycles:upp", "-e ibs_op/swfilt=1/u");
}

#[test]
fn other_machines_say_what_they_lack() {
    let Some(machine) = Machine::new("0x00000000410fd0c0", &[&CORE[..1], SPE], 3) else {
        return;
    };
    assert_has(&machine.remarks("-e cycles:pp", true), "SPE (arm_spe_0)");
    drop(machine);
    let Some(machine) = Machine::new(SKYLAKE, &[CORE], 0) else {
        return;
    };
    assert_has(&machine.remarks("--mem", false), "--mem -e page-faults");
}

#[test]
fn a_missing_leader_is_added_and_takes_no_samples() {
    let Some(machine) = Machine::new(SAPPHIRE_RAPIDS, &[CORE, PEBS, AUXILIARY], 3) else {
        return;
    };
    let outline = |arguments| -> Vec<_> {
        let attrs = machine.attrs("$0", arguments).into_iter();
        attrs
            .map(|it| ["config", "is_member", "period", "precise_ip"].map(|key| it[key]))
            .collect()
    };
    assert_eq!(
        outline("-c 1009 -d -e mem-loads:P"),
        [[0x1cd, 1, 1009, 2], [0x8203, 0, 0, 0]]
    );
    assert_eq!(outline("-c 1009 -e mem-loads:pp"), [[0x1cd, 0, 1009, 2]]);
}

#[test]
fn the_highest_precision_is_one_that_yields_samples() {
    let Some(machine) = Machine::new(SKYLAKE, &[CORE, PEBS], 3) else {
        return;
    };
    let precision =
        |event| machine.attrs("$0", &format!("-e {event}")).first().unwrap()["precise_ip"];
    assert_eq!(precision("MEM_LOAD_RETIRED:L2_MISS:P"), 3);
    assert_eq!(precision("l1d.replacement:P"), 0);
    assert_has(
        &machine.remarks("-e l1d.replacement:pp", true),
        "yield no samples",
    );
    let pair = "-c 10007 -e '{mem_load_retired.l2_miss:pp,instructions}:S'";
    machine.assert_same(pair, pair);
}
