//! A PMU as sysfs describes it: its type, CPUs, formats and aliases.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::error::{Problem, invalid};
use crate::terms::{self, Term};
use crate::{Encoding, Event, Source, generic, parse_cpu_list};

#[derive(Clone, Default)]
pub struct Pmu {
    pub name: String,
    path: PathBuf,
    /// The files of a core PMU that is not in sysfs.
    made_up: Option<BTreeMap<&'static str, String>>,
    is_core: bool,
    /// Whether the machine lists a core PMU besides this one.
    has_peers: bool,
    aliases: OnceLock<Vec<String>>,
    formats: OnceLock<Vec<String>>,
}

/// The sorted names in a folder.
pub fn entries(folder: &Path) -> Vec<String> {
    let listing = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = listing
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}

impl Pmu {
    pub fn all(sysfs: &Path) -> Vec<Self> {
        let devices = sysfs.join("bus/event_source/devices");
        let pmu = |name: String| Self {
            path: devices.join(&name),
            is_core: matches!(name.as_str(), "cpu" | "cpum_cf")
                || devices.join(&name).join("cpus").exists(),
            name,
            ..Self::default()
        };
        let mut pmus: Vec<_> = entries(&devices).into_iter().map(pmu).collect();
        pmus.sort_by_key(|pmu| pmu.name != "cpu_core");
        let has_several = pmus.iter().filter(|pmu| pmu.is_core).count() > 1;
        pmus.iter_mut().for_each(|pmu| pmu.has_peers = has_several);
        pmus
    }

    /// A core PMU with these files, of which later ones replace earlier ones.
    pub fn made_up(name: &str, kind: u32, files: &[&[(&'static str, &str)]]) -> Self {
        let files = files.iter().copied().flatten();
        let files = files.map(|(file, text)| (*file, text.to_string()));
        Self {
            name: name.to_owned(),
            made_up: Some(files.chain([("type", kind.to_string())]).collect()),
            is_core: true,
            ..Self::default()
        }
    }

    /// Whether it counts on the CPU's own counters.
    pub fn is_core(&self) -> bool {
        self.is_core
    }

    /// Whether it serves one of several core types: Intel's, big.LITTLE's or Apple's.
    pub fn is_hybrid(&self) -> bool {
        self.is_core && (self.has_peers || self.name.starts_with("cpu_"))
    }

    /// Whether it is a core type without online CPUs. The kernel lists `cpu_atom` even on an Alder
    /// Lake that has no small cores.
    pub fn is_offline(&self) -> bool {
        self.is_hybrid() && self.cpus().is_some_and(|cpus| cpus.is_empty())
    }

    /// Whether `typed` names its family: `uncore_imc_0` answers to `uncore_imc`, `imc` and `*imc*`.
    pub fn is_in_family(&self, typed: &str) -> bool {
        // The kernel's rule: two letters are no number, as `cpum_cf` stands alone.
        let is_number = |suffix: &str| {
            let radix = if suffix.len() > 2 { 16 } else { 10 };
            suffix.chars().all(|digit| digit.is_digit(radix))
        };
        let numbered = self.name.rsplit_once('_').filter(|it| is_number(it.1));
        let family = numbered.map_or(self.name.as_str(), |it| it.0);
        [family, &self.name].into_iter().any(|name| {
            let short = name.strip_prefix("uncore_").unwrap_or(name);
            crate::tracefs::matches(typed, name) || crate::tracefs::matches(typed, short)
        })
    }

    pub fn list(&self, folder: &str) -> Vec<String> {
        let Some(files) = &self.made_up else {
            return entries(&self.path.join(folder));
        };
        let names = files.keys().filter_map(|file| file.strip_prefix(folder));
        names.map(str::to_owned).collect()
    }

    pub fn aliases(&self) -> &[String] {
        self.aliases.get_or_init(|| {
            let mut names = self.list("events/");
            let properties = [".scale", ".unit", ".snapshot", ".per-pkg"];
            names.retain(|name| !properties.iter().any(|suffix| name.ends_with(suffix)));
            names
        })
    }

    pub fn alias(&self, typed: &str) -> Option<&String> {
        let mut names = self.aliases().iter();
        names.find(|name| name.eq_ignore_ascii_case(typed))
    }

    fn formats(&self) -> &[String] {
        self.formats.get_or_init(|| self.list("format/"))
    }

    /// Whether a term without a value means something to it, the vendor's names aside.
    pub fn takes(&self, key: &str) -> bool {
        self.format(key).is_some()
            || self.alias(key).is_some()
            || generic::lookup(key).is_some()
            || terms::common_names().any(|name| name.eq_ignore_ascii_case(key))
    }

    pub fn read(&self, file: &str) -> Option<String> {
        if let Some(files) = &self.made_up {
            return files.get(file).cloned();
        }
        let text = std::fs::read_to_string(self.path.join(file)).ok()?;
        // The kernel pads the aliases of a hybrid CPU with NULs.
        Some(text.split('\0').next()?.trim().to_owned())
    }

    pub fn unreadable(&self, file: &str) -> Problem {
        let path = self.path.join(file);
        Problem::Invalid(format!("{} is unreadable or malformed", path.display()))
    }

    pub fn kind(&self) -> Result<u32, Problem> {
        let kind = self.read("type").and_then(|text| text.parse().ok());
        kind.ok_or_else(|| self.unreadable("type"))
    }

    /// An event of this PMU with every config bit clear.
    pub fn blank_event(&self, name: &str) -> Result<Event, Problem> {
        let mut event = Event::new(name, Source::Kernel(Encoding::new(self.kind()?, 0)));
        event.cpus = self.cpus();
        event.pmu = Some(self.name.clone());
        // SPE's mask names the CPUs that have it, not one to stand for each package.
        event.system_wide_only = self.read("cpumask").is_some() && event.tracer().is_none();
        Ok(event)
    }

    /// The only CPUs to open its events on, if it names any.
    pub fn cpus(&self) -> Option<Vec<u32>> {
        let list = self.read("cpumask").or_else(|| self.read("cpus"))?;
        // The list is empty while all of a core type's CPUs are offline.
        Some(parse_cpu_list(&list).unwrap_or_default())
    }

    /// Directs a generic, cache or raw event to this core PMU.
    pub fn direct(&self, event: &mut Event, mut encoding: Encoding) -> Result<(), Problem> {
        if encoding.kind == Encoding::RAW {
            encoding.kind = self.kind()?;
        } else if self.is_hybrid() {
            event.alias_encoding = self.arm_alias_of(encoding);
            encoding.config[0] |= u64::from(self.kind()?) << 32;
        }
        event.source = Source::Kernel(encoding);
        Ok(())
    }

    /// The PMU's own event for a generic one. Every kernel for Intel's hybrid CPUs does without.
    fn arm_alias_of(&self, generic: Encoding) -> Option<Encoding> {
        let name = generic::name_of(generic).filter(|_| !self.name.starts_with("cpu_"))?;
        let mut names = std::iter::once(name.as_str()).chain(generic::arm_names(&name));
        let mut event = self.blank_event("").ok()?;
        let alias = names.find_map(|name| self.alias(name))?;
        self.apply_alias(&mut event, alias, &[]).ok()?;
        event.encoding()
    }

    /// Encodes `terms`. Aliases go first, so that the other terms override their fields.
    pub fn event(&self, name: &str, terms: &[Term<'_>]) -> Result<Event, Problem> {
        let mut event = self.blank_event(name)?;
        let mut fields = Vec::new();
        for term in terms {
            if term.value.is_some() || !self.apply_name(&mut event, term.key, terms)? {
                fields.push(*term);
            }
        }
        if fields.len() + 1 < terms.len() {
            return invalid("the terms name more than one event; give each its own slashes");
        }
        for term in fields {
            if event.tracer().is_some() {
                if let (Some(sink), None) = (term.key.strip_prefix('@'), term.value) {
                    self.choose_sink(&mut event, sink.trim())?;
                    continue;
                }
                event.given_config |= self.config_bits(term.key);
            }
            self.apply_field(&mut event, term)?;
        }
        Ok(event)
    }

    /// Applies an alias, a generic name or `rNNN`. `false` if `key` is none of them.
    fn apply_name(&self, event: &mut Event, key: &str, given: &[Term]) -> Result<bool, Problem> {
        if self.format(key).is_some() {
            return Ok(false);
        }
        let alias = self.alias(key);
        if let Some(Source::Kernel(encoding)) = generic::lookup(key) {
            let is_usable = encoding.kind == Encoding::RAW || self.is_core();
            // On a hybrid CPU `cpu_core/cycles/` is how plain `cycles` is shown, so they agree.
            let is_preferred = alias.is_none() || self.is_hybrid();
            if encoding.is_for_cpu() && is_usable && is_preferred {
                self.direct(event, encoding)?;
                return Ok(true);
            }
        }
        let Some(alias) = alias else { return Ok(false) };
        self.apply_alias(event, alias, given).map(|()| true)
    }

    fn apply_alias(&self, event: &mut Event, alias: &str, given: &[Term]) -> Result<(), Problem> {
        let file = format!("events/{alias}");
        let definition = self.read(&file).ok_or_else(|| self.unreadable(&file))?;
        for term in terms::split(&definition) {
            if term.value != Some("?") {
                self.apply_field(event, term)?;
            } else if !given.iter().any(|it| it.key.eq_ignore_ascii_case(term.key)) {
                return invalid(format!("'{alias}' needs a value for '{}'", term.key));
            }
        }
        let property = |suffix: &str| self.read(&format!("{file}.{suffix}"));
        if let Some(scale) = property("scale") {
            let malformed = |_| self.unreadable(&format!("{file}.scale"));
            event.scale = scale.parse().map_err(malformed)?;
        }
        event.unit = property("unit").unwrap_or_default();
        event.snapshot = property("snapshot").is_some_and(|flag| flag != "0");
        Ok(())
    }

    fn format(&self, key: &str) -> Option<String> {
        let mut names = self.formats().iter();
        let name = names.find(|name| name.eq_ignore_ascii_case(key))?;
        Some(format!("format/{name}"))
    }

    /// The bits of `config` that a term stands for.
    pub fn config_bits(&self, key: &str) -> u64 {
        if terms::config_word(key) == Some(0) {
            return u64::MAX;
        }
        let mut config = [0; 5];
        if let Some(field) = self
            .format(key)
            .and_then(|file| Field::parse(&self.read(&file)?))
        {
            field.store(u64::MAX, &mut config);
        }
        config[0]
    }

    pub fn apply_field(&self, event: &mut Event, term: Term<'_>) -> Result<(), Problem> {
        let Some(file) = self.format(term.key) else {
            if terms::apply_common(event, term)? {
                return Ok(());
            }
            let mut known = [self.formats(), self.aliases()].concat();
            known.extend(terms::common_names());
            return Err(terms::unknown(term.key, known));
        };
        let field = self.read(&file).and_then(|text| Field::parse(&text));
        let field = field.ok_or_else(|| self.unreadable(&file))?;
        let value = term.number()?;
        let largest = u64::MAX >> (64 - field.bits.len());
        if value > largest {
            return invalid(format!("'{}' is at most {largest:#x}", term.key));
        }
        if let Source::Kernel(encoding) = &mut event.source {
            field.store(value, &mut encoding.config);
        }
        Ok(())
    }
}

/// A format such as `config:0-7,32-35`.
struct Field {
    word: usize,
    /// Ascending, and never empty.
    bits: Vec<u32>,
}

impl Field {
    fn parse(text: &str) -> Option<Self> {
        let (word, bits) = text.split_once(':')?;
        Some(Self {
            word: terms::config_word(word)?,
            bits: parse_cpu_list(bits).filter(|bits| bits.iter().all(|bit| *bit < 64))?,
        })
    }

    fn store(&self, value: u64, config: &mut [u64; 5]) {
        let word = &mut config[self.word];
        for (from, to) in self.bits.iter().enumerate() {
            *word = *word & !(1 << to) | (value >> from & 1) << to;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_has_decimal_and_long_hexadecimal_suffixes() {
        for (name, typed, is_member) in [
            ("uncore_imc_12", "imc", true),
            ("uncore_imc_free_running_0", "imc", false),
            ("mrvl_ddr_pmu_87e1b0000000", "mrvl_ddr_pmu", true),
            ("smmuv3_pmcg_ff88840", "smmuv3_pmcg", true),
            ("cpum_cf", "cpum", false),
            ("cpu_core", "cpu", false),
        ] {
            let pmu = Pmu::made_up(name, 9, &[]);
            assert_eq!(pmu.is_in_family(typed), is_member, "{name}");
        }
    }
}
