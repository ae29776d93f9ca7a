//! Which events sample this machine's loads and stores.

use corescope::internal::{ibs_event, spe_pmu};
use corescope_events::Catalog;

use crate::error::Error;

/// In cycles, as in `perf mem`.
const LEAST_LATENCY: u32 = 30;

pub(crate) const NO_ADDRESSES: &str = "this machine cannot sample the addresses of those accesses, which \
    takes Intel's PEBS (loads from Nehalem on), AMD's IBS or Arm's SPE, and most virtual machines hide them; \
    '--mem -e page-faults' shows the first access to each page";

/// The accesses to sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Accesses {
    pub loads: bool,
    pub stores: bool,
    /// Faster loads are left out.
    pub least_latency: Option<u32>,
}

impl Accesses {
    /// Lists in perf's syntax.
    pub(crate) fn events(self, catalog: &Catalog) -> Result<Vec<String>, Error> {
        let mut lists = Vec::new();
        for pmu in catalog.core_pmus() {
            let has = |terms: &str| catalog.parse(&format!("{pmu}/{terms}/")).is_ok();
            if self.loads && has("mem-loads") {
                let loads = match self.least_latency {
                    None if !has("ldlat=1") => format!("{pmu}/mem-loads/"),
                    least => format!("{pmu}/mem-loads,ldlat={}/", least.unwrap_or(LEAST_LATENCY)),
                };
                lists.push(match has("mem-loads-aux") {
                    // A precise leader would take the only counter that stores can use.
                    true => format!("{{{pmu}/mem-loads-aux/,{loads}P}}"),
                    false => format!("{loads}P"),
                });
            }
            if self.stores && has("mem-stores") {
                lists.push(format!("{pmu}/mem-stores/P"));
            }
        }
        if lists.is_empty() {
            lists.push(self.operations(catalog).map_err(Error::Usage)?);
        }
        Ok(lists)
    }

    fn spe_event(self, pmu: &str) -> String {
        let (loads, stores) = (u8::from(self.loads), u8::from(self.stores));
        let latency = self.least_latency.map(|it| format!(",min_latency={it}"));
        format!(
            "{pmu}/load_filter={loads},store_filter={stores}{}/",
            latency.unwrap_or_default()
        )
    }

    fn operations(self, catalog: &Catalog) -> Result<String, String> {
        let Some(every_operation) = ibs_event(catalog, &[]) else {
            let spe = spe_pmu(catalog).map(|pmu| self.spe_event(&pmu));
            return spe.ok_or_else(|| NO_ADDRESSES.to_owned());
        };
        if !(self.loads && self.stores) {
            return Err(String::from(
                "AMD's IBS samples loads and stores alike; use plain --mem, and 'report --mem --sort +op'",
            ));
        }
        match self.least_latency {
            None => Ok(every_operation),
            Some(least) => ibs_event(catalog, &[&format!("ldlat={least}")]).ok_or_else(|| {
                format!("this CPU's IBS cannot leave out loads under {least} cycles; drop --ldlat")
            }),
        }
    }
}
