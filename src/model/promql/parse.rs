//! Calling promql-parser on text from a tenant.

use std::fmt::Write;

use promql_parser::label::{MatchOp, Matcher};
use promql_parser::parser::{self, Expr};
use promql_parser::util::{escape_string, unquote_string};

use super::token::{self, Token};
use crate::base::text::quoted;

/// All that promql-parser says of a syntax error.
const SYNTAX_ERROR: &str = "invalid promql query";
const NOT_PROMQL: &str = "this is not PromQL's syntax";
/// It reads each of a duration's numbers as 32 bits, and passes over one that is larger.
const MAX_DURATION_DIGITS: usize = 9;

pub(super) fn parse(text: &str) -> Result<Expr, String> {
    let tokens = token::split(text);
    check_durations(&tokens)?;
    let text = with_plain_strings(text, &tokens)?;
    let parse = || {
        parser::lexer(&text)?;
        parser::parse(&text).map_err(|why| if why == SYNTAX_ERROR { NOT_PROMQL.into() } else { why })
    };
    std::panic::catch_unwind(parse).unwrap_or(Err(NOT_PROMQL.into()))
}

/// The parser panics on a duration such as `1e30` or `NaN`.
fn check_durations(tokens: &[Token<'_>]) -> Result<(), String> {
    let (mut is_in_brackets, mut follows_offset) = (false, false);
    for Token { text, .. } in tokens {
        let is_number =
            text.starts_with(|c: char| c.is_ascii_digit() || c == '.') || text.parse::<f64>().is_ok();
        let is_plain = || {
            let mut numbers = text.split(|c| ".ywdhms".contains(c));
            numbers.all(|digits| {
                digits.len() <= MAX_DURATION_DIGITS && digits.bytes().all(|b| b.is_ascii_digit())
            })
        };
        if (is_in_brackets || follows_offset) && is_number && !is_plain() {
            return Err(format!("{} is no duration such as 90s or 1h30m", quoted(text)));
        }
        is_in_brackets = *text == "[" || is_in_brackets && *text != "]";
        follows_offset = text.eq_ignore_ascii_case("offset") || follows_offset && matches!(*text, "+" | "-");
    }
    Ok(())
}

/// The parser would compile each regular expression, at up to 10 MB each and in another dialect than Prometheus's. So
/// it gets them in hexadecimal, and [`restore_pattern`] undoes that. It also takes a backslash between backticks for an
/// escape, so it gets other strings in double quotes.
fn with_plain_strings(text: &str, tokens: &[Token<'_>]) -> Result<String, String> {
    let (mut plain, mut copied) = (String::new(), 0);
    for pair in tokens.windows(2).filter(|pair| pair[1].is_string()) {
        let value =
            unquote_string(pair[1].text).map_err(|_| "a string is not closed, or has an unknown escape")?;
        plain.extend([&text[copied..pair[1].start], "\""]);
        if matches!(pair[0].text, "=~" | "!~") {
            value.bytes().for_each(|byte| _ = write!(plain, "{byte:02x}"));
        } else {
            plain.push_str(&escape_string(&value));
        }
        plain.push('"');
        copied = pair[1].end();
    }
    Ok(plain + &text[copied..])
}

/// For each matcher of a tree from [`parse`], once.
pub(super) fn restore_pattern(matcher: &mut Matcher) -> Option<()> {
    if matches!(matcher.op, MatchOp::Re(_) | MatchOp::NotRe(_)) {
        let pairs = matcher.value.as_bytes().chunks(2);
        let bytes = pairs.map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok());
        matcher.value = String::from_utf8(bytes.collect::<Option<_>>()?).ok()?;
    }
    Some(())
}
