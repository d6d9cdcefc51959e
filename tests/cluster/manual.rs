//! Every config in the manual is valid, and every link in it leads somewhere. `make e2e` runs the getting-started page.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::*;

struct Page {
    path: PathBuf,
    /// The lines outside fenced blocks.
    prose: String,
    yaml_blocks: Vec<String>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let text = fs::read_to_string(path).unwrap();
        let (mut lines, mut prose, mut yaml_blocks) = (text.lines(), String::new(), Vec::new());
        while let Some(line) = lines.next() {
            let Some(language) = line.trim().strip_prefix("```") else {
                prose.extend([line, "\n"]);
                continue;
            };
            let indent = line.len() - line.trim_start().len();
            let block = lines.by_ref().take_while(|line| line.trim() != "```");
            let block: Vec<_> = block.map(|line| line.get(indent..).unwrap_or_default()).collect();
            if language == "yaml" {
                yaml_blocks.push(block.join("\n"));
            }
        }
        Self { path: path.to_owned(), prose, yaml_blocks }
    }

    fn all() -> Vec<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let folders = ["docs", "docs/internals"].map(|folder| fs::read_dir(root.join(folder)).unwrap());
        let files = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
        let pages = files.filter(|file| file.extension().is_some_and(|it| it == "md"));
        pages.chain([root.join("CHANGELOG.md"), root.join("README.md")]).map(|path| Self::read(&path)).collect()
    }

    /// The anchor of each heading, as GitHub makes it.
    fn anchors(&self) -> BTreeSet<String> {
        let headings = self.prose.lines().filter(|line| line.starts_with('#'));
        let anchor = |heading: &str| {
            let text = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
            text.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
        };
        headings.map(anchor).collect()
    }

    /// The links within the repository. Tests do not reach the internet.
    fn links(&self) -> Vec<String> {
        let link = Regex::new(r"\]\(([^)\s]+)\)").unwrap();
        link.captures_iter(&self.prose)
            .map(|found| found[1].to_owned())
            .filter(|link| !link.starts_with("https://"))
            .collect()
    }

    fn leads_somewhere(&self, link: &str) -> bool {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { self.path.clone() } else { self.path.with_file_name(file) };
        target.exists() && (anchor.is_empty() || Self::read(&target).anchors().contains(anchor))
    }
}

/// Returns what is wrong with a YAML block. Unless its first line or an `apiVersion` says otherwise, it must be a config.
fn objection(block: &str) -> Option<String> {
    let documents: Vec<Value> = match serde_saphyr::from_multiple(block) {
        Ok(documents) => documents,
        Err(error) => return Some(error.to_string()),
    };
    let (flag, text) = if block.starts_with("# values.yaml") {
        ("--values", block.to_owned())
    } else if block.starts_with("# Part of a rule") {
        let rule = json!({"preset": "workloads"}).with(documents[0].clone());
        ("--config", json!({"secrets": true, "rules": [rule]}).to_string())
    } else if block.starts_with("# Part of") || documents.iter().all(|it| it["apiVersion"].is_string()) {
        return None;
    } else {
        ("--config", block.to_owned())
    };
    let dir = scratch_dir();
    fs::write(dir.join("block.yaml"), text).unwrap();
    let check = command(&["check", "--offline", flag, "block.yaml"], &[], &dir);
    (check.exit_code() != Some(0)).then(|| check.stdout() + &check.stderr())
}

#[test]
fn every_config_is_valid() {
    for wrong in ["rules: [{name: incomplete}]", "# Part of a rule\nquite: 1s", "# values.yaml\nconfig: {rule: []}"] {
        assert!(objection(wrong).is_some(), "{wrong}");
    }
    let pages = Page::all();
    let blocks: Vec<_> =
        pages.iter().flat_map(|page| page.yaml_blocks.iter().map(move |it| (&page.path, it))).collect();
    assert!(blocks.len() > 10, "only {} blocks were found", blocks.len());
    let complain =
        |(path, block): &(&PathBuf, &String)| Some(format!("{}: {}\n{block}", path.display(), objection(block)?));
    let complaints: Vec<_> = blocks.iter().filter_map(complain).collect();
    assert!(complaints.is_empty(), "{}", complaints.join("\n\n"));
}

#[test]
fn every_link_leads_somewhere_and_the_readme_leads_to_every_page() {
    let pages = Page::all();
    let readme = pages.last().unwrap();
    assert!(!readme.leads_somewhere("docs/absent.md") && !readme.leads_somewhere("docs/config.md#absent"));

    let mut complaints = Vec::new();
    for page in &pages {
        let name = page.path.file_name().unwrap().display().to_string();
        let broken = page.links().into_iter().filter(|link| !page.leads_somewhere(link));
        complaints.extend(broken.map(|link| format!("{name} links to {link}")));
        let is_linked = readme.links().iter().any(|link| readme.path.with_file_name(link) == page.path);
        if page.path != readme.path && !is_linked {
            complaints.push(format!("the README does not link to {name}"));
        }
    }
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}
