//! Reading ahead for the pieces of JIT files, which may follow the samples that need them.

use std::io;
use std::sync::Arc;

use super::chunk::Held;
use super::framing::{Framing, Window};
use super::plausible::streak;
use super::source::Source;
use super::{Header, Notes};
use crate::error::Error;
use crate::jit_files::JitFilePiece;
use crate::record::Record;

/// Gives `visit` each piece in `source`, and then one mark. The writer never compresses them.
pub(super) fn visit_jit_files<E: From<Error>>(
    mut source: Source,
    header: &Header,
    mut visit: impl FnMut(Held<'_>) -> Result<(), E>,
) -> Result<(), E> {
    // The main pass tells of any damage.
    let (mut framing, mut notes, mut mark) = (Framing::default(), Notes::default(), None);
    loop {
        let is_last = source.at_end();
        let window = Window {
            chunk: &source.window,
            offset: source.offset,
            is_last,
            stream_end: source.end(),
        };
        let consumed = framing.scan(window, header, &mut notes, |held, _| {
            match JitFilePiece::parse(held.record) {
                Some(piece) if piece.is_mark() => {
                    mark = Some((Arc::clone(held.chunk), held.offset))
                }
                Some(_) => visit(held)?,
                None => {}
            }
            Ok::<_, E>(streak(&header.events, held).map_or(0, |(size, _)| size))
        })?;
        if is_last {
            break;
        }
        let moved: io::Result<()> = match framing.take_unwanted() {
            0 => source.advance(consumed),
            unread => source.jump(unread),
        };
        moved.map_err(Error::from)?;
    }
    let held = mark.as_ref().and_then(|(chunk, offset)| {
        Some(Held {
            record: Record::at(&chunk[*offset..], header.endian)?,
            event: 0,
            time: None,
            chunk,
            offset: *offset,
        })
    });
    held.map_or(Ok(()), visit)
}
