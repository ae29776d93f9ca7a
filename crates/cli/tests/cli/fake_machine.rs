//! A made-up sysfs tree, and a preloaded library that stands in for its PMU: for the
//! devices and kernels that no guest has.

use std::collections::{BTreeMap, BTreeSet};
use std::process::{Command, Output};

use corescope_perfdata::SampleType;
use corescope_testkit::pmu_tree;
use tempfile::TempDir;

use crate::lab::*;
use crate::support::*;

pub type Attr = BTreeMap<String, u64>;
pub type Files = &'static [(&'static str, &'static str)];

pub const CORE: Files = &[
    ("software/type", "1"),
    ("cpu/type", "4"),
    ("cpu/format/event", "config:0-7"),
    ("cpu/format/umask", "config:8-15"),
];
pub const IBS: Files = &[
    ("ibs_op/type", "11"),
    ("ibs_op/format/cnt_ctl", "config:19"),
];
pub const IBS_FILTER: Files = &[("ibs_op/format/swfilt", "config2:0")];
pub const SPE: Files = &[
    ("armv8_pmuv3_0/type", "8"),
    ("armv8_pmuv3_0/cpus", "0"),
    ("arm_spe_0/type", "9"),
];

pub struct Machine {
    pub lab: Lab,
    sysfs: TempDir,
    cpu: &'static str,
    precision: u8,
    command: &'static str,
    pub refuses_guests: bool,
}

impl Machine {
    pub fn new(cpu: &'static str, parts: &[Files], precision: u8) -> Option<Self> {
        let lab = Lab::with_perf()?;
        lab.build("fake_pmu", &["-shared", "-fPIC"]);
        let sysfs = pmu_tree(&parts.concat());
        Some(Self {
            lab,
            sysfs,
            cpu,
            precision,
            command: "record -N",
            refuses_guests: false,
        })
    }

    pub fn for_stat(cpu: &'static str, parts: &[Files]) -> Option<Self> {
        Some(Self {
            command: "stat -x,",
            ..Self::new(cpu, parts, 0)?
        })
    }

    /// Has a command see this machine.
    fn surround<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .envs(
                self.refuses_guests
                    .then_some(("FAKE_PMU_REFUSES_GUESTS", "1")),
            )
            .env("LD_PRELOAD", "./fake_pmu")
            .env("SYSFS_PATH", self.sysfs.path())
            .env("PERF_CPUID", self.cpu)
            .env("FAKE_PMU_LOG", "attrs")
            .env("FAKE_PMU_PRECISION", self.precision.to_string())
    }

    fn run(&self, program: &str, arguments: &str) -> Output {
        std::fs::write(self.lab.path("attrs"), "").unwrap();
        let script = format!("{program} {} {arguments} true", self.command);
        self.surround(&mut self.lab.shell(&script))
            .output()
            .unwrap()
    }

    /// Those of the events that take part in the recording, and not of probes.
    pub fn attrs(&self, program: &str, arguments: &str) -> BTreeSet<Attr> {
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
            .filter(|attr| {
                attr["sample_type"] & SampleType::IP.bits() != 0 || self.command.starts_with("stat")
            })
            .collect()
    }

    pub fn assert_same(&self, ours: &str, perfs: &str) {
        let attrs = self.attrs("$0", ours);
        assert!(!attrs.is_empty());
        assert_eq!(attrs, self.attrs("perf", perfs), "{ours}");
    }

    pub fn remarks(&self, arguments: &str, succeeds: bool) -> String {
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
