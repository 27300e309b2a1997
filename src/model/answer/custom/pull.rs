//! Pulling values out of JSON, for a reader that knows which fields it wants. Strings are borrowed unless they have
//! escapes.
//!
//! Known keys, plain strings and `null` are most of a reply, and are taken here. jiter reads other values, and finds
//! all bad syntax.

use std::borrow::Cow;

use jiter::{Jiter, JiterResult, NumberInt};

use super::plain::plain_length;

#[expect(clippy::box_collection, reason = "a result then fits in registers")]
pub(super) struct Malformed(Box<String>);

impl Malformed {
    pub fn within(self, part: &str) -> Self {
        format!("{part} is malformed: {}", self.0).into()
    }
}

impl From<String> for Malformed {
    #[cold]
    fn from(why: String) -> Self {
        Self(Box::new(why))
    }
}

pub(super) type Read<T = ()> = Result<T, Malformed>;

pub(super) struct Parser<'a> {
    unread: &'a str,
    /// Of the whole document, for the index in an error.
    length: usize,
}

enum Key {
    /// With its place among them.
    Known(usize),
    Other,
}

#[expect(
    clippy::inline_always,
    reason = "keys are then compared as constants, and results stay in registers"
)]
impl<'a> Parser<'a> {
    /// `read` must take all of `text`.
    pub fn document(text: &'a str, read: impl FnOnce(&mut Self) -> Read) -> Result<(), String> {
        let mut parser = Self { unread: text, length: text.len() };
        read(&mut parser).and_then(|()| parser.by_jiter(Jiter::finish)).map_err(|Malformed(why)| *why)
    }

    #[inline(never)]
    fn by_jiter<T>(&mut self, step: impl FnOnce(&mut Jiter<'a>) -> JiterResult<T>) -> Read<T> {
        let (mut json, start) = (Jiter::new(self.unread.as_bytes()), self.length - self.unread.len());
        let value = step(&mut json)
            .map_err(|error| format!("{} at index {}", error.error_type, start + error.index))?;
        self.unread = self.unread.get(json.current_index()..).unwrap_or_default();
        Ok(value)
    }

    #[inline(always)]
    fn take(&mut self, token: &str) -> bool {
        self.unread.strip_prefix(token).map(|rest| self.unread = rest).is_some()
    }

    #[inline(always)]
    fn skip_space(&mut self) {
        self.unread = after_space(self.unread);
    }

    /// Gives `each` the place of every field that is `known`, and skips the others. Returns which were there.
    #[inline(always)]
    pub fn object<const N: usize>(
        &mut self,
        known: &Keys<N>,
        mut each: impl FnMut(&mut Self, usize) -> Read,
    ) -> Read<[bool; N]> {
        let (mut found, mut is_first) = ([false; N], true);
        loop {
            let key = if let Some((field, value)) = known.next_in(self.unread, is_first) {
                self.unread = value;
                Some(Key::Known(field))
            } else if !is_first && self.take("}") {
                None
            } else {
                self.any_key(&known.names, is_first)?
            };
            match key {
                Some(Key::Known(field)) if std::mem::replace(&mut found[field], true) => {
                    return Err(format!("duplicate field `{}`", known.names[field]).into());
                }
                Some(Key::Known(field)) => each(self, field)?,
                Some(Key::Other) => self.skip()?,
                None => return Ok(found),
            }
            is_first = false;
        }
    }

    /// `None` at the object's end.
    fn any_key(&mut self, known: &[&str], is_first: bool) -> Read<Option<Key>> {
        self.by_jiter(|json| {
            let key = if is_first { json.next_object()? } else { json.next_key()? };
            Ok(key.map(|key| known.iter().position(|known| *known == key).map_or(Key::Other, Key::Known)))
        })
    }

    /// An object whose keys do not matter.
    pub fn map(&mut self, mut each: impl FnMut(&mut Self) -> Read) -> Read {
        let mut is_first = true;
        while self.any_key(&[], std::mem::take(&mut is_first))?.is_some() {
            each(self)?;
        }
        Ok(())
    }

    pub fn array(&mut self, mut each: impl FnMut(&mut Self) -> Read) -> Read {
        let mut next = self.nullable(|parser| parser.by_jiter(Jiter::next_array))?.flatten();
        while next.is_some() {
            each(self)?;
            next = self.by_jiter(Jiter::array_step)?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn nullable<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<Option<T>> {
        self.skip_space();
        if self.take("null") {
            Ok(None)
        } else if self.unread.starts_with('n') {
            self.by_jiter(Jiter::next_null).map(|()| None)
        } else {
            read(self).map(Some)
        }
    }

    /// The JSON that `read` takes.
    #[inline(always)]
    pub fn raw(&mut self, read: impl FnOnce(&mut Self) -> Read) -> Read<&'a str> {
        self.skip_space();
        let from = self.unread;
        read(self)?;
        Ok(from.get(..from.len() - self.unread.len()).unwrap_or_default())
    }

    /// The next value, if it is a string without escapes.
    #[inline(always)]
    fn plain_string(&mut self) -> Option<&'a str> {
        let inside = after_space(self.unread).strip_prefix('"')?;
        let (text, rest) = inside.split_at_checked(plain_length(inside.as_bytes()))?;
        self.unread = rest.strip_prefix('"')?;
        Some(text)
    }

    pub fn skip(&mut self) -> Read {
        self.plain_string().map_or_else(|| self.by_jiter(Jiter::next_skip), |_| Ok(()))
    }

    pub fn skip_string(&mut self) -> Read {
        self.plain_string().map_or_else(|| self.by_jiter(|json| json.next_str().map(drop)), |_| Ok(()))
    }

    /// As in Go, `null` is the empty one.
    #[inline(always)]
    pub fn string(&mut self) -> Read<Cow<'a, str>> {
        if let Some(text) = self.plain_string() {
            return Ok(Cow::Borrowed(text));
        }
        let decode = |parser: &mut Self| parser.by_jiter(|json| json.next_str().map(str::to_owned));
        Ok(self.nullable(decode)?.map(Cow::Owned).unwrap_or_default())
    }

    pub fn integer(&mut self) -> Read<i64> {
        self.by_jiter(Jiter::next_int).map(|NumberInt::Int(integer)| integer)
    }
}

#[inline]
fn after_space(text: &str) -> &str {
    let spaces = text.bytes().take_while(|byte| matches!(byte, b' ' | b'\n' | b'\t' | b'\r')).count();
    if spaces == 0 { text } else { text.get(spaces..).unwrap_or_default() }
}

/// The keys that a reader wants of one kind of object.
pub(super) struct Keys<const N: usize> {
    pub names: [&'static str; N],
    /// Each name's bytes as one integer, and the mask that selects them.
    packed: [(u128, u128); N],
}

impl<const N: usize> Keys<N> {
    /// For constants. A name has at most 16 bytes.
    pub const fn new(names: [&'static str; N]) -> Self {
        let (mut packed, mut place) = ([(0, 0); N], 0);
        while place < N {
            let (name, mut bytes) = (names[place].as_bytes(), [0; 16]);
            bytes.split_at_mut(name.len()).0.copy_from_slice(name);
            packed[place] = (u128::from_le_bytes(bytes), u128::MAX >> (128 - 8 * name.len()));
            place += 1;
        }
        Self { names, packed }
    }

    /// The place of the next key and the text after its colon, if it is one of these and written as encoders do. Most
    /// strings in a reply are such keys, and comparing them costs far less than scanning for their ends.
    #[expect(clippy::inline_always, reason = "the keys are then compared as constants")]
    #[inline(always)]
    fn next_in<'a>(&self, unread: &'a str, is_first: bool) -> Option<(usize, &'a str)> {
        let name = after_space(unread.strip_prefix(if is_first { "{" } else { "," })?).strip_prefix('"')?;
        let ahead = u128::from_le_bytes(*name.as_bytes().first_chunk()?);
        for (place, (bytes, mask)) in self.packed.iter().enumerate() {
            if ahead & mask == *bytes
                && let Some(value) = name.get(self.names[place].len()..)?.strip_prefix("\":")
            {
                return Some((place, value));
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The strings that it finds, by key.
    fn read(text: &str) -> Result<[String; 3], String> {
        const KEYS: Keys<3> = Keys::new(["name", "namespace", "sixteenLettersOk"]);
        let mut found: [String; 3] = Default::default();
        let field =
            |parser: &mut Parser<'_>, place: usize| parser.string().map(|text| found[place] = text.into());
        Parser::document(text, |parser| parser.object(&KEYS, field).map(drop)).map(|()| found)
    }

    #[test]
    fn a_key_is_found_however_it_is_written_and_never_taken_for_a_longer_one() {
        let compact = r#"{"names":"x","namespace":"é","name\":":"x","sixteenLettersOkay":"x","sixteenLettersOk":"c","name":"a"}"#;
        let pretty =
            serde_json::to_string_pretty(&serde_json::from_str::<serde_json::Value>(compact).unwrap());
        let forms = [
            compact.to_owned(),
            pretty.unwrap(),
            compact.replace(',', "\t,\r\n").replace(r#"k":"#, r#"k" :"#),
            compact.replace("name", r"n\u0061me"),
        ];
        for text in forms {
            assert_eq!(read(&text).unwrap(), ["a", "é", "c"], "{text}");
        }
    }

    #[test]
    fn bad_syntax_is_refused_with_its_index_in_the_whole_document() {
        let start = r#"{"namespace":"a long enough value","name":"a""#;
        for (end, offset) in [
            (r#" "sixteenLettersOk":"c"}"#, 1),
            (r#",,"sixteenLettersOk":"c"}"#, 1),
            (r#"{"sixteenLettersOk":"c"}"#, 0),
            (r#","sixteenLettersOk":}"#, 20),
            (",\x0c\"sixteenLettersOk\":\"c\"}", 1),
            (r#","sixteenLettersOk":nul}"#, 23),
            (",}", 1),
            ("}}", 1),
            ("", 0),
        ] {
            let why = read(&format!("{start}{end}")).unwrap_err();
            assert!(why.ends_with(&format!("at index {}", start.len() + offset)), "{end}: {why}");
        }
        let twice = format!(r#"{start},"n\u0061me":"b"}}"#);
        assert_eq!(read(&twice).unwrap_err(), "duplicate field `name`");
        assert!(read(r#","namespace":"a long enough value"}"#).is_err());
    }
}
