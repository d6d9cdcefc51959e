//! What the release's commands print with `-o json`.

use super::json::{fields, losses};
use super::world::World;
use super::{Version, assert_no_breaks};

#[test]
#[ignore = "needs the releases: make test-upgrade"]
fn every_command_prints_the_json_that_it_did() {
    let (release, today) = (Version::last_release(), Version::today());
    let (world, bumper) = World::left_by(&release);
    let (releases_cli, todays_cli) = (bumper.cli().binary(&release.binary), bumper.cli().binary(&today.binary));
    // `forget` refuses to work beside a controller.
    bumper.stop();

    let has_output = |name: &String| release.arguments(&[name]).iter().any(|it| it.long.as_deref() == Some("--output"));
    let commands: Vec<_> = release.commands().into_iter().filter(has_output).collect();
    assert!(commands.contains(&"status".into()), "the help was misread: {commands:?}");

    let mut breaks = Vec::new();
    for command in commands {
        if ["rbac", "crds"].contains(&command.as_str()) {
            // These print Kubernetes objects, whose values may change. The other tests put those objects to work.
            let [before, now] = [&release, &today].map(|version| {
                fields(&serde_json::from_str(&version.run(&[&command, "-o", "json"]).expect(0).stdout).unwrap())
            });
            let lost = before.difference(&now).filter(|field| !field.ends_with("description"));
            breaks.extend(lost.map(|field| format!("`{command}`: {field} is gone")));
            continue;
        }
        for line in command_lines(&command, &world) {
            breaks.extend(losses(&format!("`{line}`: "), &releases_cli.json(&line), &todays_cli.json(&line)));
        }
    }
    assert_no_breaks(&breaks);
}

/// The uses of a command that, between them, cover the whole world and change nothing.
fn command_lines(command: &str, world: &World) -> Vec<String> {
    match command {
        "status" => vec!["status -A".into()],
        "forget" => vec!["forget -A --dry-run".into()],
        "explain" => {
            let links = world.references.iter().chain(&world.copies).chain([&world.held]);
            let objects = links.flat_map(|link| [&link.source, &link.target]);
            objects.map(|it| format!("explain {}/{} -n {}", it.kind.plural, it.name, it.ns.name)).collect()
        }
        _ => vec![command.into()],
    }
}
