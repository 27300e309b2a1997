//! The `Warning` header, in the one form that Kubernetes clients show: `299 - "text"`.

use http::{HeaderMap, HeaderValue, header};

use crate::base::text::escape;

const MAX_LENGTH: usize = 1200;
/// More than one of our replies can have, so that none of its members is lost.
const MAX_READ: usize = 128;

pub fn to_header(text: &str) -> HeaderValue {
    let text = escape(text, MAX_LENGTH).replace('\\', "\\\\").replace('"', "\\\"");
    HeaderValue::try_from(format!("299 - \"{text}\""))
        .unwrap_or(HeaderValue::from_static("299 - \"this answer is not whole\""))
}

/// The texts of the warnings, made printable. A proxy may have joined several into one header.
pub fn from_headers(headers: &HeaderMap) -> Vec<String> {
    let mut texts = Vec::new();
    for value in headers.get_all(header::WARNING) {
        let value = String::from_utf8_lossy(value.as_bytes());
        let mut chars = value.chars();
        while texts.len() < MAX_READ && chars.any(|c| c == '"') {
            let mut text = String::new();
            while let Some(c) = chars.next().filter(|c| *c != '"') {
                text.extend(if c == '\\' { chars.next() } else { Some(c) });
            }
            texts.push(escape(&text, MAX_LENGTH));
        }
    }
    texts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_quotes() {
        let value = to_header("a \"b\" \\\r\nX: y");
        assert_eq!(value, r#"299 - "a \"b\" \\\\r\\nX: y""#);
        let joined = format!("{}, 299 - \"next\"", value.to_str().unwrap()).parse().unwrap();
        assert_eq!(
            from_headers(&HeaderMap::from_iter([(header::WARNING, joined)])),
            [r#"a "b" \\r\nX: y"#, "next"]
        );
    }
}
