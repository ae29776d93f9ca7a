//! Event encodings, against the attrs that `perf stat -vv` shows.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use corescope::internal::base_attr;
use corescope_events::{Catalog, Event};
use corescope_perfdata::AttrFlags;
use corescope_testkit::{have, may_count, pmu_tree};

use crate::support::stderr;

type Fields = BTreeMap<String, u64>;

fn our_fields(event: &Event) -> Fields {
    let attr = base_attr(event).unwrap();
    let numbers = [
        ("type", attr.kind.into()),
        ("config", attr.config),
        ("config1", attr.config1),
        ("config2", attr.config2),
        ("bp_type", attr.bp_type.into()),
        ("precise_ip", attr.precise_ip().into()),
    ];
    let flags = AttrFlags::iter_names(&attr.flags).map(|(name, _)| (name.to_lowercase(), 1));
    let set = numbers.into_iter().filter(|(_, value)| *value != 0);
    set.map(|(name, value)| (name.to_owned(), value))
        .chain(flags)
        .collect()
}

/// The attrs of perf's attempts to open `list`, which include its fallbacks.
fn perfs_fields(sysfs: &Path, list: &str) -> Vec<Fields> {
    let mut perf = Command::new("perf");
    perf.args(["stat", "-vv", "-e", list, "true"])
        .env("SYSFS_PATH", sysfs);
    let text = stderr(&perf.output().unwrap());
    let field = |line: &str| {
        let mut words = line
            .split_whitespace()
            .filter(|word| !["{", "}", "bp_addr,", "bp_len,"].contains(word));
        let (name, value) = (words.next()?, words.next()?);
        let value = value
            .strip_prefix("0x")
            .map_or(value.parse(), |hex| u64::from_str_radix(hex, 16));
        let is_selector = !["size", "disabled", "inherit", "enable_on_exec"].contains(&name);
        Some((
            name.to_owned(),
            value.ok().filter(|it| is_selector && *it != 0)?,
        ))
    };
    let attr = |block: &str| {
        block
            .lines()
            .take_while(|line| !line.starts_with("--"))
            .filter_map(field)
            .collect()
    };
    text.split("perf_event_attr:\n").skip(1).map(attr).collect()
}

fn assert_encoded_as_by_perf(pmus: &[(&str, &'static str)], lists: &str) {
    if !may_count() || !have(&["perf"]) {
        return;
    }
    let sysfs = pmu_tree(pmus);
    let catalog = Catalog::at(sysfs.path().into(), None);
    for list in lists.split_whitespace() {
        let perfs = perfs_fields(sysfs.path(), list);
        let groups = catalog.parse(list).unwrap();
        let ours: Vec<_> = groups
            .iter()
            .flat_map(|group| &group.events)
            .map(our_fields)
            .collect();
        assert_eq!(ours.first(), perfs.first(), "{list}");
        // Without privilege, perf stops at the first event that it may not open.
        let all_tried = corescope_testkit::is_root();
        assert!(
            !all_tried || ours.iter().all(|it| perfs.contains(it)),
            "{list}: {ours:?} against {perfs:?}"
        );
    }
}

#[test]
fn generic_events_and_modifiers() {
    assert_encoded_as_by_perf(
        &[("software/type", "1")],
        "cycles,instructions,cache-references,cache-misses,branches,branch-misses,bus-cycles,ref-cycles
         idle-cycles-frontend,stalled-cycles-backend,cpu-cycles,branch-instructions
         cpu-clock,task-clock,faults,cs,migrations,minor-faults,major-faults,alignment-faults
         emulation-faults,dummy,cgroup-switches
         L1-dcache,l1d-miss,L1-icache-prefetches,LLC-prefetch-misses,dTLB-store-misses,iTLB-loads
         branch-load-misses,node-stores,L2-write-access,Data-TLB-speculative-read,r1a8,r5301c0
         cs:u cs:k cs:h cs:uk cs:I cs:G cs:H cs:GH cs:uG cs:D cs:e cs:p cs:kppp cs:W
         {cs:k,faults}:u {cs,faults}:D {cs,faults}:k {cs,faults}:G {cs:p,faults}:p named{cs,faults}:e
         mem:0x1000 mem:4096:x mem:0x1000/2:w mem:0x1000/8:rw:u mem:0x1000:u cs/config=5/u",
    );
}

#[test]
fn pmu_terms_and_aliases() {
    assert_encoded_as_by_perf(
        &[
            ("cpu/type", "4"),
            ("cpu/format/event", "config:0-7,32-35"),
            ("cpu/format/umask", "config:8-15"),
            ("cpu/format/inv", "config:23"),
            ("cpu/format/cmask", "config:24-31"),
            ("cpu/format/ldlat", "config1:0-15"),
            ("cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
            ("uncore_box_0/type", "7001"),
            ("uncore_box_0/format/event", "config:0-7"),
            ("uncore_box_1/type", "7001"),
            ("uncore_box_1/format/event", "config:0-7"),
        ],
        "cpu/event=0x3c/ cpu/event=0x1d1,umask=2,inv,cmask=16/k cpu/mem-loads/pp cpu/mem-loads,cmask=2/
         mem-loads mem-loads:u cpu/r1a8/ cpu/config=0x1234,config1=5,config2=6/ cpu/event=1,name=mine/
         uncore_box/event=4/ box/event=4/",
    );
}
