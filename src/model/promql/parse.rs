//! Calling promql-parser on text from a tenant.

use std::fmt::Write;

use promql_parser::label::{MatchOp, Matcher};
use promql_parser::parser::token::T_EQL_REGEX;
use promql_parser::parser::{self, Expr};
use promql_parser::util::{escape_string, unquote_string};

use super::newer;
use super::token::{self, Token};
use crate::base::text::quoted;

/// All that promql-parser says of a syntax error.
const SYNTAX_ERROR: &str = "invalid promql query";
const NOT_PROMQL: &str = "this is not PromQL's syntax";
/// It reads each of a duration's numbers as 32 bits, and passes over one that is larger.
const MAX_DURATION_DIGITS: usize = 9;

/// Prometheus 2 and 3 have a name each for one function. The parser knows only the second.
pub(super) const SMOOTHING: [&str; 2] = ["holt_winters", "double_exponential_smoothing"];

fn is_call(pair: &[Token<'_>], name: &str) -> bool {
    matches!(pair, [word, next] if word.text == name && next.text == "(")
}

/// The one of [`SMOOTHING`] that the text goes by.
pub(super) fn smoothing(tokens: &[Token<'_>]) -> Result<&'static str, String> {
    let [old, new] = SMOOTHING;
    match SMOOTHING.map(|name| tokens.windows(2).any(|pair| is_call(pair, name))) {
        [true, true] => Err(format!("no Prometheus has both {old}() and {new}()")),
        [has_old, _] => Ok(if has_old { old } else { new }),
    }
}

pub(super) fn parse(text: &str) -> Result<Expr, String> {
    let tokens = token::split(text);
    parse_known(text, &tokens).map_err(|why| {
        newer::feature(&tokens).map_or(why, |what| {
            format!("{what} is syntax of Prometheus 3 that cannot be confined to a namespace")
        })
    })
}

fn parse_known(text: &str, tokens: &[Token<'_>]) -> Result<Expr, String> {
    check_durations(tokens)?;
    let text = with_plain_strings(text, tokens)?;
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
    for pair in tokens.windows(2) {
        if is_call(pair, SMOOTHING[0]) {
            plain.extend([&text[copied..pair[0].start], SMOOTHING[1]]);
            copied = pair[0].end();
        }
        if !pair[1].is_string() {
            continue;
        }
        let value =
            unquote_string(pair[1].text).map_err(|_| "a string is not closed, or has an unknown escape")?;
        plain.extend([&text[copied..pair[1].start], "\""]);
        if matches!(pair[0].text, "=~" | "!~") {
            plain.push_str(&hexadecimal(&value));
        } else {
            plain.push_str(&escape_string(&value));
        }
        plain.push('"');
        copied = pair[1].end();
    }
    Ok(plain + &text[copied..])
}

fn hexadecimal(text: &str) -> String {
    text.bytes().fold(String::new(), |mut digits, byte| {
        _ = write!(digits, "{byte:02x}");
        digits
    })
}

/// Equal to the one that [`parse`] and [`restore_pattern`] make of it.
pub(super) fn regex_matcher(label: &str, pattern: &str) -> Result<Matcher, String> {
    let matcher = Matcher::new_matcher(T_EQL_REGEX, label.into(), hexadecimal(pattern))?;
    Ok(Matcher { value: pattern.into(), ..matcher })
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
