//! The `TRACING_DATA` feature: the text that describes each recorded tracepoint's fields.

use crate::bytes::{Cursor, Encoder, Endian};

const MAGIC: &[u8] = b"\x17\x08\x44tracing";
/// perf refuses empty descriptions of the kernel's trace buffer, though samples do not use them.
const HEADER_PAGE: &str = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n\
                           \tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n\
                           \tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n\
                           \tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;\n";
const HEADER_EVENT: &str = "# compressed entry header\n";

/// The formats of a recording's tracepoints.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TracingData {
    /// The size of the recording kernel's `long`.
    pub long_size: u8,
    /// Its page size.
    pub page_size: u32,
    /// tracefs's `events/header_page`.
    pub header_page: Vec<u8>,
    /// tracefs's `events/header_event`.
    pub header_event: Vec<u8>,
    /// Each tracepoint's system, and the text of its `format` file.
    pub formats: Vec<(String, String)>,
}

fn blob<'a>(c: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let size = c.u64()?;
    c.take(size)
}

impl TracingData {
    /// Decodes the feature's payload, which states its own byte order.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut c = Cursor::new(bytes.strip_prefix(MAGIC)?, Endian::Little);
        let _version = c.c_string()?;
        let [big_endian, long_size] = c.array()?;
        c.endian = if big_endian == 0 {
            Endian::Little
        } else {
            Endian::Big
        };
        let page_size = c.u32()?;
        let header_page = c.c_string().and_then(|_| blob(&mut c))?.to_vec();
        let header_event = c.c_string().and_then(|_| blob(&mut c))?.to_vec();
        let mut formats = Vec::new();
        let mut read_system = |system: &[u8], c: &mut Cursor<'_>| {
            for _ in 0..c.u32()? {
                let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
                formats.push((text(&system[..system.len().min(255)]), text(blob(c)?)));
            }
            Some(())
        };
        read_system(b"ftrace", &mut c)?;
        for _ in 0..c.u32()? {
            read_system(c.c_string()?, &mut c)?;
        }
        Some(Self {
            long_size,
            page_size,
            header_page,
            header_event,
            formats,
        })
    }

    /// The system, name and format text of the tracepoint whose ID is `config`.
    pub fn find(&self, config: u64) -> Option<(&str, &str, &str)> {
        self.formats.iter().find_map(|(system, text)| {
            let field = |key| {
                text.lines()
                    .find_map(|line| line.strip_prefix(key))
                    .map(str::trim)
            };
            (field("ID:")?.parse() == Ok(config)).then_some(())?;
            Some((system.as_str(), field("name:")?, text.as_str()))
        })
    }

    /// Describes the tracepoint whose ID is `config` as having no fields of its own.
    #[doc(hidden)]
    pub fn add_blank_format(&mut self, config: u64) {
        if self.long_size == 0 {
            (self.long_size, self.page_size) = (8, 4096);
        }
        if self.header_page.is_empty() {
            self.header_page = HEADER_PAGE.into();
        }
        if self.header_event.is_empty() {
            self.header_event = HEADER_EVENT.into();
        }
        let field = "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;";
        let text =
            format!("name: id_{config}\nID: {config}\nformat:\n{field}\n\n\nprint fmt: \"\"\n");
        self.formats.push((String::from("unknown"), text));
    }

    pub(crate) fn encode(&self, e: &mut Encoder<'_>) {
        let big_endian = u8::from(e.endian == Endian::Big);
        e.bytes(MAGIC)
            .bytes(b"0.6\0")
            .bytes(&[big_endian, self.long_size])
            .u32(self.page_size);
        e.bytes(b"header_page\0")
            .u64(self.header_page.len() as u64)
            .bytes(&self.header_page);
        e.bytes(b"header_event\0")
            .u64(self.header_event.len() as u64)
            .bytes(&self.header_event);
        e.u32(0).u32(self.formats.len() as u32);
        for (system, text) in &self.formats {
            e.bytes(system.as_bytes()).bytes(&[0]).u32(1);
            e.u64(text.len() as u64).bytes(text.as_bytes());
        }
        // No kallsyms, printk formats or saved command lines.
        e.u32(0).u32(0).u64(0);
    }
}
