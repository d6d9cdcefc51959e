//! What `bumper check --notify` does: it sends a test message to each destination.

use super::tree::{Node, State};
use crate::{
    config::{Config, notify::Destination},
    telemetry::notify::{Message, send},
};

pub async fn send_test_messages(config: &Config) -> Vec<Node> {
    if config.notify.is_empty() {
        return vec![Node::new("notify").is(State::Failed).detail("the config has no destination to send to")];
    }
    let check = async |(position, destination): (usize, &Destination)| {
        let node = Node::new(format!("notify[{position}]"));
        match send(destination, &Message::test(destination.format, config.cluster_name.as_deref())).await {
            Ok(()) => node.is(State::Ok).detail("it accepted a test message"),
            Err(failure) => node.is(State::Failed).detail(failure.cause),
        }
    };
    futures::future::join_all(config.notify.iter().enumerate().map(check)).await
}
