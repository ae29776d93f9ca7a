//! What each metric is made of, on each kind of core.

use std::sync::Arc;

use crate::CpuId;
use crate::core_pmu::Core;

pub type Formula = Arc<dyn Fn(&[f64]) -> f64 + Send + Sync>;

pub const TOPDOWN: &str = "TopdownL1";
pub const TOPDOWN_PARTS: [&str; 5] = [FRONTEND, BAD_SPECULATION, RETIRING, BACKEND, CONTENTION];
const FRONTEND: &str = "frontend_bound";
const BAD_SPECULATION: &str = "bad_speculation";
const RETIRING: &str = "retiring";
const BACKEND: &str = "backend_bound";
const CONTENTION: &str = "smt_contention";
const MISPREDICTED: &str = "br_mis_pred";
const FLUSH_CYCLES: &str = "stall_frontend_flush";

/// A name, whether it is a percentage, and what is divided by what.
#[rustfmt::skip]
pub const QUOTIENTS: [(&str, bool, [&str; 2]); 7] = [
    ("IPC", false, ["instructions", "cycles"]),
    ("CPI", false, ["cycles", "instructions"]),
    ("branch_miss_rate", true, ["branch-misses", "branches"]),
    ("cache_miss_rate", true, ["cache-misses", "cache-references"]),
    ("l1d_miss_rate", true, ["L1-dcache-load-misses", "L1-dcache-loads"]),
    ("llc_miss_rate", true, ["LLC-load-misses", "LLC-loads"]),
    ("kernel_share", true, ["cycles:k", "cycles"]),
];

pub struct Definition {
    pub name: &'static str,
    pub is_percent: bool,
    /// In the order of the formula's arguments.
    pub inputs: Vec<&'static str>,
    /// The input beside which it is shown.
    pub shown_at: usize,
    pub formula: Formula,
}

pub fn quotients() -> impl Iterator<Item = Definition> {
    QUOTIENTS
        .into_iter()
        .map(|(name, is_percent, inputs)| Definition {
            is_percent,
            ..share(name, &inputs, 0, |counts| counts[0] / counts[1])
        })
}

fn share(
    name: &'static str,
    inputs: &[&'static str],
    shown_at: usize,
    formula: impl Fn(&[f64]) -> f64 + Send + Sync + 'static,
) -> Definition {
    Definition {
        name,
        is_percent: true,
        inputs: inputs.to_vec(),
        shown_at,
        formula: Arc::new(formula),
    }
}

/// The shares of the pipeline's slots, or nothing if the core cannot tell.
pub fn topdown(core: &Core) -> Vec<Definition> {
    let lists = |alias| core.pmu.alias(alias).is_some();
    let slots = core.pmu.read("caps/slots");
    let slots = slots.and_then(|text| crate::syntax::number(&text).ok());
    match (core.model.map_or("", |model| model.name), slots) {
        _ if lists("topdown-be-bound") => counted_by_kind(),
        _ if lists("topdown-recovery-bubbles") => intel_by_bubbles(),
        ("amdzen4", _) => zen(6.0),
        ("amdzen5" | "amdzen6", _) => zen(8.0),
        ("neoverse-v1", _) => arm(8.0, MISPREDICTED, [4.0, 0.0], 0.0),
        ("neoverse-v2", _) => arm(8.0, MISPREDICTED, [1.0, 3.0], 0.0),
        ("neoverse-n3", _) => arm(5.0, FLUSH_CYCLES, [1.0, 0.0], 0.0),
        ("neoverse-v3", _) => arm(10.0, FLUSH_CYCLES, [1.0, 0.0], 0.0),
        ("t410", _) => nvidia(),
        // Before r0p3, it counts one front-end stall too many in each cycle.
        ("neoverse-n2", _) => {
            let is_early = matches!(core.id, Some(CpuId::Arm(midr)) if midr & 0x00f0_000f < 3);
            arm(5.0, MISPREDICTED, [1.0, 3.0], f64::from(u8::from(is_early)))
        }
        (_, Some(slots @ 1..)) if lists("stall_slot") && lists("op_retired") => {
            arm(slots as f64, MISPREDICTED, [0.0; 2], 0.0)
        }
        _ => Vec::new(),
    }
}

/// Ice Lake, Tremont and later count each kind of slot.
fn counted_by_kind() -> Vec<Definition> {
    let inputs = [
        "topdown-fe-bound",
        "topdown-bad-spec",
        "topdown-retiring",
        "topdown-be-bound",
    ];
    let part = |index: usize| {
        let formula = move |counts: &[f64]| counts[index] / counts.iter().sum::<f64>();
        share(TOPDOWN_PARTS[index], &inputs, index, formula)
    };
    (0..inputs.len()).map(part).collect()
}

/// Sandy Bridge to Skylake, and Goldmont. sysfs scales each event to slots.
fn intel_by_bubbles() -> Vec<Definition> {
    let [total, issued, retired, unfetched, recovering] = [
        "topdown-total-slots",
        "topdown-slots-issued",
        "topdown-slots-retired",
        "topdown-fetch-bubbles",
        "topdown-recovery-bubbles",
    ];
    let wasted = |it: &[f64]| (it[1] - it[2] + it[3]) / it[0];
    let rest = |it: &[f64]| 1.0 - (it[1] + it[2] + it[3]) / it[0];
    vec![
        share(FRONTEND, &[total, unfetched], 1, |it| it[1] / it[0]),
        share(
            BAD_SPECULATION,
            &[total, issued, retired, recovering],
            1,
            wasted,
        ),
        share(RETIRING, &[total, retired], 1, |it| it[1] / it[0]),
        share(BACKEND, &[total, issued, unfetched, recovering], 0, rest),
    ]
}

fn zen(width: f64) -> Vec<Definition> {
    let (cycles, retired) = ("ls_not_halted_cyc", "ex_ret_ops");
    let of_slots =
        |name, event| share(name, &[cycles, event], 1, move |it| it[1] / (width * it[0]));
    let wasted = move |it: &[f64]| (it[1] - it[2]) / (width * it[0]);
    vec![
        of_slots(FRONTEND, "de_no_dispatch_per_slot.no_ops_from_frontend"),
        share(
            BAD_SPECULATION,
            &[cycles, "de_src_op_disp.all", retired],
            1,
            wasted,
        ),
        of_slots(RETIRING, retired),
        of_slots(BACKEND, "de_no_dispatch_per_slot.backend_stalls"),
        of_slots(CONTENTION, "de_no_dispatch_per_slot.smt_contention"),
    ]
}

/// Each count of `flushes` stalls the front end and the back end for `recovery` cycles, which
/// belong to bad speculation. `excess` front-end stalls in each cycle never happened.
fn arm(width: f64, flushes: &'static str, recovery: [f64; 2], excess: f64) -> Vec<Definition> {
    let cycles = "cpu_cycles";
    let stalled = |name, event, recovery: f64, excess: f64| {
        let formula = move |it: &[f64]| (it[1] / it[0] - excess) / width - recovery * it[2] / it[0];
        share(name, &[cycles, event, flushes], 1, formula)
    };
    let inputs = [cycles, "stall_slot", "op_retired", "op_spec", flushes];
    let issuing = move |it: &[f64]| 1.0 - (it[1] / it[0] - excess) / width;
    let wasted = move |it: &[f64]| {
        (1.0 - it[2] / it[3]) * issuing(it) + (recovery[0] + recovery[1]) * it[4] / it[0]
    };
    vec![
        stalled(FRONTEND, "stall_slot_frontend", recovery[0], excess),
        share(BAD_SPECULATION, &inputs, 3, wasted),
        share(RETIRING, &inputs[..4], 2, move |it| {
            it[2] / it[3] * issuing(it)
        }),
        stalled(BACKEND, "stall_slot_backend", recovery[1], 0.0),
    ]
}

/// This core counts its slots, because SMT halves their number.
fn nvidia() -> Vec<Definition> {
    let inputs @ [slots, _, _, _, frontend, backend] = [
        "cpu_slot",
        "stall_slot",
        "op_retired",
        "op_spec",
        "stall_slot_frontend_without_mispred",
        "stall_slot_backend",
    ];
    let retiring = |it: &[f64]| it[2] / it[3] * (1.0 - it[1] / it[0]);
    let rest = move |it: &[f64]| 1.0 - retiring(it) - (it[4] + it[5]) / it[0];
    vec![
        share(FRONTEND, &[slots, frontend], 1, |it| it[1] / it[0]),
        share(BAD_SPECULATION, &inputs, 3, rest),
        share(RETIRING, &inputs[..4], 2, retiring),
        share(BACKEND, &[slots, backend], 1, |it| it[1] / it[0]),
    ]
}
