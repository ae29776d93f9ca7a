//! x86, in AT&T syntax.

use iced_x86::{DecoderError, DecoderOptions, Formatter, GasFormatter};

use super::Instruction;

#[derive(Default)]
pub(super) struct Decoder {
    formatter: Option<GasFormatter>,
}

fn like_objdump() -> GasFormatter {
    let mut formatter = GasFormatter::new();
    let options = formatter.options_mut();
    options.set_uppercase_hex(false);
    options.set_small_hex_numbers_in_decimal(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_rip_relative_addresses(true);
    options.set_always_show_scale(true);
    options.set_show_zero_displacements(true);
    formatter
}

impl Decoder {
    /// `bits` is 16, 32 or 64.
    pub fn instruction(&mut self, bits: u32, address: u64, code: &[u8]) -> Option<Instruction> {
        let mut decoder =
            iced_x86::Decoder::try_with_ip(bits, code, address, DecoderOptions::NONE).ok()?;
        let decoded = decoder.decode();
        let (size, mut text) = (decoded.len(), String::new());
        match decoder.last_error() {
            DecoderError::None => {
                let formatter = self.formatter.get_or_insert_with(like_objdump);
                formatter.format(&decoded, &mut text);
                // Told to show a scale of 1, it also puts a comma where there is no index.
                let text = text.replace(",)", ")");
                Some(Instruction { size, text })
            }
            DecoderError::NoMoreBytes => None,
            // Its size is unknown, and any later byte may start the next.
            _ => Some(Instruction {
                size: 1,
                text: format!(".byte {:#04x}", code.first()?),
            }),
        }
    }
}
