//! Finding where a JSON string stops standing for itself. Names are too short for a library's search to repay its
//! call. With a fixed length and no early exit, the compiler checks a whole block at a time.

#[inline]
#[expect(clippy::needless_bitwise_bool, reason = "a branch would keep a block from being checked at once")]
fn mark(byte: u8) -> u8 {
    if (byte < b' ') | (byte == b'"') | (byte == b'\\') { 0xff } else { 0 }
}

/// How many bytes come before the first quote, backslash or control character.
#[inline]
pub(super) fn plain_length(bytes: &[u8]) -> usize {
    let (blocks, rest) = bytes.as_chunks::<16>();
    for (index, block) in blocks.iter().enumerate() {
        let marks = u128::from_le_bytes(block.map(mark));
        if marks != 0 {
            return 16 * index + marks.trailing_zeros() as usize / 8;
        }
    }
    16 * blocks.len() + rest.iter().take_while(|byte| mark(**byte) == 0).count()
}

#[inline]
pub(super) fn needs_escapes(text: &[u8]) -> bool {
    let has_any = |bytes: &[u8]| bytes.iter().fold(0, |found, byte| found | mark(*byte)) > 0;
    match text.last_chunk::<16>() {
        Some(last) => has_any(last) || text.as_chunks::<16>().0.iter().any(|block| has_any(block)),
        None => has_any(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_ends_the_plain_part_wherever_it_stands_if_json_escapes_it() {
        for byte in 0..=u8::MAX {
            let is_escaped = byte.is_ascii() && serde_json::to_string(&char::from(byte)).unwrap().len() > 3;
            for (before, after) in (0..34).flat_map(|before| [0, 1, 15, 40].map(|after| (before, after))) {
                let text = [vec![b'a'; before], vec![byte; 2], vec![b'b'; after]].concat();
                assert_eq!(plain_length(&text), if is_escaped { before } else { text.len() }, "{text:?}");
            }
        }
    }
}
