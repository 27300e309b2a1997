//! A reply's JSON, in pieces. Each is freed as it is sent, and the allocator hands its block to the next reply.

use super::MergeError;

const PIECE_SIZE: usize = 64 * 1024;
/// A piece with less room than this is full, so that an ordinary item never makes it grow.
const ROOM_FOR_ITEM: usize = 1024;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Json {
    /// None is longer than [`PIECE_SIZE`].
    pub pieces: Vec<Vec<u8>>,
}

impl Json {
    /// Of a Kubernetes list. `expected_size` saves growing the first piece.
    pub(super) fn of_list<T>(
        kind: &str,
        api_version: &str,
        items: impl Iterator<Item = T>,
        mut write: impl FnMut(&mut Vec<u8>, T) -> Result<(), MergeError>,
        expected_size: usize,
    ) -> Result<Self, MergeError> {
        let head = format!(r#"{{"kind":"{kind}","apiVersion":"{api_version}","metadata":{{}},"items":["#);
        let (mut json, mut piece) =
            (Self::default(), Vec::with_capacity(PIECE_SIZE.min(head.len() + expected_size)));
        piece.extend_from_slice(head.as_bytes());
        for (index, item) in items.enumerate() {
            if piece.len() > PIECE_SIZE - ROOM_FOR_ITEM {
                json.push(std::mem::replace(&mut piece, Vec::with_capacity(PIECE_SIZE)));
            }
            if index > 0 {
                piece.push(b',');
            }
            write(&mut piece, item)?;
        }
        piece.extend_from_slice(b"]}\n");
        json.push(piece);
        Ok(json)
    }

    fn push(&mut self, bytes: Vec<u8>) {
        if bytes.len() <= PIECE_SIZE {
            self.pieces.push(bytes);
        } else {
            self.pieces.extend(bytes.chunks(PIECE_SIZE).map(<[u8]>::to_vec));
        }
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.pieces.concat()
    }
}

impl From<Vec<u8>> for Json {
    fn from(bytes: Vec<u8>) -> Self {
        let mut json = Self::default();
        json.push(bytes);
        json
    }
}

/// How [`Json::of_list`] writes an item that serde can.
pub(super) fn serialized(
    json: &mut Vec<u8>,
    item: Result<impl serde::Serialize, MergeError>,
) -> Result<(), MergeError> {
    Ok(serde_json::to_writer(json, &item?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pieces_are_bounded_and_make_the_list_whatever_size_its_items_have() {
        for (count, size) in [(0, 0), (1, 10), (3000, 200), (40, 5000), (3, 3 * PIECE_SIZE)] {
            let items: Vec<_> = (0..count).map(|place| format!("{place}{}", "é".repeat(size / 2))).collect();
            let json = Json::of_list("List", "v1", items.iter().map(Ok), serialized, 0).unwrap();
            assert!(json.pieces.iter().all(|piece| (1..=PIECE_SIZE).contains(&piece.len())));
            let list: serde_json::Value = serde_json::from_slice(&json.to_vec()).unwrap();
            assert_eq!(list["items"], serde_json::json!(items));
        }
    }
}
