//! The 16-byte frames in which a CoreSight sink interleaves its sources.

/// Frames that carry each piece under its trace ID, filled up with the null source.
pub fn frames(pieces: &[(u8, &[u8])]) -> Vec<u8> {
    let bytes = pieces
        .iter()
        .flat_map(|&(id, bytes)| bytes.iter().map(move |&byte| (id, byte)));
    let (mut bytes, mut out, mut current) = (bytes.peekable(), Vec::new(), None);
    while bytes.peek().is_some() {
        let mut frame = [0; 16];
        for pair in 0..8 {
            let (even, flag) = (2 * pair, 1 << pair);
            let (id, byte) = bytes.peek().copied().unwrap_or_default();
            // The last even byte has no odd one after it.
            let has_odd = pair < 7;
            if current != Some(id) {
                (frame[even], current) = (id << 1 | 1, Some(id));
                if has_odd {
                    frame[even + 1] = bytes.next().unwrap_or_default().1;
                }
                continue;
            }
            bytes.next();
            let (next_id, _) = bytes.peek().copied().unwrap_or_default();
            if has_odd && next_id != id {
                // The flag delays a change of ID by one byte.
                (frame[even], frame[even + 1], current) = (next_id << 1 | 1, byte, Some(next_id));
                frame[15] |= flag;
                continue;
            }
            frame[even] = byte & !1;
            frame[15] |= flag * (byte & 1);
            if has_odd {
                frame[even + 1] = bytes.next().unwrap_or_default().1;
            }
        }
        out.extend(frame);
    }
    out
}
