//! A rate that flows take turns at. Nobody is woken: one who must wait is told when to ask again, and keeps its place.

use std::time::Duration;

use tokio::time::Instant;

/// So that the places of those who no longer need a turn are soon freed.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const PLACE_KEPT_FOR: Duration = Duration::from_secs(2);

pub struct FairRateLimiter {
    /// Also the most that can be taken at once.
    per_second: f64,
    saved: f64,
    saved_at: Instant,
    /// In the order of their turns. In each round, each flow has one.
    waiting: Vec<Waiter>,
    round: u64,
}

struct Waiter {
    flow: u64,
    key: u64,
    round: u64,
    until: Instant,
}

impl FairRateLimiter {
    pub fn new(per_second: f64, now: Instant) -> Self {
        Self { per_second, saved: per_second, saved_at: now, waiting: Vec::new(), round: 0 }
    }

    /// Takes a turn, or says how long to wait.
    pub fn take(&mut self, flow: u64, key: u64, now: Instant) -> Result<(), Duration> {
        let passed = now - std::mem::replace(&mut self.saved_at, now);
        self.saved = self.per_second.min(self.saved + passed.as_secs_f64() * self.per_second);
        self.waiting.retain(|waiter| waiter.until > now);
        let known = self.waiting.iter().position(|waiter| (waiter.flow, waiter.key) == (flow, key));
        let index = known.unwrap_or_else(|| {
            let last_of_flow = self.waiting.iter().rfind(|waiter| waiter.flow == flow);
            let round = last_of_flow.map_or(self.round, |last| last.round.max(self.round)) + 1;
            let index = self.waiting.partition_point(|waiter| waiter.round <= round);
            self.waiting.insert(index, Waiter { flow, key, round, until: now });
            index
        });
        let lacking = (index + 1) as f64 - self.saved;
        if lacking <= 0.0 {
            self.saved -= 1.0;
            self.round = self.round.max(self.waiting.remove(index).round);
            return Ok(());
        }
        let wait =
            LONGEST_WAIT.min(Duration::from_secs_f64(lacking / self.per_second) + Duration::from_millis(1));
        self.waiting[index].until = now + wait + PLACE_KEPT_FOR;
        Err(wait)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;
    use tokio::time::sleep;

    use super::*;

    async fn wait_for_turn(turns: &Mutex<FairRateLimiter>, flow: u64, key: u64) {
        loop {
            let Err(wait) = turns.lock().take(flow, key, Instant::now()) else { return };
            sleep(wait).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_keeps_to_the_rate_starves_none_of_its_own_and_hardly_delays_another_flow() {
        let (start, taken) = (Instant::now(), Arc::new(Mutex::new(vec![0; 300])));
        let turns = Arc::new(Mutex::new(FairRateLimiter::new(10.0, start)));
        for key in 0..300 {
            let (turns, taken) = (Arc::clone(&turns), Arc::clone(&taken));
            tokio::spawn(async move {
                loop {
                    wait_for_turn(&turns, 0, key as u64).await;
                    taken.lock()[key] += 1;
                }
            });
        }
        while start.elapsed() < Duration::from_secs(100) {
            sleep(Duration::from_secs(5)).await;
            let asked = Instant::now();
            wait_for_turn(&turns, 1, 0).await;
            assert!(asked.elapsed() < Duration::from_millis(400), "{:?}", asked.elapsed());
        }
        let (taken, most) = (taken.lock(), 10.0 * (start.elapsed().as_secs_f64() + 1.0));
        assert!((0.9 * most..=most).contains(&f64::from(taken.iter().sum::<i32>())), "{taken:?}");
        assert!(taken.iter().all(|turns| *turns >= 3), "{taken:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn those_who_never_come_back_lose_their_places() {
        let (start, turns) = (Instant::now(), Mutex::new(FairRateLimiter::new(10.0, Instant::now())));
        assert_eq!((0..1000).filter(|key| turns.lock().take(0, *key, start).is_ok()).count(), 10);
        wait_for_turn(&turns, 0, 1000).await;
        assert!(start.elapsed() < 3 * LONGEST_WAIT);
    }
}
