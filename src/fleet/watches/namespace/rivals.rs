//! What else scales the targets of a namespace in a member.

use crate::cluster::objects::{ApiServer, Key, Mirror, State};
use crate::fleet::watches::minimum::{Scaler, ScalerKind};
use crate::fleet::watches::replicas::Autoscaler;
use crate::model::answer::{Cause, Failure};
use crate::scaling::hpa::Target;
use crate::scaling::placement::OwnAutoscaler;

/// Each autoscaler of one kind, with what it scales. `None` before the first try at listing them has ended.
type Known = Option<Result<Vec<(Target, OwnAutoscaler)>, Failure>>;

/// KEDA deletes the HPA of a ScaledObject that is paused, so those are watched too.
pub(super) struct Rivals {
    pub hpas: Mirror<Autoscaler>,
    pub scaled_objects: Mirror<Scaler>,
    /// Our installation's.
    mark: String,
    /// ScaledObjects stay as last listed, since trouble with KEDA's CRD is none of the member's.
    known: [Known; 2],
}

impl Rivals {
    pub fn start(hpas: Mirror<Autoscaler>, server: &ApiServer, namespace: &str, mark: String) -> Self {
        let scaled_objects =
            Mirror::start(server.clone(), ScalerKind::ScaledObject.collection(Some(namespace)));
        Self { hpas, scaled_objects, mark, known: [None, None] }
    }

    /// The targets that there is news of. `None` if that may be any.
    pub fn refresh(&mut self) -> Option<Vec<Target>> {
        let is_known = self.known.iter().all(Option::is_some);
        if is_known && !self.hpas.has_changed() && !self.scaled_objects.has_changed() {
            return Some(Vec::new());
        }
        let entry = |kind, key: &Key, scaler: &Scaler| {
            let (is_scaled_object, name) = (kind == ScalerKind::ScaledObject, key.name.as_str().into());
            (
                scaler.target(kind),
                OwnAutoscaler { is_scaled_object, name, bounds: scaler.bounds(kind, &self.mark) },
            )
        };
        let hpas = self.hpas.read(|state| match state {
            State::Loading => None,
            State::Absent => Some(Ok(Vec::new())),
            State::Failed(failure) => Some(Err(failure.clone())),
            State::Current(all) => {
                Some(Ok(all.iter().map(|(key, hpa)| entry(ScalerKind::Hpa, key, &hpa.scaler)).collect()))
            }
        });
        let scaled_objects = self.scaled_objects.read(|state| match state {
            State::Loading => None,
            State::Failed(_) if matches!(self.known[1], Some(Ok(_))) => self.known[1].clone(),
            // A role without the right to them leaves the member usable, and doctor reports it.
            State::Absent | State::Failed(Failure { status: Some(403), .. }) => Some(Ok(Vec::new())),
            State::Failed(failure) if failure.status.is_none() && failure.cause != Cause::Status => {
                Some(Err(failure.clone()))
            }
            State::Failed(failure) => Some(Err(Failure::new(
                Cause::Configuration,
                &format!("cannot list ScaledObjects: {failure}"),
            ))),
            State::Current(all) => {
                Some(Ok(all.iter().map(|(key, one)| entry(ScalerKind::ScaledObject, key, one)).collect()))
            }
        });
        let before = std::mem::replace(&mut self.known, [hpas, scaled_objects]);
        let mut changed = Vec::new();
        for pair in before.iter().zip(&self.known).filter(|(old, new)| old != new) {
            let (Some(Ok(old)), Some(Ok(new))) = pair else { return None };
            let differing =
                (old.len() == new.len()).then(|| old.iter().zip(new).filter(|(old, new)| old != new))?;
            changed.extend(differing.flat_map(|(old, new)| [old.0.clone(), new.0.clone()]));
        }
        Some(changed)
    }

    /// `None` while they are being listed. A ScaledObject goes before the HPA that it has made.
    pub fn of(&self, target: &Target) -> Option<Result<Option<OwnAutoscaler>, Failure>> {
        let (hpas, scaled_objects) = match (self.known[0].as_ref()?, self.known[1].as_ref()) {
            (Err(failure), _) | (_, Some(Err(failure))) => return Some(Err(failure.clone())),
            (Ok(hpas), scaled_objects) => (hpas, scaled_objects?.as_ref().ok()?),
        };
        let [mut hpas, mut scaled_objects] = [hpas, scaled_objects]
            .map(|all| all.iter().filter(|(scaled, _)| scaled.is_same(target)).map(|(_, own)| own));
        let first_hpa = hpas.next();
        let mut own = scaled_objects.next().or(first_hpa).cloned();
        if let Some(own) = own.as_mut().filter(|_| hpas.chain(scaled_objects).next().is_some()) {
            own.bounds = Err("is not the only autoscaler of the target");
        }
        Some(Ok(own))
    }
}
