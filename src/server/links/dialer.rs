//! Keeps the connection of one `--link` or `--peer` open, and lets the clock go on if a link stays down.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::{TryStreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use reqwest::{Body, Method, Response, StatusCode, header};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::connection::{Inbox, MEDIA_TYPE, Outbox, VERSION, VERSION_HEADER};
use super::error::LinkError;
use super::message::Message;
use super::registry::Opening;
use super::service::Links;
use super::session::{Session, Taking};
use crate::broker::{Globs, Viewer};
use crate::http_client::{Client, ClientError, read_body};
use crate::server::link_settings::LinkAddress;
use crate::server::random::random;
use crate::server::state::{Phase, Transaction};
use crate::server::tasks::lock;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const MAX_REFUSAL_BYTES: usize = 64 << 10;

pub struct Dialed {
    pub address: LinkAddress,
    /// That of the broker which was last found there.
    name: Mutex<Option<Arc<str>>>,
    /// Why its last connection ended, or never began.
    failure: watch::Sender<Option<LinkError>>,
    /// Something from the present connection has been stored.
    pub is_heard: watch::Sender<bool>,
}

impl Dialed {
    pub fn new(address: LinkAddress, name: Option<Arc<str>>) -> Dialed {
        Dialed { address, name: name.into(), failure: watch::Sender::default(), is_heard: watch::Sender::default() }
    }

    pub fn name(&self) -> Option<Arc<str>> {
        lock(&self.name).clone()
    }

    pub fn failure(&self) -> Option<LinkError> {
        self.failure.borrow().clone()
    }

    fn label(&self) -> String {
        self.name().map_or_else(|| self.address.url.text.clone(), |name| name.to_string())
    }
}

pub async fn run(links: Arc<Links>, number: usize) {
    tokio::select! {
        () = keep_connected(&links, number) => {}
        never = follow_outages(&links, number), if !links.dialed[number].address.is_peer => match never {},
    }
}

async fn keep_connected(links: &Arc<Links>, number: usize) {
    let (dialed, health) = (&links.dialed[number], &links.shared.health);
    let mut pause = FIRST_PAUSE;
    while health.phase() == Phase::Serving {
        // A peer may have opened the connection from its own side.
        if let Some(name) = dialed.name().filter(|_| dialed.address.is_peer) {
            links.registry.wait_until_gone(&name).await;
        }
        let Err(error) = connect(links, number).await;
        if dialed.is_heard.send_replace(false) {
            pause = FIRST_PAUSE;
        }
        if dialed.failure.send_replace(Some(error.clone())).as_ref() != Some(&error) {
            links.log_down(&dialed.label(), &error);
        }
        // Two brokers that failed together must not try again together.
        let share = 0.5 + f64::from(random::<1>()[0]) / 512.0;
        _ = timeout(pause.mul_f64(share), health.reached(Phase::Stopping)).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

async fn connect(links: &Arc<Links>, number: usize) -> Result<Infallible, LinkError> {
    let (address, shared) = (&links.dialed[number].address, &links.shared);
    shared.health.check_available()?;
    let (outbox, frames) = Outbox::new();
    let hello = links.hello("", address.is_peer, number as u32);
    let silence = hello.timeout;
    outbox.send(&Message::Hello(hello)).await;
    let body = Body::wrap(StreamBody::new(frames.map_ok(Frame::data)));
    let response = tokio::select! {
        answered = timeout(silence, open(address, body)) => answered.map_err(|_| LinkError::down("it does not answer"))??,
        () = shared.health.reached(Phase::Stopping) => return Err(shared.health.unavailable().into()),
    };
    let chunks =
        stream::try_unfold(response, async |mut response| Ok(response.chunk().await?.map(|chunk| (chunk, response))));
    let mut inbox = Inbox::new(chunks.map_err(|error: reqwest::Error| ClientError::from(error).to_string()), silence);
    let Err(error) = serve(links, number, &mut inbox, &outbox).await;
    inbox.close(outbox, &links.name, &error).await;
    Err(error)
}

async fn open(address: &LinkAddress, body: Body) -> Result<Response, LinkError> {
    let mut client = Client::new(&address.url, address.trust.clone());
    let mut request = client.request(Method::POST, &format!("{}/v1/links", address.url.text));
    if let Some(token) = &address.token {
        request = request.bearer_auth(token.read().map_err(LinkError::down)?.trim());
    }
    let request = request.header(VERSION_HEADER, VERSION.to_string()).header(header::CONTENT_TYPE, MEDIA_TYPE);
    let response = request.body(body).send().await.map_err(|error| match ClientError::from(error) {
        error if error.is_about_certificate() => LinkError::Refused(format!("{error}; add ?ca=FILE to its address")),
        error => LinkError::down(error),
    })?;
    let status = response.status();
    if status.is_success() && response.headers().contains_key(VERSION_HEADER) {
        return Ok(response);
    }
    let answer = read_body(response, MAX_REFUSAL_BYTES).await.unwrap_or_default();
    let answer: serde_json::Value = serde_json::from_slice(&answer).unwrap_or_default();
    let url = &address.url.text;
    Err(match (status, answer["error"].as_str()) {
        (_, cause) if status.is_server_error() => LinkError::down(cause.unwrap_or(&format!("it answers {status}"))),
        (StatusCode::UNAUTHORIZED, _) if address.token.is_none() => {
            LinkError::Refused(format!("{url} needs a token; add ?token-file=FILE to its address"))
        }
        (StatusCode::NOT_FOUND, _) | (_, None) => {
            LinkError::Refused(format!("{url} answers {status}, so it is no broker, or is too old for links"))
        }
        (_, Some(cause)) => LinkError::Refused(format!("{url} refused it: {cause}")),
    })
}

async fn serve(links: &Arc<Links>, number: usize, inbox: &mut Inbox, outbox: &Outbox) -> Result<Infallible, LinkError> {
    let (dialed, jobs) = (&links.dialed[number], &links.shared.jobs);
    let is_peer = dialed.address.is_peer;
    let hello = match inbox.next().await?.0 {
        Message::Hello(hello) => hello,
        Message::Refusal { by, cause } => return Err(LinkError::Refused(format!("`{by}` refused it: {cause}"))),
        Message::AlreadyPeers(name) => {
            *lock(&dialed.name) = Some(name.into());
            return Err(LinkError::AlreadyPeers);
        }
        _ => return Err(LinkError::malformed("its first message")),
    };
    let told = hello.brokers.checked()?;
    let name = told[0].name();
    let opening = Opening { by_this_broker: true, address_number: number as u32, is_peer };
    let membership = links.registry.join(&told, hello.log, opening, &links.interests.in_force).await?;
    let earlier_name = lock(&dialed.name).take_if(|earlier| **earlier != *name);
    if let Some(earlier) = earlier_name {
        links.neighbour(&earlier)?.save(jobs, |saved| saved.address = None).await?;
    }
    let mut others = links.dialed.iter().filter(|other| !std::ptr::eq(*other, dialed));
    if let Some(other) = others.find(|other| other.name().as_deref() == Some(name)) {
        let cause =
            format!("the broker at {} has the name `{name}` too; give one of them another", other.address.url.text);
        return Err(LinkError::Refusing(cause));
    }
    let neighbour = links.neighbour(name)?;
    *lock(&dialed.name) = Some(Arc::clone(&neighbour.name));
    neighbour
        .save(jobs, |saved| (saved.address, saved.is_peer) = (Some(dialed.address.url.text.clone()), is_peer))
        .await?;
    dialed.failure.send_replace(None);
    let takes =
        Some(Taking { permitted: Globs::all(), is_told_conditions: true, token: String::new(), dialed: Some(number) });
    let permitted = hello.permitted.filter(|_| is_peer).as_deref().map(Globs::parse).transpose();
    let sends =
        permitted.map_err(|_| LinkError::malformed("its first message"))?.map(|types| Viewer { types, token: None });
    let (their_process, their_timeout) = (told[0].process, hello.timeout);
    let session = Session { links, neighbour, membership, outbox, their_process, their_timeout, is_peer, sends, takes };
    Err(session.run(inbox).await)
}

async fn follow_outages(links: &Links, number: usize) -> Infallible {
    let dialed = &links.dialed[number];
    let (mut is_heard, mut failure) = (dialed.is_heard.subscribe(), dialed.failure.subscribe());
    loop {
        _ = is_heard.wait_for(|is_heard| !is_heard).await;
        let down_since = Instant::now();
        tokio::select! {
            _ = is_heard.wait_for(|is_heard| *is_heard) => continue,
            () = sleep(links.shared.config.links.wait.unwrap_or(Duration::MAX)) => {}
            // One that has never worked, and is refused, is a mistake in the flags and not a site that is cut off.
            _ = failure.wait_for(|failure| failure.as_ref().is_some_and(LinkError::is_refusal) && dialed.name().is_none()) => {}
        }
        let cause = dialed.failure().map(|failure| failure.to_string());
        tracing::error!(link = dialed.label(), cause, "the clock goes on without a link");
        let fields = json!({"link": dialed.label(), "error": cause});
        store(links, move |transaction| transaction.broker.go_on_without_link(number, &fields, transaction.now)).await;

        _ = is_heard.wait_for(|is_heard| *is_heard).await;
        let fields = json!({"link": dialed.label(), "down_for": down_since.elapsed().as_millis() as f64 / 1e3});
        store(links, move |transaction| transaction.broker.wait_for_link_again(number, &fields, transaction.now)).await;
    }
}

/// Tries until the job is stored.
async fn store(links: &Links, job: impl FnOnce(&mut Transaction<'_>) + Clone + Send + 'static) {
    while links.shared.jobs.call(job.clone()).await.is_err() {
        sleep(LONGEST_PAUSE).await;
    }
}
