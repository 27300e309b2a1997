//! Telling syntax of Prometheus 3 that the parser lacks from what is no PromQL at all.

use super::token::Token;

const FUNCTIONS: &str = "fill fill_left fill_right histogram_quantiles ts_of_first_over_time ts_of_last_over_time \
    ts_of_max_over_time ts_of_min_over_time step range start end min_of max_of";

/// For text that the parser has refused: the first such thing in it.
pub(super) fn feature(tokens: &[Token<'_>]) -> Option<String> {
    let text =
        |index: Option<usize>| index.and_then(|index| tokens.get(index)).map_or("", |token| token.text);
    let mut is_in_brackets = false;
    tokens.iter().enumerate().find_map(|(index, token)| {
        let (before, word, after) = (text(index.checked_sub(1)), token.text, text(Some(index + 1)));
        is_in_brackets = word == "[" || is_in_brackets && word != "]";
        let is_operator = matches!(word, "+" | "-" | "*" | "/" | "%" | "^" | "(");
        let is_modifier = ["anchored", "smoothed"].iter().any(|one| word.eq_ignore_ascii_case(one));
        if is_in_brackets && is_operator || word == "(" && before.eq_ignore_ascii_case("offset") {
            Some("arithmetic in a duration".into())
        } else if word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('_') && before != ":" {
            Some("an underscore in a number".into())
        } else if is_modifier && !matches!(before, "" | "(" | "," | "{") {
            Some(format!("the modifier {word}"))
        } else if after == "(" && before != "@" && FUNCTIONS.split(' ').any(|name| name == word) {
            Some(format!("{word}()"))
        } else {
            None
        }
    })
}
