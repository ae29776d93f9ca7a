//! `BUFFER ID OFFSET BYTES DESCRIPTION` for each packet.

use std::io::Write;

use corescope_trace::parallel::{End, Pass};
use corescope_trace::{Config, Packet, Packets};

use crate::text::Append;

pub struct PacketLister<'a> {
    pub labels: &'a [String],
    pub splits_skipped: bool,
}

impl Pass for PacketLister<'_> {
    type State = Packets;
    type Output = Vec<u8>;

    fn fresh(config: &Config, offset: u64) -> Packets {
        Packets::starting_at(config, offset)
    }

    fn clear(text: &mut Vec<u8>) {
        text.clear();
    }

    fn run(
        &mut self,
        source: usize,
        mut packets: Packets,
        bytes: &[u8],
        end: End,
        text: &mut Vec<u8>,
    ) -> Packets {
        let label = &self.labels[source];
        let mut list = |packet: Packet| {
            if packet.is_continuation() && !self.splits_skipped {
                return;
            }
            text.text(label).decimal(packet.offset(), 0, b' ').text(" ");
            for &byte in packet.bytes() {
                text.hex((byte >> 4).into(), 0).hex((byte & 0xf).into(), 0);
            }
            writeln!(text, " {packet}").expect("a vector takes any text");
        };
        packets.feed(bytes, &mut list);
        if end != End::More {
            packets.finish(&mut list);
        }
        if end == End::Loss {
            text.text("# ").text(label).text("gap: lost bytes\n");
        }
        packets
    }
}
