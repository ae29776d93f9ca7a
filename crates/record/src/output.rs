//! Where a recording goes, and the thread that takes it there.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use corescope_perfdata::write::Writer;
use corescope_perfdata::{Chunk, Feature, Header, Held, Order};
use corescope_profile::{LiveMachine, Machine};
use crossbeam_channel::{Receiver, Sender};

use crate::archive::Keepsake;
use crate::backlog::{Backlog, Round};
use crate::code::MappedCode;
use crate::shelf::Shelf;
use crate::trace::TracePlan;
use crate::transcribe::{Tally, Transcriber};

/// A record waits for two rounds to be ordered, and then at most this long and one more round.
const FLUSH_INTERVAL: Duration = Duration::from_millis(25);
const FLUSH_BYTES: usize = 4 << 20;

/// Starts the recording at `path`, after moving an earlier one to `PATH.old`. A file comes with a
/// descriptor for reading it back.
pub fn create(
    path: &Path,
    header: &Header,
    compression: Option<u32>,
) -> io::Result<(Writer, Option<File>)> {
    let to_pipe = |file: File| match file.is_terminal() {
        true => Err(io::Error::other("it is a terminal")),
        false => Ok((Writer::to_pipe(Box::new(file), header, compression)?, None)),
    };
    if path == "-" {
        return to_pipe(io::stdout().as_fd().try_clone_to_owned()?.into());
    }
    // A link stays a link, such as /dev/stdout.
    let path = &path.canonicalize().unwrap_or_else(|_| path.to_owned());
    match path.metadata() {
        Ok(existing) if !existing.is_file() => {
            return to_pipe(File::options().write(true).open(path)?);
        }
        Ok(existing) if existing.len() > 0 => fs::rename(path, path.with_added_extension("old"))?,
        _ => {}
    }
    // Stack copies, paths and addresses are nobody else's business.
    let file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path)?;
    Ok((
        Writer::to_file(file.try_clone()?, header, compression)?,
        Some(file),
    ))
}

pub(crate) struct Written {
    pub tally: Tally,
    pub bytes: u64,
}

/// Orders, transcribes and writes rounds until they end. An error comes with the number of
/// samples that are safe.
pub(crate) fn write_rounds(
    mut writer: Writer,
    (live, stored): (&Header, &Header),
    rounds: Receiver<(Round, Instant)>,
    backlog: &Backlog,
    (shelf, archive): (Shelf, Option<Sender<Keepsake>>),
    trace: Option<&TracePlan>,
) -> Result<Written, (io::Error, u64)> {
    let mut machine = LiveMachine::new(Box::new(shelf.clone()));
    let event_id = stored.events[0].ids.first().copied().unwrap_or(0);
    let code = MappedCode::new(shelf, archive, event_id);
    let mut transcriber = Transcriber::new((&live.events, &stored.events), code, trace);
    let mut order = Order::default();
    let (mut flushed_at, mut safe_samples) = (Instant::now(), 0);
    for (round, drained_at) in rounds {
        backlog.remove(&round);
        transcriber.code.pins.extend(round.files);
        if let Some(totals) = round.totals {
            writer
                .features()
                .set_string(Feature::CORESCOPE_TOTALS, &totals);
        }
        // Ahead of the records, as perf decodes a thread's trace when it meets the thread's end.
        for (buffer, trace) in round.trace {
            buffer.encode_with(&trace, stored.endian, writer.pending());
        }
        order.push_all(&Arc::new(Chunk::from(round.records)), live);
        let Ok(()) =
            machine.with(|it| order.end_round(live, into(&mut transcriber, it, &mut writer)));
        let now = (drained_at, order.latest_time());
        (transcriber.code.sweep(&mut machine, now, &mut writer))
            .map_err(|error| (error, safe_samples))?;
        if flushed_at.elapsed() >= FLUSH_INTERVAL || writer.pending().len() >= FLUSH_BYTES {
            writer.flush().map_err(|error| (error, safe_samples))?;
            (flushed_at, safe_samples) = (Instant::now(), transcriber.tally.samples);
        }
    }
    let (tally, code) = machine.with(|machine| {
        let Ok(()) = order.finish(live, into(&mut transcriber, machine, &mut writer));
        transcriber.finish(machine)
    });
    writer.flush().map_err(|error| (error, safe_samples))?;

    if let Some((first, last)) = tally.span {
        writer.features().set_sample_times(first, last);
    }
    let finished = (code.finish(order.latest_time(), &mut writer)).and_then(|()| writer.finish());
    let bytes = finished.map_err(|error| (error, tally.samples))?;
    Ok(Written { tally, bytes })
}

fn into(
    transcriber: &mut Transcriber<'_>,
    machine: &mut Machine<'_>,
    writer: &mut Writer,
) -> impl FnMut(Held<'_>) -> Result<(), std::convert::Infallible> {
    |held| {
        transcriber.transcribe(held, machine, writer);
        Ok(())
    }
}
