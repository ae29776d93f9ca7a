//! Every name that we share with perf or libpfm4, against their encodings.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use corescope_events::listing::{Kind, Listed};
use corescope_events::{Catalog, CpuId, Event, MODELS, Model};
use corescope_testkit::{
    Guest, Libpfm, file_tree, have, may_count, newest_perf, pmu_events, repository, stdout_of,
};
use tempfile::TempDir;

use crate::support::workload;

const FORMATS: [(&str, &str); 10] = [
    ("event", "config:0-7,32-35"),
    ("umask", "config:8-15,40-47"),
    ("edge", "config:18"),
    ("any", "config:21"),
    ("inv", "config:23"),
    ("cmask", "config:24-31"),
    ("offcore_rsp", "config1:0-63"),
    ("ldlat", "config1:0-15"),
    ("frontend", "config1:0-23"),
    ("pc", "config:19"),
];

fn catalog(model: &str) -> Catalog {
    Catalog::of_cpu(CpuId::parse(model).unwrap())
}

fn event(catalog: &Catalog, name: &str) -> Event {
    let groups = catalog.parse(name);
    let mut groups = groups.unwrap_or_else(|error| panic!("{error}"));
    groups.remove(0).events.remove(0)
}

fn configs(event: &Event) -> [u64; 2] {
    let [config, config1, ..] = event.encoding().unwrap().config;
    [config, config1]
}

fn vendor_entries(catalog: &Catalog) -> impl Iterator<Item = Listed> {
    let entries = catalog.list(&["vendor".into()]).entries.into_iter();
    entries.filter(|entry| entry.kind == Kind::Vendor)
}

/// Only a deprecated name may be missing from the peer's, which are each a PMU and a name.
fn assert_has_no_others(catalog: &Catalog, cpu: &str, peers: &[(&str, &str)]) {
    let peers = BTreeSet::from_iter(peers);
    for entry in vendor_entries(catalog).filter(|entry| !entry.is_deprecated) {
        let name = (entry.pmu.as_deref().unwrap(), entry.name.as_str());
        assert!(peers.contains(&name), "{cpu}: {name:?}");
    }
}

#[derive(Default)]
struct Comparison {
    cpus: BTreeSet<String>,
    names: usize,
    /// By the peer's CPU, the name, our encoding and the peer's.
    differences: BTreeSet<String>,
}

impl Comparison {
    fn add(&mut self, cpu: &str, name: &str, ours: [u64; 2], theirs: [u64; 2]) {
        let show = |[config, config1]: [u64; 2]| format!("{config:x}/{config1:x}");
        self.cpus.insert(cpu.to_owned());
        self.names += 1;
        if ours != theirs {
            let line = format!("{cpu}\t{name}\t{}\t{}", show(ours), show(theirs));
            self.differences.insert(line);
        }
    }

    /// The differences are exactly those that the list gives a cause for.
    fn assert_as_listed(&self, peer: &str, least_cpus: usize, least_names: usize) {
        let list = std::fs::read_to_string(repository().join("docs/event-differences.tsv"));
        let list = list.unwrap();
        let listed = list
            .lines()
            .filter_map(|line| line.strip_prefix(peer)?.strip_prefix('\t'));
        let listed = listed.map(|line| line.rsplit_once('\t').unwrap().0.to_owned());
        let listed: BTreeSet<_> = listed.collect();
        let (cpus, names, differing) = (self.cpus.len(), self.names, self.differences.len());
        println!("{peer}: {cpus} CPUs, {names} names, {differing} differences");
        let unexpected = self.differences.symmetric_difference(&listed);
        let unexpected: Vec<_> = unexpected.map(|line| format!("{peer}\t{line}")).collect();
        assert!(unexpected.is_empty(), "\n{}", unexpected.join("\n"));
        assert!(cpus >= least_cpus && names >= least_names);
    }
}

/// perf 7.3 files the events of `cpu_lowpower` under this name, and so has none for the real PMU.
fn perfs_pmu(pmu: &str) -> &str {
    match pmu {
        "cpu_lowpower" => "uncore_cpu_lowpower",
        _ => pmu,
    }
}

fn sysfs_for_perf(model: &Model) -> TempDir {
    let mut files = Vec::new();
    for (pmu, kind) in model.pmus().iter().zip(["4", "10", "11"]) {
        let folder = format!("bus/event_source/devices/{}", perfs_pmu(pmu));
        files.push((format!("{folder}/type"), kind));
        files.extend(FORMATS.map(|(name, bits)| (format!("{folder}/format/{name}"), bits)));
        files.extend((*pmu != "cpu").then(|| (format!("{folder}/cpus"), "0")));
    }
    file_tree(files)
}

/// The PMU, the name and the attr's configs of each event that perf has for a CPU.
fn perfs_events(
    program: &Path,
    fake_pmu: &Path,
    model: &Model,
) -> Vec<(&'static str, String, [u64; 2])> {
    let sysfs = sysfs_for_perf(model);
    let log = sysfs.path().join("attrs");
    let perf = |arguments: &str| {
        let mut perf = Command::new(program);
        perf.args(arguments.split(' '))
            .env("LD_PRELOAD", fake_pmu)
            .env("SYSFS_PATH", sysfs.path())
            .env("PERF_CPUID", model.ids().next().unwrap().to_string())
            .env("FAKE_PMU_LOG", &log)
            .env("FAKE_PMU_PRECISION", "3");
        stdout_of(&mut perf)
    };
    // Each name has its terms on the next line. The JSON list would omit deprecated events.
    let listing = perf("list --deprecated --details --no-desc pmu");
    let lines: Vec<_> = listing.lines().map(str::trim).collect();
    let known = lines.windows(2).filter_map(|pair| {
        let (unit, _) = pair[1].split_once("/event=")?;
        let pmu = model.pmus().iter().find(|it| perfs_pmu(it) == unit)?;
        Some((*pmu, pair[0].split(' ').next()?))
    });
    let known: Vec<_> = known.collect();
    // The list has probed some events.
    std::fs::write(&log, "").unwrap();
    // Each event takes a descriptor, of which 1,024 is a usual limit.
    for chunk in known.chunks(900) {
        let names = chunk
            .iter()
            .map(|(pmu, name)| format!("{}/{name}/", perfs_pmu(pmu)));
        perf(&format!("stat -e {} true", Vec::from_iter(names).join(",")));
    }
    let log = std::fs::read_to_string(log).unwrap();
    assert_eq!(log.lines().count(), known.len(), "{}", model.name);
    let event = |((pmu, name), line): ((_, &str), &str)| {
        let field = |key| line.split(' ').find_map(|it| it.strip_prefix(key));
        let configs = ["config=", "config1="].map(|key| field(key).unwrap().parse().unwrap());
        (pmu, name.to_owned(), configs)
    };
    known.into_iter().zip(log.lines()).map(event).collect()
}

#[test]
fn x86_names_encode_as_in_perf() {
    let Some(program) = newest_perf().filter(|_| may_count() && have(&["gcc"])) else {
        return;
    };
    let folder = TempDir::new().unwrap();
    let fake_pmu = workload("fake_pmu", &["-shared", "-fPIC"], folder.path());
    let is_x86 = |model: &&Model| matches!(model.ids().next(), Some(CpuId::X86 { .. }));
    let mut comparison = Comparison::default();
    std::thread::scope(|scope| {
        // Most of the time goes to starting perf, so several run at once.
        for models in Vec::from_iter(MODELS.iter().filter(is_x86)).chunks(4) {
            let start = |model: &&'static Model| {
                let (program, fake_pmu, model) = (&program, &fake_pmu, *model);
                (
                    model.name,
                    scope.spawn(move || perfs_events(program, fake_pmu, model)),
                )
            };
            for (cpu, thread) in Vec::from_iter(models.iter().map(start)) {
                let (catalog, events) = (catalog(cpu), thread.join().unwrap());
                let names = Vec::from_iter(events.iter().map(|it| (it.0, &*it.1)));
                assert_has_no_others(&catalog, cpu, &names);
                for (pmu, bare, theirs) in &events {
                    let name = format!("{pmu}/{bare}/");
                    let shown = if *pmu == "cpu" { bare } else { &name };
                    comparison.add(cpu, shown, configs(&event(&catalog, &name)), *theirs);
                }
            }
        }
    });
    comparison.assert_as_listed("perf", 45, 21_000);
}

/// perf for x86 has no tables for Arm, so this asks the program that writes perf's tables.
#[test]
fn arm_names_encode_as_in_perfs_build() {
    let Some(folder) = pmu_events().filter(|_| have(&["python3"])) else {
        return;
    };
    let mut python = Command::new("python3");
    python.arg(repository().join("tests/oracles/jevents_terms.py"));
    let listing = stdout_of(python.arg(folder).arg("arm64"));
    let lines: Vec<Vec<_>> = listing.lines().map(|it| it.split(' ').collect()).collect();
    let mut comparison = Comparison::default();
    for events in lines.chunk_by(|a, b| a[0] == b[0]) {
        let id = events[0][0];
        let (catalog, pmu) = (catalog(id), "armv8_pmuv3_0");
        assert_has_no_others(
            &catalog,
            id,
            &Vec::from_iter(events.iter().map(|it| (pmu, it[1]))),
        );
        for line in events {
            let [ours, theirs] =
                [line[1], line[2]].map(|it| configs(&event(&catalog, &format!("{pmu}/{it}/"))));
            comparison.add(id, line[1], ours, theirs);
        }
    }
    comparison.assert_as_listed("jevents", 35, 4_000);
}

#[test]
fn arm_names_encode_as_in_perf() {
    let Some(mut guest) = Guest::new() else {
        return;
    };
    // The guest's perf 6.1 has no tables for these.
    let newer = "neoverse-v2 neoverse-n3 neoverse-v3 ampereone ampereonex monaka t410";
    let ids = MODELS
        .iter()
        .filter(|model| !newer.split(' ').any(|name| name == model.name))
        .map(|model| (model.name, model.ids().next().unwrap()));
    let ids: Vec<_> = ids.filter(|(_, id)| matches!(id, CpuId::Arm(_))).collect();
    for (name, id) in &ids {
        guest.step(name, &format!("PERF_CPUID={id} perf list --details pmu"));
    }
    let output = guest.run();
    let mut comparison = Comparison::default();
    for (model, _) in ids {
        let catalog = catalog(model);
        let ours: BTreeSet<_> = vendor_entries(&catalog).map(|it| it.name).collect();
        let listing = output.succeeded(model).stdout;
        let mut name = "";
        for line in listing.lines() {
            if let Some((_, number)) = line.split_once("/event=").filter(|_| ours.contains(name)) {
                let digits = number.trim().trim_end_matches('/').trim_start_matches("0x");
                let theirs = [u64::from_str_radix(digits, 16).unwrap(), 0];
                comparison.add(model, name, configs(&event(&catalog, name)), theirs);
            } else if !line.starts_with("   ") {
                name = line.split_whitespace().next().unwrap_or_default();
            }
        }
    }
    comparison.assert_as_listed("perf-arm64", 24, 2_400);
}

#[test]
fn names_and_modifiers_encode_as_in_libpfm() {
    let Some(libpfm) = Libpfm::build() else {
        return;
    };
    let mut comparison = Comparison::default();
    for model in MODELS.iter().filter(|model| !model.libpfm.is_empty()) {
        let catalog = catalog(model.name);
        let mut names = Vec::new();
        for event in libpfm.events(model.libpfm) {
            names.extend(
                event
                    .masks
                    .iter()
                    .map(|mask| format!("{}:{}", event.name, mask.name)),
            );
            names.push(event.name);
        }
        for (name, theirs) in names.iter().zip(libpfm.encode(model.libpfm, &names)) {
            if let Ok(theirs) = theirs {
                let ours = configs(&event(&catalog, &format!("{}::{name}", model.libpfm)));
                comparison.add(model.name, name, ours, [theirs.config, theirs.config1]);
            }
        }
    }
    comparison.assert_as_listed("libpfm4", 30, 10_000);

    let skylake = catalog("skylake");
    let names = "UOPS_ISSUED:ANY:c=3:i UOPS_ISSUED:ANY:c=1:e:t UOPS_ISSUED:ANY:u UOPS_ISSUED:ANY:k=1:u=0 \
                 INST_RETIRED:ANY_P:precise=2 UOPS_ISSUED:ANY:intx:intxcp BR_INST_RETIRED.NEAR_CALL:c=0x10 \
                 MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=64:precise=1 \
                 FRONTEND_RETIRED:IDQ_2_BUBBLES:fe_thres=16 \
                 OFFCORE_RESPONSE_0:DMND_DATA_RD:DMND_RFO:L3_HIT:SNP_ANY";
    let names: Vec<_> = names.split(' ').map(str::to_owned).collect();
    for (name, theirs) in names.iter().zip(libpfm.encode("skl", &names)) {
        let (ours, theirs) = (event(&skylake, name), theirs.unwrap());
        let given = ours.modifiers;
        let excludes = [given.user, given.kernel].map(|it| given.selects_levels() && !it);
        assert_eq!(
            (configs(&ours), given.precision, excludes),
            (
                [theirs.config, theirs.config1],
                theirs.precise_ip,
                [theirs.excludes_user, theirs.excludes_kernel]
            ),
            "{name}"
        );
    }
}

#[test]
fn unit_masks_combine_as_in_libpfm() {
    let Some(libpfm) = Libpfm::build() else {
        return;
    };
    let mut state = 1_u64;
    let (mut accepted, mut wrong) = (0, Vec::new());
    for model in MODELS.iter().filter(|model| !model.libpfm.is_empty()) {
        let (catalog, mut names) = (catalog(model.name), Vec::new());
        for event in libpfm
            .events(model.libpfm)
            .iter()
            .filter(|it| it.masks.len() > 1)
        {
            for round in 0..4 * event.masks.len() {
                let masks = (0..2 + round % 3).map(|_| {
                    state = state
                        .wrapping_mul(6_364_136_223_846_793_005)
                        .wrapping_add(1);
                    &*event.masks[(state >> 33) as usize % event.masks.len()].name
                });
                let masks = Vec::from_iter(masks.collect::<BTreeSet<_>>());
                names.extend(
                    (masks.len() > 1).then(|| format!("{}:{}", event.name, masks.join(":"))),
                );
            }
        }
        for (name, theirs) in names.iter().zip(libpfm.encode(model.libpfm, &names)) {
            let ours = catalog.parse(&format!("{}::{name}", model.libpfm));
            let ours = ours.ok().map(|groups| configs(&groups[0].events[0]));
            let theirs = theirs.ok().map(|it| [it.config, it.config1]);
            accepted += usize::from(theirs.is_some());
            // libpfm4 refuses a few larger sets whose every pair it takes.
            let is_pair = name.matches(':').count() == 2;
            // It also refuses this pair, and yet takes it beside a third mask.
            let is_quirk = name.contains(":STALL_CYCLES:TOTAL_CYCLES");
            if ours != theirs && !is_quirk && (theirs.is_some() || is_pair) {
                wrong.push(format!(
                    "{} {name}: {ours:x?} against {theirs:x?}",
                    model.name
                ));
            }
        }
    }
    println!("libpfm4 accepts {accepted} of the combinations");
    assert!(
        accepted > 5_000 && wrong.is_empty(),
        "{}: {:#?}",
        wrong.len(),
        &wrong[..wrong.len().min(40)]
    );
}
