//! Process 1 of a pod that shares its PID namespace.

use std::sync::Arc;

use super::Host;
use super::pod::Pod;
use crate::files::blocking;
use crate::rootless::ids::{GROUPS, USERS};
use crate::supervisor::PAUSE;
use crate::supervisor::plan::{Plan, Program};
use crate::supervisor::protocol::{Ask, Pids, Request, Run, Wanted};
use crate::{PidNamespace, Resources, Result};

const NOBODY: u32 = 65535;

/// Starts it unless it runs, and gives the id that the supervisor knows it by.
pub(super) async fn ensure(host: &Arc<Host>, pod: &Pod) -> Result<String> {
    let id = pod.id.to_string();
    if host.layout.ask(&id, Ask::Wait).await?.is_some() {
        return Ok(id);
    }
    let cgroup = pod.cgroup(host).child("pause");
    let renew =
        move || cgroup.remove().and_then(|()| cgroup.create_leaf(&Resources::default(), false, &[])).map(|()| cgroup);
    let cgroup = blocking(renew).await?;
    let program = Program {
        args: vec![PAUSE.into()],
        working_dir: "/".into(),
        uid: USERS.or_root(NOBODY),
        gid: GROUPS.or_root(NOBODY),
        no_new_privileges: true,
        oom_score_adj: -998,
        ignores_children: true,
        ..Program::default()
    };
    let plan = Plan { program, namespaces: pod.namespaces(host), root: None };
    let run =
        Run { id: id.clone(), cgroup, pids: Pids::Own, streams: Wanted::default(), stdin_once: false, records: None };
    host.layout.request(Request::Run(Box::new(run)), Some(&plan)).await.map(|_| id)
}

/// There may be no cgroup to kill it by.
pub(super) async fn end(host: &Host, pod: &Pod) -> Result<()> {
    if pod.pid_namespace == PidNamespace::Pod {
        host.layout.ask(&pod.id, Ask::Signal(libc::SIGKILL)).await?;
    }
    Ok(())
}
