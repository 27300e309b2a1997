//! `--member-selector`: which of the sources' entries are members.

use std::sync::Arc;

use super::MemberSpec;
use crate::base::selector::{Requirement, Selector};
use crate::model::answer::{Cause, Failure};
use crate::model::query::MEMBER_LABEL;

/// `None` if the selector leaves it out. If that hangs on labels which could not be read, it is a member that has
/// failed: to drop it would make totals short, and to count it might make them too large.
pub(super) fn chosen(spec: &Arc<MemberSpec>, selector: &Selector) -> Option<Arc<MemberSpec>> {
    let value_of = |wanted: &Requirement| match wanted.key.as_str() {
        MEMBER_LABEL => Some(&*spec.name).filter(|_| !spec.is_misdescribed),
        key => spec.labels.get(key).map(String::as_str),
    };
    let may_have_more = spec.is_misdescribed || spec.unread_labels.is_some();
    let (unknown, known): (Vec<_>, Vec<_>) =
        selector.requirements().iter().partition(|wanted| may_have_more && value_of(wanted).is_none());
    if !known.into_iter().all(|wanted| wanted.matches(value_of(wanted).into_iter())) {
        return None;
    }
    Some(match (unknown.first(), &spec.unread_labels) {
        (Some(Requirement { key, .. }), Some(why)) => {
            let message = format!("--member-selector needs its label {key}, but {why}");
            let endpoint = Err(Failure::new(Cause::Configuration, &message));
            MemberSpec { endpoint, ..MemberSpec::clone(spec) }.into()
        }
        // One that is misdescribed has failed already.
        _ => Arc::clone(spec),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::http::Endpoint;

    #[test]
    fn labels_that_could_not_be_read_never_drop_a_member_quietly() {
        let labels = [("env".to_owned(), "prod".to_owned()), ("a.io/tier".into(), "gold".into())].into();
        let sound = MemberSpec { labels, ..MemberSpec::new("east", "test", "") }
            .with_endpoint(Ok(Endpoint::anonymous("http://east".parse().unwrap())));
        let partial = MemberSpec { unread_labels: Some("it is forbidden".into()), ..sound.clone() };
        let specs = [sound, partial].map(Arc::new);
        // Whether each is usable, if it is a member.
        for (selector, wanted) in [
            ("", [Some(true), Some(true)]),
            ("env=prod,fleetmetrics.dev/member!=west", [Some(true), Some(true)]),
            ("env=test,region=eu", [None, None]),
            ("fleetmetrics.dev/member=west", [None, None]),
            ("tier=gold", [None, Some(false)]),
            ("region!=eu", [Some(true), Some(false)]),
        ] {
            let parsed = selector.parse().unwrap();
            let found = specs.each_ref().map(|spec| chosen(spec, &parsed).map(|spec| spec.endpoint.is_ok()));
            assert_eq!(found, wanted, "{selector}");
        }
    }
}
