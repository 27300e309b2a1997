//! A query in the form that a member gets it.

use std::hash::{Hash, Hasher};

use super::options::{EXPECT_PARAMETER, MERGE_LABEL, ON_FAILURE_LABEL, TOTAL_PARAMETER};
use super::{
    Api, Expect, FieldSelector, MergeRule, OnFailure, Options, Params, Query, ResourceTarget, Target, Via,
};
use crate::base::fair::id_of;
use crate::base::selector::{Requirement, Selector};

/// Equal queries get equal answers, so this is the key of shared calls and held answers.
#[derive(Debug)]
pub struct MemberQuery {
    pub target: Target,
    tail: String,
    pub via: Via,
    /// Set when the member is itself a hub, which is told how to merge.
    pub nested_rule: Option<MergeRule>,
    /// Worked out once, and not for every member.
    hash: u64,
}

impl MemberQuery {
    pub fn for_adapter(query: &Query, via: Via) -> Self {
        Self::new(query, &query.selector, via, None)
    }

    pub fn for_nested_hub(
        query: &Query,
        via: Via,
        rule: MergeRule,
        on_failure: OnFailure,
        expect: Expect,
    ) -> Self {
        let mut selector = query.selector.clone();
        let options = [(MERGE_LABEL, rule.name()), (ON_FAILURE_LABEL, on_failure.name())];
        selector.extend(options.map(|(label, value)| Requirement::equals(label, value)));
        match &query.target {
            // Asked by name, a hub that has the name twice could only answer 409, which says nothing of our own members.
            Target::Resource(named @ ResourceTarget { name: Some(name), .. }) => {
                let list =
                    ResourceTarget { name: None, fields: FieldSelector::for_name(name), ..named.clone() };
                Self::new(
                    &Query { target: Target::Resource(list), ..query.clone() },
                    &selector,
                    via,
                    Some((rule, expect)),
                )
            }
            _ => Self::new(query, &selector, via, Some((rule, expect))),
        }
    }

    /// From its parts, if they are those of a valid query.
    pub fn restore(api: Api, tail: &str, via: Via) -> Option<Self> {
        let query = Query::from_url(api, tail).ok()?;
        let member_query = match query.options {
            Options {
                merge: Some(rule), on_failure: Some(policy), inherited_expect: Some(expect), ..
            } => Self::for_nested_hub(&query, via, rule, policy, expect),
            _ => Self::for_adapter(&query, via),
        };
        (member_query.tail == tail).then_some(member_query)
    }

    fn new(query: &Query, selector: &Selector, via: Via, nested: Option<(MergeRule, Expect)>) -> Self {
        let selectors = match &query.target {
            Target::Custom(_) => &[("labelSelector", &query.objects), ("metricLabelSelector", selector)][..],
            Target::External(_) => &[("labelSelector", selector)],
            Target::Resource(target) => &[("labelSelector", selector), ("fieldSelector", &target.fields.0)],
        };
        let given = selectors.iter().filter(|(_, selector)| !selector.is_empty());
        let params = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(given.map(|(name, selector)| (name, selector.to_string())))
            .extend_pairs(nested.map(|(_, expect)| (EXPECT_PARAMETER, expect.name())))
            .extend_pairs(nested.filter(|_| query.options.is_added_up).map(|_| (TOTAL_PARAMETER, "true")))
            .finish();
        let path = query.target.path();
        let tail = if params.is_empty() { path } else { format!("{path}?{params}") };
        let hash = id_of((query.target.api().group(), &tail, &via));
        Self { target: query.target.clone(), tail, via, nested_rule: nested.map(|(rule, _)| rule), hash }
    }

    /// The same for equal queries.
    pub fn id(&self) -> u64 {
        self.hash
    }

    /// The path below the API's version, and the query string.
    pub fn tail(&self) -> &str {
        &self.tail
    }

    /// The one value that its selector of series asks of a label.
    pub fn selected(&self, label: &str) -> Option<String> {
        let params = Params::decode(self.tail.split_once('?')?.1);
        let selector = params.selector(self.target.api().options_parameter()).ok()?;
        selector.requirements().iter().find(|wanted| wanted.key == label)?.exact_value().map(str::to_owned)
    }

    /// Roughly the bytes it takes in memory.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + 2 * self.tail.len() + self.via.header().map_or(0, http::HeaderValue::len)
    }

    fn key(&self) -> impl Eq {
        (self.target.api(), &self.tail, &self.via)
    }
}

impl PartialEq for MemberQuery {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for MemberQuery {}

impl Hash for MemberQuery {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}
