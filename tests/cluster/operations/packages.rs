//! What the Dockerfile and `make dist` need of their surroundings. Docker is not run, and nothing is compiled.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;

use crate::support::cli::Outcome;
use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read(file: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(file)).unwrap()
}

/// The file itself, or every file below the folder.
fn files(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        path.read_dir().unwrap().flat_map(|entry| files(&entry.unwrap().path())).collect()
    } else {
        vec![path.to_owned()]
    }
}

/// Returns a folder that has only what the Dockerfile's stage `build` copies.
fn docker_build_folder() -> PathBuf {
    let (dockerfile, ignored, folder) = (read("Dockerfile"), read(".dockerignore"), scratch_dir());
    let stage = dockerfile.split("\nFROM ").find(|stage| stage.contains(" AS build\n")).unwrap();
    for line in stage.lines().filter_map(|line| line.strip_prefix("COPY ")) {
        let (sources, destination) = line.rsplit_once(' ').unwrap();
        for source in sources.split(' ') {
            assert!(ignored.lines().any(|line| line == format!("!{source}")), ".dockerignore leaves out {source}");
            let source = Path::new(ROOT).join(source);
            // Of a folder, Docker copies the contents.
            let base = if source.is_dir() { &source } else { source.parent().unwrap() };
            for file in files(&source) {
                let copy = folder.join(destination).join(file.strip_prefix(base).unwrap());
                fs::create_dir_all(copy.parent().unwrap()).unwrap();
                fs::copy(file, copy).unwrap();
            }
        }
    }
    folder
}

#[test]
fn the_dockerfile_copies_all_that_cargo_needs() {
    let folder = docker_build_folder();
    // cargo reads the whole package before it looks for this target, and then compiles nothing. `cargo metadata` would
    // not notice that a test's file is missing.
    let args = ["build", "--locked", "--offline", "--bin=absent"];
    let cargo = Command::new(env!("CARGO")).args(args).current_dir(&folder).output().unwrap();
    assert_mentions(&String::from_utf8_lossy(&cargo.stderr), &["no bin target named `absent`"]);

    let include = Regex::new(r#"include(?:_str|_bytes)?!\(\s*"([^"]+)""#).unwrap();
    let is_test = |file: &Path| file.strip_prefix(&folder).unwrap().iter().any(|it| it == "tests" || it == "tests.rs");
    let mut included = Vec::new();
    for file in files(&folder.join("src")).iter().filter(|file| !is_test(file)) {
        let text = fs::read_to_string(file).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        included.extend(include.captures_iter(code).map(|found| file.with_file_name(&found[1])));
    }
    assert!(!included.is_empty(), "not even the presets were found");
    included.retain(|file| !file.exists());
    assert!(included.is_empty(), "the binary includes files that the Dockerfile does not copy: {included:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn make_dist_builds_only_with_a_c_library_that_resolves_names_in_a_static_binary() {
    for (getconf, builds) in [
        ("echo glibc 2.9", false),
        ("echo glibc 2.33", false),
        ("echo glibc 2.34", true),
        ("echo glibc 3.0", true),
        ("exit 1", true), // as with musl
    ] {
        let dir = scratch_dir();
        for (program, script) in [("getconf", getconf), ("helm", "exit 1"), ("cargo", "echo cargo ran >&2; exit 1")] {
            fs::write(dir.join(program), format!("#!/bin/sh\n{script}\n")).unwrap();
            fs::set_permissions(dir.join(program), fs::Permissions::from_mode(0o755)).unwrap();
        }
        let path = format!("{}:{}", dir.display(), std::env::var("PATH").unwrap());
        let dist = Process::spawn(&Path::new(ROOT).join("manifests/packaging/dist.sh"), &[], &[("PATH", &path)], &dir);

        let stderr = Outcome::of(&dist).expect(1).stderr;
        assert_eq!(stderr.contains("cargo ran"), builds, "{getconf}: {stderr}");
        assert_eq!(stderr.contains("resolve no host name"), !builds, "{getconf}: {stderr}");
    }
}
