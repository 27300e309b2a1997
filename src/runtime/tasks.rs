//! Background tasks that the server cannot do without.

use std::panic::AssertUnwindSafe;

use anyhow::anyhow;
use futures::FutureExt;
use tokio::task::JoinSet;

use crate::runtime::{Leadership, Meters, Singleton, run_singleton};

/// Dropping it stops them all.
#[derive(Default)]
pub struct Tasks {
    running: JoinSet<anyhow::Error>,
    pub meters: Meters,
    pub leadership: Leadership,
}

impl Tasks {
    /// `task` is meant to run for ever.
    pub fn spawn(
        &mut self,
        name: &'static str,
        task: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) {
        self.running.spawn(AssertUnwindSafe(task).catch_unwind().map(move |ended| {
            let cause = match ended {
                Ok(Ok(())) => anyhow!("it returned"),
                Ok(Err(error)) => error,
                Err(_) => anyhow!("it panicked"),
            };
            cause.context(format!("the task for {name} has died"))
        }));
    }

    /// `name` is its `controller` label in metrics.
    pub fn spawn_singleton(&mut self, name: &'static str, singleton: impl Singleton + 'static) {
        let (meter, leadership) = (self.meters.of(name), self.leadership.clone());
        self.spawn(name, async move { match run_singleton(singleton, &meter, &leadership).await {} });
    }

    pub async fn stop(mut self) {
        self.running.shutdown().await;
    }

    /// Waits for any of them to end. The server must then exit, or it would serve what no longer updates.
    pub async fn first_death(&mut self) -> anyhow::Error {
        match self.running.join_next().await {
            Some(ended) => ended.unwrap_or_else(anyhow::Error::from),
            None => std::future::pending().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_panics_is_reported_by_name() {
        let mut tasks = Tasks::default();
        tasks.spawn("idling", std::future::pending());
        tasks.spawn("reloading", async { panic!("on purpose") });
        assert_eq!(
            format!("{:#}", tasks.first_death().await),
            "the task for reloading has died: it panicked"
        );
    }
}
