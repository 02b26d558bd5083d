//! Takes a connection that another broker opens, if its token allows what it asks for.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Bytes;
use futures_util::Stream;

use super::connection::{Inbox, Outbox, VERSION, other_version};
use super::error::LinkError;
use super::message::{Hello, Message};
use super::registry::Opening;
use super::service::Links;
use super::session::{Session, Taking};
use crate::broker::Viewer;
use crate::server::access::Permissions;
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::tasks::lock;

impl Links {
    /// `chunks` is the request's body, and this gives the answer's.
    pub fn accept<S: Stream<Item = Result<Bytes, String>> + Send + 'static>(
        self: &Arc<Self>,
        caller: Arc<Permissions>,
        version: Option<u8>,
        chunks: S,
    ) -> Result<impl Stream<Item = Result<Bytes, Infallible>> + use<S>> {
        let viewer = caller.subscribe()?.viewer;
        if self.name.is_empty() {
            return Err(Error::new(ErrorKind::Conflict, "it has no name, and so takes no links; start it with --name"));
        }
        match version {
            Some(VERSION) => {}
            Some(other) => return Err(Error::invalid(other_version(other))),
            None => return Err(Error::invalid("this route is for a broker that is given --link or --peer")),
        }
        self.shared.health.check_available()?;
        let (links, (outbox, body)) = (Arc::clone(self), Outbox::new());
        let mut inbox = Inbox::new(chunks, self.shared.config.limits.timeout);
        tokio::spawn(async move {
            let Err(error) = serve(&links, &caller, viewer, &mut inbox, &outbox).await;
            inbox.close(outbox, &links.name, &error).await;
        });
        Ok(body)
    }
}

async fn serve(
    links: &Arc<Links>,
    caller: &Permissions,
    viewer: Viewer,
    inbox: &mut Inbox,
    outbox: &Outbox,
) -> Result<Infallible, LinkError> {
    let (Message::Hello(hello), _) = inbox.next().await? else { return Err(LinkError::malformed("its first message")) };
    let told = hello.brokers.checked()?;
    let (name, is_peer) = (told[0].name(), hello.is_peer);
    let joining = async {
        let takes = is_peer.then(|| taking_from(caller)).transpose()?;
        let opening = Opening { by_this_broker: false, address_number: hello.address_number, is_peer };
        // Joining can end the connection that has the name, so another token must not get that far.
        check_owner(links, name, caller)?;
        let membership = links.registry.join(&told, hello.log, opening, &links.interests.in_force).await?;
        check_not_dialed(links, name, is_peer)?;
        Ok((takes, membership, links.neighbour(name)?))
    };
    let (takes, membership, neighbour) = joining.await.inspect_err(|error: &LinkError| {
        if error.is_refusal() {
            tracing::warn!(link = name, cause = %error, "a link was refused");
        }
    })?;
    let token = Some(caller.name.clone());
    neighbour.save(&links.shared.jobs, |saved| (saved.token, saved.is_peer) = (token, is_peer)).await?;
    let permitted = takes.as_ref().map(|taking| taking.permitted.as_str().to_owned());
    outbox.send(&Message::Hello(Hello { permitted, ..links.hello(name, is_peer, hello.address_number) })).await;
    let (their_process, their_timeout) = (told[0].process, hello.timeout);
    let session = Session {
        links,
        neighbour,
        membership,
        outbox,
        their_process,
        their_timeout,
        is_peer,
        sends: Some(viewer),
        takes,
    };
    let error = session.run(inbox).await;
    links.log_down(name, &error);
    Err(error)
}

fn taking_from(caller: &Permissions) -> Result<Taking, LinkError> {
    let permitted = caller.publish().map_err(|error| LinkError::Refusing(format!("{error}, which a peer needs")))?;
    // With no conditions it is told of fewer secrets, and sends more.
    let is_told_conditions =
        caller.interest().is_ok_and(|(types, has_conditions)| has_conditions && (types.is_all() || types == permitted));
    Ok(Taking { permitted: permitted.clone(), is_told_conditions, token: caller.name.clone(), dialed: None })
}

/// A name stays with the token that first used it.
fn check_owner(links: &Links, name: &str, caller: &Permissions) -> Result<(), LinkError> {
    let owner = lock(&links.neighbours).get(name).and_then(|neighbour| neighbour.saved().token.clone());
    if owner.is_some_and(|owner| !owner.is_empty() && owner != caller.name) && !caller.is_full_admin() {
        let help = format!("give this broker another name, or free that one with DELETE /v1/links/{name}");
        return Err(LinkError::Refusing(format!("the name `{name}` is another token's; {help}")));
    }
    Ok(())
}

/// A name also stays with the address at which this broker has found it.
fn check_not_dialed(links: &Links, name: &str, is_peer: bool) -> Result<(), LinkError> {
    match links.dialed.iter().find(|dialed| dialed.name().as_deref() == Some(name)) {
        Some(dialed) if !(dialed.address.is_peer && is_peer) => Err(LinkError::Refusing(format!(
            "`{}` has a link to `{name}` already, so this would close a loop or repeat that name; \
             use a peer where events should go both ways",
            links.name
        ))),
        _ => Ok(()),
    }
}
