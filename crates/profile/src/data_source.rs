//! `perf_mem_data_src` in words: where a load or store was served from.

/// The bit fields have the same numeric positions in both byte orders.
#[derive(Clone, Copy, Debug)]
pub struct DataSource(pub u64);

const NOT_AVAILABLE: &str = "N/A";
const LEVELS: [&str; 11] = [
    "L1",
    "LFB/MAB",
    "L2",
    "L3",
    "Local RAM",
    "Remote RAM (1 hop)",
    "Remote RAM (2 hops)",
    "Remote Cache (1 hop)",
    "Remote Cache (2 hops)",
    "I/O",
    "Uncached",
];
const LEVEL_NUMBERS: [&str; 15] = [
    "",
    "L1",
    "L2",
    "L3",
    "L4",
    "L2 MHB",
    "Memory-side Cache",
    "L0",
    "Uncached",
    "CXL",
    "I/O",
    "Any cache",
    "LFB/MAB",
    "RAM",
    "PMEM",
];
const HOPS: [&str; 5] = [
    "",
    "core, same node ",
    "node, same socket ",
    "socket, same board ",
    "board ",
];

fn any_of(bits: u64, names: &[&str]) -> String {
    let set = names
        .iter()
        .enumerate()
        .filter(|(bit, _)| bits >> bit & 1 == 1);
    let names: Vec<&str> = set.map(|(_, name)| *name).collect();
    if names.is_empty() {
        NOT_AVAILABLE.to_owned()
    } else {
        names.join(" or ")
    }
}

/// Both the level and the TLB field start with "not available", "hit" and "miss".
fn outcome(bits: u64) -> &'static str {
    ["", " hit", " miss", " hit miss"][(bits >> 1 & 3) as usize]
}

impl DataSource {
    fn field(self, shift: u32, width: u32) -> u64 {
        self.0 >> shift & ((1 << width) - 1)
    }

    pub fn operation(self) -> String {
        any_of(self.field(1, 4), &["LOAD", "STORE", "PFETCH", "EXEC"])
    }

    pub fn level(self) -> String {
        let bits = self.field(5, 14);
        let numbered = LEVEL_NUMBERS
            .get(self.field(33, 4) as usize)
            .filter(|name| !name.is_empty());
        let place = match numbered {
            Some(name) if self.field(37, 1) == 1 => {
                format!(
                    "Remote {}{name}",
                    HOPS.get(self.field(43, 3) as usize).unwrap_or(&"")
                )
            }
            Some(name) if bits >> 3 == 0 => (*name).to_owned(),
            _ => any_of(bits >> 3, &LEVELS),
        };
        place + outcome(bits)
    }

    pub fn snoop(self) -> String {
        any_of(
            self.field(20, 4) | self.field(38, 2) << 4,
            &["None", "Hit", "Miss", "HitM", "Fwd", "Peer"],
        )
    }

    pub fn tlb(self) -> String {
        let bits = self.field(26, 7);
        any_of(bits >> 3, &["L1", "L2", "Walker", "Fault"]) + outcome(bits)
    }

    pub fn locked(self) -> String {
        ["No", NOT_AVAILABLE, "Yes", NOT_AVAILABLE][self.field(24, 2) as usize].to_owned()
    }

    pub fn blocked(self) -> String {
        any_of(self.field(41, 2), &["Data", "Addr"])
    }
}
