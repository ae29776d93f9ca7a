//! Samples of what a trace tells besides the path.

use corescope_perfdata::auxtrace::Synth;
use corescope_trace::{Event, Power};

use super::flags::BranchFlags;
use super::flow::Flow;

impl Flow<'_, '_> {
    pub fn note(&mut self, offset: u64, event: &Event) {
        match *event {
            Event::OffPath(address) => return self.progress.off_path = Some(address),
            Event::Skipped(bytes) => self.gaps.skipped += bytes,
            Event::Ptwrite {
                value, is_located, ..
            } => self.sample_synth(Synth::Ptwrite { is_located, value }),
            Event::Power(power) => self.power(power),
            Event::Sync => {
                self.sample_synth(Synth::Sync { offset });
                if let Some(last) = self.progress.last.filter(|_| self.plan.options.haste > 1) {
                    self.sample_instruction(last.address, None, BranchFlags::empty(), 1);
                }
            }
            Event::PebsField {
                group,
                index,
                value,
                ..
            } => self.progress.pebs.set(group, index, value),
            Event::PebsEnd => self.sample_pebs(),
            Event::Operation(operation) => self.sample_operation(&operation),
            _ => {}
        }
        self.progress.off_path = None;
    }

    /// Where the event that is being noted took place, or else the last address before it.
    pub fn address_of_event(&self) -> Option<u64> {
        (self.progress.off_path).or(self.progress.last.map(|it| it.address))
    }

    fn power(&mut self, power: Power) {
        self.sample_synth(match power {
            Power::Request {
                hints, extensions, ..
            } => Synth::Mwait { hints, extensions },
            Power::Entry {
                state,
                substate,
                is_automatic,
                ..
            } => Synth::PowerEntry {
                is_automatic,
                state,
                substate,
            },
            Power::Halt { is_located, .. } => Synth::Halt { is_located },
            Power::Exit {
                last_state,
                deepest_state,
                reasons,
                ..
            } => Synth::PowerExit {
                deepest_state,
                last_state,
                reasons,
            },
            Power::Frequency { ratio, .. } => {
                let nominal_ratio = self.plan.nominal_ratio();
                let tsc = self
                    .unit
                    .conversion
                    .map(|it| super::ticks_in(1_000_000_000, &it));
                let bus = tsc.and_then(|it| it.checked_div(1000 * u64::from(nominal_ratio)));
                let kilohertz = bus.unwrap_or(0).saturating_mul(ratio.into()) as u32;
                Synth::Frequency {
                    ratio,
                    nominal_ratio,
                    kilohertz,
                }
            }
            _ => return,
        });
    }

    fn sample_synth(&mut self, synth: Synth) {
        let (config, raw) = synth.encode();
        if let Some(&(_, event)) = self.plan.events.synth.iter().find(|it| it.0 == config) {
            let address = self.address_of_event().unwrap_or(0);
            let mut sample = (self.scene).sample(address, self.scene.memory.mode(address), 1, &raw);
            self.outlet.sample(event, &mut sample);
        }
    }
}
