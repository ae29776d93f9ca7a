//! Finds a CPU's events in perf's pmu-events folder, or in Intel's perfmon.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Entry;
use super::json::Fields;
use crate::error::{Problem, invalid};
use crate::{CpuId, pmu};

const MAP: &str = "mapfile.csv";
/// The key of the events that no file gives to one kind of core.
pub const ANY_CORE: &str = "cpu";

/// A file or a folder of files, and the PMU of their events.
pub type Place = (PathBuf, &'static str);

fn problem_in<E: Display>(path: &Path) -> impl Fn(E) -> Problem {
    move |error| Problem::Invalid(format!("{}: {error}", path.display()))
}

fn read_text(path: &Path) -> Result<String, Problem> {
    let text = std::fs::read_to_string(path).map_err(problem_in(path))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The core events of a CPU, by PMU: `cpu`, or `cpu_core`, `cpu_atom` and `cpu_lowpower`.
pub fn read(folder: &Path, id: &CpuId) -> Result<BTreeMap<String, Vec<Entry>>, Problem> {
    let is_arm = matches!(id, CpuId::Arm(_));
    let places = locate(folder, id)?;
    let standard = match places.first() {
        Some((place, _)) if is_arm => standard_events(place)?,
        _ => Vec::new(),
    };
    let mut tables: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (place, pmu) in places {
        for file in json_files(&place) {
            for own in &objects(&file)? {
                let fields = Fields {
                    own,
                    standard: standard_for(own, &standard),
                };
                let unit = fields.text("Unit").unwrap_or_else(|| pmu.to_owned());
                let is_core = unit == ANY_CORE || unit.starts_with("cpu_");
                if let Some(name) = fields.text("EventName").filter(|_| is_core) {
                    let entry = fields.entry(&name, is_arm);
                    let entry = entry.map_err(|error| format!("{name}: {error}"));
                    let entry = entry.map_err(problem_in(&file))?;
                    tables.entry(unit).or_default().push(entry);
                }
            }
        }
    }
    if tables.is_empty() {
        return invalid(format!(
            "{} has no core events for {id}; give perf's pmu-events folder, Intel's perfmon, \
             or the folder of one CPU's JSON files",
            folder.display()
        ));
    }
    Ok(tables)
}

/// Where a CPU's events are. A folder without a map is taken to be that CPU's own.
pub fn locate(folder: &Path, id: &CpuId) -> Result<Vec<Place>, Problem> {
    std::fs::read_dir(folder).map_err(problem_in(folder))?;
    let arch = match id {
        CpuId::X86 { .. } => "x86",
        CpuId::Arm(_) => "arm64",
    };
    let roots = [
        folder.into(),
        folder.join(arch),
        folder.join("arch").join(arch),
    ];
    let Some(root) = roots.iter().find(|root| root.join(MAP).exists()) else {
        return Ok(vec![(folder.to_owned(), ANY_CORE)]);
    };
    let map = read_text(&root.join(MAP))?;
    let (mut places, mut matched) = (Vec::new(), None);
    for line in map.lines() {
        let cells: Vec<_> = line.split(',').map(str::trim).collect();
        let [pattern, _, file, kind, ref rest @ ..] = cells[..] else {
            continue;
        };
        let pmu = match (kind, rest.get(2).copied()) {
            ("core" | "offcore", _) => ANY_CORE,
            ("hybridcore", Some("Core")) => "cpu_core",
            ("hybridcore", Some("Atom")) => "cpu_atom",
            ("hybridcore", Some("LowPower_Atom")) => "cpu_lowpower",
            _ => continue,
        };
        // Later patterns are catch-alls for what earlier ones leave.
        if matched.map_or_else(|| is_match(pattern, id), |first| first == pattern) {
            matched = Some(pattern);
            places.push((root.join(file.trim_start_matches('/')), pmu));
        }
    }
    Ok(places)
}

fn is_match(pattern: &str, id: &CpuId) -> bool {
    if let CpuId::Arm(midr) = id {
        return CpuId::from_numbers(pattern) == Some(CpuId::Arm(CpuId::arm_part(*midr)));
    }
    let whole = regex_lite::Regex::new(&format!("^(?i:{pattern})(-[0-9A-F]+)?$"));
    whole.is_ok_and(|pattern| pattern.is_match(&id.to_string()))
}

fn json_files(place: &Path) -> Vec<PathBuf> {
    if !place.is_dir() {
        return vec![place.to_owned()];
    }
    let mut names = pmu::entries(place);
    // Most of the bytes are in files that hold no core event.
    names.retain(|it| it.ends_with(".json") && !it.contains("uncore") && !it.contains("metric"));
    names.into_iter().map(|name| place.join(name)).collect()
}

fn objects(file: &Path) -> Result<Vec<Value>, Problem> {
    let json: Value = serde_json::from_str(&read_text(file)?).map_err(problem_in(file))?;
    let list = match json {
        Value::Object(mut fields) => fields.remove("Events").unwrap_or_default(),
        list => list,
    };
    Ok(match list {
        Value::Array(objects) => objects,
        _ => Vec::new(),
    })
}

/// Arm's files refer to the architecture's events, which lie beside the map.
fn standard_events(place: &Path) -> Result<Vec<Value>, Problem> {
    let root = place.ancestors().find(|folder| folder.join(MAP).exists());
    let files = root.map(json_files).unwrap_or_default();
    let lists: Result<Vec<_>, _> = files.iter().map(|file| objects(file)).collect();
    Ok(lists?.concat())
}

fn standard_for<'a>(own: &Value, standard: &'a [Value]) -> Option<&'a Value> {
    let wanted = own["ArchStdEvent"].as_str()?;
    let name_of = |event: &'a Value| event["EventName"].as_str().unwrap_or_default();
    let mut events = standard.iter();
    events.find(|event| name_of(event).eq_ignore_ascii_case(wanted))
}
