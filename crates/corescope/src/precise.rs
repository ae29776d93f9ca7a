//! Precise sampling on CPUs whose counters cannot do it.
//!
//! Intel's counters are precise by themselves. AMD and Arm have a separate unit that samples
//! operations instead of events, which is the same thing for only a few requests.

use corescope_events::{Catalog, Event, Group, Source};
use corescope_perfdata::{Attr, AttrFlags};

use crate::schedule::{host_setting, needs_plan};

const IBS: &str = "ibs_op";
const AMD_CYCLES: u64 = 0x76;
const AMD_OPERATIONS: u64 = 0xc1;
/// IBS has no bits for the rest of a period.
const IBS_PERIOD_STEP: u64 = 16;

/// The spelling of AMD's sampler of operations, with these terms, if the machine has it.
pub fn ibs_event(catalog: &Catalog, terms: &[&str]) -> Option<String> {
    // Only with this filter can it leave out the kernel, and so run without privilege.
    let variants = [[terms, &["swfilt=1"]].concat(), terms.to_vec()];
    let mut names = variants.iter().map(|it| format!("{IBS}/{}/", it.join(",")));
    names.find(|name| catalog.parse(name).is_ok())
}

/// The name of Arm's sampler of operations, if the machine has it.
pub fn spe_pmu(catalog: &Catalog) -> Option<String> {
    catalog.parse("arm_spe//").ok()?[0].events[0].pmu.clone()
}

/// Gives each precise event of one kernel group to the unit that can sample it, and each with `P`
/// the most that fits. Returns what to tell the user, or why that is impossible.
pub fn direct_precise(catalog: &Catalog, group: &mut [Event]) -> Result<Vec<String>, String> {
    let mut notes = choose_units(catalog, group)?;
    let is_explained = !notes.is_empty();
    if needs_plan(catalog, &*group) {
        let events = group.to_vec();
        let plan = catalog.plan(&[Group { name: None, events }], host_setting());
        for member in plan.members().filter(|it| it.counter.is_some()) {
            if let Some(position) = member.origin {
                group[position].most_precision = member.precision;
                notes.extend(member.caution.clone().filter(|_| !is_explained));
            }
        }
    }
    Ok(notes)
}

fn choose_units(catalog: &Catalog, group: &mut [Event]) -> Result<Vec<String>, String> {
    let is_precise = |event: &Event| event.modifiers.precision > 0;
    let takes_any = |event: &Event| event.modifiers.max_precision;
    // The kernel settles a lone `:P` by itself.
    if !group.iter().any(is_precise) && (group.len() == 1 || !group.iter().any(takes_any)) {
        return Ok(Vec::new());
    }
    let cores = catalog.core_pmus();
    let is_core = |event: &Event| {
        event.encoding().is_some_and(|it| it.is_for_cpu())
            || event.pmu.as_deref().is_some_and(|pmu| cores.contains(&pmu))
    };
    let has_company = group.iter().filter(|event| is_core(event)).count() > 1;
    let is_arm = cores
        .iter()
        .any(|pmu| pmu.starts_with("arm") || pmu.starts_with("apple"));
    let has_ibs = ibs_event(catalog, &[]).is_some();
    let mut notes = Vec::new();
    for event in group.iter_mut().filter(|event| is_core(event)) {
        if has_ibs && takes_any(event) && has_company {
            (event.modifiers.max_precision, event.modifiers.precision) = (false, 0);
            notes.push(format!(
                "'{}' is not precise, since AMD's IBS cannot share a group with counters",
                event.name
            ));
        } else if has_ibs && is_precise(event) && !takes_any(event) {
            notes.push(hand_to_ibs(catalog, event, has_company)?);
        } else if is_arm && is_precise(event) {
            notes.push(explain_arm(catalog, event));
        }
    }
    Ok(notes)
}

fn hand_to_ibs(catalog: &Catalog, event: &mut Event, has_company: bool) -> Result<String, String> {
    let name = &event.name;
    let raw = match event.source {
        Source::Kernel(encoding) if event.generic_name().is_none() => Some(encoding.config[0]),
        _ => None,
    };
    let (terms, unit): (&[&str], _) = match raw {
        Some(AMD_OPERATIONS) => (&["cnt_ctl=1"], "dispatched operations"),
        Some(AMD_CYCLES) => (&[], "cycles"),
        None if event.generic_name().as_deref() == Some("cycles") => (&[], "cycles"),
        _ => {
            return Err(format!(
                "'{name}' cannot be precise: AMD's counters are not, and its IBS samples only by cycles or \
                 by operations (rc1); drop the p, or see where loads miss with 'corescope record --mem'"
            ));
        }
    };
    if has_company {
        return Err(format!(
            "'{name}' needs AMD's IBS, which cannot share a group with counters; \
             read the others at each drain instead (--also-count)"
        ));
    }
    let spelling = ibs_event(catalog, terms).unwrap_or_default();
    if event.modifiers.selects_levels() && !spelling.contains("swfilt") {
        return Err(format!(
            "'{name}' needs AMD's IBS, which on this kernel cannot tell user space from the kernel; \
             drop the u, k and h modifiers, or the p"
        ));
    }
    let groups = catalog.parse(&spelling).map_err(|it| it.to_string())?;
    let ibs = &groups[0].events[0];
    let note = format!("sampling '{name}' with AMD's IBS, by {unit}: {spelling}");
    (event.source, event.pmu, event.cpus) = (ibs.source, ibs.pmu.clone(), ibs.cpus.clone());
    event.modifiers.precision = 0;
    Ok(note)
}

/// The kernel accepts the request, and ignores it.
fn explain_arm(catalog: &Catalog, event: &Event) -> String {
    let alternative = match spe_pmu(catalog) {
        Some(pmu) => {
            format!("SPE ({pmu}) is, but it samples one in so many operations, and not events")
        }
        None => String::from("only SPE is, which this machine lacks"),
    };
    format!(
        "samples of '{}' may land some instructions late: Arm's counters are not precise; {alternative}",
        event.name
    )
}

/// Whether one of AMD's IBS units samples it.
pub fn is_ibs(event: &Event) -> bool {
    event.pmu.as_ref().is_some_and(|it| it.starts_with("ibs_"))
}

/// Changes a period that the event's PMU or timer cannot keep, and says so.
pub fn fit_period(event: &Event, attr: &mut Attr) -> Option<String> {
    let wanted = attr.sample_period;
    if attr.outruns_its_clock() {
        let shortest = Attr::SHORTEST_CLOCK_PERIOD;
        attr.sample_period = match attr.flags.contains(AttrFlags::FREQ) {
            true => 1_000_000_000 / shortest,
            false => shortest,
        };
        return Some(format!(
            "the period of '{}' is {shortest} ns, since the kernel's timer fires no faster",
            event.name
        ));
    }
    if !is_ibs(event)
        || attr.flags.contains(AttrFlags::FREQ)
        || wanted.is_multiple_of(IBS_PERIOD_STEP)
    {
        return None;
    }
    attr.sample_period = (wanted - wanted % IBS_PERIOD_STEP).max(IBS_PERIOD_STEP);
    Some(format!(
        "the period of '{}' is {} instead of {wanted}, since IBS needs a multiple of {IBS_PERIOD_STEP}",
        event.name, attr.sample_period
    ))
}
