//! Tests that run inside the x86 guest, against the truth that `pmu-registers.c` states.
//! `guest.rs` boots each CPU with the tests that suit it.

use corescope::{
    BranchFilter, Cause, Count, Counter, Delivery, Group, Listener, Reads, Record, Sampler,
    Sampling, Target,
};

use crate::support::*;

/// Events in each microsecond, on big cores and on small ones.
const CYCLES: u64 = 1000;
const INSTRUCTIONS: [u64; 2] = [2000, 1000];
const BRANCHES: u64 = 400;
const L2_MISSES: u64 = 4;

/// The loop has two instructions, and each lasts 2 ns.
fn run_for(microseconds: u64) {
    spin(microseconds * 250);
}

#[track_caller]
fn assert_within(actual: u64, expected: u64, percent: u64) {
    assert!(
        actual.abs_diff(expected) <= expected * percent / 100,
        "{actual} is not within {percent}% of {expected}"
    );
}

#[track_caller]
fn measured(count: Count) -> u64 {
    match count {
        Count::Measured(value) => value,
        other => panic!("{other} is not a measured count"),
    }
}

/// The system calls of 100 reads.
fn system_calls_to_read(counter: &Counter) -> u64 {
    let mut calls = Counter::new("raw_syscalls:sys_enter").unwrap();
    let reads = || (0..100).for_each(|_| _ = counter.read().unwrap());
    // The last call is the one that stops the count.
    measured(calls.measure(reads).unwrap().1) - 1
}

#[test]
#[ignore = "runs in the x86 guest"]
fn plain_reads_take_no_system_call() {
    // On Intel the first gets a fixed counter, and the second a general one.
    for (event, rate) in [
        ("instructions:u", INSTRUCTIONS[0]),
        ("branches:u", BRANCHES),
    ] {
        let mut counter = Counter::new(event).unwrap();
        counter.enable().unwrap();
        run_for(5000);
        assert_within(
            measured(counter.read_in_user_space().unwrap()),
            5000 * rate,
            1,
        );
        assert_eq!(system_calls_to_read(&counter), 0);
        counter.reset().unwrap();
        run_for(5000);
        let direct = measured(counter.read().unwrap());
        counter.disable().unwrap();
        assert_within(direct, 5000 * rate, 1);
        assert_within(measured(counter.read().unwrap()), direct, 1);
        assert_eq!(counter.read_in_user_space(), None);
        assert_eq!(system_calls_to_read(&counter), 100);
    }
}

#[test]
#[ignore = "runs in the x86 guest"]
fn plain_overflows_come_by_every_delivery() {
    for delivery in DELIVERIES {
        let listener = Listener::new(delivery).unwrap();
        let alarm = listener.alarm("cycles:u", 1000 * CYCLES).unwrap();
        alarm.refresh(3).unwrap();
        run_for(5000);
        assert_eq!(stops(&listener), [false, false, true], "{delivery:?}");
        assert_within(measured(alarm.read().unwrap()), 3000 * CYCLES, 1);
    }
    let listener = Listener::new(Delivery::RealTime).unwrap();
    let alarms = [("cycles:u", 1000 * CYCLES), ("branches:u", 3000 * BRANCHES)]
        .map(|(event, period)| listener.alarm(event, period).unwrap());
    alarms.iter().for_each(|alarm| alarm.enable().unwrap());
    run_for(10_400);
    alarms.iter().for_each(|alarm| alarm.disable().unwrap());
    let overflows = heard(&listener);
    let of = |id| overflows.iter().filter(|it| it.alarm == id).count();
    assert_eq!(alarms.each_ref().map(|alarm| of(alarm.id())), [10, 3]);
}

/// Twelve events are more than any of the CPUs has counters for.
fn assert_multiplexed(event: &str, rate: u64) {
    let counters = [event; 12].map(|event| Counter::new(event).unwrap());
    counters.iter().for_each(|it| it.enable().unwrap());
    run_for(150_000);
    // Those that have a counter now are read in user space, and the others by the kernel.
    for count in counters.each_ref().map(|it| it.read().unwrap()) {
        let Count::Scaled(estimate) = count else {
            panic!("{count} is not scaled");
        };
        assert_within(estimate, 150_000 * rate, 4);
    }
}

#[test]
#[ignore = "runs in the x86 guest"]
fn plain_multiplexed_counts_are_scaled() {
    assert_multiplexed("branches:u", BRANCHES);
    let too_many = Group::new(["branches:u"; 12]).unwrap_err();
    assert_eq!(too_many.cause(), Cause::GroupDoesNotFit);
}

/// Samples `event` once in 500 µs, with instructions counted beside it.
fn assert_counted_beside(event: &str, rate: u64, other: &str, reads: Reads) {
    let sampling = Sampling::every(500 * rate);
    let mut sampler =
        Sampler::counting(event, sampling, [other], reads, &Target::this_thread()).unwrap();
    sampler.enable().unwrap();
    run_for(20_100);
    sampler.disable().unwrap();
    let (mut parts, mut exact) = (Vec::new(), 0);
    sampler
        .drain_with_counts(|record, counts| {
            if let Record::Sample(sample) = record {
                parts.push(counts[0]);
                exact += usize::from(sample.misc & EXACT_IP != 0);
            }
        })
        .unwrap();
    /// `PERF_RECORD_MISC_EXACT_IP`
    const EXACT_IP: u16 = 1 << 14;
    let total = measured(sampler.read_others().unwrap()[0]);
    assert_within(total, 20_100 * INSTRUCTIONS[0], 2);
    assert_within(parts.len() as u64, 40, 10);
    // Without the branch records that `:pp` adds, Core 2 gives the next instruction's address.
    assert_eq!(
        exact,
        if event.ends_with("pp") {
            parts.len()
        } else {
            0
        }
    );
    let each = total / parts.len() as u64;
    parts.iter().for_each(|&part| assert_within(part, each, 5));
    if reads == Reads::AtEachDrain {
        assert_eq!(parts.iter().sum::<u64>(), total);
    }
}

#[test]
#[ignore = "runs in the x86 guest"]
fn core2_samples_l2_misses_precisely_while_it_counts_instructions() {
    for reads in [Reads::InEachSample, Reads::AtEachDrain] {
        let (misses, instructions) = ("MEM_LOAD_RETIRED:L2_MISS:u:p", "INSTRUCTIONS_RETIRED:u");
        assert_counted_beside(misses, L2_MISSES, instructions, reads);
    }
}

#[test]
#[ignore = "runs in the x86 guest"]
fn pebs_samples_have_the_counts_beside_them() {
    for reads in [Reads::InEachSample, Reads::AtEachDrain] {
        assert_counted_beside(
            "mem_load_retired.l2_miss:upp",
            L2_MISSES,
            "instructions:u",
            reads,
        );
    }
}

#[test]
#[ignore = "runs in the x86 guest"]
fn ibs_has_counts_beside_it_only_at_each_drain() {
    assert_counted_beside("cycles:pp", CYCLES, "instructions:u", Reads::AtEachDrain);
    let (sampling, target) = (Sampling::every(100_000), Target::this_thread());
    let others = ["instructions"];
    let error =
        Sampler::counting("cycles:pp", sampling, others, Reads::InEachSample, &target).unwrap_err();
    assert_eq!(error.cause(), Cause::NotSupported);
    assert!(error.to_string().contains("IBS"), "{error}");
}

// `simulated_caller(n)` calls `simulated_callee`, which takes 2 n instructions. Both have frames.
std::arch::global_asm!(
    ".globl simulated_caller, simulated_call, simulated_callee",
    "simulated_caller: push rbp; mov rbp, rsp",
    "simulated_call: call 2f; pop rbp; ret",
    "simulated_callee: 2: push rbp; mov rbp, rsp",
    "3: sub rdi, 1; jnz 3b; pop rbp; ret",
);

// SAFETY: the caller follows the C convention, and touches no memory but its frames.
unsafe extern "C" {
    safe fn simulated_caller(iterations: u64);
    fn simulated_call();
    fn simulated_callee();
}

#[test]
#[ignore = "runs in the x86 guest"]
fn pebs_and_plain_samples_have_branch_records() {
    let edge = [simulated_call, simulated_callee].map(|it| it as usize as u64);
    for event in ["cycles:u", "cycles:upp"] {
        let filter = BranchFilter::ANY_CALL | BranchFilter::USER;
        let sampling = Sampling::every(500 * CYCLES).branches(filter);
        let mut sampler = Sampler::new(event, sampling).unwrap();
        sampler.enable().unwrap();
        simulated_caller(10_200 * 250);
        sampler.disable().unwrap();
        let mut newest = Vec::new();
        sampler
            .drain(|record| {
                if let Record::Sample(sample) = record {
                    let branch = sample.branches.unwrap().iter().next().unwrap();
                    newest.push(([branch.from, branch.to], branch.cycles, branch.mispredicted));
                }
            })
            .unwrap();
        assert_eq!(newest, [(edge, 10, Some(false)); 20], "{event}");
    }
}

/// The guest's clock, and so each count, runs on while its other CPU works.
const HYBRID_PERCENT: u64 = 5;

/// Runs for 10 ms on the big core, and for 20 ms on the small one.
fn visit_both_core_types() {
    for (cpu, microseconds) in [(0, 10_000), (1, 20_000)] {
        move_to(cpu);
        run_for(microseconds);
    }
}

#[test]
#[ignore = "runs in the x86 guest"]
fn hybrid_counts_add_up_and_are_not_scaled() {
    let truth = 10_000 * INSTRUCTIONS[0] + 20_000 * INSTRUCTIONS[1];
    let mut counter = Counter::new("instructions:u").unwrap();
    let mut group = Group::new(["cycles:u", "instructions:u"]).unwrap();
    for start in [0, 1] {
        move_to(start);
        let count = counter.measure(visit_both_core_types).unwrap().1;
        assert_within(measured(count), truth, HYBRID_PERCENT);
        move_to(start);
        let counts = group.measure(visit_both_core_types).unwrap().1;
        assert_within(
            measured(counts.get(0).unwrap()),
            30_000 * CYCLES,
            HYBRID_PERCENT,
        );
        assert_within(measured(counts.get(1).unwrap()), truth, HYBRID_PERCENT);
    }
    // The events of the two types start, stop and are read at different moments.
    for (from, to) in [(0, 0), (1, 1), (0, 1), (1, 0)].repeat(50) {
        move_to(from);
        assert!(measured(counter.measure(|| move_to(to)).unwrap().1) > 0);
    }
}

#[test]
#[ignore = "runs in the x86 guest"]
fn hybrid_reads_of_one_core_type_leave_out_the_time_on_the_other() {
    let counters = ["cpu_core/instructions/u", "cpu_atom/instructions/u"];
    let [big, small] = counters.map(|event| Counter::new(event).unwrap());
    big.enable().and_then(|()| small.enable()).unwrap();
    visit_both_core_types();
    assert_within(
        measured(small.read_in_user_space().unwrap()),
        20_000 * INSTRUCTIONS[1],
        HYBRID_PERCENT,
    );
    assert_eq!(big.read_in_user_space(), None);
    assert_within(
        measured(big.read().unwrap()),
        10_000 * INSTRUCTIONS[0],
        HYBRID_PERCENT,
    );
    move_to(0);
    run_for(10_000);
    assert_within(
        measured(big.read().unwrap()),
        20_000 * INSTRUCTIONS[0],
        HYBRID_PERCENT,
    );
    assert_eq!([&big, &small].map(system_calls_to_read), [0, 100]);
}

#[test]
#[ignore = "runs in the x86 guest"]
fn hybrid_events_are_multiplexed_too() {
    move_to(1);
    assert_multiplexed("instructions:u", INSTRUCTIONS[1]);
    assert_multiplexed("cpu_atom/instructions/u", INSTRUCTIONS[1]);
}

#[test]
#[ignore = "runs in the x86 guest"]
fn hybrid_overflows_and_samples_come_from_both_core_types() {
    let listener = Listener::new(Delivery::RealTime).unwrap();
    let alarm = listener.alarm("cycles:u", 3000 * CYCLES).unwrap();
    let (sampling, target) = (Sampling::every(3000 * CYCLES), Target::this_thread());
    let mut samplers = [Reads::InEachSample, Reads::AtEachDrain].map(|reads| {
        Sampler::counting("cycles:upp", sampling, ["instructions:u"], reads, &target).unwrap()
    });
    alarm.enable().unwrap();
    samplers.iter().for_each(|it| it.enable().unwrap());
    visit_both_core_types();
    alarm.disable().unwrap();
    samplers.iter().for_each(|it| it.disable().unwrap());
    let cpus = Vec::from_iter(heard(&listener).iter().map(|it| it.cpu.unwrap()));
    assert_eq!(cpus, [0, 0, 0, 1, 1, 1, 1, 1, 1]);

    // A drain also shares out what came after the last sample: a ninth more on each core type.
    for (sampler, microseconds) in samplers.iter_mut().zip([3000, 3333]) {
        let mut samples = Vec::new();
        sampler
            .drain_with_counts(|record, counts| {
                if let Record::Sample(sample) = record {
                    samples.push((sample.cpu.unwrap(), counts[0]));
                }
            })
            .unwrap();
        assert_eq!(Vec::from_iter(samples.iter().map(|it| it.0)), cpus);
        for (cpu, instructions) in samples {
            assert_within(
                instructions,
                microseconds * INSTRUCTIONS[cpu as usize],
                HYBRID_PERCENT,
            );
        }
    }
}
