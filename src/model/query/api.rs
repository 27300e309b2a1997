//! The metrics APIs and their versions.

use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Api {
    Custom,
    External,
    Resource,
}

impl Api {
    pub const ALL: [Self; 3] = [Self::Custom, Self::External, Self::Resource];

    pub fn name(self) -> &'static str {
        match self {
            Self::Custom => "custom",
            Self::External => "external",
            Self::Resource => "resource",
        }
    }

    pub fn group(self) -> &'static str {
        match self {
            Self::Custom => "custom.metrics.k8s.io",
            Self::External => "external.metrics.k8s.io",
            Self::Resource => "metrics.k8s.io",
        }
    }

    /// The preferred version comes first.
    pub fn versions(self) -> &'static [&'static str] {
        match self {
            Self::Custom => &["v1beta2", "v1beta1"],
            Self::External => &["v1beta1"],
            // They have the same fields, and few members or clients know v1 yet.
            Self::Resource => &["v1beta1", "v1"],
        }
    }

    /// The query parameter that carries our reserved labels.
    pub fn options_parameter(self) -> &'static str {
        match self {
            Self::Custom => "metricLabelSelector",
            Self::External | Self::Resource => "labelSelector",
        }
    }

    pub fn of_group(group: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|api| api.group() == group)
    }

    pub fn version(self, version: &str) -> Option<&'static str> {
        self.versions().iter().copied().find(|known| *known == version)
    }

    /// Whether `api_version`, as in an object's type, is one of this API's.
    pub fn owns(self, api_version: &str) -> bool {
        api_version
            .split_once('/')
            .is_some_and(|(group, v)| group == self.group() && self.version(v).is_some())
    }
}

/// One value for each API.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PerApi<T>([T; Api::ALL.len()]);

impl<T> PerApi<T> {
    pub fn from_fn(value: impl FnMut(Api) -> T) -> Self {
        Self(Api::ALL.map(value))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Api, &T)> {
        Api::ALL.into_iter().zip(&self.0)
    }
}

impl<T> Index<Api> for PerApi<T> {
    type Output = T;

    fn index(&self, api: Api) -> &T {
        &self.0[api as usize]
    }
}

impl<T> IndexMut<Api> for PerApi<T> {
    fn index_mut(&mut self, api: Api) -> &mut T {
        &mut self.0[api as usize]
    }
}
