//! How long a plan of 50 events takes, with the unpacking of the table and the lookups.

use std::time::{Duration, Instant};

use corescope_events::plan::Setting;
use corescope_events::{Catalog, CpuId};

const EVENTS: usize = 50;
const LISTS: usize = 200;

fn main() {
    println!("| CPU | Median | Slowest | Proved to have the fewest groups |\n|---|---|---|---|");
    for cpu in [
        "core2",
        "skylakex",
        "cascadelakex",
        "icelake",
        "sapphirerapids",
        "alderlake",
        "zen4",
    ] {
        let catalog = || Catalog::of_cpu(CpuId::parse(cpu).unwrap());
        let mut names = catalog().list(&["vendor".into(), "pfm".into()]).entries;
        names.retain(|entry| entry.event.is_some() && !entry.is_deprecated);
        let mut state = 1_u64;
        let mut pick = || {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            &*names[(state >> 33) as usize % names.len()].name
        };
        let (mut times, mut proved) = (Vec::new(), 0);
        for _ in 0..LISTS {
            let list = [(); EVENTS].map(|()| pick()).join(",");
            let once = || {
                let (start, catalog) = (Instant::now(), catalog());
                let setting = Setting {
                    watchdog: true,
                    ..Setting::default()
                };
                let plan = catalog.plan(&catalog.parse(&list).unwrap(), setting);
                assert!(plan.members().count() >= EVENTS);
                (start.elapsed(), plan.is_fewest)
            };
            // The best of three leaves out what else the machine did.
            let (time, is_fewest): (Duration, _) = once().min(once()).min(once());
            times.push(time);
            proved += usize::from(is_fewest);
        }
        times.sort();
        let (median, slowest) = (times[LISTS / 2], times[LISTS - 1]);
        println!("| {cpu} | {median:.2?} | {slowest:.2?} | {proved} of {LISTS} |");
    }
}
