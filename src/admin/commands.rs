//! Writes the commands that the user is told to run, so that they work when they are pasted into a shell, and so
//! that Flux does not undo them.

use super::tree::Remedy;
use crate::base::{
    flux,
    object::{Kind, Object, ObjectRef},
    selector::Selector,
};

#[derive(Default)]
pub struct Commands {
    /// The words with which the user started bumper, such as `kubectl bumper`.
    pub program: Vec<String>,
    /// The user's `--kubeconfig` and `--context`. Without them, a command could change another cluster.
    pub cluster_flags: Vec<String>,
}

/// An object that a command acts on. The namespace of a cluster-scoped one is empty.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub kind: &'a Kind,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl Commands {
    /// Returns a command such as `kubectl -n shop annotate deployment/web a=b`. `verb` may have several words.
    pub fn kubectl(&self, verb: &str, operand: Operand<'_>, rest: &[&str]) -> String {
        let (namespace, object) = (operand.namespace_flag(), operand.word());
        let words = ["kubectl"].into_iter().chain(self.flags()).chain(namespace).chain(verb.split(' '));
        line(words.chain([&*object]).chain(rest.iter().copied()))
    }

    /// Returns a command such as `bumper resume -n shop configmap/web`. `verb` may have several words.
    pub fn bumper(&self, verb: &str, operand: Operand<'_>) -> String {
        let object = operand.word();
        let words = self.program().chain(verb.split(' ')).chain(self.flags()).chain(operand.namespace_flag());
        line(words.chain([&*object]))
    }

    pub fn install_crds(&self) -> String {
        self.install(&["crds"])
    }

    /// Returns a command that applies what bumper prints with these arguments.
    pub fn install(&self, arguments: &[&str]) -> String {
        let apply = ["kubectl"].into_iter().chain(self.flags()).chain(["apply", "-f", "-"]);
        format!("{} | {}", line(self.program().chain(arguments.iter().copied())), line(apply))
    }

    /// Like [`Self::kubectl`], for a command that adds a field to the object.
    pub fn edit(&self, verb: &str, kind: &Kind, object: &Object, rest: &[&str]) -> String {
        let flag = flux::kubectl_flag(object);
        self.kubectl(verb, Operand::of(kind, object), &[rest, flag.as_slice()].concat())
    }

    /// Says how to set an annotation, or with `None` how to remove it.
    pub fn annotate(&self, kind: &Kind, object: &Object, key: &str, value: Option<&str>) -> Remedy {
        self.change_metadata("annotate", "annotations", kind, object, &[(key, value)])
    }

    /// Says how to make an object match the selector. Returns `None` if no labels can.
    pub fn label(&self, kind: &Kind, object: &Object, selector: &Selector) -> Option<Remedy> {
        let changes = selector.changes_to_match(|key| object.labels().get(key))?;
        // The API server keeps this label equal to the name, and undoes any change to it without an error.
        if *kind == Kind::namespace() && changes.iter().any(|(key, _)| *key == "kubernetes.io/metadata.name") {
            return None;
        }
        Some(self.change_metadata("label", "labels", kind, object, &changes))
    }

    fn change_metadata(
        &self,
        verb: &str,
        field: &str,
        kind: &Kind,
        object: &Object,
        changes: &[(&str, Option<&str>)],
    ) -> Remedy {
        if changes.iter().any(|(key, _)| flux::sets(object, &["metadata", field, key])) {
            let steps = changes.iter().map(|(key, value)| match value {
                Some(value) => format!("set `{key}: \"{value}\"`"),
                None => format!("remove `{key}`"),
            });
            let steps = steps.collect::<Vec<_>>().join(" and ");
            return edit_manifest(&format!("{steps} among the {field}"), kind, object);
        }
        let word = |(key, value): &(&str, Option<&str>)| value.map_or(format!("{key}-"), |it| format!("{key}={it}"));
        let words: Vec<_> = changes.iter().map(word).collect();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        Remedy::Fix(if changes.iter().any(|(_, value)| value.is_some()) {
            self.edit(verb, kind, object, &[&words[..], &["--overwrite"]].concat())
        } else {
            self.kubectl(verb, Operand::of(kind, object), &words)
        })
    }

    fn program(&self) -> impl Iterator<Item = &str> {
        self.program.iter().map(String::as_str)
    }

    fn flags(&self) -> impl Iterator<Item = &str> {
        self.cluster_flags.iter().map(String::as_str)
    }
}

/// Sends the user to the manifest, for a change to a field that [Flux sets](flux::sets).
pub fn edit_manifest(change: &str, kind: &Kind, object: &Object) -> Remedy {
    let object = ObjectRef::of(kind.clone(), object);
    Remedy::Hint(format!("{change} in the manifest of {object}, as Flux would undo a command"))
}

impl<'a> Operand<'a> {
    fn of(kind: &'a Kind, object: &'a Object) -> Self {
        Self { kind, namespace: object.namespace(), name: object.name() }
    }

    fn namespace_flag(self) -> impl Iterator<Item = &'a str> {
        ["-n", self.namespace].into_iter().filter(move |_| !self.namespace.is_empty())
    }

    /// A custom kind gets its group, as another group may have a kind of the same name.
    fn word(self) -> String {
        let (kind, name) = (self.kind.name.to_lowercase(), self.name);
        match self.kind.group() {
            "" | "apps" => format!("{kind}/{name}"),
            group => format!("{kind}.{group}/{name}"),
        }
    }
}

fn line<'a>(words: impl Iterator<Item = &'a str>) -> String {
    words.map(quote).collect::<Vec<_>>().join(" ")
}

/// Quotes a word for a POSIX shell, if it needs that.
fn quote(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:@,".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_keeps_the_users_cluster_and_text_stays_text() {
        let words = |words: [&str; 2]| words.map(String::from).into();
        let commands =
            Commands { program: words(["kubectl", "bumper"]), cluster_flags: words(["--context", "my lab"]) };
        let operand = Operand { kind: &Kind::guess("example.com/v1", "Service"), namespace: "", name: "it's $(a)" };
        assert_eq!(
            commands.kubectl("annotate", operand, &["a-"]),
            r"kubectl --context 'my lab' annotate 'service.example.com/it'\''s $(a)' a-"
        );
        assert_eq!(commands.install_crds(), "kubectl bumper crds | kubectl --context 'my lab' apply -f -");
    }
}
