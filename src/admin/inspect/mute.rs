//! Explains why a change to a source bumps nothing, where the source's own annotations are the cause.

use crate::{
    admin::tree::{Node, State},
    bump::model::{reference::Reference, source::MuteAnnotations},
};

/// Says which annotation makes bumper ignore the source.
pub fn muted(node: Node, reference: &Reference, mute_annotations: MuteAnnotations) -> Node {
    node.is(State::Ignored).detail(match mute_annotations {
        MuteAnnotations { ignore: true, .. } => "the source has the annotation bumper.dev/ignore",
        MuteAnnotations { reloader_ignore: true, .. } if reference.mute_rules.reloader_ignore => {
            "the source has the annotation reloader.stakater.com/ignore"
        }
        MuteAnnotations { .. } => "the source lacks the annotation reloader.stakater.com/match",
    })
}
