//! Answers the daemon's requests.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;

use rustix::process::Signal;

use super::child::Place;
use super::empty;
use super::protocol::{Ask, Pids, Reply, Request, Run, Socket, VERSION, Wanted};
use super::running::Running;
use super::spawn::{Among, Ends, Starting, spawn};
use crate::error::Context;
use crate::files::write_json;
use crate::kernel::own_namespace;
use crate::log::LogWriter;
use crate::{Error, Exit, Result};

pub(super) struct Supervisor {
    mounts: File,
    pids: File,
    /// A failure is kept, to be told to the pods that it stops.
    empty: io::Result<File>,
    running: RefCell<HashMap<String, Rc<Running>>>,
}

async fn reply(client: &Socket, reply: Reply) -> Result<()> {
    client.send(&reply, &[]).await.context("reply")
}

async fn hand_over(client: &Socket, ends: Ends) -> Result<()> {
    let descriptors: Vec<_> = ends.iter().flatten().map(AsFd::as_fd).collect();
    client.send(&Reply::Streams(ends.each_ref().map(Option::is_some)), &descriptors).await.context("reply")
}

impl Supervisor {
    pub fn new() -> io::Result<Self> {
        let (mounts, pids) = (own_namespace("mnt")?, own_namespace("pid")?);
        Ok(Self { empty: empty::create(&mounts), mounts, pids, running: RefCell::default() })
    }

    pub async fn serve(self: Rc<Self>, client: Socket) {
        let failure = match self.answer(&client).await {
            Ok(()) => return,
            Err(Error::NotRunning) => Reply::NotRunning,
            Err(error) => Reply::Failed(error.to_string()),
        };
        // The client may be what failed.
        let _ = reply(&client, failure).await;
    }

    async fn answer(self: &Rc<Self>, client: &Socket) -> Result<()> {
        let Some((request, mut descriptors)) = client.receive().await.context("read the request")? else {
            return Ok(());
        };
        let mut plan = move || descriptors.pop().ok_or_else(|| Error::Refused("the request carries no plan".into()));
        let (container, ask) = match request {
            Request::Hello => {
                return client.send(&Reply::Hello { version: VERSION }, &[self.mounts.as_fd()]).await.context("reply");
            }
            Request::Quit => std::process::exit(0),
            Request::Run(run) => {
                if self.find(&run.id).is_err() {
                    Box::pin(self.run(run, plan()?)).await?;
                }
                return reply(client, Reply::Done).await;
            }
            Request::About(id, ask) => (self.find(&id)?, ask),
        };
        match ask {
            Ask::Wait => watch(client, &container, false).await,
            Ask::Follow => watch(client, &container, true).await,
            Ask::Signal(number) => {
                // SAFETY: the number is not zero, and the signal goes to another program, so it cannot upset our C library.
                container.child.signal(unsafe { Signal::from_raw_unchecked(number.max(1)) });
                reply(client, Reply::Done).await
            }
            Ask::Exec(wanted) => Box::pin(self.exec(client, &container, plan()?, wanted)).await,
            Ask::Attach(wanted) => {
                let (ends, _feeds) = container.attach(wanted).context("attach")?;
                hand_over(client, ends).await?;
                tokio::select! {
                    code = container.ended() => reply(client, Reply::Exited(code)).await,
                    () = client.closed() => Ok(()),
                }
            }
        }
    }

    fn find(&self, id: &str) -> Result<Rc<Running>> {
        self.running.borrow().get(id).cloned().ok_or(Error::NotRunning)
    }

    /// Once there is a process, a failure to start is told through the container's exit.
    async fn run(self: &Rc<Self>, run: Box<Run>, plan: OwnedFd) -> Result<()> {
        let (container, starting) = self.fork(run, plan)?;
        let started = starting.started().await;
        let supervisor = self.clone();
        match started {
            Ok(ends) => drop(tokio::task::spawn_local(async move {
                supervisor.record(&container, &container.supervise(ends).await);
            })),
            Err(error) => {
                container.child.kill_group();
                let exit = container.supervise(Ends::default()).await;
                self.record(&container, &Exit { code: 128, start_error: Some(error.to_string()), ..exit });
                return Err(error);
            }
        }
        Ok(())
    }

    fn fork(&self, run: Box<Run>, plan: OwnedFd) -> Result<(Rc<Running>, Starting)> {
        let refuse = |error: &io::Error| Error::Refused(format!("make the empty mount namespace: {error}"));
        let place = Place::New(self.empty.as_ref().map_err(refuse)?.as_fd());
        let peer;
        let among = match &run.pids {
            Pids::Own => Among::Nobody,
            Pids::Host => Among::Host,
            Pids::Of(id) => {
                peer = self.find(id).map_err(|_| Error::Refused("the target container is not running".into()))?;
                Among::Peers(&peer.child)
            }
        };
        let log =
            run.records.as_ref().map(|(folder, _)| LogWriter::create(folder)).transpose().context("create the log")?;
        let (child, starting) = spawn(plan, place, (among, &self.pids), &run.cgroup, run.streams)?;
        let container = Rc::new(Running::new(run, child, log));
        self.running.borrow_mut().insert(container.run.id.clone(), container.clone());
        Ok((container, starting))
    }

    fn record(&self, container: &Running, exit: &Exit) {
        if let Some(Err(error)) = container.run.records.as_ref().map(|(_, file)| write_json(file, exit)) {
            // Standard error is a file that a full disk may refuse too.
            let _ = io::Write::write_all(&mut io::stderr(), format!("{error}\n").as_bytes());
        }
        self.running.borrow_mut().remove(&container.run.id);
        container.progress.send_replace(Some(exit.code));
    }

    async fn exec(&self, client: &Socket, container: &Running, plan: OwnedFd, wanted: Wanted) -> Result<()> {
        let (place, among) = (Place::Beside(container.child.as_fd()), Among::Peers(&container.child));
        let (child, starting) = spawn(plan, place, (among, &self.pids), &container.run.cgroup, wanted)?;
        let finished = async {
            hand_over(client, starting.started().await?).await?;
            Ok(child.wait().await)
        };
        let finished = tokio::select! {
            finished = finished => finished,
            () = client.closed() => Err(Error::NotRunning),
        };
        if finished.is_err() {
            child.kill_group();
            child.wait().await;
        }
        reply(client, Reply::Exited(finished?)).await
    }
}

/// Holds the connection open until the container has ended, with word of its log's growth if asked.
async fn watch(client: &Socket, container: &Running, follow: bool) -> Result<()> {
    let mut progress = container.progress.subscribe();
    loop {
        reply(client, Reply::Done).await?;
        tokio::select! {
            _ = container.ended() => return Ok(()),
            () = client.closed() => return Ok(()),
            _ = progress.changed(), if follow => {}
        }
    }
}
