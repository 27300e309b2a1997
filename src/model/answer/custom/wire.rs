//! The JSON of a `MetricValueList`, read in one pass by a pull parser. Strings are borrowed unless they have escapes.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, NumberInt, Peek};

use crate::base::text::quoted;
use crate::model::query::Api;

const KIND: &str = "MetricValueList";

/// The fields of v1beta1 and v1beta2 together. They differ only in where they keep the same things. As in Go, a
/// string that is missing or `null` is empty.
#[derive(Debug, Default, PartialEq)]
pub(super) struct WireItem<'a> {
    pub kind: Cow<'a, str>,
    pub api_version: Cow<'a, str>,
    pub namespace: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub uid: Cow<'a, str>,
    pub resource_version: Cow<'a, str>,
    pub field_path: Cow<'a, str>,
    pub metric: Cow<'a, str>,
    /// The JSON of a valid `LabelSelector`, or empty.
    pub selector: &'a str,
    pub timestamp: Option<Cow<'a, str>>,
    pub window_seconds: Option<i64>,
    /// As JSON.
    pub value: &'a str,
}

/// Boxed, so that a result fits in registers.
pub(super) struct Malformed(pub Box<str>);

impl From<JiterError> for Malformed {
    #[cold]
    fn from(error: JiterError) -> Self {
        error.to_string().into()
    }
}

impl From<String> for Malformed {
    #[cold]
    fn from(why: String) -> Self {
        Self(why.into())
    }
}

type Read<T = ()> = Result<T, Malformed>;

/// Checks the list's type and hands over its items one at a time, so that the first bad one ends the work.
pub(super) fn read<'a>(text: &'a str, mut each: impl FnMut(&WireItem<'a>) -> Result<(), String>) -> Read {
    let mut parser = Parser { text, json: Jiter::new(text.as_bytes()) };
    let (mut kind, mut api_version) = Default::default();
    parser.object(["kind", "apiVersion", "items"], |parser, field| match field {
        0 => parser.string().map(|text| kind = text),
        1 => parser.string().map(|text| api_version = text),
        _ => parser.array(|parser| {
            let mut item = WireItem::default();
            parser.item(&mut item)?;
            Ok(each(&item)?)
        }),
    })?;
    parser.json.finish()?;
    if kind == KIND && Api::Custom.owns(&api_version) {
        return Ok(());
    }
    Err(format!("expected a {KIND}, not {} of {}", quoted(&kind), quoted(&api_version)).into())
}

struct Parser<'a> {
    text: &'a str,
    json: Jiter<'a>,
}

impl<'a> Parser<'a> {
    fn item(&mut self, item: &mut WireItem<'a>) -> Read {
        const FIELDS: [&str; 8] = [
            "describedObject",
            "value",
            "metric",
            "timestamp",
            "metricName",
            "selector",
            "windowSeconds",
            "window",
        ];
        let mut of_v1beta2 = None;
        let found = self.object(FIELDS, |parser, field| match field {
            0 => parser.described_object(item),
            1 => parser.raw(|parser| Ok(parser.json.next_skip()?)).map(|json| item.value = json),
            2 => parser.nullable(Self::metric).map(|metric| of_v1beta2 = metric),
            3 => parser.nullable(Self::string).map(|text| item.timestamp = text),
            4 => parser.string().map(|text| item.metric = text),
            5 => parser.selector().map(|json| item.selector = json),
            _ => parser.nullable(Self::integer).map(|seconds| item.window_seconds = seconds),
        })?;
        if let Some(metric) = of_v1beta2 {
            (item.metric, item.selector) = metric;
        }
        match found {
            [false, ..] => Err(format!("missing field `{}`", FIELDS[0]).into()),
            [_, false, ..] => Err(format!("missing field `{}`", FIELDS[1]).into()),
            [.., true, true] => Err(format!("duplicate field `{}`", FIELDS[6]).into()),
            _ => Ok(()),
        }
    }

    fn described_object(&mut self, item: &mut WireItem<'a>) -> Read {
        let fields = ["kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath"];
        let WireItem { kind, namespace, name, uid, api_version, resource_version, field_path, .. } = item;
        let places = [kind, namespace, name, uid, api_version, resource_version, field_path];
        self.object(fields, |parser, field| parser.string().map(|text| *places[field] = text)).map(drop)
    }

    fn metric(&mut self) -> Read<(Cow<'a, str>, &'a str)> {
        let (mut name, mut selector) = Default::default();
        self.object(["name", "selector"], |parser, field| match field {
            0 => parser.string().map(|text| name = text),
            _ => parser.selector().map(|json| selector = json),
        })?;
        Ok((name, selector))
    }

    /// It is passed on as it is, and one that a client cannot decode would cost it every member's items.
    fn selector(&mut self) -> Read<&'a str> {
        let text = |parser: &mut Self| Ok(parser.json.next_str().map(drop)?);
        let labels = |parser: &mut Self| {
            let mut has_more = parser.json.next_object()?.is_some();
            while has_more {
                text(parser)?;
                has_more = parser.json.next_key()?.is_some();
            }
            Ok(())
        };
        let expression = |parser: &mut Self| {
            let field = |parser: &mut Self, field| if field < 2 { text(parser) } else { parser.array(text) };
            parser.object(["key", "operator", "values"], field).map(drop)
        };
        let field = |parser: &mut Self, field| match field {
            0 => parser.nullable(labels).map(drop),
            _ => parser.array(expression),
        };
        let whole = |parser: &mut Self| parser.object(["matchLabels", "matchExpressions"], field).map(drop);
        self.nullable(|parser| parser.raw(whole))
            .map(Option::unwrap_or_default)
            .map_err(|Malformed(why)| format!("a selector is malformed: {why}").into())
    }

    /// Gives `each` the place of every field that is `known`, and skips the others. Returns which were there.
    #[inline]
    fn object<const N: usize>(
        &mut self,
        known: [&str; N],
        mut each: impl FnMut(&mut Self, usize) -> Read,
    ) -> Read<[bool; N]> {
        let (mut found, mut key) = ([false; N], self.json.next_object_bytes()?);
        while let Some(name) = key {
            match known
                .iter()
                .position(|known| known.as_bytes() == name)
                .or_else(|| place_of_escaped(&known, name))
            {
                Some(field) if std::mem::replace(&mut found[field], true) => {
                    return Err(format!("duplicate field `{}`", known[field]).into());
                }
                Some(field) => each(self, field)?,
                None => self.json.next_skip()?,
            }
            key = self.json.next_key_bytes()?;
        }
        Ok(found)
    }

    fn array(&mut self, mut each: impl FnMut(&mut Self) -> Read) -> Read {
        let mut next = self.nullable(|parser| Ok(parser.json.next_array()?))?.flatten();
        while next.is_some() {
            each(self)?;
            next = self.json.array_step()?;
        }
        Ok(())
    }

    #[inline]
    fn nullable<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<Option<T>> {
        if self.json.peek()? == Peek::Null {
            Ok(self.json.known_null().map(|()| None)?)
        } else {
            read(self).map(Some)
        }
    }

    /// The JSON that `read` takes.
    fn raw(&mut self, read: impl FnOnce(&mut Self) -> Read) -> Read<&'a str> {
        self.json.peek()?;
        let start = self.json.current_index();
        read(self)?;
        Ok(self.text.get(start..self.json.current_index()).unwrap_or_default())
    }

    #[expect(clippy::inline_always, reason = "its result otherwise goes through memory, for every field")]
    #[inline(always)]
    fn string(&mut self) -> Read<Cow<'a, str>> {
        if self.json.peek()? != Peek::String {
            return self.nullable(|parser| Ok(parser.json.next_str().map(drop)?)).map(|_| Cow::default());
        }
        let start = self.json.current_index() + 1;
        let decoded = self.json.known_str()?;
        // The parser's own borrow ends with its next step.
        let in_place =
            self.text.get(start..start + decoded.len()).filter(|same| same.as_ptr() == decoded.as_ptr());
        Ok(in_place.map_or_else(|| Cow::Owned(decoded.into()), Cow::Borrowed))
    }

    fn integer(&mut self) -> Read<i64> {
        let NumberInt::Int(integer) = self.json.next_int()?;
        Ok(integer)
    }
}

/// Keys are compared as they stand, and hardly any has an escape.
#[cold]
fn place_of_escaped(known: &[&str], key: &[u8]) -> Option<usize> {
    let quoted = key.contains(&b'\\').then(|| [b"\"", key, b"\""].concat())?;
    let mut json = Jiter::new(&quoted);
    let decoded = json.next_str().ok()?;
    known.iter().position(|known| *known == decoded)
}
