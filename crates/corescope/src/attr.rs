//! From an event to its `perf_event_attr`.

use corescope_events::{BranchFilter, Event};
use corescope_perfdata::{Attr, AttrFlags, SampleType};

/// The branch records that make a call stack. The CPU keeps one for user code only.
pub const LBR_CALL_STACK: BranchFilter = BranchFilter::CALL_STACK
    .union(BranchFilter::USER)
    .union(BranchFilter::NO_FLAGS)
    .union(BranchFilter::NO_CYCLES)
    .union(BranchFilter::HARDWARE_INDEX);

/// The attr that selects `event` and applies its modifiers, or `None` for a time that the kernel
/// does not count. Sampling, inheritance and the read format are left to the caller.
pub fn base_attr(event: &Event) -> Option<Attr> {
    let encoding = event.encoding()?;
    let mut attr = Attr::new(encoding.kind, 0);
    [
        attr.config,
        attr.config1,
        attr.config2,
        attr.config3,
        attr.config4,
    ] = encoding.config;
    attr.bp_type = encoding.bp_type;
    let given = event.modifiers;
    let excluded = |level: bool| given.selects_levels() && !level;
    for (flag, is_set) in [
        (AttrFlags::EXCLUDE_USER, excluded(given.user)),
        (AttrFlags::EXCLUDE_KERNEL, excluded(given.kernel)),
        (AttrFlags::EXCLUDE_HV, excluded(given.hypervisor)),
        (AttrFlags::EXCLUDE_IDLE, given.non_idle),
        (AttrFlags::EXCLUDE_GUEST, given.excludes_guest()),
        (AttrFlags::EXCLUDE_HOST, given.excludes_host()),
        (AttrFlags::PINNED, given.pinned),
        (AttrFlags::EXCLUSIVE, given.exclusive),
    ] {
        attr.flags.set(flag, is_set);
    }
    attr.set_precise_ip(if given.max_precision {
        event.most_precision
    } else {
        given.precision
    });
    Some(attr)
}

/// Leaves out everything that needs the right to watch the kernel.
pub fn restrict_to_user(attr: &mut Attr) {
    attr.flags |= AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
    if attr.sample_type.contains(SampleType::CALLCHAIN) {
        attr.flags |= AttrFlags::EXCLUDE_CALLCHAIN_KERNEL;
    }
}

/// Has each sample list the last taken branches that pass `filter`.
pub fn record_branches(attr: &mut Attr, filter: BranchFilter) {
    attr.sample_type |= SampleType::BRANCH_STACK;
    attr.branch_sample_type = filter.for_attr();
}

/// Whether the samples of an event with this fixed period must state theirs.
///
/// With that field, an event that the kernel counts in software overflows once at each hit. A hit
/// of some tracepoints counts as many, such as nanoseconds, and would else give as many samples.
pub fn states_fixed_period(kind: u32, period: u64) -> bool {
    kind == Attr::TYPE_TRACEPOINT && period == 1
}

/// Whether an event of this type takes one of a PMU's few counters.
pub fn takes_a_counter(kind: u32) -> bool {
    ![
        Attr::TYPE_SOFTWARE,
        Attr::TYPE_TRACEPOINT,
        Attr::TYPE_BREAKPOINT,
    ]
    .contains(&kind)
}
