//! The kubelet's part: running the installed Deployment's container as a local process.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use fleet_metrics::cluster::http::{Client, Endpoint, Material, Trust};
use fleet_metrics::sim::kubeconfig;
use serde_json::Value;
use tempfile::TempDir;

use crate::cluster::control_plane::Cluster;
use crate::support::{Lab, Subject, replace, send, until};

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const SERVICE: &str = "fleet-metrics.fleet-metrics.svc";

pub struct Pod {
    pub server: Subject,
    spec: Value,
    /// Stands in for the container's `/`.
    root: TempDir,
}

impl Pod {
    /// With the Deployment's own arguments, volumes and account, moved under a directory and onto free loopback
    /// ports. It has passed each of its probes, under the certificate of its Secret.
    pub async fn start(lab: &Lab, cluster: &Cluster) -> Self {
        let spec = cluster.object("deployment/fleet-metrics").await["spec"]["template"]["spec"].take();
        let (container, root) = (&spec["containers"][0], TempDir::new().unwrap());
        mount(cluster, &spec, root.path()).await;
        let (command, args) = container["args"].as_array().unwrap().split_first().unwrap();
        assert_eq!(command, "serve");
        let mut flags: Vec<_> = args.iter().map(|arg| moved(arg.as_str().unwrap(), root.path())).collect();
        if spec["automountServiceAccountToken"] == true {
            let account = spec["serviceAccountName"].as_str().unwrap();
            let context = cluster.context_as(&lab.pki, "pod", "fleet-metrics", account).await;
            write(root.path(), ACCOUNT, "token", context["user"]["token"].as_str().unwrap());
            write(root.path(), ACCOUNT, "kubeconfig", &kubeconfig(&[context]));
            flags.insert(0, moved(&format!("--kubeconfig={ACCOUNT}/kubeconfig"), root.path()));
        }
        for (flag, port) in [("--secure-port=", 0), ("--metrics-bind-address=:", 1)] {
            assert!(flags.contains(&format!("{flag}{}", container["ports"][port]["containerPort"])));
        }
        let local = ["--secure-port=0", "--metrics-bind-address=127.0.0.1:0", "--client-ca-file="];
        let server =
            Subject::start(&lab.pki, &flags.iter().map(String::as_str).chain(local).collect::<Vec<_>>())
                .await;

        let prober = Endpoint {
            trust: Trust::Authority(Material::File(root.path().join("etc/fleet-metrics/tls/ca.crt"))),
            server_name: Some(SERVICE.try_into().unwrap()),
            ..Endpoint::anonymous(server.url().parse().unwrap())
        };
        let prober = Client::new(prober.into());
        for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
            let path = container[probe]["httpGet"]["path"].as_str().unwrap();
            let look = async || send(&prober, "GET", path, &[]).await.unwrap();
            until(probe, look, |reply| reply.code == 200).await;
        }
        Self { server, spec, root }
    }

    /// What the kubelet does about once a minute.
    pub async fn refresh_volumes(&self, cluster: &Cluster) {
        mount(cluster, &self.spec, self.root.path()).await;
    }

    /// What the kubelet does when a key has left a Secret.
    pub fn remove_file(&self, path: &str) {
        std::fs::remove_file(self.root.path().join(path)).unwrap();
    }

    /// The value that points the chart's APIServices at this process.
    pub fn port_flag(&self) -> String {
        format!("--set service.port={}", self.server.address.port())
    }
}

async fn mount(cluster: &Cluster, spec: &Value, root: &Path) {
    for mount in spec["containers"][0]["volumeMounts"].as_array().unwrap() {
        let volumes = spec["volumes"].as_array().unwrap();
        let volume = volumes.iter().find(|volume| volume["name"] == mount["name"]).unwrap();
        let (directory, secret) =
            (mount["mountPath"].as_str().unwrap(), volume["secret"]["secretName"].as_str());
        let name = secret.map_or_else(
            || format!("configmap/{}", volume["configMap"]["name"].as_str().unwrap()),
            |name| format!("secret/{name}"),
        );
        let source = cluster.object(&name).await;
        assert!(source.is_object() || volume["secret"]["optional"] == true, "the pod would wait for {name}");
        std::fs::create_dir_all(root.join(&directory[1..])).unwrap();
        for (key, value) in source["data"].as_object().into_iter().flatten() {
            let value = value.as_str().unwrap();
            let text = if secret.is_some() { decode(value) } else { value.to_owned() };
            write(root, directory, key, &moved(&text, root));
        }
    }
}

fn decode(base64: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(base64).unwrap()).unwrap()
}

fn write(root: &Path, directory: &str, name: &str, text: &str) {
    let directory = root.join(&directory[1..]);
    std::fs::create_dir_all(&directory).unwrap();
    replace(&directory.join(name), text);
}

fn moved(text: &str, root: &Path) -> String {
    ["/etc/fleet-metrics", ACCOUNT]
        .iter()
        .fold(text.to_owned(), |text, path| text.replace(path, &format!("{}{path}", root.display())))
}
