//! The work that a change causes. A limit on CPU time, far above what is needed, catches work that grows quadratically.

use serde_json::json;

use super::bed::{DEPENDENTS, Replica, SOURCES, Server, rule};
use crate::tests::confined;

#[test]
fn a_change_costs_nothing_for_the_other_sources_of_its_dependents() {
    confined(|| {
        let (mut server, names) = (Server::default(), (0..500).map(|n| n.to_string()).collect::<Vec<_>>());
        for app in 0..10 {
            server.apply(DEPENDENTS, &app.to_string(), json!({"spec": {"uses": names}}));
        }
        let mut replica = Replica::start(&rule(""), &server);
        replica.settle(&mut server);

        // The sources arrive, change and are deleted.
        for value in [Some("1"), Some("2"), None] {
            for name in &names {
                match value {
                    Some(value) => server.set(name, value),
                    None => server.delete(SOURCES, name),
                }
                replica.run(&mut server, 0);
            }
            replica.settle(&mut server);
        }
        assert_eq!((server.counter("0"), server.writes), (2, 30));
    });
}
