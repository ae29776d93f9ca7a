//! Only perf for Arm records CoreSight trace. On one made-up device, it and corescope must agree.

use std::path::Path;

use corescope_perfdata::Reader;
use corescope_perfdata::auxtrace::CoreSight;
use corescope_perfdata::auxtrace::coresight::Protocol;
use corescope_testkit::{Guest, succeed};

use crate::fake_tracer::*;
use crate::record_trace::program;

const CASES: [&str; 6] = [
    "-e cs_etm//u",
    "-e cs_etm//u --per-thread -m 8,64",
    "-e cs_etm/@tmc_etf0,cycacc,retstack,branch_broadcast/k -Se65536",
    "-e cs_etm/@tmc_etr0,timestamp/u --per-thread -S -m ,16",
    "-e cs_etm//u --filter 'filter leaf @ code, filter main / leaf @ code filter * @ code'",
    "-e cs_etm//u --per-thread --filter 'start main #g @ code stop 0x1010@code'",
];

/// What was asked for the first ring, and the settings that were stored for its CPU.
fn outcome(log: &str, data: &Path) -> String {
    let (event, area) = (
        requests(log, "open").pop().unwrap(),
        requests(log, "aux").remove(0),
    );
    let fields = [
        "config",
        "config2",
        "period",
        "freq",
        "inherit",
        "exclude_user",
        "exclude_kernel",
    ];
    let filter = log.lines().find(|line| line.starts_with("filter"));
    let without_folder = |part: &str| part.split('@').next().unwrap().trim().to_owned();
    let filter: Option<Vec<_>> = filter.map(|line| {
        line.splitn(3, ' ')
            .last()
            .unwrap()
            .split(',')
            .map(without_folder)
            .collect()
    });
    let settings =
        CoreSight::parse(&Reader::open(data).unwrap().split().0.trace_info.unwrap()).unwrap();
    // perf 6.1 stores no source of timestamps.
    let registers = Protocol::Ete.registers()[..Protocol::Ete.required()].iter();
    let unit = &settings.units[0];
    format!(
        "{:?} {:?} {filter:?} {:?} {:x?}",
        fields.map(|name| (name, event[name])),
        (event["cpu"] < 0, area["size"], area["overwrite"]),
        (
            settings.version,
            settings.pmu_type,
            settings.snapshot,
            unit.protocol
        ),
        registers.map(|it| unit.register(*it)).collect::<Vec<_>>()
    )
}

#[test]
fn perf_asks_and_stores_the_same() {
    for unit in [ETM4, ETE] {
        let Some(mut guest) = Guest::new() else {
            return;
        };
        let Some(board) = Board::new(unit) else {
            return;
        };
        succeed(&mut board.lab.shell("tar cf sysfs.tar sysfs"));
        guest
            .add(&board.lab.path("sysfs.tar"), "sysfs.tar")
            .add(&program(&board), "code");
        guest.compile("fake_tracer.c", &["-shared", "-fPIC"], "fake_tracer");
        guest.define("tar xf /files/sysfs.tar; cp /files/code .\n");
        for (at, case) in CASES.iter().enumerate() {
            let perf =
                "SYSFS_PATH=/out/sysfs LD_PRELOAD=/files/fake_tracer perf record -N --no-bpf-event";
            // perf ends by SIGTERM, with its file whole, if it sees the events close before the command.
            guest.step(
                &at.to_string(),
                &format!(": >tracer.log; {perf} -o {at}.data {case} true || [ $? = 143 ] && cat tracer.log"),
            );
        }
        let output = guest.run();
        for (at, case) in CASES.iter().enumerate() {
            let step = output.succeeded(&at.to_string());
            succeed(&mut board.command(&format!("record {case} true")));
            assert_eq!(
                outcome(&board.log(), &board.lab.path("perf.data")),
                outcome(&step.stdout, &output.path(&format!("{at}.data"))),
                "{case}"
            );
        }
    }
}
