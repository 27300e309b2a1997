//! Prometheus' standard `process_*` metrics. Those from `/proc` are left out where there is none.

use std::fmt;
use std::time::SystemTime;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Resource, getrlimit};

#[derive(Debug)]
pub(super) struct Process {
    started: u64,
}

impl Process {
    pub fn new() -> Self {
        Self { started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() }
    }
}

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let stat = std::fs::read_to_string("/proc/self/stat").unwrap_or_default();
        // Fields are numbered as in proc(5). The second, the command, may hold spaces, and ends at the last bracket.
        let after_command = stat.rsplit(')').next().unwrap_or_default();
        let field = |number: usize| after_command.split_whitespace().nth(number - 3)?.parse::<u64>().ok();

        if let Some((user, system)) = field(14).zip(field(15)) {
            let seconds = ConstCounter::new((user + system) as f64 / clock_ticks_per_second() as f64);
            seconds.encode(encoder.encode_descriptor(
                "process_cpu_seconds",
                "CPU time.",
                None,
                seconds.metric_type(),
            )?)?;
        }
        let open_files = std::fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as u64);
        for (name, help, value) in [
            (
                "process_resident_memory_bytes",
                "Resident memory.",
                field(24).map(|pages| pages * page_size() as u64),
            ),
            ("process_virtual_memory_bytes", "Virtual memory.", field(23)),
            ("process_threads", "Threads.", field(20)),
            ("process_open_fds", "Open file descriptors.", open_files),
            ("process_max_fds", "The limit on file descriptors.", getrlimit(Resource::Nofile).current),
            ("process_start_time_seconds", "When the server started.", Some(self.started)),
        ] {
            if let Some(gauge) = value.map(|value| ConstGauge::new(value.cast_signed())) {
                gauge.encode(encoder.encode_descriptor(name, help, None, gauge.metric_type())?)?;
            }
        }
        Ok(())
    }
}
