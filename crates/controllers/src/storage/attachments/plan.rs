//! Decides where one volume is attached.

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_model::node::SIMULATED;
use coracle_model::pod::Pod;
use coracle_model::resource::{NODES, PODS, VOLUME_ATTACHMENTS};
use coracle_model::storage::{CsiSource, Volume};
use coracle_model::{Condition, Time};
use ring::digest::{SHA256, digest};
use serde_json::json;

use super::views::{Attached, Attachment, Node};
use crate::nodes::OUT_OF_SERVICE;
use crate::plan::{Event, Plan, Write};

const ATTACH_SECONDS: i64 = 120;
/// How long a node that is not ready may keep a volume that it says is mounted.
const UNMOUNT_SECONDS: i64 = 360;

pub struct Observed<'a> {
    pub volume: &'a Volume,
    pub csi: &'a CsiSource,
    /// The pods that need it attached.
    pub users: Vec<Arc<Pod>>,
    pub attachments: Vec<Arc<Attachment>>,
    pub node: &'a dyn Fn(&str) -> Option<Arc<Node>>,
}

pub fn plan(observed: &Observed, now: Time) -> Plan {
    let is_real = |name: &&str| (observed.node)(name).is_some_and(|node| !node.metadata.labels.contains_key(SIMULATED));
    let mut wanted: BTreeSet<_> = observed.users.iter().map(|pod| pod.node_name.as_str()).filter(is_real).collect();
    let (mut plan, mut unwanted) = (Plan::default(), Vec::new());
    for attachment in &observed.attachments {
        let is_wanted = wanted.remove(attachment.spec.node_name.as_str());
        let node = (observed.node)(&attachment.spec.node_name);
        if attachment.metadata.is_deleting() {
            plan.write_all(node.and_then(|node| observed.list(&node, false)));
        } else if is_wanted {
            observed.follow(attachment, node.as_deref(), now, &mut plan);
        } else if node.as_ref().is_none_or(|node| observed.may_leave(node, now, &mut plan)) {
            // This write fails if the node has meanwhile said that it uses the volume, and a node mounts only what is listed.
            plan.write_all(node.and_then(|node| observed.list(&node, false)));
            unwanted.push(Write::delete(VOLUME_ATTACHMENTS, &attachment.metadata));
        }
    }

    let is_shared = observed.volume.spec.access_modes.iter().any(|mode| mode.ends_with("Many"));
    let mut holder = observed.attachments.first().map(|attachment| attachment.spec.node_name.as_str());
    for node in wanted {
        match holder.filter(|_| !is_shared) {
            Some(holder) => observed.refuse_second_node(node, holder, &mut plan),
            None => plan.write(observed.attach(node)),
        }
        holder.get_or_insert(node);
    }
    plan.then();
    plan.write_all(unwanted);
    plan
}

impl Observed<'_> {
    fn unique_name(&self) -> String {
        format!("kubernetes.io/csi/{}^{}", self.csi.driver, self.csi.volume_handle)
    }

    fn attach(&self, node: &str) -> Write {
        let CsiSource { driver, volume_handle } = self.csi;
        let name = hex::encode(digest(&SHA256, format!("{volume_handle}{driver}{node}").as_bytes()));
        let source = json!({"persistentVolumeName": self.volume.metadata.name});
        let spec = json!({"attacher": driver, "nodeName": node, "source": source});
        Write::create(VOLUME_ATTACHMENTS, "", json!({"metadata": {"name": format!("csi-{name}")}, "spec": spec}))
    }

    /// The change to the node's `volumesAttached`, if it needs one.
    fn list(&self, node: &Node, is_attached: bool) -> Option<Write> {
        let (name, old) = (self.unique_name(), &node.status.volumes_attached);
        let mut listed: Vec<_> = old.iter().filter(|other| other.name != name).cloned().collect();
        listed.extend(is_attached.then(|| Attached { name, ..Attached::default() }));
        let patch = json!({"status": {"volumesAttached": Some(&listed).filter(|listed| !listed.is_empty())}});
        (listed.len() != old.len()).then(|| Write::patch(NODES, &node.metadata, patch).on("status"))
    }

    fn tell(&self, node: &str, event: Event, plan: &mut Plan) {
        let waiting = self.users.iter().filter(|pod| pod.node_name == node);
        plan.events.extend(waiting.map(|pod| event.clone().about(pod.metadata.object_ref(PODS))));
    }

    fn follow(&self, attachment: &Attachment, node: Option<&Node>, now: Time, plan: &mut Plan) {
        let (name, status) = (&self.volume.metadata.name, &attachment.status);
        let change = node.and_then(|node| self.list(node, status.attached));
        let failed = |why: &str| {
            Event::warning("FailedAttachVolume", format!("AttachVolume.Attach failed for volume {name:?} : {why}"))
        };
        let deadline = attachment.metadata.creation_timestamp.plus_seconds(ATTACH_SECONDS);
        let event = match &status.attach_error {
            _ if status.attached => change.is_some().then(|| {
                Event::normal("SuccessfulAttachVolume", format!("AttachVolume.Attach succeeded for volume {name:?} "))
            }),
            Some(failure) => Some(failed(&failure.message)),
            None if deadline <= now => {
                let CsiSource { driver, volume_handle } = self.csi;
                Some(failed(&format!(
                    "timed out waiting for external-attacher of {driver} CSI driver to attach volume {volume_handle}"
                )))
            }
            None => {
                plan.wake_at(deadline);
                None
            }
        };
        plan.write_all(change);
        event.into_iter().for_each(|event| self.tell(&attachment.spec.node_name, event, plan));
    }

    fn may_leave(&self, node: &Node, now: Time, plan: &mut Plan) -> bool {
        let is_out_of_service = node.spec.taints.iter().any(|taint| taint.key == OUT_OF_SERVICE);
        if is_out_of_service || !node.status.volumes_in_use.contains(&self.unique_name()) {
            return true;
        }
        let unready = Condition::find(&node.status.conditions, "Ready").filter(|ready| !ready.is_true());
        let deadline =
            unready.and_then(|ready| ready.last_transition_time).map(|since| since.plus_seconds(UNMOUNT_SECONDS));
        plan.wake_at(deadline.filter(|deadline| *deadline > now));
        deadline.is_some_and(|deadline| deadline <= now)
    }

    fn refuse_second_node(&self, node: &str, holder: &str, plan: &mut Plan) {
        let pods: Vec<_> =
            self.users.iter().filter(|pod| pod.node_name == holder).map(|pod| &*pod.metadata.name).collect();
        let why = match pods[..] {
            [] => "exclusively attached to one node and can't be attached to another".into(),
            _ => format!("used by pod(s) {}", pods.join(", ")),
        };
        let message = format!("Multi-Attach error for volume {:?} Volume is already {why}", self.volume.metadata.name);
        self.tell(node, Event::warning("FailedAttachVolume", message), plan);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::testing::{ago, object, pod};

    const NAME: &str = "kubernetes.io/csi/d^h";

    /// Of a volume that is attached to the node `a`, which has this status.
    fn planned(mode: &str, users: &[&str], status: Value) -> Plan {
        let spec = json!({"accessModes": [mode], "csi": {"driver": "d", "volumeHandle": "h"}});
        let volume = object("pv").with("spec", spec).view::<Volume>();
        let attachment = object("va").with("spec.nodeName", "a").with("status.attached", true);
        let node = |name: &str| Some(object(name).with("status", status.clone()).view());
        let users = users.iter().map(|node| pod(node).on(node).build()).collect();
        let (csi, attachments) = (volume.spec.csi.as_deref().unwrap(), vec![attachment.view()]);
        plan(&Observed { volume: &volume, csi, users, attachments, node: &node }, ago(0))
    }

    #[test]
    fn only_a_shared_volume_goes_to_a_second_node() {
        let listed = || json!({"volumesAttached": [{"name": NAME}]});
        let refused = planned("ReadWriteOnce", &["a", "b"], listed());
        assert!(!refused.has_writes() && refused.events[0].message.ends_with("used by pod(s) a"));
        assert_eq!(planned("ReadWriteMany", &["a", "b"], listed()).body(0)["spec"]["nodeName"], "b");
    }

    #[test]
    fn a_volume_stays_until_it_is_unmounted_or_its_node_is_long_gone() {
        let writes = |in_use: &[&str], ready: &str, since| {
            let ready = json!({"type": "Ready", "status": ready, "lastTransitionTime": ago(since)});
            let status = json!({"volumesAttached": [{"name": NAME}], "volumesInUse": in_use, "conditions": [ready]});
            planned("ReadWriteOnce", &[], status).summary().join(", ")
        };
        assert_eq!([writes(&[NAME], "True", 999), writes(&[NAME], "Unknown", 9)], ["", ""]);
        let detaching = "patch nodes a, then, delete volumeattachments va";
        assert_eq!([writes(&[], "True", 9), writes(&[NAME], "Unknown", 999)], [detaching; 2]);
    }
}
