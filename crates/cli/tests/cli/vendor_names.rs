//! Every name that we share with perf or libpfm4, against their encodings.

use std::collections::{BTreeMap, BTreeSet};

use corescope_events::listing::Kind;
use corescope_events::{Catalog, CpuId, Event, MODELS};
use corescope_testkit::{Guest, Libpfm, file_tree, repository, stdout_of};

use crate::lab::Lab;

const FORMATS: [(&str, &str); 10] = [
    ("event", "config:0-7,32-35"),
    ("umask", "config:8-15"),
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

/// The names of the vendor's table, each with its PMU.
fn vendor_names(catalog: &Catalog) -> Vec<(String, String)> {
    let entries = catalog.list(&["vendor".into()]).entries.into_iter();
    let entries = entries.filter(|entry| entry.kind == Kind::Vendor);
    entries.map(|it| (it.pmu.unwrap(), it.name)).collect()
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

#[test]
fn x86_names_encode_as_in_perf() {
    let Some(lab) = Lab::with_perf() else { return };
    lab.build("fake_pmu", &["-shared", "-fPIC"]);
    let mut comparison = Comparison::default();
    for model in MODELS {
        let id = model.ids().next().unwrap();
        if matches!(id, CpuId::Arm(_)) {
            continue;
        }
        let mut files = Vec::new();
        for (pmu, kind) in model.pmus().iter().zip(["4", "10"]) {
            let folder = format!("bus/event_source/devices/{pmu}");
            files.push((format!("{folder}/type"), kind));
            files.extend(FORMATS.map(|(name, bits)| (format!("{folder}/format/{name}"), bits)));
            files.extend((*pmu != "cpu").then(|| (format!("{folder}/cpus"), "0")));
        }
        let sysfs = file_tree(files);
        let perf = |arguments: &str| {
            let mut perf = lab.shell(&format!("LD_PRELOAD=./fake_pmu perf {arguments}"));
            perf.env("SYSFS_PATH", sysfs.path())
                .env("PERF_CPUID", id.to_string());
            stdout_of(
                perf.env("FAKE_PMU_LOG", "attrs")
                    .env("FAKE_PMU_PRECISION", "3"),
            )
        };
        let listing = perf("list --deprecated --no-desc pmu");
        let known: BTreeSet<_> = listing
            .lines()
            .filter_map(|it| it.split_whitespace().next())
            .collect();
        let catalog = catalog(model.name);
        let mut shared = vendor_names(&catalog);
        shared.retain(|(_, name)| known.contains(&**name));
        for chunk in shared.chunks(400) {
            let names: Vec<_> = chunk
                .iter()
                .map(|(pmu, name)| format!("{pmu}/{name}/"))
                .collect();
            std::fs::write(lab.path("attrs"), "").unwrap();
            perf(&format!("stat -e {} true", names.join(",")));
            let log = std::fs::read_to_string(lab.path("attrs")).unwrap();
            assert_eq!(log.lines().count(), names.len(), "{}", model.name);
            for ((name, line), (pmu, bare)) in names.iter().zip(log.lines()).zip(chunk) {
                let fields: BTreeMap<_, _> = line
                    .split(' ')
                    .filter_map(|it| it.split_once('='))
                    .collect();
                let theirs = ["config", "config1"].map(|key| fields[key].parse().unwrap());
                let shown = if pmu == "cpu" { bare } else { name };
                comparison.add(model.name, shown, configs(&event(&catalog, name)), theirs);
            }
        }
    }
    comparison.assert_as_listed("perf", 30, 14_000);
}

#[test]
fn arm_names_encode_as_in_perf() {
    let Some(mut guest) = Guest::new() else {
        return;
    };
    let ids = MODELS
        .iter()
        .map(|model| (model.name, model.ids().next().unwrap()));
    let ids: Vec<_> = ids.filter(|(_, id)| matches!(id, CpuId::Arm(_))).collect();
    for (name, id) in &ids {
        guest.step(name, &format!("PERF_CPUID={id} perf list --details pmu"));
    }
    let output = guest.run();
    let mut comparison = Comparison::default();
    for (model, _) in ids {
        let catalog = catalog(model);
        let ours: BTreeSet<_> = vendor_names(&catalog).into_iter().map(|it| it.1).collect();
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
    comparison.assert_as_listed("perf-arm64", 15, 1_500);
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
