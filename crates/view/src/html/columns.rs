//! Tables as columns of variable-length integers. `viewer/src/data/columns.ts` reads them.

use serde_json::{Map, Value, json};

#[derive(Default)]
pub(super) struct Columns {
    pub bytes: Vec<u8>,
    /// By table: its number of rows, and the name and kind of each column.
    pub index: Map<String, Value>,
}

pub(super) struct Table<'a, T> {
    rows: &'a [T],
    bytes: &'a mut Vec<u8>,
    names: &'a mut Vec<Value>,
}

impl Columns {
    pub fn table<'a, T>(&'a mut self, name: &str, rows: &'a [T]) -> Table<'a, T> {
        let entry = (self.index.entry(name)).or_insert(json!({"rows": rows.len(), "columns": []}));
        Table {
            rows,
            bytes: &mut self.bytes,
            names: entry["columns"].as_array_mut().expect("it is a list"),
        }
    }
}

impl<T> Table<'_, T> {
    pub fn numbers(&mut self, name: &str, value: impl FnMut(&T) -> u64) -> &mut Self {
        self.column(name, "number", value)
    }

    /// Positions in some list, or small codes. The viewer has -1 for `None`.
    pub fn indices<I: Into<Option<u32>>>(
        &mut self,
        name: &str,
        mut index: impl FnMut(&T) -> I,
    ) -> &mut Self {
        self.column(name, "index", |row| {
            index(row).into().map_or(0, |it| u64::from(it) + 1)
        })
    }

    /// Each is stored as its distance from the one before, and the first as that from `origin`.
    pub fn times(&mut self, name: &str, origin: u64, time: impl Fn(&T) -> u64) -> &mut Self {
        let mut last = origin;
        self.column(name, "time", |row| {
            let time = time(row);
            let step = time.wrapping_sub(std::mem::replace(&mut last, time)) as i64;
            (step << 1 ^ step >> 63) as u64
        })
    }

    fn column(&mut self, name: &str, kind: &str, value: impl FnMut(&T) -> u64) -> &mut Self {
        self.names.push(json!([name, kind]));
        for mut value in self.rows.iter().map(value) {
            while value >= 0x80 {
                self.bytes.push(value as u8 | 0x80);
                value >>= 7;
            }
            self.bytes.push(value as u8);
        }
        self
    }
}
