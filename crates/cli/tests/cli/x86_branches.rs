//! Recording branches and LBR call stacks, and the attrs of all that perf 7.3 records alike.

use corescope_perfdata::{Attr, AttrFlags, SampleType};
use corescope_testkit::{newest_perf, stdout_of};

use crate::lab::WITH_FRAME_POINTERS;
use crate::simulated::*;
use crate::support::*;

const WORK: &str = "steady 0 0 50";

#[test]
fn branches_and_call_stacks_are_those_of_the_cpu_and_perf_reads_them() {
    let Some(perf) = newest_perf() else { return };
    for cpu in ["skylake", "alderlake"] {
        let Some(mut guest) = machine(&format!("--cpu {cpu}")) else {
            return;
        };
        let flags = [WITH_FRAME_POINTERS, "-static", "-DDEPTH=40"];
        guest
            .compile("steady.c", &flags, "deep")
            .define("as=nobody\n");
        let refusals = [
            ("kernel", "-j any,k", "recording the kernel's branches"),
            ("software", "-b -e cpu-clock", "only hardware events"),
            (
                "both",
                "-b --call-graph lbr",
                "either the last branches or the call stack",
            ),
            ("typo", "-e cycles/branch_type=any_cal/", "any_call"),
        ];
        let recorded = [
            ("calls", "-j ANY_CALL,u"),
            ("term", "-e cycles/branch_type=any_call/,cpu-clock"),
            ("turned-off", "-b -e cycles,cpu-clock/branch_type=no/"),
            ("with-dwarf", "-b -g -c 250000"),
            ("lbr", "--call-graph lbr -c 250000"),
        ];
        let refused = refusals.map(|(step, arguments, _)| (step, arguments));
        for (step, arguments) in recorded.into_iter().chain(refused) {
            guest.step(step, &format!("record {step} {arguments} {WORK} 1 50"));
        }
        guest.step("deep", "record deep -c 250000 --call-graph lbr deep 50");
        let results = Results(guest.run());

        for (step, _, reason) in refusals {
            assert_has(&results.refusal(step), reason);
        }
        for step in ["calls", "term", "turned-off", "with-dwarf"] {
            let keys = "-b --sort symbol_from,symbol_to,cycles,mispredict";
            let text = single_spaced(&results.read(step, &format!("report --stdio {keys}")));
            // The simulator's nth record took 10 n cycles, and each second one is mispredicted.
            for call in [
                "middle [.] spin 10 N",
                "outer [.] middle 20 Y",
                "main [.] outer 30 N",
            ] {
                assert_has(&text, call);
            }
        }
        for step in ["lbr", "with-dwarf"] {
            let folded = results.folded(step);
            assert!(folded.percent(STEADY) > 90.0, "{step}: {folded:#?}");
            assert_eq!(folded.weight("[truncated];spin"), 0);
        }
        let deep = results.folded("deep");
        assert!(deep.percent("[truncated]") > 90.0, "{deep:#?}");

        let perfs = |step: &str, arguments: &str| {
            let mut command = std::process::Command::new(&perf);
            command.args(arguments.split(' ')).arg("-fi");
            stdout_of(command.arg(results.path(&format!("{step}.data"))))
        };
        // These are the fields that llvm-profgen and perf2bolt ask perf for.
        let records = |text: String| -> Vec<Vec<String>> {
            let fields = |word: &str| word.split('/').take(6).collect::<Vec<_>>().join("/");
            let words = |line: &str| line.split_whitespace().map(fields).collect();
            text.lines().map(words).collect()
        };
        let ours = records(results.read("calls", "script -F ip,brstack"));
        assert!(ours.len() > 300);
        assert_eq!(ours, records(perfs("calls", "script -F ip,brstack")));
        assert_has(&perfs("calls", "report --stdio"), "Source Symbol");
        assert_has(&perfs("lbr", "report --header-only"), "branches=32");
        let stacks = single_spaced(&perfs("lbr", "script -F ip,sym"));
        let stack = regex_lite::Regex::new(r"spin \w+ middle \w+ outer \w+ main").unwrap();
        assert!(stack.find_iter(&stacks).count() > 300, "{stacks}");
    }
}

/// What selects an event and shapes its samples. perf leaves guests in from 6.13 on.
fn essentials(attr: &Attr) -> impl Ord + std::fmt::Debug + use<> {
    use AttrFlags as F;
    let flags = F::EXCLUDE_USER | F::EXCLUDE_KERNEL | F::EXCLUDE_HV | F::EXCLUDE_HOST | F::FREQ;
    // Either of these tells the events of a file apart.
    let fields = attr.sample_type - SampleType::ID - SampleType::IDENTIFIER;
    (
        (attr.kind, attr.config, attr.config1, attr.precise_ip()),
        (attr.sample_period, fields.bits(), attr.branch_sample_type),
        (attr.flags & flags).bits(),
    )
}

#[test]
fn attrs_are_those_of_the_newest_perf() {
    let Some(perf) = newest_perf() else { return };
    let same = |arguments| (arguments, arguments);
    let intel = [
        same("-b"),
        same("-F 999 -e cycles,branches:u,branches:k,cycles:pp,LLC-loads/branch_type=any_ret/"),
        same("-j any_call,ind_jmp,cond,u,save_type"),
        same("--call-graph lbr"),
        same("-c 10007 -e '{mem_load_retired.l2_miss:upp,r00c0}:S'"),
        // perf adds the 3 in the alias `mem-loads` to the latency that is asked for.
        (
            "--mem",
            "-W -d -e cpu/event=0xcd,umask=1,ldlat=30/P,cpu/mem-stores/P",
        ),
    ];
    let amd = [
        same("-F 999"),
        ("--mem", "-W -d -e ibs_op//"),
        ("-e rc1:p", "-e ibs_op/cnt_ctl=1/"),
    ];
    for (cpu, cases) in [
        ("skylake", &intel[..]),
        ("alderlake", &intel[..2]),
        ("zen4", &amd),
    ] {
        let Some(mut guest) = machine(&format!("--cpu {cpu}")) else {
            return;
        };
        let perfs = format!("{} record -N -B --no-bpf-event", perf.display());
        for (number, (ours, theirs)) in cases.iter().enumerate() {
            guest.step(
                &format!("ours{number}"),
                &format!("record ours{number} {ours} true"),
            );
            let line = format!("{perfs} -o perf{number}.data {theirs} true");
            guest.step(&format!("perf{number}"), &line);
        }
        let results = Results(guest.run());
        for (number, (arguments, _)) in cases.iter().enumerate() {
            let attrs = |program: &str| {
                let events = results.events(&format!("{program}{number}"));
                let mut attrs: Vec<_> = events.iter().map(|it| essentials(&it.attr)).collect();
                attrs.sort();
                attrs
            };
            assert!(!attrs("ours").is_empty());
            assert_eq!(attrs("ours"), attrs("perf"), "{cpu}: {arguments}");
        }
    }
}
