//! The attrs of precise sampling, against perf's. A preloaded library stands in for the PMU.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Output;

use corescope_perfdata::SampleType;
use corescope_testkit::pmu_tree;
use tempfile::TempDir;

use crate::lab::*;
use crate::support::*;

type Attr = BTreeMap<String, u64>;
type Files = &'static [(&'static str, &'static str)];

const CORE: Files = &[
    ("software/type", "1"),
    ("cpu/type", "4"),
    ("cpu/format/event", "config:0-7"),
    ("cpu/format/umask", "config:8-15"),
];
const PEBS: Files = &[
    ("cpu/format/ldlat", "config1:0-15"),
    ("cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
    ("cpu/events/mem-stores", "event=0xd0,umask=0x82"),
];
const AUXILIARY: Files = &[("cpu/events/mem-loads-aux", "event=0x03,umask=0x82")];
const IBS: Files = &[
    ("ibs_op/type", "11"),
    ("ibs_op/format/cnt_ctl", "config:19"),
];
const IBS_FILTER: Files = &[("ibs_op/format/swfilt", "config2:0")];
const SPE: Files = &[
    ("armv8_pmuv3_0/type", "8"),
    ("armv8_pmuv3_0/cpus", "0"),
    ("arm_spe_0/type", "9"),
];

struct Machine {
    lab: Lab,
    sysfs: TempDir,
    cpu: &'static str,
    precision: u8,
}

impl Machine {
    fn new(cpu: &'static str, parts: &[Files], precision: u8) -> Option<Self> {
        let lab = Lab::with_perf()?;
        lab.build("fake_pmu", &["-shared", "-fPIC"]);
        let sysfs = pmu_tree(&parts.concat());
        Some(Self {
            lab,
            sysfs,
            cpu,
            precision,
        })
    }

    fn run(&self, program: &str, arguments: &str) -> Output {
        std::fs::write(self.lab.path("attrs"), "").unwrap();
        self.lab
            .shell(&format!(
                "LD_PRELOAD=./fake_pmu {program} record -N {arguments} true"
            ))
            .env("SYSFS_PATH", self.sysfs.path())
            .env("PERF_CPUID", self.cpu)
            .env("FAKE_PMU_LOG", "attrs")
            .env("FAKE_PMU_PRECISION", self.precision.to_string())
            .output()
            .unwrap()
    }

    /// Those of the events that take part in the recording, and not of probes.
    fn attrs(&self, program: &str, arguments: &str) -> BTreeSet<Attr> {
        let output = self.run(program, arguments);
        assert!(
            output.status.success(),
            "{program} {arguments}: {}",
            stderr(&output)
        );
        let field = |word: &str| {
            let (name, value) = word.split_once('=').unwrap();
            // Either tells the events of a file apart.
            let identity = (SampleType::ID | SampleType::IDENTIFIER).bits();
            let value =
                value.parse::<u64>().unwrap() & if name == "sample_type" { !identity } else { !0 };
            (name.to_owned(), value)
        };
        let log = std::fs::read_to_string(self.lab.path("attrs")).unwrap();
        let attrs = log
            .lines()
            .map(|line| line.split(' ').map(field).collect::<Attr>());
        attrs
            .filter(|attr| attr["sample_type"] & SampleType::IP.bits() != 0)
            .collect()
    }

    fn assert_same(&self, ours: &str, perfs: &str) {
        let attrs = self.attrs("$0", ours);
        assert!(!attrs.is_empty());
        assert_eq!(attrs, self.attrs("perf", perfs), "{ours}");
    }

    fn remarks(&self, arguments: &str, succeeds: bool) -> String {
        let output = self.run("$0", arguments);
        assert_eq!(
            output.status.success(),
            succeeds,
            "{arguments}: {}",
            stderr(&output)
        );
        stderr(&output)
    }
}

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
    let Some(machine) = Machine::new(SAPPHIRE_RAPIDS, &[CORE, PEBS, AUXILIARY], 3) else {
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
    assert_has(&machine.remarks("--mem", false), "SPE (arm_spe_0)");
    drop(machine);
    let Some(machine) = Machine::new(SKYLAKE, &[CORE], 0) else {
        return;
    };
    assert_has(&machine.remarks("--mem", false), "--mem -e page-faults");
}
