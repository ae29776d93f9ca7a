//! Arm CoreSight: what each CPU's trace unit is, and what it can do.

use corescope_events::PmuFiles;
use corescope_perfdata::auxtrace::coresight::{Protocol, Register, Unit};
use corescope_perfdata::auxtrace::{CoreSight, Info};

use super::filter::{Action, Filter};
use super::hardware::{Hardware, Needs, RingTraits, Setup};

/// perf 6.1 refuses version 2, and later ones take trace IDs from the kernel's records in either.
const HEADER_VERSION: u64 = 1;

/// The bits of the event's config. ETMv3's control register has the same.
const BROADCAST: u64 = 1 << 8;
const CYCLE_COUNTS: u64 = 1 << 12;
const CONTEXT_EL1: u64 = 1 << 14;
const CONTEXT_EL2: u64 = 1 << 15;
const TIMESTAMPS: u64 = 1 << 28;
const RETURN_STACK: u64 = 1 << 29;

/// Each bit's term, and the bits of `TRCCONFIGR` that the driver sets for it.
const OPTIONS: [(u64, &str, u64); 6] = [
    (BROADCAST, "branch_broadcast", 1 << 3),
    (CYCLE_COUNTS, "cycacc", 1 << 4),
    (CONTEXT_EL1, "contextid1", 1 << 6),
    (CONTEXT_EL2, "contextid2", 1 << 7 | 1 << 15),
    (TIMESTAMPS, "timestamp", 1 << 11),
    (RETURN_STACK, "retstack", 1 << 12),
];

pub(super) struct CoreSightHardware {
    /// Their config registers are still zero.
    units: Vec<Unit>,
    /// The bit that traces the register in which this kernel keeps the thread's ID.
    context: u64,
    /// The bits of the term `timestamp`, which some kernels have moved.
    timestamp: u64,
    most_filters: Option<usize>,
}

impl CoreSightHardware {
    pub fn survey(pmu: &PmuFiles, cpus: &[u32]) -> Result<Self, String> {
        let units = cpus
            .iter()
            .map(|cpu| read_unit(pmu, *cpu))
            .collect::<Result<_, _>>()?;
        if pmu.list("sinks/").is_empty() {
            return Err(String::from(
                "there is no sink to collect the trace; try 'sudo modprobe -a coresight-tmc coresight-trbe', \
                 and see that /sys/bus/coresight/devices has one",
            ));
        }
        Ok(Self {
            units,
            context: pmu.config_bits("contextid"),
            timestamp: pmu.config_bits("timestamp"),
            most_filters: pmu.read("nr_addr_filters").and_then(|it| it.parse().ok()),
        })
    }

    /// With any value of the term `timestamp` as the bit of that name.
    fn options_of(&self, config: u64) -> u64 {
        let has_timestamps = config & self.timestamp != 0;
        config & !self.timestamp | if has_timestamps { TIMESTAMPS } else { 0 }
    }
}

fn read_unit(pmu: &PmuFiles, cpu: u32) -> Result<Unit, String> {
    /// The low half of `TRCDEVARCH`: version 5 of the trace architecture.
    const ETE: u64 = 0x5a13;
    let text = |file: &str| pmu.read(&format!("cpu{cpu}/{file}"));
    let hex = |file: &str| u64::from_str_radix(text(file)?.trim_start_matches("0x"), 16).ok();
    let protocol = if hex("mgmt/trcdevarch").is_some_and(|it| it & 0xffff == ETE) {
        Protocol::Ete
    } else if text("trcidr/trcidr0").is_some() {
        Protocol::Etm4
    } else if text("mgmt/etmccer").is_some() {
        Protocol::Etm3
    } else {
        return Err(format!(
            "CPU {cpu} has no trace unit; try 'sudo modprobe coresight-etm4x', or trace other CPUs with -C"
        ));
    };
    let value = |register: &Register| {
        let file = match register {
            Register::Ccer => "mgmt/etmccer",
            Register::Idr => "mgmt/etmidr",
            Register::Idr0 => "trcidr/trcidr0",
            Register::Idr1 => "trcidr/trcidr1",
            Register::Idr2 => "trcidr/trcidr2",
            Register::Idr8 => "trcidr/trcidr8",
            Register::AuthStatus => "mgmt/trcauthstatus",
            Register::DevArch => "mgmt/trcdevarch",
            // What kernels before 6.4 assign, kept to the valid IDs. Later ones report their own.
            Register::TraceId => return Ok(0x10 + 2 * u64::from(cpu % 48)),
            Register::TimestampSource => {
                return Ok(text("ts_source")
                    .and_then(|it| it.parse().ok())
                    .unwrap_or(-1_i64) as u64);
            }
            _ => return Ok(0),
        };
        hex(file).ok_or_else(|| {
            format!("its file cpu{cpu}/{file} in sysfs is unreadable or malformed, and no decoder can do without it")
        })
    };
    let values = protocol
        .registers()
        .iter()
        .map(value)
        .collect::<Result<_, _>>()?;
    Ok(Unit::new(cpu, protocol, values))
}

/// The options that `unit` has. The driver would drop others silently, or refuse to start.
fn abilities(unit: &Unit) -> u64 {
    let field = |register, low: u32, bits: u32| {
        unit.register(register).unwrap_or(0) >> low & ((1 << bits) - 1)
    };
    if unit.protocol == Protocol::Etm3 {
        let with = |bit, option: u64| option * u64::from(field(Register::Ccer, bit, 1));
        return CYCLE_COUNTS | with(22, TIMESTAMPS) | with(23, RETURN_STACK);
    }
    use Register::{Idr0, Idr2};
    const FOUR_BYTES: u32 = 4;
    let found = [
        (BROADCAST, field(Idr0, 5, 1) != 0),
        (CYCLE_COUNTS, field(Idr0, 7, 1) != 0),
        (RETURN_STACK, field(Idr0, 9, 1) != 0),
        (TIMESTAMPS, field(Idr0, 24, 5) != 0),
        (CONTEXT_EL1, field(Idr2, 5, 5) == FOUR_BYTES),
        (
            CONTEXT_EL2,
            field(Idr2, 29, 2) != 0 && field(Idr2, 10, 5) >= FOUR_BYTES,
        ),
    ];
    found
        .iter()
        .filter(|(_, has)| *has)
        .map(|(bit, _)| bit)
        .sum()
}

impl Hardware for CoreSightHardware {
    fn configure(&self, config: u64, given: u64, needs: Needs) -> Result<u64, String> {
        let wanted = |is_needed, bits| if is_needed { bits & !given } else { 0 };
        let timestamp_1 = self.timestamp & self.timestamp.wrapping_neg();
        let config =
            config | wanted(needs.threads, self.context) | wanted(needs.times, timestamp_1);
        for unit in &self.units {
            let lacking = OPTIONS
                .iter()
                .filter(|(bit, ..)| self.options_of(config) & bit & !abilities(unit) != 0);
            let terms: Vec<_> = lacking
                .map(|&(bit, term, _)| {
                    if bit == self.context {
                        "contextid"
                    } else {
                        term
                    }
                })
                .collect();
            if !terms.is_empty() {
                let other = if needs.threads {
                    ", and add --per-thread"
                } else {
                    ""
                };
                return Err(format!(
                    "the trace unit of CPU {} has no {}; give the terms {}=0{other}",
                    unit.cpu,
                    terms.join(" or "),
                    terms.join("=0,")
                ));
            }
        }
        Ok(config)
    }

    fn has_timestamps(&self, config: u64) -> bool {
        self.options_of(config) & TIMESTAMPS != 0
    }

    fn check_filters(&self, filters: &[Filter]) -> Result<(), String> {
        let is_range = |filter: &Filter| filter.size.is_some();
        if let Some(most) = self.most_filters.filter(|most| filters.len() > *most) {
            Err(format!(
                "the trace units take at most {most} filters; join some into one range"
            ))
        } else if filters
            .iter()
            .any(|it| is_range(it) && it.action != Action::Only)
        {
            Err("CoreSight starts and stops at single addresses; use 'filter' for a range".into())
        } else if filters.iter().any(is_range) && !filters.iter().all(is_range) {
            Err("CoreSight takes either ranges or 'start' and 'stop'; choose one of the two".into())
        } else {
            Ok(())
        }
    }

    fn describe(&self, setup: Setup<'_>) -> Info {
        let config = self.options_of(setup.config);
        let set = OPTIONS.iter().filter(|(bit, ..)| config & bit != 0);
        let etm4_config = set.map(|(.., bits)| bits).sum();
        let mut units = self.units.clone();
        for unit in &mut units {
            let is_etm3 = unit.protocol == Protocol::Etm3;
            unit.set_config(if is_etm3 { config } else { etm4_config });
        }
        let is_snapshot = setup.snapshot_size.is_some();
        CoreSight::new(HEADER_VERSION, setup.pmu_type, is_snapshot, units).to_info()
    }

    fn ring_traits(&self) -> RingTraits {
        RingTraits {
            head_wraps: false,
            needs_tsc: false,
            first_whole: None,
            advice_on_loss: " or its sink busy; raise the second size of -m, or trace less with --filter",
        }
    }

    fn other_cause_of_no_memory(&self) -> Option<&'static str> {
        Some(
            "the kernel says that too when no path leads from a CPU to the sink: name another with cs_etm/@SINK/, \
             or try 'sudo modprobe -a coresight-funnel coresight-replicator'",
        )
    }
}
