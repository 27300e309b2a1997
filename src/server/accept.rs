//! Content negotiation. All that we send is JSON, but a client may ask for it `as` another kind.

use http::{HeaderMap, StatusCode, header};

use super::{ApiError, JSON};

/// Picks the client's favourite of `alternatives`, which are whole content types, or else plain JSON.
pub(super) fn negotiate(
    headers: &HeaderMap,
    alternatives: &[&'static str],
) -> Result<&'static str, ApiError> {
    let values = headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let mut ranges =
        values.flat_map(|value| value.split(',')).filter(|range| !range.trim().is_empty()).peekable();
    if ranges.peek().is_none() {
        return Ok(JSON);
    }
    let acceptable = ranges.filter_map(|range| {
        let quality =
            parameter(range, "q").map_or(Some(1.0), |q| q.parse::<f32>().ok()).filter(|q| *q > 0.0)?;
        let offer = alternatives.iter().chain([&JSON]).find(|offer| satisfies(offer, range))?;
        Some((*offer, quality))
    });
    let best = acceptable.reduce(|best, next| if next.1 > best.1 { next } else { best });
    let refusal = || ApiError::new(StatusCode::NOT_ACCEPTABLE, "only application/json is served");
    best.map(|(offer, _)| offer).ok_or_else(refusal)
}

fn satisfies(offer: &str, range: &str) -> bool {
    let media_type = range.split(';').next().unwrap_or_default().trim();
    [JSON, "application/*", "*/*"].iter().any(|ours| media_type.eq_ignore_ascii_case(ours))
        && ["as", "g", "v"].iter().all(|name| parameter(range, name) == parameter(offer, name))
}

pub(super) fn parameter<'a>(content_type: &'a str, name: &str) -> Option<&'a str> {
    let mut parameters = content_type.split(';').skip(1).filter_map(|parameter| parameter.split_once('='));
    parameters.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().trim_matches('"'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_real_client_gets_what_it_can_read() {
        const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";
        for (accept, want) in [
            ("", Some(JSON)),
            ("application/vnd.kubernetes.protobuf, */*", Some(JSON)),
            ("application/json; g=meta.k8s.io; v=v1; as=Table, application/json", Some(TABLE)),
            ("application/json;as=Table;v=v1;g=meta.k8s.io;q=0.5, application/json", Some(JSON)),
            ("application/json;as=Table;v=v9;g=meta.k8s.io", None),
            ("text/html, application/json;q=0", None),
        ] {
            let headers = HeaderMap::from_iter([(header::ACCEPT, accept.parse().unwrap())]);
            assert_eq!(negotiate(&headers, &[TABLE]).ok(), want, "{accept}");
        }
    }
}
