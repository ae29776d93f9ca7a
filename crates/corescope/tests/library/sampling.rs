//! Samplers.

use corescope::perfdata::{ChainItem, Side, chain_items};
use corescope::{Cause, Reads, Record, Sampler, Sampling, Target};

use crate::support::*;

#[test]
fn samples_carry_their_fields_across_the_end_of_the_ring() {
    let Some(_turn) = turn() else { return };
    let sampling = Sampling::every(1)
        .data_addresses()
        .call_chains()
        .buffer_size(60_000);
    let (mut sampler, mut pages) = (
        Sampler::new("page-faults:u", sampling).unwrap(),
        Pages::new(5000),
    );
    let (first, page, cpu) = (
        pages.next_address() as u64,
        rustix::param::page_size() as u64,
        allowed_cpus()[0],
    );
    let mut addresses = Vec::with_capacity(5000);
    move_to(cpu);
    for _ in 0..200 {
        sampler.enable().unwrap();
        pages.touch(25);
        sampler.disable().unwrap();
        let visit = |record: Record<'_>| {
            let Record::Sample(sample) = record else {
                panic!("{record:?}")
            };
            assert_eq!(
                (sample.task, sample.cpu, sample.period),
                (Some((std::process::id(), own_thread())), Some(cpu), Some(1))
            );
            let leaf = chain_items(sample.chain.unwrap(), sample.mode()).next();
            assert_eq!(
                leaf,
                Some(ChainItem::Instruction(sample.mode(), sample.ip.unwrap()))
            );
            addresses.extend(
                sample
                    .addr
                    .filter(|address| (first..first + 5000 * page).contains(address)),
            );
        };
        sampler.drain(visit).unwrap();
    }
    assert!(
        addresses
            .into_iter()
            .eq((0..5000).map(|number| first + number * page))
    );
}

#[test]
fn samples_and_losses_add_up_to_the_count() {
    let Some(_turn) = turn() else { return };
    let (mut sampler, mut pages) = (
        Sampler::new("page-faults", Sampling::every(10).buffer_size(1)).unwrap(),
        Pages::new(30_100),
    );
    let (mut samples, mut lost) = (0, 0);
    for count in [30_000, 100] {
        sampler.enable().unwrap();
        pages.touch(count);
        sampler.disable().unwrap();
        sampler.wait(std::time::Duration::from_millis(10)).unwrap();
        let visit = |record: Record<'_>| match record {
            Record::Sample(_) => samples += 1,
            Record::Side(Side::Lost { count, .. }, _) => lost += count,
            _ => {}
        };
        sampler.drain(visit).unwrap();
    }
    assert!(lost > 0);
    assert_eq!(
        Some(samples + lost),
        sampler.read().unwrap().value().map(|count| count / 10)
    );
}

#[test]
fn a_process_reports_its_new_threads_their_switches_and_its_clock() {
    let Some(_turn) = turn() else { return };
    let sampling = Sampling::frequency(1000)
        .tasks_and_mappings()
        .context_switches();
    let mut sampler = Sampler::on("cpu-clock:u", sampling, &Target::this_process()).unwrap();
    sampler.enable().unwrap();
    let work = || {
        std::thread::sleep(std::time::Duration::from_millis(5));
        spin(50_000_000);
        own_thread()
    };
    let worker = std::thread::Builder::new()
        .name("worker".into())
        .spawn(work)
        .unwrap()
        .join()
        .unwrap();
    let (mut periods, mut seen) = (Vec::new(), [false; 3]);
    let visit = |record: Record<'_>| match record {
        Record::Sample(sample) if sample.task.unwrap().1 == worker => periods.push(sample.period),
        Record::Side(Side::Fork(task), _) => seen[0] |= task.tid == worker,
        Record::Side(Side::Comm(comm), _) => {
            seen[1] |= (comm.tid, comm.name) == (worker, b"worker")
        }
        Record::Side(Side::Switch(switch), id) => {
            seen[2] |= switch.out && id.task.unwrap().1 == worker
        }
        _ => {}
    };
    sampler.drain(visit).unwrap();
    assert_eq!(seen, [true; 3]);
    assert!(matches!(
        sampler.read().unwrap(),
        corescope::Count::Measured(1..)
    ));
    assert!(!periods.is_empty() && periods.iter().all(|period| *period == Some(1_000_000)));
}

#[test]
fn a_tracepoint_gives_its_fields() {
    let Some(_turn) = turn_in_guest() else { return };
    let mut sampler =
        Sampler::new("syscalls:sys_enter_close", Sampling::every(1).raw_data()).unwrap();
    sampler.enable().unwrap();
    // SAFETY: no such descriptor is open.
    unsafe { libc::close(12_345) };
    let mut descriptors = Vec::new();
    let visit = |record: Record<'_>| {
        if let Record::Sample(sample) = record {
            descriptors.push(u32::from_ne_bytes(
                sample.raw.unwrap()[16..20].try_into().unwrap(),
            ));
        }
    };
    sampler.drain(visit).unwrap();
    assert_eq!(descriptors, [12_345]);
}

/// What the samples of one drain got of the first counted event, and their number.
fn drained(sampler: &mut Sampler) -> (u64, u64) {
    let (mut sum, mut samples) = (0, 0);
    let visit = |record: Record<'_>, counts: &[u64]| {
        if let Record::Sample(_) = record {
            (sum, samples) = (sum + counts[0], samples + 1);
        }
    };
    sampler.drain_with_counts(visit).unwrap();
    (sum, samples)
}

#[test]
fn samples_get_what_other_events_counted() {
    let Some(_turn) = turn() else { return };
    static TALLY: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    let writes = corescope::Event::watchpoint(TALLY.as_ptr().addr(), 8, corescope::Access::Write)
        .user_only();
    if is_in_guest() {
        return;
    }
    for reads in [Reads::InEachSample, Reads::AtEachDrain] {
        let (sampling, target) = (Sampling::every(1), Target::this_thread());
        let mut sampler =
            Sampler::counting("page-faults:upp", sampling, [&writes], reads, &target).unwrap();
        let mut pages = Pages::new(300);
        for (faults, writes_each) in [(100, 7), (200, 2)] {
            sampler.enable().unwrap();
            for _ in 0..faults {
                (0..writes_each)
                    .for_each(|it| TALLY.store(it, std::sync::atomic::Ordering::SeqCst));
                pages.touch(1);
            }
            sampler.disable().unwrap();
            let (sum, samples) = drained(&mut sampler);
            assert_eq!(sum, faults * writes_each, "{reads:?}");
            assert!((faults..faults + 5).contains(&samples), "{samples}");
        }
        assert_eq!(
            sampler.read_others().unwrap(),
            [corescope::Count::Measured(1100)]
        );
    }
}

#[test]
fn samples_of_cycles_get_their_instructions() {
    let Some(_turn) = turn_in_guest() else { return };
    for reads in [Reads::InEachSample, Reads::AtEachDrain] {
        let (sampling, target) = (Sampling::every(100_000), Target::this_thread());
        let mut sampler =
            Sampler::counting("cycles:upp", sampling, ["instructions:u"], reads, &target).unwrap();
        assert!(
            sampler.notes()[0].contains("not precise"),
            "{:?}",
            sampler.notes()
        );
        sampler.enable().unwrap();
        spin(5_000_000);
        sampler.disable().unwrap();
        let (sum, samples) = drained(&mut sampler);
        let total = sampler.read_others().unwrap()[0].value().unwrap();
        assert_eq!(samples, sampler.read().unwrap().value().unwrap() / 100_000);
        assert!(
            samples > 0
                && total - sum
                    <= if reads == Reads::AtEachDrain {
                        0
                    } else {
                        100_000
                    },
            "{sum} of {total}"
        );
    }
}

#[test]
fn a_sample_holds_the_registers_and_the_top_of_the_stack() {
    let Some(_turn) = turn() else { return };
    let open = |registers, bytes| {
        Sampler::new(
            "page-faults:u",
            Sampling::every(1).stack_copies(registers, bytes),
        )
    };
    for (registers, bytes) in [(0, 64), (1, 60), (1, 64 << 10)] {
        assert_eq!(
            open(registers, bytes).unwrap_err().cause(),
            Cause::InvalidUse
        );
    }
    let (mut sampler, mut pages) = (open(0b11, 2048).unwrap(), Pages::new(10));
    let local = *b"a local variable";
    std::hint::black_box(&local);
    sampler.enable().unwrap();
    pages.touch(10);
    sampler.disable().unwrap();
    std::hint::black_box(&local);
    let mut holding_it = 0;
    let visit = |record: Record<'_>| {
        let Record::Sample(sample) = record else {
            panic!("{record:?}")
        };
        assert_eq!(sample.user_registers.unwrap().values.len(), 2);
        let mut stack = sample.user_stack.unwrap().windows(local.len());
        holding_it += usize::from(stack.any(|bytes| bytes == local));
    };
    sampler.drain(visit).unwrap();
    assert!(holding_it >= 10, "{holding_it}");
}

#[test]
fn a_clock_states_the_period_that_its_timer_keeps() {
    let Some(_turn) = turn() else { return };
    for (clock, period) in [("cpu-clock", 1), ("task-clock", 9999)] {
        let mut sampler = Sampler::new(clock, Sampling::every(period)).unwrap();
        assert!(sampler.notes().iter().any(|it| it.contains("10000 ns")));
        let mut periods = Vec::new();
        while periods.is_empty() {
            sampler.enable().unwrap();
            spin(100_000);
            sampler.disable().unwrap();
            let visit = |record: Record<'_>| {
                if let Record::Sample(sample) = record {
                    periods.push(sample.period);
                }
            };
            sampler.drain(visit).unwrap();
        }
        assert!(periods.iter().all(|&it| it == Some(10_000)), "{periods:?}");
    }
}
