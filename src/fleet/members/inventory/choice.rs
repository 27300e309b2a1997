//! `--member-selector`: which of the sources' entries are members.

use super::MemberSpec;
use crate::base::selector::Selector;
use crate::model::query::MEMBER_LABEL;

/// A label that could not be read excludes nothing. Such an entry is a member that has failed, since to drop it would
/// make totals short.
pub(super) fn is_chosen(spec: &MemberSpec, selector: &Selector) -> bool {
    selector.requirements().iter().all(|wanted| {
        let value = match wanted.key.as_str() {
            MEMBER_LABEL => Some(&*spec.name).filter(|_| !spec.is_misdescribed),
            key => spec.labels.get(key).map(String::as_str),
        };
        (spec.is_misdescribed && value.is_none()) || wanted.matches(value.into_iter())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_that_could_not_be_read_never_drop_a_member() {
        let labels = [("env".to_owned(), "prod".to_owned())].into();
        let sound = MemberSpec { labels, ..MemberSpec::new("east", "test", "") };
        let specs = [sound.clone(), MemberSpec { is_misdescribed: true, ..sound }];
        for (selector, wanted) in [
            ("", [true, true]),
            ("env=prod,fleetmetrics.dev/member!=west", [true, true]),
            ("env=test,region=eu", [false, false]),
            ("fleetmetrics.dev/member=west", [false, true]),
            ("tier=gold", [false, true]),
        ] {
            let parsed = selector.parse().unwrap();
            assert_eq!(specs.each_ref().map(|spec| is_chosen(spec, &parsed)), wanted, "{selector}");
        }
    }
}
