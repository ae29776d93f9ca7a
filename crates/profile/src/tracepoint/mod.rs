//! A tracepoint's fields, from the format text that the recording carries.

mod evaluate;
mod expression;
mod field;
mod printf;

use corescope_files::name_from_bytes;
use corescope_perfdata::Endian;

pub use field::{Field, FieldValue};

use crate::dso::Dsos;
use evaluate::Scope;
use expression::Expression;

pub struct Tracepoint {
    /// With the `common_` ones.
    pub fields: Vec<Field>,
    /// The kernel's `print fmt`: a format and its arguments, if this version understands them.
    print: Option<Vec<Expression>>,
    long_size: u8,
}

impl Tracepoint {
    pub(crate) fn parse(text: &str, endian: Endian, long_size: u8) -> Self {
        let fields: Vec<Field> = text
            .lines()
            .filter_map(|line| Field::parse(line, endian, long_size))
            .collect();
        let print = text
            .split_once("\nprint fmt:")
            .and_then(|(_, source)| expression::parse_list(source, &fields, long_size));
        Self {
            fields,
            print,
            long_size,
        }
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// The tracepoint's own fields in `raw`.
    pub fn values<'a>(&'a self, raw: &'a [u8]) -> impl Iterator<Item = (&'a str, FieldValue)> {
        let own = self
            .fields
            .iter()
            .filter(|field| !field.name.starts_with("common_"));
        own.filter_map(|field| Some((field.name.as_str(), field.read(raw)?)))
    }

    /// `raw` as the kernel would print it, or else as `name=value` pairs.
    pub fn describe(&self, raw: &[u8], dsos: &Dsos) -> String {
        self.print(raw, &|address| {
            let symbol = dsos.kernel_symbol(address)?;
            Some((
                name_from_bytes(symbol.raw_name).into_owned(),
                address.wrapping_sub(symbol.start),
            ))
        })
        .unwrap_or_else(|| self.list_fields(raw))
    }

    pub(crate) fn list_fields(&self, raw: &[u8]) -> String {
        self.values(raw)
            .map(|(name, value)| format!("{name}={value}"))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn print(&self, raw: &[u8], symbol: &printf::SymbolLookup<'_>) -> Option<String> {
        let scope = Scope {
            fields: &self.fields,
            raw,
        };
        let mut values = self
            .print
            .as_ref()?
            .iter()
            .map(|expression| scope.evaluate(expression));
        let FieldValue::Text(format) = values.next()?? else {
            return None;
        };
        printf::format(&format, values, self.long_size, symbol)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const FIELDS: &str = "name: demo\nID: 7\nformat:\n\
        \tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\
        \tfield:short state;\toffset:2;\tsize:2;\tsigned:1;\n\
        \tfield:char comm[4];\toffset:4;\tsize:4;\tsigned:0;\n\
        \tfield:__data_loc char[] path;\toffset:8;\tsize:4;\tsigned:0;\n\
        \tfield:u16 pair[2];\toffset:12;\tsize:4;\tsigned:0;\n\
        \tfield:void * caller;\toffset:16;\tsize:8;\tsigned:0;\n";
    const RAW: &[u8] = b"\0\x07\xff\xfdsh\0\0\0\x03\0\x18\0\x05\0\x06\0\0\0\0\0\0\x10\x04/a\0";

    fn print(source: &str) -> Option<String> {
        let tracepoint =
            Tracepoint::parse(&format!("{FIELDS}\nprint fmt: {source}\n"), Endian::Big, 8);
        tracepoint.print(RAW, &|address| {
            Some((String::from("start"), address.wrapping_sub(0x1000)))
        })
    }

    #[test]
    fn fields_are_read_in_the_recordings_byte_order() {
        let tracepoint = Tracepoint::parse(FIELDS, Endian::Big, 8);
        assert_eq!(
            tracepoint.list_fields(RAW),
            "state=-3 comm=sh path=/a pair=[5,6] caller=0x1004"
        );
    }

    #[test]
    fn the_kernels_format_is_evaluated_as_c() {
        for (source, expected) in [
            (
                r#""%s:%-4d|%04x %s", REC->comm, REC->state, REC->pair[1] << 4 | 1, __get_str(path)"#,
                "sh:-3  |0061 /a",
            ),
            (
                r#""%u %hhu %lld", REC->state, (unsigned int)REC->state, 2 + 3 * -4"#,
                "4294967293 253 -10",
            ),
            (
                r#""%s", REC->state < 0 ? "below" " zero" : "above""#,
                "below zero",
            ),
            (
                r#""%s", __print_flags(REC->pair[0] | 8, "|", { 1, "A" }, { (1UL << 2), "C" })"#,
                "A|C|0x8",
            ),
            (
                r#""%s", __print_symbolic(REC->pair[1], { 5, "five" }, { 6, "six" })"#,
                "six",
            ),
            (
                r#""%pS %ps %p 100%%", REC->caller, (void *)REC->caller, REC->caller"#,
                "start+0x4 start 0x1004 100%",
            ),
        ] {
            assert_eq!(print(source).as_deref(), Some(expected));
        }
        assert_eq!(print(r#""%d", jiffies_to_msecs(REC->state)"#), None);
        assert_eq!(print(&format!(r#""%d", {}1"#, "-".repeat(100_000))), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_format_gives_bounded_text_or_none(
            format in "(%[-0#+ ]?[0-9*]{0,12}(\\.[0-9*]{0,9})?[hlz]{0,2}[dusxpcé]|.){0,4}",
            arguments in r#"(REC->(state|pair|comm)|[0-9]{1,20}|"x"|[-+*/%<>&|!~?:,(){}\[\]]|<<|\(u8\)|__print_flags\(){0,14}"#,
        ) {
            let text = print(&format!("{format:?}, {arguments}"));
            prop_assert!(text.is_none_or(|text| text.len() < 1 << 16));
        }
    }
}
