//! kubectl and Helm, from their start to their exit.

use anyhow::Result;
use coracle_model::resource::PODS;
use serde_json::json;

use super::api::pod_spec;
use super::report::Figures;
use super::target::Target;

const REPEATS: usize = 3;
/// Writes `$APPS` Deployments, each with a Service and a ConfigMap, as a manifest and as a chart.
const MAKE: &str = r#"
rm -rf chart; mkdir -p chart/templates; printf 'apiVersion: v2\nname: apps\nversion: 1.0.0\n' >chart/Chart.yaml
for app in $(seq -f app-%g "$APPS"); do cat <<END
---
apiVersion: v1
kind: ConfigMap
metadata: {name: $app}
data: {release: RELEASE}
---
apiVersion: v1
kind: Service
metadata: {name: $app}
spec: {selector: {app: $app}, ports: [{port: 8080}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: $app, labels: {release: RELEASE}}
spec:
  replicas: 0
  selector: {matchLabels: {app: $app}}
  template: {metadata: {labels: {app: $app}}, spec: {containers: [{name: web, image: "$IMAGE"}]}}
END
done >apps.yaml
sed 's/RELEASE/"r{{ .Release.Revision }}"/' apps.yaml >chart/templates/apps.yaml"#;

pub fn run(target: &Target, figures: &mut Figures) -> Result<()> {
    for _ in 0..REPEATS {
        let discover = "rm -rf .kube; kubectl api-resources -o name | grep -x pods";
        target.time_script(figures, "kubectl api-resources, with no cache", discover, "pods")?;
        target.time_script(
            figures,
            "kubectl explain, with no cache",
            "kubectl explain pod.spec | grep -c ^KIND",
            "1",
        )?;
    }
    for (apps, repeats) in [(1, REPEATS), (50, 1)] {
        target.sh(&format!("APPS={apps}{MAKE}"))?;
        let objects = (3 * apps).to_string();
        for _ in 0..repeats {
            let (first, second) = (target.namespace()?, target.namespace()?);
            for (name, script, expected) in [
                ("kubectl apply", format!("kubectl -n {first} apply -f apps.yaml | wc -l"), &*objects),
                ("kubectl delete", format!("kubectl -n {first} delete -f apps.yaml --wait=false | wc -l"), &objects),
                ("helm install", format!("helm -n {first} install apps chart | grep REVISION"), "1"),
                ("helm upgrade", format!("helm -n {first} upgrade apps chart | grep REVISION"), "2"),
                ("helm uninstall", format!("helm -n {first} uninstall apps"), "uninstalled"),
                (
                    "kubectl apply --server-side",
                    format!("kubectl -n {second} apply --server-side -f apps.yaml | wc -l"),
                    &objects,
                ),
            ] {
                target.time_script(figures, &format!("{name}, {objects} objects"), &script, expected)?;
            }
        }
    }
    for (pods, label) in [(3, "3"), (3000, "3,000")] {
        let namespace = target.namespace()?;
        let mut pod = json!({"metadata": {"generateName": "web-"}, "spec": pod_spec(target)});
        pod["spec"]["schedulerName"] = json!("none");
        target.create_all(PODS, &namespace, std::iter::repeat_n(pod, pods))?;
        let script = format!("kubectl -n {namespace} get pods -o wide --no-headers | wc -l");
        for _ in 0..REPEATS {
            target.time_script(figures, &format!("kubectl get, {label} pods"), &script, &pods.to_string())?;
        }
    }
    Ok(())
}
