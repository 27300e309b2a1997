use serde_json::json;

use super::*;

fn scores(scenario: &Scenario) -> (Score, Score) {
    let all = scenario.run(|_| {}).unwrap().all;
    (all.fleet, all.hpa_in_each_member)
}

#[test]
fn a_step_of_load_costs_what_can_be_worked_out_by_hand() {
    let mut scenario = example(&json!({}), false).unwrap();
    let points = vec![(0, 1000.0), (1799, 1000.0), (1800, 2000.0), (3600, 2000.0)];
    (scenario.load, scenario.outages) = (vec![Column { name: "east".into(), points }], Vec::new());
    scenario.bounds.clear();
    // 10 pods, and 20 from a minute after the step. For four minutes, 750 of 2,000 are unserved.
    let wanted = Score { pod_hours: (10.0 * 31.0 + 20.0 * 29.0) / 60.0, unserved: 4.0 * 750.0 / 90_000.0 };
    for score in <[_; 2]>::from(scores(&scenario)) {
        assert!(
            (score.pod_hours - wanted.pod_hours).abs() + (score.unserved - wanted.unserved).abs() < 1e-9,
            "{score:?}"
        );
    }
}

#[test]
fn the_fleet_is_no_worse_and_spares_and_a_forecast_each_make_it_better() {
    let of = |spec, has_forecast| scores(&example(&spec, has_forecast).unwrap());
    let (plain, alone) = of(json!({}), false);
    assert!(
        plain.unserved <= alone.unserved && plain.pod_hours <= alone.pod_hours * 1.1,
        "{plain:?} {alone:?}"
    );
    assert!(of(json!({"memberAutoscalers": "Floor"}), false).0.unserved <= alone.unserved);
    let (foreseen, same) = of(json!({}), true);
    assert!(foreseen.unserved < 0.5 * plain.unserved && same == alone, "{foreseen:?} {plain:?}");
    let spared = of(json!({"spare": {}}), false).0;
    assert!(
        spared.unserved < 0.5 * plain.unserved && spared.pod_hours > plain.pod_hours,
        "{spared:?} {plain:?}"
    );
}

#[test]
fn a_loss_under_flat_load_flatters_neither_side_and_spares_stand_where_the_load_will_go() {
    let of = |spec| {
        let mut scenario = example(&spec, false).unwrap();
        for (column, load) in scenario.load.iter_mut().zip([3000.0, 300.0, 2000.0]) {
            column.points = vec![(0, 1000.0), (600, load), (7200, load)];
        }
        scenario.outages[0].seconds = 3600..5400;
        scenario.load[0].points[1].0 += 1;
        let with_loss = scores(&scenario);
        scenario.outages.clear();
        let without = scores(&scenario);
        (with_loss.0.unserved - without.0.unserved, with_loss.1.unserved - without.1.unserved)
    };
    let (plain, alone) = of(json!({}));
    assert!(alone > 0.0 && (0.8..=1.0).contains(&(plain / alone)), "{plain} {alone}");
    assert!(of(json!({"spare": {}})).0.abs() < 1e-9);
}

#[test]
fn members_own_bounds_add_up_to_the_hubs_and_a_misspelt_field_is_refused() {
    let mut scenario = example(&json!({}), false).unwrap();
    scenario.bounds = [("north".into(), (5, 40))].into();
    assert_eq!(scenario.own_bounds(&[<_>::default(); 3]), [(1, 90), (5, 40), (1, 70)]);
    assert!(example(&json!({"spares": {}}), false).is_err_and(|why| format!("{why:#}").contains("spares")));
}

#[test]
fn names_stay_text_in_the_report_and_too_much_load_is_refused_at_once() {
    let mut scenario = example(&json!({}), false).unwrap();
    scenario.load.iter_mut().for_each(|column| column.points.truncate(60));
    (scenario.load[0].name, scenario.outages) = ("<script>&".into(), Vec::new());
    scenario.bounds.clear();
    let page = report(&scenario, &scenario.run(|_| {}).unwrap()).unwrap();
    assert!(
        page.contains("&lt;script&gt;&amp;")
            && !page.contains("<script")
            && page.matches("<svg").count() == 4
    );
    scenario.load[0].points.push((1 << 34, 1.0));
    assert!(scenario.run(|_| panic!("it ran")).is_err_and(|why| why.to_string().contains("10000 at most")));
}

#[test]
fn no_forecast_depends_on_later_points() {
    let scenario = example(&json!({}), true).unwrap();
    let (points, ahead) = (&scenario.load[0].points, scenario.manifests.forecast.unwrap());
    let whole: Vec<_> = forecast_by_minute(points, ahead).collect();
    assert!(whole.starts_with(&forecast_by_minute(&points[..1000], ahead).collect::<Vec<_>>()));
    assert!(whole.iter().zip(points).all(|(row, point)| row.1 >= point.1) && whole != *points);
}
