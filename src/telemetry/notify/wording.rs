//! Words a notification, and keeps the text that comes from the cluster from acting in a chat.

use crate::{
    base::{
        names::clip,
        news::{Ending, Mention, News, Topic},
    },
    config::notify::Format,
};

/// A message names at most this many dependents, and counts the rest.
const MAX_NAMED: usize = 10;
/// This character is invisible. It keeps a chat from recognising a mention or an address.
const WORD_JOINER: char = '\u{2060}';

/// Returns the message's sentences. Every name from the cluster passes through `quote`.
pub fn sentences(news: &News, quote: impl Fn(&str) -> String) -> String {
    let kind = news.source_kind.name();
    let mut source = news.source.as_ref().map_or_else(
        || format!("a {kind} in another namespace"),
        |source| format!("{kind} {}", quote(&format!("{}/{}", source.namespace, source.name))),
    );
    if let Some(edit) = &news.edit {
        source = format!("{source} ({})", edit.describe(&quote));
    }

    let names: Vec<_> = news.dependents.iter().take(MAX_NAMED).map(|it| quote(&it.dependent.to_string())).collect();
    let dependents = match (news.dependents.len(), names.join(", ")) {
        (1, name) => name,
        (count @ ..=MAX_NAMED, names) => format!("{count} dependents: {names}"),
        (count, names) => format!("{count} dependents: {names} and {} more", count - MAX_NAMED),
    };
    let what = match news.topic {
        Topic::Bumped => format!("For the change of {source}, bumper has bumped {dependents}."),
        Topic::Failed => format!("The change of {source} has failed in {dependents}."),
        Topic::Halted if news.is_by_hand => format!("Someone has halted the change of {source}, with bumper halt."),
        Topic::AwaitingApproval => format!("The change of {source} awaits approval."),
        Topic::Halted if names.is_empty() => format!("bumper has halted the change of {source}."),
        Topic::Halted => format!("bumper has halted the change of {source}, as it failed in {dependents}."),
        Topic::RolledBack => format!("The change of {source} has failed and was rolled back in {dependents}."),
        Topic::Completed => format!("The change of {source} is complete, and has reached {dependents}."),
        Topic::Recovered => return recovery(news, &source, &dependents),
    };
    let waiting = match news.waiting {
        0 => String::new(),
        1 => " 1 dependent is still waiting for it.".into(),
        count => format!(" {count} dependents are still waiting for it."),
    };
    let advice = match news.topic {
        Topic::Halted if news.is_by_hand => format!(" Edit or revert the {kind}, or go on with bumper resume."),
        Topic::AwaitingApproval => " To approve it, run bumper resume.".into(),
        Topic::Halted => format!(" Edit or revert the {kind}, or accept the failure with bumper resume."),
        _ => news.verified.map(|count| format!(" Only {count} were seen to run with it.")).unwrap_or_default(),
    };
    let cause = Mention::first_cause(&news.dependents, |_| news.topic != Topic::Completed, ToString::to_string, &quote);
    format!("{what}{cause}{waiting}{advice}")
}

/// The end of a halt does not say that the next change is good, and the end of a failure does not end a halt.
fn recovery(news: &News, source: &str, dependents: &str) -> String {
    let kind = news.source_kind.name();
    let no_longer_halted = |why: &str| format!("The change of {source} is no longer halted, as {why}.");
    let what = match (news.ending, news.dependents.len()) {
        (Some(Ending::Resumed), _) => no_longer_halted("someone has resumed it"),
        (Some(Ending::Recovered), _) => no_longer_halted("nothing fails with it any longer"),
        (Some(Ending::SourceChanged), _) => no_longer_halted(&format!("the {kind} has changed again")),
        (Some(Ending::RolloutRemoved), _) => no_longer_halted(&format!("the {kind} is gone or has become a copy")),
        (_, 0) => format!("What failed after the change of {source} has been deleted, or bumper no longer follows it."),
        (_, 1) => format!("{dependents} is healthy again, after it failed with a change of {source}."),
        _ => format!("What failed with a change of {source} is healthy again, in {dependents}."),
    };
    let is_halted = news.ending == Some(Ending::NoneFailing { is_halted: true });
    if is_halted { format!("{what} The change is still halted.") } else { what }
}

/// Makes a name safe to show in a message of this format.
pub fn quote(format: Format, name: &str) -> String {
    match format {
        Format::Slack => as_code(name),
        Format::Teams => defused(name),
        Format::CloudEvents => name.into(),
    }
}

/// Quotes text for Slack, Mattermost and Google Chat. They read no markup between backticks, apart from what is in `<>`.
fn as_code(text: &str) -> String {
    format!("`{}`", defused(text).replace('`', "'").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}

/// Breaks up whatever a chat would turn into a mention or a link by itself, such as `@here`, `https://` and `example.com`.
fn defused(text: &str) -> String {
    let mut defused = String::new();
    for character in clip(text, 512).chars() {
        defused.push(character);
        if matches!(character, '@' | '~' | '#' | ':' | '.') {
            defused.push(WORD_JOINER);
        }
    }
    defused
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_the_cluster_can_neither_mention_nor_link_nor_leave_its_quotes() {
        let attacks = "<!channel> <users/all> @here ~town `[a](https://evil.example)` www.evil.example &lt;\nnext";
        let quoted = as_code(attacks);
        for active in ["<", ">", "@here", "~town", "://", "evil.example", " &lt;\n"] {
            assert!(!quoted.contains(active), "{active} is in {quoted}");
        }
        assert_eq!(quoted.matches('`').count(), 2);
        assert_eq!(as_code("<!channel>"), "`&lt;!channel&gt;`");
        assert_eq!(as_code("team-a/web"), "`team-a/web`");
    }
}
