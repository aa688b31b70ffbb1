//! Faults inside a watch that is under way.

use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use serde_json::{Value, json};
use tokio::sync::{broadcast, mpsc};
use tokio::time::Instant;

use super::{Fault, Faults};
use crate::cluster::text;
use crate::http::{Body, Target, failure};

#[derive(Clone, Copy, Debug)]
pub(super) enum Interruption {
    Cut,
    Expire,
    Silence,
}

/// Passes a watch's events through the rules.
pub(super) fn disturb(upstream: Body, target: Target, faults: Faults) -> Body {
    let (client, mut lines) = mpsc::unbounded_channel();
    let interruptions = faults.interruptions.subscribe();
    tokio::spawn(async move {
        tokio::select! {
            () = client.closed() => {}
            result = relay(upstream, target, &faults, &client, interruptions) => {
                if let Err(error) = result {
                    let _ = client.send(Err(error));
                }
            }
        }
    });
    let lines = stream::poll_fn(move |context| lines.poll_recv(context));
    StreamBody::new(lines.map(|line| line.map(|line| Frame::data(line.into())))).boxed_unsync()
}

type Client = mpsc::UnboundedSender<Result<Vec<u8>>>;

async fn relay(
    upstream: Body,
    target: Target,
    faults: &Faults,
    client: &Client,
    mut interruptions: broadcast::Receiver<Interruption>,
) -> Result<()> {
    // Events are read as they come, so that their delays overlap and do not add up.
    let (arrivals, queue) = mpsc::unbounded_channel();
    let flow =
        async { tokio::try_join!(read(upstream, arrivals), pass(queue, target, faults, client)) };
    let interruption = tokio::select! {
        result = flow => return result.map(drop),
        interruption = interruptions.recv() => interruption?,
    };
    match interruption {
        Interruption::Cut => bail!("cut"),
        Interruption::Silence => std::future::pending().await,
        Interruption::Expire => {
            let event =
                json!({"type": "ERROR", "object": failure(410, "too old resource version")});
            Ok(client.send(Ok(format!("{event}\n").into()))?)
        }
    }
}

async fn read(mut body: Body, arrivals: mpsc::UnboundedSender<(Instant, Vec<u8>)>) -> Result<()> {
    let mut buffer = Vec::new();
    while let Some(frame) = body.frame().await {
        buffer.extend_from_slice(&frame?.into_data().unwrap_or_default());
        while let Some(end) = buffer.iter().position(|&byte| byte == b'\n') {
            arrivals.send((Instant::now(), buffer.drain(..=end).collect()))?;
        }
    }
    Ok(())
}

async fn pass(
    mut queue: mpsc::UnboundedReceiver<(Instant, Vec<u8>)>,
    mut target: Target,
    faults: &Faults,
    client: &Client,
) -> Result<()> {
    while let Some((arrival, line)) = queue.recv().await {
        let event: Value = serde_json::from_slice(&line)?;
        target.name = text(&event, "/object/metadata/name").into();
        if let Some(rule) = faults.rule_for_event(&target) {
            rule.strike();
            match rule.fault() {
                Fault::DelayEvents(delay) => tokio::time::sleep_until(arrival + delay).await,
                Fault::HoldEvents => rule.lifted().await,
                _ => continue,
            }
        }
        client.send(Ok(line))?;
    }
    Ok(())
}
