//! What the guest's simulated counters never do, on a plain folder.

use corescope_events::CacheEvent::{LocalTraffic, Occupancy, TotalTraffic};
use corescope_testkit::{add_resctrl, file_tree};

use super::{CacheReading, CacheUsage, Gap, Resctrl, Scheduler, Scope};

struct Machine {
    sysfs: tempfile::TempDir,
    scheduler: Scheduler,
}

impl Machine {
    fn new() -> Self {
        let sysfs = file_tree::<&str>([]);
        add_resctrl(
            sysfs.path(),
            "llc_occupancy mbm_total_bytes",
            &[0, 2],
            "1000",
        );
        let resctrl = Resctrl::at(sysfs.path().join("fs/resctrl"), sysfs.path().into());
        let mut scheduler = Scheduler::new(resctrl.unwrap(), &[Occupancy, TotalTraffic]).unwrap();
        scheduler.add(Scope::machine());
        scheduler.start().unwrap();
        Self { sysfs, scheduler }
    }

    /// Both counters of the second cache.
    fn serve(&mut self, text: &str) -> &mut Self {
        for event in [Occupancy, TotalTraffic] {
            let file = format!("fs/resctrl/mon_data/mon_L3_02/{event}");
            std::fs::write(self.sysfs.path().join(file), format!("{text}\n")).unwrap();
        }
        self
    }

    fn read(&mut self) -> CacheUsage {
        let mut usages = Vec::new();
        self.scheduler.read(&mut usages);
        usages.remove(0)
    }
}

/// intel/intel-cmt-cat#311
#[test]
fn a_missing_reading_is_a_labelled_gap_and_never_a_zero_or_a_spike() {
    let mut machine = Machine::new();
    for (text, occupancy, traffic) in [
        ("1500", "2500", "500"),
        ("Unavailable", "<unavailable>", "<unavailable>"),
        ("9000000", "9001000", "<unavailable>"),
        ("9000100", "9001100", "100"),
        ("Unassigned", "<unassigned>", "<unassigned>"),
        ("700", "1700", "<unassigned>"),
        ("200", "1200", "<reset>"),
        ("260", "1260", "60"),
        ("Error", "<error>", "<error>"),
    ] {
        let usage = machine.serve(text).read();
        let totals = [Occupancy, TotalTraffic].map(|event| usage.total(event).to_string());
        assert_eq!(totals, [occupancy, traffic], "{text}");
        assert_eq!(usage.in_domain(Occupancy, 0).to_string(), "1000");
        assert_eq!(
            usage.in_domain(Occupancy, 1),
            CacheReading::Gap(Gap::NotMonitored)
        );
        assert_eq!(
            usage.total(LocalTraffic),
            CacheReading::Gap(Gap::NotMonitored)
        );
    }
}

#[test]
fn traffic_is_scaled_over_a_gap_and_occupancy_is_not() {
    let mut machine = Machine::new();
    for text in ["3000", "10"] {
        std::thread::sleep(std::time::Duration::from_millis(20));
        machine.serve(text).scheduler.tend();
    }
    let usage = machine.read();
    let traffic = usage.in_domain(TotalTraffic, 2).value().unwrap();
    assert_eq!(traffic.missed(), Some(Gap::Reset));
    assert!(traffic.coverage() < 1.0);
    assert!((traffic.bytes() as f64 * traffic.coverage() - 2000.0).abs() < 2.0);
    assert_eq!(usage.in_domain(Occupancy, 2).to_string(), "10");
}
