//! Writing a recording that is readable whenever its writer dies.

mod compress;
mod file;
mod pipe;
mod trace;

use std::fs::File;
use std::io::{self, Write};

use crate::bytes::Endian;
use crate::features::{Feature, Features};
use crate::read::Header;
use crate::record::{self, RecordType};
use compress::Compressor;
use file::FileSink;

enum Sink {
    File(FileSink),
    Pipe(Box<dyn Write + Send>),
}

impl Sink {
    fn append(&mut self, records: &[u8]) -> io::Result<()> {
        match self {
            Self::File(file) => file.append(records),
            Self::Pipe(pipe) => pipe.write_all(records).and_then(|()| pipe.flush()),
        }
    }
}

/// Takes records in order of time and writes them a round at a time.
pub struct Writer {
    sink: Sink,
    endian: Endian,
    features: Features,
    compressor: Option<Compressor>,
    pending: Vec<u8>,
    uncompressed: Vec<u8>,
    bytes_written: u64,
}

impl Writer {
    /// Starts a seekable file. `compression` is a zstd level.
    pub fn to_file(file: File, header: &Header, compression: Option<u32>) -> io::Result<Self> {
        Self::start(header, compression, |features| {
            FileSink::start(file, header, features).map(Sink::File)
        })
    }

    /// Starts a pipe-mode stream.
    pub fn to_pipe(
        mut pipe: Box<dyn Write + Send>,
        header: &Header,
        compression: Option<u32>,
    ) -> io::Result<Self> {
        Self::start(header, compression, |features| {
            pipe.write_all(&pipe::preamble(header, features)?)?;
            Ok(Sink::Pipe(pipe))
        })
    }

    fn start(
        header: &Header,
        compression: Option<u32>,
        open: impl FnOnce(&Features) -> io::Result<Sink>,
    ) -> io::Result<Self> {
        let compressor = compression.map(Compressor::new).transpose()?;
        let mut features = header.features.clone();
        features.describe_events(&header.events);
        // These describe the layout of the recording that the header was read from.
        features.remove(Feature::DIR_FORMAT);
        features.remove(Feature::AUXTRACE);
        match &compressor {
            Some(compressor) => compressor.describe(&mut features),
            None => features.remove(Feature::COMPRESSED),
        }
        let (sink, endian) = (open(&features)?, header.endian);
        Ok(Self {
            sink,
            endian,
            features,
            compressor,
            pending: Vec::new(),
            uncompressed: Vec::new(),
            bytes_written: 0,
        })
    }

    /// Where to append whole records, each with its payload. They are written by the next [`Self::flush`].
    pub fn pending(&mut self) -> &mut Vec<u8> {
        &mut self.pending
    }

    /// Like [`Self::pending`], for records that go before those and are never compressed.
    pub fn pending_uncompressed(&mut self) -> &mut Vec<u8> {
        &mut self.uncompressed
    }

    /// The features that [`Self::finish`] writes. A pipe has sent its own already.
    pub fn features(&mut self) -> &mut Features {
        &mut self.features
    }

    /// Writes the pending records. After an error, the output holds all earlier rounds.
    pub fn flush(&mut self) -> io::Result<()> {
        if !self.uncompressed.is_empty() {
            self.sink.append(&self.uncompressed)?;
            self.bytes_written += self.uncompressed.len() as u64;
            self.uncompressed.clear();
        }
        if self.pending.is_empty() {
            return Ok(());
        }
        let round = match &mut self.compressor {
            Some(compressor) => compressor.compress(&self.pending, self.endian)?,
            None => &mut self.pending,
        };
        record::encode(round, self.endian, RecordType::FINISHED_ROUND, 0, |_| {});
        self.sink.append(round)?;
        self.bytes_written += round.len() as u64;
        self.pending.clear();
        Ok(())
    }

    /// Writes the rest, and marks a file as finished. Gives the bytes of records written.
    pub fn finish(mut self) -> io::Result<u64> {
        self.flush()?;
        if let Some(compressor) = &self.compressor {
            compressor.describe(&mut self.features);
        }
        match self.sink {
            Sink::File(file) => file.finish(self.features)?,
            Sink::Pipe(mut pipe) => pipe.flush()?,
        }
        Ok(self.bytes_written)
    }
}
