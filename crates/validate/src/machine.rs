//! The facts that a bug report needs about the machine.

use corescope::internal::{ibs_event, is_virtual_machine, spe_pmu, sysctl};
use corescope_events::Catalog;

/// A name, and a value unless it is unknown.
pub type Fact = (&'static str, Option<String>);

pub fn describe(catalog: &Catalog) -> Vec<Fact> {
    let system = rustix::system::uname();
    let [release, machine] = [system.release(), system.machine()].map(|it| it.to_string_lossy());
    let cpu_info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let cpu_fact = |key: &str| {
        let mut lines = cpu_info.lines().filter_map(|line| line.split_once(':'));
        Some(lines.find(|line| line.0.trim() == key)?.1.trim().to_owned())
    };
    let mut pmus: Vec<_> = catalog.core_pmus().into_iter().map(String::from).collect();
    pmus.extend(ibs_event(catalog, &[]).map(|_| "ibs_op".into()));
    pmus.extend(spe_pmu(catalog));
    if pmus.is_empty() {
        pmus.push("none".into());
    }
    let yes_or_no = |answer| Some(String::from(if answer { "yes" } else { "no" }));
    let setting = |name| (name, sysctl(name).map(|value| value.to_string()));
    vec![
        ("version", Some(env!("CARGO_PKG_VERSION").into())),
        ("kernel", Some(format!("{release} {machine}"))),
        ("cpu_id", catalog.cpu().map(|id| id.to_string())),
        ("cpu_name", cpu_fact("model name")),
        ("microcode", cpu_fact("microcode")),
        ("pmus", Some(pmus.join(", "))),
        ("hypervisor", yes_or_no(is_virtual_machine())),
        ("root", yes_or_no(rustix::process::geteuid().is_root())),
        setting("perf_event_paranoid"),
        setting("nmi_watchdog"),
    ]
}
