use super::*;

const DAY: i64 = 1440;
/// Three minutes before the rise of `mornings`.
const EARLY: i64 = 9 * 60 - 3;

fn mornings(minute: i64) -> f64 {
    if (9 * 60..10 * 60).contains(&minute.rem_euclid(DAY)) { 400.0 } else { 100.0 }
}

/// With 2% of noise.
fn trained(until: i64, load: impl Fn(i64) -> Option<f64>) -> Forecaster {
    let mut forecaster = Forecaster::new(Duration::from_mins(5).try_into().unwrap());
    let mut noise = fastrand::Rng::with_seed(1);
    for minute in 0..=until {
        forecaster.push(minute, load(minute).map(|load| load * (0.98 + 0.04 * noise.f64())));
    }
    forecaster
}

#[track_caller]
fn assert_foresees(forecaster: &Forecaster, peak: f64) {
    let forecast = forecaster.forecast().unwrap_or_default();
    assert!((0.8 * peak..1.25 * peak).contains(&forecast), "{forecast}: {:?}", forecaster.standing());
}

#[test]
fn a_daily_rise_is_foreseen_after_three_days_and_across_gaps() {
    let young = trained(3 * DAY + EARLY, |minute| Some(mornings(minute)));
    assert_foresees(&young, 400.0);
    assert_eq!(young.standing().choice.unwrap().pattern, "daily");
    let has_value = |minute: &i64| minute / DAY != 4 && minute % 7 != 3;
    assert_foresees(&trained(6 * DAY + EARLY, |minute| Some(minute).filter(has_value).map(mornings)), 400.0);
}

#[test]
fn it_follows_a_change_of_the_clocks_and_a_launch() {
    let shifted = |minute| Some(mornings(minute + if minute > 8 * DAY { 60 } else { 0 }));
    assert_foresees(&trained(11 * DAY + EARLY - 60, shifted), 400.0);
    let launched = |minute| Some(mornings(minute) * if minute > 5 * DAY + 720 { 3.0 } else { 1.0 });
    assert!(trained(6 * DAY + EARLY, launched).forecast() > Some(600.0));
    assert_foresees(&trained(7 * DAY + EARLY, launched), 1200.0);
}

#[test]
fn one_glitch_does_not_end_the_forecast() {
    let load = |minute| Some(if minute == 5 * DAY { 1e9 } else { mornings(minute) });
    assert_foresees(&trained(6 * DAY + EARLY, load), 400.0);
}

#[test]
fn one_odd_day_and_noise_add_nothing() {
    let once =
        trained(5 * DAY + EARLY, |minute| Some(if minute / DAY == 4 { mornings(minute) } else { 100.0 }));
    assert_eq!(once.forecast(), None);
    assert_eq!(once.standing().why_idle(), Some("no pattern has done better than plain headroom"));
}

#[test]
fn values_that_are_no_load_and_clocks_that_jump_do_no_harm() {
    let odd = [f64::NAN, f64::INFINITY, -5.0, 1e300, 0.0, 1e-40, 3e38];
    let mut forecaster = trained(2 * DAY, |minute| Some(odd[usize::try_from(minute).unwrap() % odd.len()]));
    assert!(forecaster.forecast().is_none_or(f64::is_finite));
    forecaster.push(5, Some(1.0));
    assert_eq!(forecaster.next_minute(), Some(2 * DAY + 1));
    forecaster.push(1 << 40, Some(1.0));
    assert_eq!(forecaster.standing(), Standing { history_minutes: 1, choice: None });
}
