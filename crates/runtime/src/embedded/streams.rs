//! Exec, attach and logs. The supervisor hands over descriptors, so an exec's bytes never pass through it.

use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context as TaskContext, Poll};
use std::time::Duration;

use coracle_streams::{Reader, Writer};
use futures::future::{BoxFuture, Fuse, FusedFuture};
use futures::{FutureExt, StreamExt, stream};
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::io::{AsyncRead, ReadBuf};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Host;
use super::instance::Instance;
use super::link::Answer;
use crate::error::Context;
use crate::pipe::Pipe;
use crate::supervisor::plan::Plan;
use crate::supervisor::protocol::{Ask, Reply, Request, Socket, Wanted};
use crate::{Error, ExecSpec, LogOptions, LogStream, Process, Result, Streams, log};

/// How long output stays open after a command's end, if something that it left behind still holds it.
const LINGER: Duration = Duration::from_secs(1);

fn wanted(Streams { stdin, stdout, stderr }: Streams, terminal: bool) -> Wanted {
    Wanted { standard: [stdin, stdout, stderr], terminal }
}

impl Instance {
    pub async fn exec(&self, host: &Host, spec: ExecSpec) -> Result<Process> {
        let mut program = self.program(host)?;
        program.args = spec.command;
        if spec.tty && !program.env.iter().any(|entry| entry.starts_with("TERM=")) {
            program.env.push("TERM=xterm".into());
        }
        let request = Request::About(self.about.id.to_string(), Ask::Exec(wanted(spec.streams, spec.tty)));
        process(host.layout.request(request, Some(&Plan { program, ..Plan::default() })).await?)
    }

    pub async fn attach(&self, host: &Host, streams: Streams) -> Result<Process> {
        let request = Request::About(self.about.id.to_string(), Ask::Attach(wanted(streams, false)));
        process(host.layout.request(request, None).await?)
    }

    pub async fn logs(&self, host: &Host, options: LogOptions) -> Result<LogStream> {
        let socket = if options.follow { self.watch(host, Ask::Follow).await? } else { None };
        let growth = socket.map(|socket| stream::try_unfold(socket, next_growth).boxed());
        log::stream(self.folder(host), options, growth).await
    }
}

async fn next_growth(socket: Socket) -> io::Result<Option<((), Socket)>> {
    let news = socket.receive::<Reply>().await?;
    Ok(news.map(|_| ((), socket)))
}

fn process(Answer { reply, descriptors, socket }: Answer) -> Result<Process> {
    let Reply::Streams(present) = reply else { return Err(Error::NotRunning) };
    let mut descriptors = descriptors.into_iter();
    let [stdin, stdout, stderr, terminal] = present.map(|present| if present { descriptors.next() } else { None });
    let pipe = |end: Option<OwnedFd>| end.map(Pipe::new).transpose().context("open the process's streams");

    let ended = CancellationToken::new();
    let reader = |pipe| {
        let over = ended.clone().cancelled_owned().then(|()| tokio::time::sleep(LINGER));
        Box::pin(Output { pipe, over: over.boxed().fuse() }) as Reader
    };
    let (stdout, stderr) = (pipe(stdout)?.map(reader), pipe(stderr)?.map(reader));
    // A task, so that the output ends even if the caller reads it before it asks for the code.
    let exit = AbortOnDropHandle::new(tokio::spawn(async move {
        let _ending = ended.drop_guard();
        match socket.receive().await.context("wait for the process")? {
            Some((Reply::Exited(code), _)) => Ok(code),
            _ => Err(Error::NotRunning),
        }
    }));
    let resize = move |ws_col, ws_row| {
        // It fails only once the terminal has hung up.
        let _ = terminal.as_ref().map(|end| tcsetwinsize(end, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }));
    };
    Ok(Process {
        stdin: pipe(stdin)?.map(|pipe| Box::pin(pipe) as Writer),
        stdout,
        stderr,
        resize: Box::new(resize),
        exit: exit.map(|joined| joined.context("wait for the process")?).boxed(),
    })
}

/// Ends with its pipe, or when the pipe is empty some time after the process has ended.
struct Output {
    pipe: Pipe,
    over: Fuse<BoxFuture<'static, ()>>,
}

impl AsyncRead for Output {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut TaskContext<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.pipe).poll_read(cx, buffer);
        if read.is_pending() && (self.over.is_terminated() || self.over.poll_unpin(cx).is_ready()) {
            return Poll::Ready(self.pipe.read_now(buffer));
        }
        read
    }
}
