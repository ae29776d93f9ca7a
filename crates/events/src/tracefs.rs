//! Tracepoints, as tracefs lists them.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::pmu::entries;
use crate::{Encoding, Event, Problem, Source, Tracepoint, suggest};

const USUAL_PLACES: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];

/// Whether `name` matches a pattern with `*`, `?` and `[…]`, in any letter case.
pub fn matches(pattern: &str, name: &str) -> bool {
    let options = glob::MatchOptions {
        case_sensitive: false,
        ..Default::default()
    };
    glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches_with(name, options))
}

pub struct Tracefs {
    root: PathBuf,
}

impl Tracefs {
    /// The tracefs at `given`, or else wherever it is mounted.
    pub fn find(given: Option<&Path>) -> Result<Self, Problem> {
        let roots = given.map_or_else(mount_points, |root| vec![root.to_owned()]);
        let mut problem = not_mounted();
        for root in roots {
            match std::fs::read_dir(root.join("events")) {
                Ok(_) => return Ok(Self { root }),
                // A closed debugfs above it hides whether tracefs is there at all.
                Err(error) if error.kind() == ErrorKind::PermissionDenied && root.exists() => {
                    problem = denied(&root);
                }
                Err(_) => {}
            }
        }
        Err(problem)
    }

    /// The `(system, name)` of each matching tracepoint.
    fn list(&self, system_pattern: &str, name_pattern: &str) -> Vec<(String, String)> {
        let matching = |folder: &Path, pattern: &str| {
            let mut names = entries(folder);
            names.retain(|name| matches(pattern, name) && folder.join(name).is_dir());
            names
        };
        let events = self.root.join("events");
        let mut found = Vec::new();
        for system in matching(&events, system_pattern) {
            let names = matching(&events.join(&system), name_pattern);
            found.extend(names.into_iter().map(|name| (system.clone(), name)));
        }
        found
    }

    pub fn has_system(&self, system: &str) -> bool {
        let systems = entries(&self.root.join("events"));
        systems.iter().any(|name| matches(system, name))
    }

    pub fn names(&self) -> impl Iterator<Item = String> + use<> {
        let all = self.list("*", "*").into_iter();
        all.map(|(system, name)| format!("{system}:{name}"))
    }

    pub fn events(&self, system: &str, name: &str) -> Result<Vec<Event>, Problem> {
        let mut events = Vec::new();
        for (system, name) in self.list(system, name) {
            let id =
                match std::fs::read_to_string(self.root.join(format!("events/{system}/{name}/id")))
                {
                    Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                        return Err(denied(&self.root));
                    }
                    text => text.ok().and_then(|text| text.trim().parse().ok()),
                };
            // Most of ftrace's own entries have no ID, and cannot be opened.
            let Some(id) = id else { continue };
            let source = Source::Kernel(Encoding::new(Encoding::TRACEPOINT, id));
            let mut event = Event::new(&format!("{system}:{name}"), source);
            event.tracepoint = Some(Tracepoint {
                system,
                name,
                tracefs: self.root.clone(),
            });
            events.push(event);
        }
        if events.is_empty() {
            let typed = format!("{system}:{name}");
            let otherwise = format!("{}/available_events lists them", self.root.display());
            return Err(suggest::unknown(
                "tracepoint",
                &typed,
                self.names(),
                otherwise,
            ));
        }
        Ok(events)
    }
}

fn not_mounted() -> Problem {
    Problem::Tracefs {
        reason: "tracepoints need tracefs, which is not mounted".to_owned(),
        fix: format!("sudo mount -t tracefs tracefs {}", USUAL_PLACES[0]),
    }
}

fn denied(root: &Path) -> Problem {
    let root = root.display();
    Problem::Tracefs {
        reason: format!("this user may not read {root}, which lists the tracepoints"),
        fix: format!("sudo mount -o remount,mode=750,gid=$(id -g) {root}"),
    }
}

fn mount_points() -> Vec<PathBuf> {
    let mounts = std::fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let mounted = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        let path = fields.next()?;
        (fields.next()? == "tracefs").then_some(path)
    });
    let all = USUAL_PLACES.into_iter().chain(mounted);
    all.map(PathBuf::from).collect()
}
