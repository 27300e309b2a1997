//! End-to-end tests on real etcd, kube-apiserver, kube-controller-manager and kubectl. `tests/run` installs those.

mod access;
mod apis;
mod arithmetic;
mod autoscaling;
mod behavior;
pub mod control_plane;
mod explain;
mod fleet_metric;
mod fleet_pod_autoscaler;
mod fleet_workload;
mod hpa_events;
mod hubs;
mod in_namespace;
mod install;
mod karmada;
mod leader;
mod packaging;
mod prometheus;
mod sharing;
mod sources;
mod stage;
mod vpa;
