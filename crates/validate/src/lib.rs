//! `doctor --validate`: checks this machine's counters against loops with known answers.
//!
//! The checks open their events through the public `corescope` library, as users do.
//!
//! This crate is internal to corescope, and may change in any release.

mod calls;
mod core_type;
mod counts;
mod emulation;
mod loops;
mod machine;
mod multiplexing;
mod outcome;
mod overflow;
mod own_code;
mod page_faults;
mod precise;
mod report;
mod sampling;

use corescope::Counter;
use corescope::internal::check_open_is_survivable;
use corescope_events::Catalog;

use core_type::CoreType;
use outcome::{Outcome, Unchecked, with_retries};
pub use report::Report;
use report::Row;

/// A row's name, and its check on `T`.
type Check<T> = (&'static str, fn(&T) -> Outcome);

const SOFTWARE_CHECKS: [Check<()>; 4] = [
    ("page-faults", |()| page_faults::count()),
    ("overflow-signals", |()| page_faults::signals()),
    ("frame-pointers", |()| calls::frame_pointers("cpu-clock:u")),
    ("stack-copies", |()| calls::stack_copies("cpu-clock:u")),
];

const HARDWARE_CHECKS: [Check<CoreType>; 14] = [
    ("instructions", counts::instructions),
    ("branches", counts::branches),
    ("double-work", counts::double_work),
    ("instruction-counters", counts::instruction_counters),
    ("cycle-counters", counts::cycle_counters),
    ("user-read", counts::user_read),
    ("multiplexing", multiplexing::multiplexing),
    ("overflow-signals", overflow::signals),
    ("overflow-samples", overflow::samples),
    ("precise-loop", precise::in_loop),
    ("precise-instruction", precise::on_instruction),
    ("branch-records", calls::branch_records),
    ("frame-pointers", |core| {
        calls::frame_pointers(&core.pinned("cycles"))
    }),
    ("stack-copies", |core| {
        calls::stack_copies(&core.pinned("cycles"))
    }),
];

const HYBRID_CHECKS: [Check<[CoreType]>; 1] = [("migration", counts::migration)];

/// Runs every check, on the calling process alone. It changes no setting.
pub fn validate() -> Report {
    let catalog = Catalog::host();
    let types = CoreType::all(&catalog);
    // The checks move between CPUs, which a thread of their own keeps from the caller.
    let rows = std::thread::scope(|threads| threads.spawn(|| check_all(&types)).join());
    Report {
        machine: machine::describe(&catalog),
        rows: rows.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
    }
}

fn check_all(types: &[CoreType]) -> Vec<Row> {
    let may_open = check_open_is_survivable().map_err(|why| Unchecked::new(why.reason));
    let mut rows = run(&SOFTWARE_CHECKS, &(), Some("software"), &may_open);
    for core in types {
        let is_ready = may_open.clone().and_then(|()| {
            Counter::new(core.pinned("cycles"))?;
            core.move_here()
        });
        let mut hardware = run(&HARDWARE_CHECKS, core, core.pmu.as_deref(), &is_ready);
        emulation::excuse_if_emulated(core, &mut hardware);
        rows.extend(hardware);
    }
    if types.len() > 1 {
        rows.extend(run(&HYBRID_CHECKS, types, Some("all"), &may_open));
    }
    rows
}

fn run<T: ?Sized>(
    checks: &[Check<T>],
    subject: &T,
    pmu: Option<&str>,
    is_ready: &Result<(), Unchecked>,
) -> Vec<Row> {
    let row = |&(name, check): &Check<T>| Row {
        check: name,
        pmu: pmu.map(String::from),
        outcome: is_ready
            .clone()
            .and_then(|()| with_retries(|| check(subject))),
    };
    checks.iter().map(row).collect()
}
