//! Gathers the packets of each record into an operation.

use super::{Operation, OperationKind, Packet, next};
use crate::packet::{Tally, Token};
use crate::{Event, GapCause, Sink};

/// An address packet has other fields in its top byte.
const ADDRESS_BITS: u32 = 56;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Records {
    operation: Operation,
    /// The offset of its first packet.
    start: Option<u64>,
    has_address: bool,
    /// A gap has been reported, and lasts to the end of the record.
    is_spoilt: bool,
}

impl Records {
    /// Gives the number of bytes that were whole packets.
    pub fn consume(
        &mut self,
        bytes: &[u8],
        start: u64,
        tally: &mut Tally,
        sink: &mut impl Sink,
    ) -> usize {
        let mut used = 0;
        while let Some((token, size)) = next(&bytes[used..]) {
            let offset = start + used as u64;
            match token {
                Token::Packet(Packet::Pad) => {}
                Token::Packet(packet) => self.packet(offset, packet, sink),
                _ => self.spoil(offset, GapCause::BadPacket, sink),
            }
            tally.add(&token);
            used += size;
        }
        used
    }

    /// `leftover` is the offset of bytes that are no whole packet.
    pub fn finish(&mut self, leftover: Option<u64>, tally: &mut Tally, sink: &mut impl Sink) {
        tally.packets += u64::from(leftover.is_some());
        if let Some(offset) = self.start.or(leftover) {
            self.spoil(offset, GapCause::Truncated, sink);
        }
    }

    fn spoil(&mut self, offset: u64, cause: GapCause, sink: &mut impl Sink) {
        if !std::mem::replace(&mut self.is_spoilt, true) {
            let address = self.has_address.then_some(self.operation.address);
            sink.event(offset, Event::gap(cause, address));
        }
    }

    #[inline]
    fn packet(&mut self, offset: u64, packet: Packet, sink: &mut impl Sink) {
        let (start, operation) = (*self.start.get_or_insert(offset), &mut self.operation);
        match packet {
            Packet::Timestamp(time) => {
                operation.timestamp = Some(time);
                self.end(start, sink);
            }
            Packet::End => self.end(start, sink),
            Packet::Events(bits) => operation.events = bits,
            Packet::DataSource(source) => operation.data_source = Some(source as u16),
            Packet::Context { id, .. } => operation.context_id = Some(id),
            Packet::Operation { class, subclass } => {
                operation.kind = match (class, subclass & 1) {
                    (1, 0) => OperationKind::Load,
                    (1, _) => OperationKind::Store,
                    (2, _) => OperationKind::Branch,
                    _ => OperationKind::Other,
                }
            }
            Packet::Address { index, payload } => {
                let spare = u64::BITS - ADDRESS_BITS;
                let address = ((payload << spare) as i64 >> spare) as u64;
                match index {
                    // The end of the record before is missing, so its fields would pass for this one's.
                    0 if self.has_address => self.spoil(offset, GapCause::BadSequence, sink),
                    0 => {
                        (operation.address, self.has_address) = (address, true);
                        operation.exception_level = (payload >> 61 & 3) as u8;
                    }
                    1 => operation.target = Some(address),
                    2 => operation.data_address = Some(address),
                    3 => operation.physical_address = Some(payload << spare >> spare),
                    _ => {}
                }
            }
            Packet::Counter { index: 0, value } => operation.total_latency = Some(value),
            Packet::Counter { index: 1, value } => operation.issue_latency = Some(value),
            Packet::Counter { index: 2, value } => operation.translation_latency = Some(value),
            Packet::Counter { .. } | Packet::Pad => {}
        }
    }

    fn end(&mut self, start: u64, sink: &mut impl Sink) {
        match self.has_address && !self.is_spoilt {
            true => sink.event(start, Event::Operation(self.operation)),
            false => self.spoil(start, GapCause::BadSequence, sink),
        }
        *self = Records::default();
    }
}
