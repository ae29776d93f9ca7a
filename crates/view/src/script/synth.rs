//! The field `synth`: what Intel PT tells besides the path, in perf's words.

use corescope_perfdata::auxtrace::Synth;

use crate::text::Append;

const WIDTH: usize = 34;

/// As C's `%#x`.
fn hex(value: u64) -> String {
    match value {
        0 => "0".into(),
        _ => format!("{value:#x}"),
    }
}

/// A value's bytes as text, if they are all printable ASCII up to any zeros.
fn as_text(value: u64) -> String {
    let bytes = value.to_le_bytes();
    let text = &bytes[..bytes.len() - value.leading_zeros() as usize / 8];
    let is_text = text.iter().all(|it| it.is_ascii_graphic() || *it == b' ');
    (text.iter().filter(|_| is_text).copied().map(char::from)).collect()
}

pub(super) fn write(synth: Synth, out: &mut Vec<u8>) {
    let text = match synth {
        Synth::Ptwrite { is_located, value } => {
            format!(
                " IP: {} payload: {} {} ",
                u8::from(is_located),
                hex(value),
                as_text(value)
            )
        }
        Synth::Mwait { hints, extensions } => {
            format!(
                " hints: {} extensions: {} ",
                hex(hints.into()),
                hex(extensions.into())
            )
        }
        Synth::PowerEntry {
            is_automatic,
            state,
            substate,
        } => {
            format!(
                " hw: {} cstate: {state} sub-cstate: {substate} ",
                u8::from(is_automatic)
            )
        }
        Synth::Halt { is_located } => format!(" IP: {} ", u8::from(is_located)),
        Synth::PowerExit {
            deepest_state,
            last_state,
            reasons,
        } => format!(
            " deepest cstate: {deepest_state} last cstate: {last_state} wake reason: {} ",
            hex(reasons.into())
        ),
        Synth::Frequency {
            ratio,
            nominal_ratio,
            kilohertz,
        } => {
            let mut text = format!(" cbr: {ratio:2} ");
            if kilohertz > 0 {
                text += &format!("freq: {:4} MHz ", kilohertz.saturating_add(500) / 1000);
            }
            if let Some(permille) = (1000 * u32::from(ratio)).checked_div(nominal_ratio.into()) {
                text += &format!("({:3}%) ", (permille + 5) / 10);
            }
            text
        }
        Synth::Sync { offset } => format!(" psb offs: {}", hex(offset)),
    };
    out.text(format!("{text:<WIDTH$}"));
}
