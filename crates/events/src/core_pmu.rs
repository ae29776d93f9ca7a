//! One kind of core in a machine: its PMU, its counters and its vendor's names.

use std::sync::OnceLock;

use crate::cpu::{Design, FIRST_FIXED, GENERAL, Vendor};
use crate::error::{Problem, invalid};
use crate::pmu::Pmu;
use crate::table::libpfm::Family;
use crate::table::spelling::{Suffix, is_modifier};
use crate::table::{Entry, Part, Precision, Table};
use crate::terms::{self, Term};
use crate::{CpuId, Event, Model};

/// Where the front-end register holds its threshold.
const FRONTEND_THRESHOLD: u64 = 0xfff << 8;
/// The upper half of Intel's unit mask, from Lunar Lake on.
const WIDE_UMASK: u64 = 0xff << 40;

pub struct Core {
    pub pmu: Pmu,
    pub id: Option<CpuId>,
    pub model: Option<&'static Model>,
    /// `None` if nothing is known of its counters.
    pub design: Option<Design>,
    /// Whether a folder of events has been laid over the built-in table.
    pub has_folder: bool,
    /// Which of the model's kinds of core it is.
    kind: usize,
    tables: [OnceLock<Table>; Part::ALL.len()],
    libpfm: OnceLock<Vec<Family>>,
}

/// A vendor's event that a name stands for.
pub struct Found {
    pub config: [u64; 2],
    pub precision: Precision,
    pub suffix: Suffix,
}

impl Core {
    /// `is_here` if this is the machine that runs us, which can say how many counters it has.
    pub fn new(pmu: Pmu, id: Option<CpuId>, is_here: bool) -> Self {
        // A hypervisor may show either kind of core of a hybrid CPU as plain `cpu`, which then has
        // no model. Each Arm core type has an ID and a model of its own.
        let kind_in = |model: &'static Model| match id {
            Some(CpuId::Arm(_)) => Some((model, 0)),
            _ => Some((model, model.pmus().iter().position(|it| *it == pmu.name)?)),
        };
        let (model, kind) = id.as_ref().and_then(Model::of).and_then(kind_in).unzip();
        let kind = kind.unwrap_or(0);
        let assumed = || {
            let design = Design::assumed_for(id.as_ref()?)?;
            Some(match pmu.alias("slots") {
                Some(_) => design.with_counters(8, 4),
                None => design,
            })
        };
        let mut design = model.map(|model| model.cores[kind]).or_else(assumed);
        if let Some(design) = &mut design
            && (is_here && design.vendor == Vendor::Intel && !pmu.is_hybrid())
            && let Some((general, fixed)) = CpuId::detect_counters()
        {
            *design = design.with_counters(general, fixed);
        }
        Self {
            pmu,
            id,
            model,
            design,
            has_folder: false,
            kind,
            tables: Default::default(),
            libpfm: OnceLock::new(),
        }
    }

    pub fn table(&self, part: Part) -> &Table {
        let unpack = |model: &Model| Table::built_in(model.name, model.pmus()[self.kind], part);
        self.tables[part as usize].get_or_init(|| self.model.map(unpack).unwrap_or_default())
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        Part::ALL
            .into_iter()
            .flat_map(|part| self.table(part).entries())
    }

    fn entry(&self, name: &str) -> Option<&Entry> {
        let name = name.to_ascii_lowercase();
        self.table(Part::of(&name)).get(&name)
    }

    /// Whether any of its vendor's names is known.
    pub fn has_names(&self) -> bool {
        self.entries().next().is_some() || !self.libpfm().is_empty()
    }

    pub fn libpfm(&self) -> &[Family] {
        let unpack = |model: &Model| Family::built_in(model.libpfm);
        self.libpfm
            .get_or_init(|| self.model.map(unpack).unwrap_or_default())
    }

    /// Lays a folder's entries over the built-in ones. They also describe an unknown CPU's counters.
    #[cfg_attr(not(feature = "event-dir"), expect(dead_code))]
    pub fn add(&mut self, entries: &[Entry]) {
        let details = entries.iter().filter_map(|entry| entry.details.as_ref());
        let listed = details.fold(0, |all, it| all | it.counters);
        if let (None, Some(design), 1..) = (self.model, &mut self.design, listed & GENERAL) {
            design.counters = listed | design.counters & 0b111 << FIRST_FIXED;
        }
        for part in Part::ALL {
            let own = entries.iter().filter(|it| Part::of(&it.name) == part);
            let all = own.chain(self.table(part).entries()).cloned();
            self.tables[part as usize] = Table::new(all.collect()).into();
        }
        self.has_folder = true;
    }

    /// The CPU, for messages.
    pub fn title(&self) -> String {
        let id = || Some(self.id.as_ref()?.to_string());
        let name = self.model.map(|model| model.name.to_owned()).or_else(id);
        let name = name.unwrap_or_else(|| "this CPU".into());
        match self.pmu.is_hybrid() {
            true => format!("{name}'s {}", self.pmu.name),
            false => name,
        }
    }

    fn family(&self, typed: &str) -> Option<&Family> {
        let mut families = self.libpfm().iter();
        families.find(|family| family.name.eq_ignore_ascii_case(typed))
    }

    /// Whether a name starts with one of its events, whatever unit masks follow.
    pub fn has_event(&self, typed: &str) -> bool {
        let event = typed.split(['.', ':']).next().unwrap_or_default().trim();
        let lower = event.to_ascii_lowercase();
        self.table(Part::of(&lower)).has_event(&lower) || self.family(event).is_some()
    }

    /// Looks `event.mask:modifiers` or `[pmu::]EVENT:MASK:MASK:modifiers` up. Where both of the
    /// tables have the name, the kernel's decides.
    pub fn find(&self, typed: &str) -> Result<Option<Found>, Problem> {
        let (prefix, typed) = typed.split_once("::").unwrap_or(("", typed));
        let own = ["", &self.pmu.name, self.model.map_or("", |it| it.libpfm)];
        if !own.iter().any(|it| it.eq_ignore_ascii_case(prefix.trim())) {
            return Ok(None);
        }
        let parts: Vec<_> = typed.split(':').map(str::trim).collect();
        let is_mask = |part: &&str| {
            self.family(parts[0])
                .is_some_and(|it| it.mask(part).is_some())
        };
        for length in (1..=parts.len()).rev() {
            let (name, rest) = parts.split_at(length);
            // `L2_LINES_IN:E:I` has two unit masks, though `I` is a modifier too.
            if !parts[0].contains('.') && rest.iter().any(is_mask) {
                break;
            }
            if let Some(entry) = self.entry(&name.join(".")) {
                return Ok(Some(Found {
                    config: [entry.config, entry.config1],
                    precision: entry.precision,
                    suffix: Suffix::parse(rest, length > 1 || !prefix.is_empty())?,
                }));
            }
            if !is_modifier(name[length - 1]) {
                break;
            }
        }
        let found = self.find_libpfms(&parts)?;
        if found.is_none() && self.entry(parts[0]).is_some() {
            // The name is whole, so what follows is a wrong modifier.
            Suffix::parse(&parts[1..], false)?;
        }
        Ok(found)
    }

    fn find_libpfms(&self, parts: &[&str]) -> Result<Option<Found>, Problem> {
        let mut dotted = parts[0].split('.');
        let Some(family) = dotted.next().and_then(|event| self.family(event)) else {
            return Ok(None);
        };
        let (mut masks, mut modifiers) = (Vec::new(), Vec::new());
        let dotted = dotted.map(|part| (part, false));
        for (part, may_modify) in dotted.chain(parts[1..].iter().map(|part| (*part, true))) {
            match family.mask(part) {
                Some(mask) => masks.push(mask),
                None if may_modify && is_modifier(part) => modifiers.push(part),
                None => return Ok(None),
            }
        }
        let bits = family.encode(&masks)?;
        let is_precise = match masks[..] {
            [] => family.is_precise,
            _ => masks.iter().all(|mask| family.masks[*mask].is_precise),
        };
        Ok(Some(Found {
            config: [bits as u64, (bits >> 64) as u64],
            precision: match is_precise {
                true => Precision::Optional,
                false => Precision::Unlisted,
            },
            suffix: Suffix::parse(&modifiers, !parts[0].contains('.'))?,
        }))
    }

    /// The event, with its modifiers' terms and then `given` applied.
    pub fn event(&self, name: &str, found: &Found, given: &[Term<'_>]) -> Result<Event, Problem> {
        let [config, mut config1] = found.config;
        if let Some(cycles) = found.suffix.frontend_threshold {
            if config & 0xff != 0xc6 || config1 & FRONTEND_THRESHOLD == 0 {
                return invalid("'fe_thres' is for the FRONTEND_RETIRED events with a threshold");
            }
            config1 = config1 & !FRONTEND_THRESHOLD | cycles << 8;
        }
        // The kernel would clear the bits, and count another event.
        let hidden = config & WIDE_UMASK & !self.pmu.config_bits("umask");
        if hidden != 0 && self.design.is_some_and(|it| it.vendor == Vendor::Intel) {
            return invalid(
                "it needs a 16-bit unit mask, which this kernel or hypervisor does not offer; \
                 that takes Linux 6.11, and in a virtual machine a PMU of version 6",
            );
        }
        let mut event = self.raw_event(name, [config, config1])?;
        event.precision = found.precision;
        for term in terms::split(&found.suffix.terms).chain(given.iter().copied()) {
            self.pmu.apply_field(&mut event, term)?;
        }
        Ok(event)
    }

    pub fn raw_event(&self, name: &str, config: [u64; 2]) -> Result<Event, Problem> {
        let mut event = self.pmu.blank_event(name)?;
        event.set_configs(config);
        Ok(event)
    }

    /// The names that only libpfm has, in its spelling.
    pub fn libpfm_names(&self) -> impl Iterator<Item = String> {
        let names = self.libpfm().iter().flat_map(|family| {
            let masks = family.masks.iter();
            let masked = masks.map(|mask| format!("{}:{}", family.name, mask.name));
            let plain = family.plain.map(|_| family.name.clone());
            plain.into_iter().chain(masked)
        });
        names.filter(move |name| self.entry(&name.replace(':', ".")).is_none())
    }

    /// Every name worth suggesting, spelled like `typed`.
    pub fn names_like(&self, typed: &str) -> impl Iterator<Item = String> {
        let has_colon = typed.contains(':');
        let spell = move |entry: &Entry| match has_colon {
            true => entry.name.to_ascii_uppercase().replacen('.', ":", 1),
            false => entry.name.clone(),
        };
        let perfs = self.entries().map(spell);
        perfs.chain(self.libpfm_names())
    }
}
