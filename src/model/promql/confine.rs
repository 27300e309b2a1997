//! The walk that puts a namespace into every selector. It is a security boundary, so each node is taken apart by
//! name: a field or a kind of node that the parser gains will not compile until it is dealt with here.

use std::time::Duration;

use promql_parser::label::{METRIC_NAME, Matchers};
use promql_parser::parser::{
    AggregateExpr, BinModifier, BinaryExpr, Call, Expr, FunctionArgs, LabelModifier, MatrixSelector,
    ParenExpr, SubqueryExpr, UnaryExpr, VectorSelector,
};

use super::parse::{SMOOTHING, restore_pattern};
use super::scope::Scope;

const MAX_DEPTH: usize = 64;
/// How often subqueries may have an expression worked out in all, which a member's Prometheus pays for.
const MAX_STEPS: u128 = 100_000;
/// How many times over a label may be copied into another. It needs no series, so no limit on samples stops it.
const MAX_COPIES: u128 = 64;
/// Prometheus's default evaluation interval.
const DEFAULT_STEP: Duration = Duration::from_mins(1);

/// Those that read nothing but their arguments. `info` is not one: it joins in series that no selector names.
const FUNCTIONS: &str = "abs absent absent_over_time acos acosh asin asinh atan atanh avg_over_time ceil changes clamp \
    clamp_max clamp_min cos cosh count_over_time day_of_month day_of_week day_of_year days_in_month deg delta deriv \
    double_exponential_smoothing exp first_over_time floor histogram_avg histogram_count histogram_fraction \
    histogram_quantile histogram_stddev histogram_stdvar histogram_sum hour idelta increase irate label_join \
    label_replace last_over_time ln log10 log2 mad_over_time max_over_time min_over_time minute month pi predict_linear \
    present_over_time quantile_over_time rad rate resets round scalar sgn sin sinh sort sort_by_label \
    sort_by_label_desc sort_desc sqrt stddev_over_time stdvar_over_time sum_over_time tan tanh time timestamp vector year";

pub(super) struct Confiner<'a> {
    pub scope: Scope<'a>,
    /// The name to print for that function.
    pub smoothing: &'static str,
}

/// What the nodes above make of one node's work.
#[derive(Clone, Copy)]
struct Above {
    depth: usize,
    steps: u128,
    copies: u128,
    /// It is the argument of `absent` or `absent_over_time`.
    is_in_absent: bool,
}

impl Confiner<'_> {
    /// Returns how many selectors were not confined before. It also leaves the tree in the form that it is printed in.
    pub fn confine(&self, tree: &mut Expr) -> Result<usize, String> {
        self.walk(tree, Above { depth: 1, steps: 1, copies: 1, is_in_absent: false }, &mut 0)
    }

    fn walk(&self, node: &mut Expr, above: Above, all_steps: &mut u128) -> Result<usize, String> {
        let Above { depth, mut steps, mut copies, is_in_absent } = above;
        let are_in_absent = match node {
            Expr::Call(call) => call.func.name.starts_with("absent"),
            Expr::Paren(_) => is_in_absent,
            _ => false,
        };
        if depth > MAX_DEPTH {
            return Err(format!("it is nested more than {MAX_DEPTH} deep"));
        }
        let children: Vec<&mut Box<Expr>> = match node {
            Expr::NumberLiteral(_) | Expr::StringLiteral(_) => Vec::new(),
            Expr::VectorSelector(selector)
            | Expr::MatrixSelector(MatrixSelector { vs: selector, range: _ }) => {
                let VectorSelector { matchers, name: _, offset: _, at: _ } = selector;
                return self.restrict(matchers, is_in_absent).map(usize::from);
            }
            Expr::Unary(UnaryExpr { expr }) | Expr::Paren(ParenExpr { expr }) => vec![expr],
            Expr::Subquery(SubqueryExpr { expr, range, step, offset: _, at: _ }) => {
                let step = step.filter(|step| !step.is_zero()).unwrap_or(DEFAULT_STEP);
                steps = steps.saturating_mul(range.as_nanos().div_ceil(step.as_nanos()).max(1));
                *all_steps = all_steps.saturating_add(steps);
                vec![expr]
            }
            Expr::Aggregate(AggregateExpr { expr, param, modifier, op: _ }) => {
                modifier.take_if(|grouping| grouping.is_include() && grouping.labels().is_empty());
                param.iter_mut().chain([expr]).collect()
            }
            Expr::Binary(BinaryExpr { lhs, rhs, modifier, op: _ }) => {
                respell_empty_ignoring(modifier);
                vec![lhs, rhs]
            }
            Expr::Call(Call { func, args: FunctionArgs { args } }) => {
                if !FUNCTIONS.split(' ').any(|known| known == func.name) {
                    return Err(format!("{}() cannot be confined to a namespace", func.name));
                }
                if func.name == SMOOTHING[1] {
                    func.name = self.smoothing;
                }
                let made = copies_made(func.name, args);
                copies *= made.max(1);
                *all_steps = all_steps.saturating_add(steps * made.saturating_sub(1));
                args.iter_mut().collect()
            }
            Expr::Extension(_) => return Err("an extension cannot be confined to a namespace".into()),
        };
        if *all_steps > MAX_STEPS {
            return Err(format!("its subqueries take more than {MAX_STEPS} steps"));
        } else if copies > MAX_COPIES {
            return Err(format!(
                "its label_join and label_replace copy a label more than {MAX_COPIES} times"
            ));
        }
        children
            .into_iter()
            .map(|child| {
                self.walk(
                    child,
                    Above { depth: depth + 1, steps, copies, is_in_absent: are_in_absent },
                    all_steps,
                )
            })
            .sum()
    }

    /// Returns whether a matcher had to be added.
    fn restrict(
        &self,
        Matchers { matchers, or_matchers }: &mut Matchers,
        is_in_absent: bool,
    ) -> Result<bool, String> {
        if !or_matchers.is_empty() {
            return Err("`or` within braces cannot be confined to a namespace".into());
        }
        matchers.iter_mut().try_for_each(restore_pattern).ok_or("a regular expression cannot be read")?;
        let was_open = self.scope.restrict(matchers, is_in_absent)?;
        matchers.sort_by_cached_key(ToString::to_string);
        Ok(was_open)
    }
}

/// How many labels, or parts of one, a call puts into one label.
fn copies_made(function: &str, args: &[Box<Expr>]) -> u128 {
    let copies = match (function, args.get(2)) {
        ("label_join", _) => args.len().saturating_sub(3),
        // As printed, so that brackets around the text hide nothing.
        ("label_replace", Some(replacement)) => replacement.to_string().matches('$').count(),
        _ => 0,
    };
    copies as u128
}

/// The printer drops `ignoring ()`, which `group_left` cannot do without. A match always ignores the metric's name.
fn respell_empty_ignoring(modifier: &mut Option<BinModifier>) {
    if let Some(BinModifier { matching, card, .. }) = modifier
        && matching.as_ref().is_some_and(|labels| !labels.is_include() && labels.labels().is_empty())
    {
        *matching = card.labels().map(|_| LabelModifier::exclude(vec![METRIC_NAME]));
    }
    modifier.take_if(|modifier| *modifier == BinModifier::default());
}
