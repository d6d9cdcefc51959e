//! The proxy's relay of watch streams, which can hold, cut, end, expire or silence them.

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use kube::client::Body;
use serde_json::json;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Failure, Hit, Hits, status};
use crate::support::PATIENCE;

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

    /// Cancels `silence` when the stream's connection is to go into the [`black_hole`].
    pub fn relay(self, events: Body, silence: CancellationToken) -> UnsyncBoxBody<Bytes, Failure> {
        let frames = futures::stream::unfold(Some((self, events, silence, Vec::new())), |state| async move {
            let (mut orders, mut events, silence, mut buffer) = state?;
            loop {
                let flow = *orders.now.borrow_and_update();
                if flow.silences > orders.at_start.silences {
                    tokio::spawn(tokio::time::timeout(PATIENCE, async move {
                        while let Some(Ok(_)) = events.frame().await {
                            orders.hits.count(Hit::Swallowed);
                        }
                    }));
                    silence.cancel();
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
                    return Some((Ok(Frame::data(buffer.into())), Some((orders, events, silence, Vec::new()))));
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

/// Has the kernel drop all that arrives on a socket, so that it does not even answer TCP keepalive.
pub async fn black_hole(socket: TcpStream) {
    // The last acknowledgement must still get in, or the kernel would keep sending its data again.
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    #[cfg(target_os = "linux")]
    {
        // This is the BPF instruction `ret #0`, which keeps no byte of a packet.
        let drop_all = socket2::SockFilter::new(0x06, 0, 0, 0);
        socket2::SockRef::from(&socket).attach_filter(&[drop_all]).expect("a socket filter");
        tokio::time::sleep(PATIENCE).await;
    }
    drop(socket);
}
