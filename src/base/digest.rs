//! SHA-256, for cache keys, ETags and names that must not change between releases.

use aws_lc_rs::digest::{SHA256, digest};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        let mut output = [0; 32];
        output.copy_from_slice(digest(&SHA256, bytes.as_ref()).as_ref());
        Self(output)
    }

    pub fn to_u128(self) -> u128 {
        u128::from_be_bytes(std::array::from_fn(|index| self.0[index]))
    }

    /// The first `bytes` of it, in hexadecimal.
    pub fn short(self, bytes: usize) -> String {
        self.0.iter().take(bytes).flat_map(|byte| [byte >> 4, byte & 15]).filter_map(hex_digit).collect()
    }
}

fn hex_digit(nibble: u8) -> Option<char> {
    char::from_digit(nibble.into(), 16)
}
