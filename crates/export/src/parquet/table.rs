//! One Parquet file, written a row group at a time. A table names each column once, with its values.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use corescope_files::Draft;
use corescope_profile::{NameId, Names};
use parquet::basic::{Compression, Encoding};
use parquet::data_type::{BoolType, DataType, DoubleType, Int32Type, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor};

use super::levels::Levels;
use super::runs::{Repeated, Run};
use super::text_pages::TextEncoder;

/// As in DuckDB, which gives each thread a row group.
pub const ROWS_IN_A_GROUP: usize = 120 << 10;

/// Some rows of a table.
pub trait Rows {
    const TABLE: &'static str;

    fn count(&self) -> usize;

    /// The same columns whatever the rows.
    fn columns(&self, out: &mut Columns<'_, '_, '_>) -> Result<()>;
}

/// Takes columns. Without a row group, it only notes their types.
pub struct Columns<'c, 'f, 'n> {
    fields: String,
    group: Option<Group<'c, 'f, 'n>>,
}

struct Group<'c, 'f, 'n> {
    writer: SerializedRowGroupWriter<'f, File>,
    texts: &'c mut TextEncoder<'n>,
    schema: &'c SchemaDescriptor,
    rows: usize,
    written: usize,
}

impl Group<'_, '_, '_> {
    fn numbers<T: DataType>(&mut self, values: &[T::T], levels: &[Levels]) -> Result<()> {
        let missing = || ParquetError::General("a column is not in the schema".into());
        let mut column = self.writer.next_column()?.ok_or_else(missing)?;
        let mut levels = levels.iter().rev().map(Levels::to_numbers);
        let (defined, repeated) = (levels.next(), levels.next());
        (column.typed::<T>()).write_batch(values, defined.as_deref(), repeated.as_deref())?;
        self.written += 1;
        column.close()
    }

    /// Of the names that were pushed.
    fn end_texts(&mut self, levels: &[Levels]) -> Result<()> {
        let column = self.schema.column(self.written);
        let (chunk, summary) = self.texts.finish(column, self.rows, levels)?;
        self.written += 1;
        self.writer.append_column(&chunk, summary)
    }
}

impl<'c, 'f, 'n> Columns<'c, 'f, 'n> {
    fn declare(&mut self, field: std::fmt::Arguments<'_>) -> Option<&mut Group<'c, 'f, 'n>> {
        self.fields += &field.to_string();
        self.group.as_mut()
    }

    fn scalars<T: DataType>(
        &mut self,
        field: std::fmt::Arguments<'_>,
        values: impl Iterator<Item = (Option<T::T>, usize)>,
    ) -> Result<()> {
        self.declare(field).map_or(Ok(()), |group| {
            let (mut defined, mut present) = (Levels::default(), Vec::with_capacity(group.rows));
            values.for_each(|(value, count)| {
                defined.add(value.is_some(), count);
                if let Some(value) = value {
                    present.extend(std::iter::repeat_n(value, count));
                }
            });
            group.numbers::<T>(&present, &[defined])
        })
    }

    /// Signed, as Spark has no other integers. What does not fit is null.
    pub fn int(
        &mut self,
        name: &str,
        values: impl Iterator<Item = impl Run<Option<u32>>>,
    ) -> Result<()> {
        let values = converted(values, |it| it?.try_into().ok());
        self.scalars::<Int32Type>(format_args!("optional int32 {name};"), values)
    }

    pub fn long(
        &mut self,
        name: &str,
        values: impl Iterator<Item = impl Run<Option<u64>>>,
    ) -> Result<()> {
        let values = converted(values, |it| it?.try_into().ok());
        self.scalars::<Int64Type>(format_args!("optional int64 {name};"), values)
    }

    /// From nanoseconds since 1970.
    pub fn moment(&mut self, name: &str, values: impl Iterator<Item = Option<u64>>) -> Result<()> {
        let values = values.map(|it| (it.map(|it| (it / 1000) as i64), 1));
        let field = format_args!("optional int64 {name} (TIMESTAMP(MICROS,true));");
        self.scalars::<Int64Type>(field, values)
    }

    pub fn double(&mut self, name: &str, values: impl Iterator<Item = Option<f64>>) -> Result<()> {
        self.scalars::<DoubleType>(
            format_args!("optional double {name};"),
            values.map(|it| (it, 1)),
        )
    }

    pub fn flag(&mut self, name: &str, values: impl Iterator<Item = impl Run<bool>>) -> Result<()> {
        self.scalars::<BoolType>(
            format_args!("optional boolean {name};"),
            converted(values, Some),
        )
    }

    pub fn text(
        &mut self,
        name: &str,
        values: impl Iterator<Item = impl Run<Option<NameId>>>,
    ) -> Result<()> {
        let field = format_args!("optional binary {name} (STRING);");
        self.declare(field).map_or(Ok(()), |group| {
            let mut defined = Levels::default();
            values.map(Run::split).for_each(|(value, count)| {
                defined.add(value.is_some(), count);
                if let Some(name) = value {
                    group.texts.repeat(name, count);
                }
            });
            group.end_texts(&[defined])
        })
    }

    fn declare_list(&mut self, name: &str, element: &str) -> Option<&mut Group<'c, 'f, 'n>> {
        self.declare(format_args!(
            "required group {name} (LIST) {{ repeated group list {{ required {element}; }} }}"
        ))
    }

    /// `items` are those of all the lists, one list after another.
    pub fn text_lists(
        &mut self,
        name: &str,
        lengths: impl Iterator<Item = impl Run<usize>>,
        items: impl Iterator<Item = NameId>,
    ) -> Result<()> {
        (self.declare_list(name, "binary element (STRING)")).map_or(Ok(()), |group| {
            items.for_each(|it| group.texts.push(it));
            group.end_texts(&Levels::of_lists(lengths))
        })
    }

    pub fn long_lists(
        &mut self,
        name: &str,
        lengths: impl Iterator<Item = usize>,
        items: impl Iterator<Item = u64>,
    ) -> Result<()> {
        (self.declare_list(name, "int64 element")).map_or(Ok(()), |group| {
            let items: Vec<i64> = items.map(saturated).collect();
            group.numbers::<Int64Type>(&items, &Levels::of_lists(lengths))
        })
    }

    pub fn maps(
        &mut self,
        name: &str,
        lengths: impl Iterator<Item = usize>,
        entries: impl Iterator<Item = (NameId, u64)>,
    ) -> Result<()> {
        let entry = "required binary key (STRING); required int64 value;";
        let field = format_args!(
            "required group {name} (MAP) {{ repeated group key_value {{ {entry} }} }}"
        );
        self.declare(field).map_or(Ok(()), |group| {
            let (levels, mut values) = (Levels::of_lists(lengths), Vec::new());
            for (key, value) in entries {
                group.texts.push(key);
                values.push(saturated(value));
            }
            group.end_texts(&levels)?;
            group.numbers::<Int64Type>(&values, &levels)
        })
    }
}

fn converted<T, U>(
    values: impl Iterator<Item = impl Run<T>>,
    convert: impl Fn(T) -> U,
) -> impl Iterator<Item = (U, usize)> {
    (values.map(Run::split)).map(move |(value, count)| (convert(value), count))
}

fn saturated(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// What every row of a recording says of it.
#[derive(Clone, Copy)]
pub struct Origin<'n> {
    pub names: &'n Names,
    /// The permissions of its files.
    pub mode: u32,
    pub recording: NameId,
    pub host: Option<NameId>,
}

impl Origin<'_> {
    fn add_columns<R: Rows>(&self, rows: &R, out: &mut Columns<'_, '_, '_>) -> Result<()> {
        let each_row = |name| std::iter::once(Repeated(name, rows.count()));
        out.text("recording", each_row(Some(self.recording)))?;
        out.text("host", each_row(self.host))?;
        rows.columns(out)
    }
}

pub struct TableFile<'n> {
    origin: Origin<'n>,
    schema: SchemaDescPtr,
    writer: SerializedFileWriter<File>,
    texts: TextEncoder<'n>,
    draft: Draft,
}

impl<'n> TableFile<'n> {
    /// `like` gives the columns, and is not written.
    pub fn create<R: Rows>(dataset: &Path, origin: Origin<'n>, like: &R) -> io::Result<Self> {
        let draft = Draft::in_folder(&dataset.join(R::TABLE), origin.mode)?;
        let file = draft.file().try_clone()?;
        let mut columns = Columns {
            fields: String::new(),
            group: None,
        };
        origin.add_columns(like, &mut columns)?;
        let root = parse_message_type(&format!("message {} {{ {} }}", R::TABLE, columns.fields))?;
        let schema = Arc::new(SchemaDescriptor::new(root.into()));
        let mut properties = WriterProperties::builder()
            .set_created_by(format!("corescope version {}", env!("CARGO_PKG_VERSION")))
            .set_compression(Compression::ZSTD(Default::default()))
            // The packed differences of times are as good as random.
            .set_column_compression("time_ns".into(), Compression::UNCOMPRESSED)
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_write_batch_size(ROWS_IN_A_GROUP)
            .set_data_page_row_count_limit(ROWS_IN_A_GROUP);
        for column in schema.columns() {
            use parquet::basic::Type::{INT32, INT64};
            if matches!(column.physical_type(), INT32 | INT64) {
                let path = column.path().clone();
                properties = properties.set_column_encoding(path, Encoding::DELTA_BINARY_PACKED);
            }
        }
        let properties = properties.build().into();
        Ok(Self {
            origin,
            writer: SerializedFileWriter::new(file, schema.root_schema_ptr(), properties)?,
            texts: TextEncoder::new(origin.names)?,
            schema,
            draft,
        })
    }

    pub fn add(&mut self, rows: &impl Rows) -> io::Result<()> {
        if rows.count() == 0 {
            return Ok(());
        }
        let mut columns = Columns {
            fields: String::new(),
            group: Some(Group {
                writer: self.writer.next_row_group()?,
                texts: &mut self.texts,
                schema: &self.schema,
                rows: rows.count(),
                written: 0,
            }),
        };
        self.origin.add_columns(rows, &mut columns)?;
        columns.group.map(|it| it.writer.close()).transpose()?;
        Ok(())
    }

    /// The file is deleted unless it is given its name.
    pub fn close(self) -> io::Result<Draft> {
        self.writer.close()?;
        Ok(self.draft)
    }
}
