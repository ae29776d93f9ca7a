//! One HTML file that holds the viewer and a recording's timeline.
//!
//! `viewer.html` is built from `viewer/`. The data goes into it compressed and in base64, so that
//! no name in a recording is ever parsed as markup.

mod columns;
mod facts;
mod tables;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use corescope_profile::{Error, Profile, Timeline};
use flate2::Compression;
use flate2::write::ZlibEncoder;

const VIEWER: &str = include_str!("viewer.html");
const PLACE_OF_DATA: &str = "@DATA@";
/// How the pages of every version begin.
const SIGNATURE: &str = "<!doctype html>\n<!-- corescope page -->";
/// Beyond this, the data outgrows a browser's longest string.
const MOST_ROWS: usize = 20_000_000;

pub struct Page<'a> {
    pub profile: &'a Profile<'a>,
    pub timeline: &'a Timeline,
    /// The event to show first.
    pub event: Option<usize>,
    /// Whether a selection has left some of the recording out.
    pub is_partial: bool,
}

impl Page<'_> {
    /// Whether a page of ours is at `path`.
    pub fn is_at(path: &Path) -> bool {
        let mut start = [0; SIGNATURE.len()];
        path.is_file()
            && (File::open(path).and_then(|mut file| file.read_exact(&mut start))).is_ok()
            && start == SIGNATURE.as_bytes()
    }

    pub fn check_size(&self) -> Result<(), Error> {
        let timeline = self.timeline;
        let rows = timeline.samples.len() + timeline.spans.all.len() + timeline.stays.len();
        match rows {
            ..=MOST_ROWS => Ok(()),
            _ => Err(Error::Usage(format!(
                "a page holds {MOST_ROWS} samples, regions and context switches, and these are {rows}; export a part, as with --time 10%/1"
            ))),
        }
    }

    /// The data is one line of JSON, and then the columns that it lists.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let (before, after) = VIEWER
            .split_once(PLACE_OF_DATA)
            .expect("the viewer has a place for its data");
        let mut index = facts::of(self);
        let columns = tables::of(self, &mut index);
        out.write_all(before.as_bytes())?;
        let mut packed = ZlibEncoder::new(Vec::new(), Compression::new(2));
        packed.write_all(format!("{index}\n").as_bytes())?;
        packed.write_all(&columns)?;
        out.write_all(BASE64_STANDARD.encode(packed.finish()?).as_bytes())?;
        out.write_all(after.as_bytes())
    }
}
