//! The daemon's side of a conversation with the supervisor.

use std::io::ErrorKind;
use std::os::fd::{AsFd, OwnedFd};

use rustix::net::SocketFlags;

use super::layout::Layout;
use crate::error::Context;
use crate::supervisor::plan::Plan;
use crate::supervisor::protocol::{Ask, Reply, Request, Socket};
use crate::{Error, Result};

/// A request's first answer, and the connection that later ones come on.
pub(super) struct Answer {
    pub reply: Reply,
    pub descriptors: Vec<OwnedFd>,
    pub socket: Socket,
}

impl Layout {
    /// Fails with `NotRunning` if the container does not run, or the supervisor is gone.
    pub(super) async fn request(&self, request: Request, plan: Option<&Plan>) -> Result<Answer> {
        const REACH: &str = "reach the supervisor";
        let socket = self.connect(SocketFlags::NONBLOCK).context(REACH)?.ok_or(Error::NotRunning)?;
        let socket = Socket::new(socket).context(REACH)?;
        let plan = plan.map(Plan::to_file).transpose().context("write the plan")?;
        match socket.send(&request, plan.as_ref().map(AsFd::as_fd).as_slice()).await {
            Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {}
            sent => sent.context(REACH)?,
        }
        match socket.receive().await.context(REACH)? {
            None | Some((Reply::NotRunning, _)) => Err(Error::NotRunning),
            Some((Reply::Failed(why), _)) => Err(Error::Refused(why)),
            Some((reply, descriptors)) => Ok(Answer { reply, descriptors, socket }),
        }
    }

    /// The connection that follows a container, unless it does not run.
    pub(super) async fn ask(&self, id: &str, ask: Ask) -> Result<Option<Socket>> {
        match self.request(Request::About(id.into(), ask), None).await {
            Err(Error::NotRunning) => Ok(None),
            answer => Ok(Some(answer?.socket)),
        }
    }
}
