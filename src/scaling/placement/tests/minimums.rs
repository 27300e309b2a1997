use super::*;

impl Rig {
    /// With equal weights, and in each member an HPA with these bounds.
    fn with_hpas(counts: [u32; 3], bounds: [(u32, u32); 3]) -> Self {
        let mut rig = Self { sets_minimums: true, planner: PlannerState::default(), ..Self::new(counts) };
        for (index, (minimum, maximum)) in bounds.into_iter().enumerate() {
            let bounds = Ok(Bounds { minimum, own_minimum: minimum, maximum, is_marked: false });
            rig.found(index).rival = Some(Rival::Autoscaler(OwnAutoscaler {
                is_scaled_object: false,
                name: "web".into(),
                bounds,
            }));
            rig.members[index].constraints.rule.weight = 1;
        }
        rig
    }

    fn bounds(&mut self, index: usize) -> &mut Bounds {
        let Some(Rival::Autoscaler(OwnAutoscaler { bounds: Ok(bounds), .. })) = &mut self.found(index).rival
        else {
            panic!("none")
        };
        bounds
    }

    fn minimums(&mut self) -> [u32; 3] {
        self.pass(0);
        [0, 1, 2].map(|index| self.bounds(index).minimum)
    }

    fn hpas_set(&mut self, counts: [u32; 3]) {
        for (index, count) in counts.into_iter().enumerate() {
            let found = self.found(index);
            (found.replicas, found.pods, found.ready) = (count, count, count);
        }
    }
}

#[test]
fn an_autoscalers_bounds_are_its_members_and_its_pods_beyond_the_share_cost_the_others_nothing() {
    let mut rig = Rig::with_hpas([4, 4, 4], [(1, 2), (1, 50), (6, 50)]);
    assert_eq!(rig.minimums(), [2, 4, 6]);
    rig.hpas_set([2, 30, 6]);
    assert_eq!((rig.after(0).as_str(), rig.minimums()), ("2 30 6 Placed", [2, 4, 6]));
    assert_eq!(rig.status.members[1].message.as_deref(), Some("its own autoscaler runs 26 more"));
    rig.total = Some(0);
    assert_eq!(rig.minimums(), [1, 1, 6]);
}

#[test]
fn a_minimum_is_lowered_only_as_pods_get_ready_elsewhere() {
    let mut rig = Rig::with_hpas([4, 4, 4], [(1, 50); 3]);
    rig.minimums();
    rig.members[0].constraints.rule.weight = 0;
    assert_eq!([rig.minimums()[0], rig.minimums()[0]], [4, 4]);
    rig.hpas_set([4, 6, 6]);
    assert_eq!(rig.minimums()[0], 1);
}

#[test]
fn an_autoscaler_that_ignores_its_minimum_is_named_and_made_up_for() {
    let mut rig = Rig::with_hpas([2, 2, 2], [(1, 50); 3]);
    rig.total = Some(12);
    rig.minimums();
    rig.hpas_set([2, 4, 4]);
    assert_eq!([rig.after(0), rig.after(60)], ["2 4 4 Moving", "2:Full 4 4 Full"]);
    assert_eq!(rig.minimums(), [4, 5, 5]);
    rig.hpas_set([0, 5, 5]);
    assert_eq!(rig.after(0), "0:Conflict 5 5 Conflict");
}

#[test]
fn a_minimum_that_keeps_being_put_back_is_contested() {
    let mut rig = Rig::with_hpas([4, 4, 4], [(1, 50); 3]);
    for _ in 0..2 {
        assert_eq!(rig.minimums()[0], 4);
        rig.pass(0);
        *rig.bounds(0) = Bounds { minimum: 1, own_minimum: 1, maximum: 50, is_marked: false };
    }
    assert_eq!(rig.after(0), "4 4 4 Contested");
}

#[test]
fn pods_that_an_autoscaler_ran_stay_for_the_window_when_it_is_deleted() {
    let mut rig = Rig::with_hpas([4, 4, 4], [(1, 50); 3]);
    rig.minimums();
    rig.hpas_set([9, 4, 4]);
    rig.minimums();
    rig.found(0).rival = None;
    assert_eq!([rig.after(1), rig.after(290)], ["9 4 4 Placed"; 2]);
    assert_eq!(rig.after(10), "4 4 4 Moving");
}
