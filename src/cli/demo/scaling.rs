//! The demo's first part: a FleetWorkload through an hour of simulated time.

use std::io::{self, Write};

use tabwriter::TabWriter;

use crate::scaling::placement::State;
use crate::sim::scaling::{Health, Member, Traffic, World};

/// What happens, how many minutes pass, and the demand and health that it leaves east, north and west with.
const STORY: [(&str, u32, [f64; 3], Health); 5] = [
    ("An ordinary morning", 1, [6.0, 2.0, 4.0], Health::Up),
    ("Load moves from east to north", 7, [2.0, 6.0, 4.0], Health::Up),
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
    let members =
        [("east", 6), ("north", 2), ("west", 4)].map(|(name, replicas)| Member::new(name, replicas));
    let mut world = World::new(members.into(), Traffic::Regional, 0);
    let mut table = TabWriter::new(out).padding(3);
    writeln!(table, "  MINUTE\tTOTAL\tEAST\tNORTH\tWEST\tWHAT HAS HAPPENED")?;
    for (event, minutes, demands, west) in STORY {
        world.members.iter_mut().zip(demands).for_each(|(member, demand)| member.demand = demand);
        world.members[2].health = west;
        world.run_for(minutes * 60);
        let Some(hub) = &world.hub else { break };
        let cells = hub.status.members.iter().map(|member| match member.state {
            State::Active => member.ready_replicas.to_string(),
            other => format!("{other:?}"),
        });
        writeln!(
            table,
            "  {}\t{}\t{}\t{event}",
            world.second() / 60,
            hub.total,
            cells.collect::<Vec<_>>().join("\t")
        )?;
    }
    table.flush()
}
