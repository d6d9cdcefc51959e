//! Keeps the layout true: each folder imports only what it may, and no modules import each other.
//!
//! The tests read the paths that each source file mentions. Test code is exempt.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    sync::LazyLock,
};

use regex::Regex;

#[test]
fn base_imports_nothing_of_ours() {
    forbid(|module, path| is_in(module, "crate::base") && path.starts_with("crate::") && !is_in(path, "crate::base"));
}

#[test]
fn pure_modules_use_no_runtime_and_no_client() {
    let runtimes = ["tokio", "tokio_retry", "tokio_util", "kube_runtime"];
    let clients = ["kube::Api", "kube::api", "kube::Client", "kube::client", "hyper"];
    let ours = ["crate::k8s", "crate::context", "crate::telemetry"];
    let impure = [&runtimes[..], &clients, &ours].concat();
    forbid(|module, path| is_pure(module) && impure.iter().any(|impure| is_in(path, impure)));
}

#[test]
fn pure_modules_read_no_clock() {
    forbid(|module, path| is_pure(module) && (path.ends_with("::now") || path == ".elapsed"));
}

/// Otherwise a pure module could reach the client through a module that is not.
#[test]
fn pure_modules_import_only_pure_modules() {
    forbid(|module, path| is_pure(module) && path.starts_with("crate::") && !is_pure(path));
}

#[test]
fn a_model_does_not_import_an_engine() {
    forbid(|module, path| has_segment(module, "model") && path.starts_with("crate::") && has_segment(path, "engine"));
}

/// The index knows neither of the engine's other parts, and the rollouts do not know the announcer.
#[test]
fn the_parts_of_the_engine_import_only_those_before_them() {
    let part = |path: &str| {
        ["index", "staging", "announce"].iter().position(|part| is_in(path, &format!("crate::bump::engine::{part}")))
    };
    forbid(|module, path| part(module).zip(part(path)).is_some_and(|(importer, imported)| importer < imported));
}

#[test]
fn bump_and_copy_do_not_import_each_other() {
    forbid(|module, path| is_in(module, "crate::bump") && is_in(path, "crate::copy"));
    forbid(|module, path| is_in(module, "crate::copy") && is_in(path, "crate::bump"));
}

#[test]
fn only_cli_and_migrate_import_admin() {
    let importers = ["crate::admin", "crate::cli", "crate::migrate"];
    forbid(|module, path| is_in(path, "crate::admin") && !importers.iter().any(|importer| is_in(module, importer)));
}

#[test]
fn only_cli_imports_migrate() {
    let importers = ["crate::cli", "crate::migrate"];
    forbid(|module, path| is_in(path, "crate::migrate") && !importers.iter().any(|importer| is_in(module, importer)));
}

/// A parent and its own children may use each other, so only imports between siblings count.
#[test]
fn there_is_no_import_cycle() {
    let mut imports: BTreeSet<_> = mentions().filter_map(|(module, path)| siblings(module, origin(path))).collect();
    // An import is on a cycle only if another leads to it and another leads on from it.
    loop {
        let (importers, imported): (BTreeSet<_>, BTreeSet<_>) = imports.iter().cloned().unzip();
        let before = imports.len();
        imports.retain(|(from, to)| imported.contains(from) && importers.contains(to));
        if imports.len() == before {
            break;
        }
    }
    let lines: Vec<_> = imports.iter().map(|(from, to)| format!("{from} imports {to}")).collect();
    assert!(lines.is_empty(), "these imports form a cycle:\n{}", lines.join("\n"));
}

#[test]
fn paths_are_read_from_imports_and_code_but_not_from_comments_strings_or_tests() {
    let code = "use super::{a::{B, C}, d}; // tokio\n\
                fn f() { g('\"', \"tokio\", Instant::now().elapsed()) }\n\
                #[cfg(test)]\nmod tests { use tokio; }";
    let paths = paths_in("crate::x::y", code);
    for path in ["crate::x::a::B", "crate::x::a::C", "crate::x::d", "Instant::now", ".elapsed"] {
        assert!(paths.contains(path), "{path} is not among {paths:?}");
    }
    assert!(!paths.contains("tokio"));
    assert!(mentions().any(|(module, path)| module == "crate::bump::model::record" && is_in(path, "crate::base")));
}

fn is_pure(module: &str) -> bool {
    let is_foundation = ["crate::base", "crate::rule", "crate::config"].iter().any(|root| is_in(module, root));
    is_foundation || has_segment(module, "engine") || has_segment(module, "model")
}

fn is_in(path: &str, module: &str) -> bool {
    path.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

fn has_segment(path: &str, segment: &str) -> bool {
    path.split("::").any(|other| other == segment)
}

/// Fails if any module mentions a path that is forbidden to it.
#[track_caller]
fn forbid(is_forbidden: impl Fn(&str, &str) -> bool) {
    let found = mentions().filter(|(module, path)| is_forbidden(module, path));
    let lines: Vec<_> = found.map(|(module, path)| format!("{module} must not use {path}")).collect();
    assert!(lines.is_empty(), "{}", lines.join("\n"));
}

/// Cuts two paths off where they part: `a::b::c` and `a::d::e` give `a::b` and `a::d`.
fn siblings(from: &str, to: &str) -> Option<(String, String)> {
    let shared = from.split("::").zip(to.split("::")).position(|(a, b)| a != b)?;
    let cut = |path: &str| path.split("::").take(shared + 1).collect::<Vec<_>>().join("::");
    Some((cut(from), cut(to)))
}

/// Sees through a re-export: `k8s::ApiClient` is `k8s::client::ApiClient`, if `k8s` imports that.
fn origin(path: &str) -> &str {
    let reexported = || {
        let (module, item) = path.rsplit_once("::")?;
        let is_item = |other: &&String| is_in(other, module) && other.rsplit("::").next() == Some(item);
        MODULES.get(module)?.iter().find(is_item)
    };
    reexported().map_or(path, String::as_str)
}

/// Each module, paired with each path that it mentions.
fn mentions() -> impl Iterator<Item = (&'static str, &'static str)> {
    MODULES.iter().flat_map(|(module, paths)| paths.iter().map(|path| (module.as_str(), path.as_str())))
}

static MODULES: LazyLock<BTreeMap<String, BTreeSet<String>>> = LazyLock::new(|| {
    let mut modules = BTreeMap::new();
    let mut folders = vec![(Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "crate".to_owned())];
    while let Some((folder, parent)) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let file = entry.unwrap().path();
            let module = format!("{parent}::{}", file.file_stem().unwrap().display());
            if file.is_dir() {
                folders.push((file, module));
            } else if file.extension().is_some_and(|extension| extension == "rs") && !has_segment(&module, "tests") {
                let paths = paths_in(&module, &fs::read_to_string(file).unwrap());
                modules.insert(module, paths);
            }
        }
    }
    modules
});

/// The paths in a module's code, with `{..}`, `self` and `super` expanded. A method or a field is listed as `.name`.
fn paths_in(module: &str, code: &str) -> BTreeSet<String> {
    // Comments and literals are single tokens, so the words in them are not taken for paths.
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r##"(?s)//[^\n]*|r#".*?"#|"(\\.|[^"\\])*"|'(\\.|[^'\\])'|::|\w+|\S"##).unwrap());

    let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let tokens: Vec<_> = TOKEN.find_iter(code).map(|token| token.as_str()).collect();
    let mut paths = BTreeSet::new();
    let mut path = Vec::new();
    // For each open brace, the path before it, as in `use a::b::{`.
    let mut prefixes: Vec<Vec<&str>> = Vec::new();
    for (at, &token) in tokens.iter().enumerate() {
        let (previous, next) = (tokens[at.saturating_sub(1)], tokens.get(at + 1).copied());
        if previous != "::" && token != "::" {
            path = prefixes.last().cloned().unwrap_or_default();
        }
        match token {
            "{" => prefixes.push(path.clone()),
            "}" => _ = prefixes.pop(),
            _ if !token.starts_with(|first: char| first.is_alphabetic() || first == '*') => {}
            _ if previous == "." => _ = paths.insert(format!(".{token}")),
            _ => {
                if path.is_empty() && matches!(token, "self" | "super") && next == Some("::") {
                    path.extend(module.split("::"));
                }
                match token {
                    "self" => {}
                    "super" => _ = path.pop(),
                    _ => path.push(token),
                }
                if next != Some("::") {
                    paths.insert(path.join("::"));
                }
            }
        }
    }
    paths
}
