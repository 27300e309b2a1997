//! The demo's first part: a FleetWorkload through an hour of simulated time.

use std::io::{self, Write};

use tabwriter::TabWriter;

use crate::controllers::fleet_workload::schema::State;
use crate::sim::scaling::{Cluster, Health, Traffic, World};

/// What happens, how many minutes pass, and the demand and health that it leaves east, north and west with.
const STORY: [(&str, u32, [f64; 3], Health); 5] = [
    ("An ordinary morning", 1, [6.0, 2.0, 4.0], Health::Up),
    ("Load moves from east to north", 3, [2.0, 6.0, 4.0], Health::Up),
    ("Load doubles in west", 5, [2.0, 6.0, 8.0], Health::Up),
    ("West fails, and its users go elsewhere", 20, [2.0, 6.0, 8.0], Health::Down),
    ("West is back", 15, [2.0, 6.0, 8.0], Health::Up),
];

pub(super) fn show(mut out: impl Write) -> io::Result<()> {
    writeln!(out, "One HPA scales a FleetWorkload on the fleet's CPU, and replicas go where the load is.")?;
    writeln!(
        out,
        "The plan and the metric are the server's own code. The members, the HPA and the clock are simulated.\n"
    )?;
    let clusters =
        [("east", 6), ("north", 2), ("west", 4)].map(|(name, replicas)| Cluster::new(name, replicas));
    let mut world = World::new(clusters.into(), Traffic::Regional, 0);
    world.has_weights_from = true;
    let mut table = TabWriter::new(out).padding(3);
    writeln!(table, "  MINUTE\tTOTAL\tEAST\tNORTH\tWEST\tWHAT HAS HAPPENED")?;
    for (event, minutes, demands, west) in STORY {
        world.clusters.iter_mut().zip(demands).for_each(|(cluster, demand)| cluster.demand = demand);
        world.clusters[2].health = west;
        for _ in 0..minutes * 60 {
            world.pass_time();
            world.reconcile();
        }
        let cells = world.status.members.iter().map(|member| match member.state {
            State::Active => member.ready_replicas.to_string(),
            other => format!("{other:?}"),
        });
        writeln!(
            table,
            "  {}\t{}\t{}\t{event}",
            world.second / 60,
            world.total,
            cells.collect::<Vec<_>>().join("\t")
        )?;
    }
    table.flush()
}
