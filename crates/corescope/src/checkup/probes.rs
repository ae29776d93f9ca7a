//! Checks that open events.

use corescope_events::{Catalog, Event, Problem};
use corescope_perfdata::{Attr, AttrFlags, ReadFormat, SampleType};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use super::{Status, Verdict};
use crate::adapt::{Latitude, open_adapting};
use crate::attr::{base_attr, restrict_to_user};
use crate::descriptor::{Descriptor, open};
use crate::diagnosis::{Diagnosis, Fix, diagnose_mmap};
use crate::host;
use crate::resctrl::{Resctrl, spare_rmids};
use crate::site::{Site, Task};
use crate::trial::on_cpus_of;

const SELF: Site = Site::thread(0);
const COUNTS: &str = "'cycles' opens and counts";
const CPU_CLOCK: u64 = 0;
/// What the kernel's default allowance is sized for.
const RING_BYTES: usize = 512 << 10;

fn clock() -> Attr {
    Attr::new(Attr::TYPE_SOFTWARE, CPU_CLOCK)
}

fn user_only(mut attr: Attr) -> Attr {
    restrict_to_user(&mut attr);
    attr
}

fn try_open(mut attr: Attr, site: &Site) -> Result<Descriptor, Diagnosis> {
    attr.flags |= AttrFlags::DISABLED;
    open("", &attr, site, None).map_err(|error| *error.diagnosis)
}

fn judge<T>(result: Result<T, Diagnosis>, success: impl Into<String>, failure: Status) -> Verdict {
    result.map_or_else(
        |diagnosis| Verdict::failed(failure, diagnosis),
        |_| Verdict::ok(success),
    )
}

pub fn user_space() -> Verdict {
    judge(
        try_open(user_only(clock()), &SELF),
        "events open on your own programs",
        Status::Blocked,
    )
}

pub fn kernel_space() -> Verdict {
    judge(
        try_open(clock(), &SELF),
        "their time in the kernel can be watched too",
        Status::Limited,
    )
}

pub fn system_wide() -> Verdict {
    let cpu = host::online_cpus().first().copied().unwrap_or(0);
    judge(
        try_open(clock(), &Site::cpu(cpu)),
        "events open on whole CPUs (-a, -C, -G)",
        Status::Limited,
    )
}

/// Tries each core type. The first that does not count gives the verdict.
pub fn hardware() -> Verdict {
    let groups = match Catalog::host().parse("cycles:u") {
        Ok(groups) => groups,
        Err(error) => return Verdict::unknown(error.to_string()),
    };
    let mut core_types = Vec::new();
    for cycles in groups.iter().flat_map(|group| &group.events) {
        let barred = || Verdict::unknown("not tried, as this process may not run on those cores");
        let mut verdict = on_cpus_of(cycles, || cycles_count(cycles)).unwrap_or_else(barred);
        let Some(pmu) = &cycles.pmu else {
            return verdict;
        };
        if verdict.0 != Status::Ok {
            verdict.1 = format!("on {pmu}: {}", verdict.1);
            return verdict;
        }
        core_types.push(pmu.as_str());
    }
    Verdict::ok(format!("{COUNTS} on {}", core_types.join(" and ")))
}

fn cycles_count(event: &Event) -> Verdict {
    let mut attr = base_attr(event).unwrap_or_default();
    attr.flags |= AttrFlags::DISABLED;
    attr.read_format =
        ReadFormat::GROUP | ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
    let cycles = match open_adapting("", &mut attr, Latitude::of(event), &SELF, None) {
        Ok((cycles, _)) => cycles,
        Err(error) => return Verdict::failed(Status::Limited, *error.diagnosis),
    };
    let readings = cycles.enable().and_then(|()| cycles.read_group(1));
    match readings
        .ok()
        .flatten()
        .and_then(|readings| readings[0].count().value())
    {
        Some(0) => Verdict::limited(
            "'cycles' opens but stays at 0: the hypervisor or firmware does not pass the counters on",
            Fix::advice("enable the PMU in its settings, or use software events such as cpu-clock"),
        ),
        Some(_) => Verdict::ok(COUNTS),
        None => Verdict::unknown("'cycles' opens, but got no counter just now"),
    }
}

pub fn tracepoints() -> Verdict {
    const EXAMPLE: &str = "sched:sched_switch";
    let event = match Catalog::host()
        .parse(EXAMPLE)
        .map_err(|error| error.problem)
    {
        Ok(groups) => groups[0].events[0].clone(),
        Err(Problem::Tracefs { reason, fix }) => {
            return Verdict::limited(reason, Fix::command(fix));
        }
        Err(_) => return Verdict::unknown(format!("tracefs has no {EXAMPLE} to try")),
    };
    let mut attr = base_attr(&event).unwrap_or_default();
    if let Err(diagnosis) = try_open(attr.clone(), &SELF) {
        return Verdict::failed(Status::Limited, diagnosis);
    }
    (attr.sample_period, attr.sample_type) = (1, SampleType::RAW);
    judge(
        try_open(attr, &SELF),
        format!("{EXAMPLE} opens for counting and recording"),
        Status::Limited,
    )
}

pub fn locked_memory() -> Verdict {
    let on = |cpu| {
        try_open(
            user_only(clock()),
            &Site {
                task: Task::Thread(0),
                cpu: Some(cpu),
            },
        )
    };
    let Ok(events) = host::online_cpus()
        .into_iter()
        .map(on)
        .collect::<Result<Vec<_>, _>>()
    else {
        return Verdict::unknown("not tried, as no event opens");
    };
    let length = RING_BYTES + rustix::param::page_size();
    // A ring that the reader can write to is the kind that a recorder maps.
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the kernel chooses the address, so nothing is replaced.
    let map = |event| unsafe {
        mmap(
            std::ptr::null_mut(),
            length,
            access,
            MapFlags::SHARED,
            event,
            0,
        )
    };
    let rings: Vec<_> = events.iter().map(map).collect();
    for ring in rings.iter().flatten() {
        // SAFETY: this is a whole mapping from above, which nothing refers to.
        let _ = unsafe { munmap(*ring, length) };
    }
    let total = (length * rings.len()) as u64;
    let result = rings.into_iter().try_for_each(|ring| ring.map(drop));
    let result = result.map_err(|errno| diagnose_mmap(&errno.into(), total));
    judge(
        result,
        format!("a {} KiB ring buffer maps on each CPU", RING_BYTES >> 10),
        Status::Limited,
    )
}

pub fn cache_monitor() -> Verdict {
    let look = || {
        let resctrl = Resctrl::find()?;
        resctrl.check_writable()?;
        let (spare, total) = (spare_rmids(&resctrl)?, resctrl.rmids);
        let events: Vec<_> = resctrl.events.iter().map(|event| event.name()).collect();
        Ok(format!(
            "{}; {spare} of {total} RMIDs are free",
            events.join(", ")
        ))
    };
    look().map_or_else(|why| Verdict::failed(Status::Limited, why), Verdict::ok)
}
