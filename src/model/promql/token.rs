//! A rough split of PromQL that never fails, for looking at text that the parser refuses or must not see.

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub fn end(self) -> usize {
        self.start + self.text.len()
    }

    pub fn is_string(self) -> bool {
        self.text.starts_with(['"', '\'', '`'])
    }
}

/// Strings, words, comparisons and single characters, without spaces and comments.
pub(super) fn split(text: &str) -> Vec<Token<'_>> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.');
    let (mut tokens, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '#' => rest.find(['\n', '\r']),
            '"' | '\'' | '`' => string_length(rest, first),
            '=' | '!' | '<' | '>' if rest[1..].starts_with(['=', '~']) => Some(2),
            _ if is_word(first) => rest.find(|c| !is_word(c)),
            _ => Some(first.len_utf8()),
        };
        let (taken, after) = rest.split_at(length.unwrap_or(rest.len()));
        if first != '#' && !first.is_ascii_whitespace() {
            tokens.push(Token { text: taken, start: text.len() - rest.len() });
        }
        rest = after;
    }
    tokens
}

fn string_length(text: &str, quote: char) -> Option<usize> {
    let mut chars = text.char_indices().skip(1);
    loop {
        match chars.next()? {
            (_, '\\') if quote != '`' => _ = chars.next(),
            (place, c) if c == quote => return Some(place + 1),
            _ => {}
        }
    }
}
