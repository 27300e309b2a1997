//! Decoding files, and making text from users and members safe for a header, a log or a terminal.

use std::borrow::Cow;
use std::error::Error;

const MAX_MESSAGE_LENGTH: usize = 240;
const MAX_QUOTED_LENGTH: usize = 120;

/// A file's text. It is UTF-8, or whatever its byte order mark says: PowerShell's `>` writes UTF-16. The flag is set if
/// some of it was malformed, and has been replaced.
pub fn decode(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (text, is_malformed)
}

/// Printable ASCII of bounded length. Anything else is written as an escape.
pub fn printable(text: &str) -> String {
    escape(text, MAX_MESSAGE_LENGTH)
}

/// A name or value from outside, set off within a message of ours.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", escape(text, MAX_QUOTED_LENGTH))
}

/// Like [`printable`], with a bound of the caller's choice.
pub fn escape(text: &str, most: usize) -> String {
    let mut safe = String::new();
    for c in text.chars() {
        if safe.len() >= most {
            safe.push_str("...");
            break;
        }
        if matches!(c, ' '..='~') { safe.push(c) } else { safe.extend(c.escape_default()) }
    }
    safe
}

/// An error and its causes on one line, without those that a wrapper already quotes.
pub fn with_causes(error: &(dyn Error + 'static)) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| (*cause).source()) {
        let cause = cause.to_string();
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}

/// The items in a row, with a count in place of those that do not fit in `most` bytes.
pub fn list_within(items: impl ExactSizeIterator<Item: AsRef<str>>, separator: &str, most: usize) -> String {
    let count = items.len();
    let mut list = String::new();
    for (index, item) in items.enumerate() {
        if index > 0 {
            if list.len() + item.as_ref().len() > most {
                return format!("{list} and {} more", count - index);
            }
            list.push_str(separator);
        }
        list.push_str(item.as_ref());
    }
    list
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped_and_length_is_bounded() {
        assert_eq!(printable("a\r\nb\x1b[2Jé"), "a\\r\\nb\\u{1b}[2J\\u{e9}");
        assert_eq!(printable(&"x".repeat(9999)).len(), MAX_MESSAGE_LENGTH + 3);
    }

    #[test]
    fn a_long_list_ends_in_a_count() {
        assert_eq!(list_within(["aa", "bb", "cc", "dd"].iter(), ", ", 7), "aa, bb and 2 more");
    }
}
