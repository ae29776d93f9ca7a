//! `BUFFER ID START END INSTRUCTIONS` for each range, and a comment for each event.

use std::io::Write;

use corescope_trace::{Event, Range};

use super::decoding::Style;
use crate::text::Append;

/// It holds the label of each source.
pub struct RangeLines<'a>(pub &'a [String]);

impl Style for RangeLines<'_> {
    type Output = Vec<u8>;

    fn clear(text: &mut Vec<u8>) {
        text.clear();
    }

    fn range(&self, source: usize, range: Range, text: &mut Vec<u8>) {
        text.text(&self.0[source])
            .text("0x")
            .hex(range.start, 0)
            .text(" 0x")
            .hex(range.end, 0);
        text.text(" ")
            .decimal(range.instructions, 0, b' ')
            .text("\n");
    }

    fn event(&self, source: usize, offset: u64, event: Event, text: &mut Vec<u8>) {
        writeln!(text, "# {}{offset} {event}", self.0[source]).expect("a vector takes any text");
    }
}
