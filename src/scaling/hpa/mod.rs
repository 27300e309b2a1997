//! A model of Kubernetes' HPA controller.

pub mod calculator;
pub mod pod;
