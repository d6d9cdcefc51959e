//! The proxy's relay of watch streams, which can hold, cut, end, expire or silence them.

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use kube::client::Body;
use serde_json::json;
use tokio::sync::watch;

use super::{Failure, Hit, Hits, status};

/// The orders for the watches of one resource. Ends are counted, so that each hits only the streams open at the time.
#[derive(Clone, Copy, Default)]
pub struct Flow {
    pub held: bool,
    pub cuts: usize,
    pub ends: usize,
    pub expiries: usize,
    pub silences: usize,
}

/// What one watch stream has been told to do since it began.
pub struct Orders {
    at_start: Flow,
    now: watch::Receiver<Flow>,
    hits: Hits,
}

impl Orders {
    pub fn new(flow: &watch::Sender<Flow>, hits: Hits) -> Self {
        Self { at_start: *flow.borrow(), now: flow.subscribe(), hits }
    }

    pub fn relay(self, events: Body) -> UnsyncBoxBody<Bytes, Failure> {
        let frames = futures::stream::unfold(Some((self, events, Vec::new())), |state| async move {
            let (mut orders, mut events, mut buffer) = state?;
            loop {
                let flow = *orders.now.borrow_and_update();
                if flow.silences > orders.at_start.silences {
                    while let Some(Ok(_)) = events.frame().await {
                        orders.hits.count(Hit::Swallowed);
                    }
                    return std::future::pending().await;
                }
                if flow.cuts > orders.at_start.cuts {
                    return Some((Err("the watch is cut".into()), None));
                }
                if flow.ends > orders.at_start.ends {
                    return None;
                }
                if flow.expiries > orders.at_start.expiries {
                    orders.hits.count(Hit::Expired);
                    let event = json!({"type": "ERROR", "object": status(410, None)});
                    return Some((Ok(Frame::data(format!("{event}\n").into())), None));
                }
                // Only whole lines pass, so that an injected event never lands inside another.
                if !flow.held && buffer.ends_with(b"\n") {
                    return Some((Ok(Frame::data(buffer.into())), Some((orders, events, Vec::new()))));
                }
                tokio::select! {
                    changed = orders.now.changed() => changed.ok()?,
                    frame = events.frame(), if !flow.held => match frame? {
                        Ok(frame) => buffer.extend_from_slice(&frame.into_data().unwrap_or_default()),
                        Err(error) => return Some((Err(error.into()), None)),
                    },
                }
            }
        });
        StreamBody::new(frames).boxed_unsync()
    }
}
