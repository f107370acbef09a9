//! Searches and compares eight bytes at a time. Names and values are mostly so short that a call
//! to `memchr` or `memcmp` would cost more than its work.

const ONES: u64 = u64::from_le_bytes([1; 8]);

/// How many bytes come before the first that is one of `stops` or a control character.
#[inline(always)]
pub fn plain_length<const N: usize>(bytes: &[u8], stops: [u8; N]) -> usize {
    let mut rest = bytes;
    while let Some((chunk, after)) = rest.split_first_chunk() {
        // A subtraction sets the high bit of each byte that is too small for it. What that byte
        // borrows can mark later ones too, but only the first mark is used.
        let word = u64::from_le_bytes(*chunk);
        let mut marks = word.wrapping_sub(ONES * 0x20) & !word;
        for stop in stops {
            let high = ONES * u64::from(stop & 0x80);
            marks |= (word ^ (ONES * u64::from(stop))).wrapping_sub(ONES) & !(word ^ high);
        }
        marks &= ONES * 0x80;
        if marks != 0 {
            return bytes.len() - rest.len() + marks.trailing_zeros() as usize / 8;
        }
        rest = after;
    }
    let is_stop = |byte: &u8| {
        stops
            .iter()
            .fold(*byte < 0x20, |is, stop| is | (byte == stop))
    };
    bytes.len() - rest.len() + rest.iter().position(is_stop).unwrap_or(rest.len())
}

/// What follows `start`, if the bytes begin with it.
#[inline(always)]
pub fn after<'b>(bytes: &'b [u8], start: &[u8]) -> Option<&'b [u8]> {
    #[inline(always)]
    fn same_ends<const N: usize>(first: &[u8], second: &[u8]) -> bool {
        first.first_chunk::<N>() == second.first_chunk()
            && first.last_chunk::<N>() == second.last_chunk()
    }
    let (head, rest) = bytes.split_at_checked(start.len())?;
    let is_same = match start.len() {
        17.. => head == start,
        8.. => same_ends::<8>(head, start),
        4.. => same_ends::<4>(head, start),
        2.. => same_ends::<2>(head, start),
        _ => head.first() == start.first(),
    };
    is_same.then_some(rest)
}

/// Whether two short strings are equal.
#[inline(always)]
pub fn same(first: &str, second: &str) -> bool {
    first.len() == second.len() && after(first.as_bytes(), second.as_bytes()).is_some()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_byte_is_judged_alone_wherever_it_stands() {
        for filler in [b' ', b'=', 0x7f, 0x80, 0xee, 0xff] {
            for (byte, position) in
                (0..=255).flat_map(|byte| (0..19).map(move |position| (byte, position)))
            {
                let mut bytes = [filler; 19];
                bytes[position] = byte;
                let stops = matches!(byte, ..0x20 | b'<' | 0xef);
                assert_eq!(
                    plain_length(&bytes, [b'<', 0xef]),
                    if stops { position } else { 19 }
                );
            }
        }
    }

    proptest! {
        #[test]
        fn after_is_strip_prefix(text in "a{0,20}b?a{0,20}", start in "a{0,20}") {
            let (text, start) = (text.as_bytes(), start.as_bytes());
            prop_assert_eq!(after(text, start), text.strip_prefix(start));
        }
    }
}
