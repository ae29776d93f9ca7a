//! Draining a lead's ring together with that of its understudy or standby.

use corescope_perfdata::{Attr, Endian, Record, RecordType, Side};

use super::Drain;
use crate::rings::{PairedRings, Rings, RingsWithStandby};
use crate::standby;

impl Drain<'_> {
    pub(super) fn take_paired(
        &mut self,
        PairedRings {
            lead,
            understudy,
            pairing,
            told_loss,
            total_loss,
            ..
        }: &mut PairedRings,
    ) {
        lead.drain(|record| match Side::parse(record) {
            Some(Side::Lost { count, .. }) => pairing.lead_lost(count),
            _ if record.kind == RecordType::SAMPLE && !pairing.lead_sample() => {}
            _ => self.take(record, false),
        });
        understudy.drain(|record| match Side::parse(record) {
            Some(Side::Lost { count, .. }) => {
                *told_loss += count;
                pairing.understudy_lost(count);
            }
            _ if record.kind == RecordType::SAMPLE => pairing.understudy_sample(record.bytes),
            _ => {}
        });
        if let Some(total) = total_loss.take() {
            pairing.close(total.saturating_sub(*told_loss));
        }
        let lost = pairing.settle(|bytes| self.take_short(bytes));
        self.dropped[0] += lost;
    }

    /// See [`standby::thinning_step`].
    pub(super) fn thinning_step(&mut self, rings: &Rings) -> u64 {
        let pairs = &rings.with_standby;
        // While no lead's ring is full, the standbys' samples are not needed.
        let Some(late) = pairs.iter().find(|it| it.lead.fullness() > 0.75) else {
            return 1;
        };
        let of_lead = standby::capacity(&self.events[late.event].attr, rings.size);
        let of_standby = standby::capacity(
            &late.standby_attr,
            standby::ring_size(&late.standby_attr, rings.size),
        );
        let unread = [
            pairs.iter().map(|it| it.lead.fullness() * of_lead).sum(),
            pairs
                .iter()
                .map(|it| it.standby.fullness() * of_standby)
                .sum(),
        ];
        let frequency = late.standby_attr.sample_period;
        standby::thinning_step(unread, frequency, self.crowd.rivals(), of_standby)
    }

    pub(super) fn take_with_standby(&mut self, rings: &mut RingsWithStandby, step: u64) {
        let RingsWithStandby {
            event,
            filler,
            standby_attr,
            told_losses: [lead_loss, standby_loss],
            ..
        } = rings;
        let (events, event) = (self.events, *event);
        let attrs = [&events[event].attr, &*standby_attr];
        let time_of = |record: Record<'_>| events.time_of(record, event).unwrap_or(0);
        self.came_late |= rings.lead.fullness() > 0.5;
        rings.standby.drain(|record| {
            if record.kind == RecordType::SAMPLE {
                if self.chance.keeps(step) {
                    filler.standby_sample(time_of(record), step, record.bytes);
                }
            } else if let Some(Side::Lost { count, .. }) = Side::parse(record) {
                *standby_loss += count;
                filler.standby_lost(count);
            }
        });
        rings.lead.drain(|record| {
            if record.kind == RecordType::SAMPLE && step > 1 && filler.was_running() {
                // Its copy of the stack would take more time than all the rest.
                return filler.lead_lost(1);
            } else if record.kind == RecordType::SAMPLE {
                filler.lead_sample(time_of(record), |it, step| {
                    self.take_stand_in(it, step, attrs)
                });
            } else if let Some(Side::Lost { count, .. }) = Side::parse(record) {
                *lead_loss += count;
                return filler.lead_lost(count);
            }
            self.take(record, false);
        });
        if let Some([of_lead, of_standby]) = rings.total_losses.take() {
            if of_lead > *lead_loss {
                filler.lead_lost(of_lead - *lead_loss);
            }
            filler.standby_lost(of_standby.saturating_sub(*standby_loss));
        }
        self.came_too_late |= *lead_loss > 0;
        let (thinned, lost) = filler.end_round(|it, step| self.take_stand_in(it, step, attrs));
        self.thinned += thinned;
        self.dropped[event] += lost;
    }

    fn take_stand_in(&mut self, record: &[u8], step: u64, attrs: [&Attr; 2]) {
        let mut as_lead = std::mem::take(&mut self.stand_in);
        as_lead.clear();
        standby::encode_as_lead(record, step, attrs, &mut as_lead);
        self.take_short(&as_lead);
        self.stand_in = as_lead;
    }

    fn take_short(&mut self, bytes: &[u8]) {
        if let Some(record) = Record::at(bytes, Endian::NATIVE) {
            self.take(record, true);
        }
    }
}
