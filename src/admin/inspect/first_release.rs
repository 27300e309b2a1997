//! Reading a server that sends warnings and no details. Its wording is frozen, so this need not follow today's.

use crate::model::answer::{Details, FailedMember};

pub(super) fn details(warnings: Vec<String>) -> Details {
    let mut details = Details::default();
    for text in warnings {
        match failed_member(&text) {
            Some(failed) => details.failed.push(failed),
            None => details.remarks.push(text),
        }
    }
    details
}

fn failed_member(warning: &str) -> Option<FailedMember> {
    let (member, rest) = warning.strip_prefix("member ")?.split_once(' ')?;
    let (state, message) = rest.strip_prefix("is ")?.split_once(": ")?;
    let held_age = match state {
        "left out" => None,
        held => Some(held.strip_prefix("held (")?.strip_suffix(" old)")?.into()),
    };
    Some(FailedMember { member: member.into(), cause: None, message: message.into(), held_age })
}

#[cfg(test)]
mod tests {
    #[test]
    fn its_warnings_give_members_and_remarks_and_lose_no_word() {
        let warnings = [
            "member north is left out: answered 401: Unauthorized",
            "member west is held (47s old): timed out after 3s",
            "member inner reports: member south is held (2m old): timed out after 3s",
            "more members are held: a, b",
        ];
        let details = super::details(warnings.map(str::to_owned).into());
        let failed: Vec<_> = details.failed.iter().map(|f| (&*f.member, f.held_age.as_deref())).collect();
        assert_eq!(failed, [("north", None), ("west", Some("47s"))]);
        assert_eq!(details.warnings().collect::<Vec<_>>(), warnings);
    }
}
