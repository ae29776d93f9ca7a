//! A folder of Parquet tables, with a file in each for every recording.

mod levels;
mod regions;
mod runs;
mod sample_rows;
mod samples;
mod source;
mod table;
mod text_pages;
mod totals;

use std::io;
use std::path::{Path, PathBuf};

use corescope_files::Draft;
use corescope_perfdata::{Feature, Records};
use corescope_profile::{Error, Recording, Regions};
use corescope_view::RunTotals;

pub use source::Source;

use crate::request::Request;
use regions::Instances;
use sample_rows::Samples;
use table::{Origin, ROWS_IN_A_GROUP, Rows, TableFile};
use totals::{Counts, Description};

/// In the order in which their files appear. A recording that is in the last is whole.
const TABLES: [&str; 4] = [
    Samples::TABLE,
    Instances::TABLE,
    Counts::TABLE,
    Description::TABLE,
];

/// Any number of processes may add to one at once.
pub struct Dataset {
    folder: PathBuf,
}

impl Dataset {
    /// The folder is made when a recording is added, and keeps those that it has.
    pub fn new(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
        }
    }

    /// Replaces an earlier export of the same recording. Returns the warnings about it.
    pub fn add(
        &self,
        source: &Source,
        recording: &Recording,
        records: Records,
        request: &Request,
    ) -> Result<Vec<String>, Error> {
        for table in TABLES {
            std::fs::create_dir_all(self.folder.join(table))?;
        }
        let names = &recording.names;
        let host = recording.header.features.string(Feature::HOSTNAME);
        let origin = Origin {
            names,
            mode: source.mode,
            recording: names.intern(&source.id),
            host: host.map(|host| names.intern(&host)),
        };
        let file = TableFile::create(&self.folder, origin, &Samples::default())?;
        let samples = samples::stream(recording, records, request, file)?;
        let mut warnings = samples.quality.warnings(&recording.dsos);
        warnings.extend((samples.extent.rows == 0).then(|| request.emptiness().into()));
        let totals = &RunTotals::of(recording);
        let counts = Counts {
            names,
            counts: totals.counts().collect(),
        };
        let description = Description {
            recording,
            path: &source.path,
            totals,
            quality: &samples.quality,
            samples: &samples.extent,
            is_partial: request.is_partial() || request.events.is_some(),
            warnings: &totals.with_warnings(warnings.clone()),
        };
        let files = [
            samples.file,
            self.write_regions(origin, &samples.regions, request)?,
            self.write_whole(origin, &counts)?,
            self.write_whole(origin, &description)?,
        ];
        for (file, table) in files.into_iter().zip(TABLES) {
            let name = format!("{table}/{}.parquet", source.id);
            file.finish(&self.folder.join(name))?;
        }
        Ok(warnings)
    }

    fn write_whole(&self, origin: Origin<'_>, rows: &impl Rows) -> io::Result<Draft> {
        let mut file = TableFile::create(&self.folder, origin, rows)?;
        file.add(rows)?;
        file.close()
    }

    fn write_regions(
        &self,
        origin: Origin<'_>,
        regions: &Regions,
        request: &Request,
    ) -> io::Result<Draft> {
        let critical = &regions.critical_path().into_iter().collect();
        let rows = |numbers| Instances {
            names: origin.names,
            regions,
            critical,
            numbers,
        };
        let selected = regions::selected(regions, origin.names, request);
        let mut file = TableFile::create(&self.folder, origin, &rows(&[]))?;
        for numbers in selected.chunks(ROWS_IN_A_GROUP) {
            file.add(&rows(numbers))?;
        }
        file.close()
    }
}
