//! How `admin` reads an installation, which takes the definition of the server's flags.

use serde_json::json;

use super::parties::object_name;
use super::serve;
use crate::admin::doctor::rights::needs;
use crate::admin::remote::{Reference, text};
use crate::admin::setup::installation::{self, Installation};
use crate::admin::setup::store::{DIGEST_LABEL, Store, digest};

/// With the Secret `members` at `/etc/members`.
fn with_args(args: &str) -> Installation {
    let container = json!({"name": installation::NAME, "args": args.split(' ').collect::<Vec<_>>(),
                               "volumeMounts": [{"name": "m", "mountPath": "/etc/members"}]});
    let pod = json!({"containers": [{"name": "proxy"}, container],
                         "volumes": [{"name": "m", "secret": {"secretName": "members"}}]});
    let mut installation = Installation::unknown("own", &serve::DEFINITION);
    installation.deployment = json!({"spec": {"template": {"spec": pod}}});
    installation
}

#[test]
fn flags_are_read_in_every_spelling_among_ones_that_cannot_be_parsed() {
    let found = with_args(
        "serve --newer=1 --metrics-bind-address=$(IP):80 --allow-scale --member-source argocd,ocm \
             --member-source=secrets --share-held=False --member-selector=a=b,c=d --leader-elect-resource-name=x",
    );
    assert_eq!(found.sources(), ["argocd", "ocm", "secrets"]);
    assert_eq!(found.values("member-selector"), ["a=b,c=d"]);
    assert_eq!(["allow-scale", "allow-vpa", "share-held"].map(|on| found.is_on(on)), [true, false, false]);
    assert_eq!(found.lease().unwrap().to_string(), "Lease own/x");
    assert_eq!(with_args("--controllers=none").lease(), None);
    assert_eq!(with_args("/bin/karmada-metrics-adapter").sources(), ["karmada"]);
}

#[test]
fn a_path_leads_to_its_secret_and_key() {
    let (found, secret) = (with_args("serve"), Reference::secret("own", "members"));
    assert_eq!(found.secret_at("/etc/members/"), Some((secret.clone(), String::new())));
    assert_eq!(found.secret_at("/etc/members/a.yaml"), Some((secret, "a.yaml".into())));
    assert_eq!(found.secret_at("/etc/members2"), None);
}

#[test]
fn every_controller_and_source_that_the_server_has_is_known_here() {
    let program = crate::cli::definition();
    for (flag, noun) in [("controllers", "controller"), ("member-source", "source")] {
        let mut flags = program.find_subcommand("serve").unwrap().get_arguments();
        let choices = flags.find(|arg| arg.get_long() == Some(flag)).unwrap().get_possible_values();
        for name in choices.iter().map(clap::builder::PossibleValue::get_name).filter(|name| *name != "none")
        {
            let needs = needs(&with_args(&format!("--{flag}={name}")));
            assert!(needs.0.contains_key(&format!("the {noun} {name}")), "{name}");
        }
    }
}

#[test]
fn a_member_goes_where_the_server_looks() {
    let (own, shared) = ("Secret own/fleet-metrics-member-east", "the key east.yaml of Secret own/members");
    for (args, secret, wanted) in [
        ("--member-source=secrets --member-kubeconfig=/etc/members", None, own),
        ("--member-source=secrets --member-namespace=a,own", None, own),
        ("--member-source=secrets --member-namespace=a", None, "Secret a/fleet-metrics-member-east"),
        ("--member-source=secrets", Some("members"), shared),
        ("--member-kubeconfig=/etc/members", None, shared),
        ("--member-source=secrets --member-kubeconfig=/etc/members --kubeconfig=/hub", None, shared),
    ] {
        assert_eq!(Store::new(&with_args(args), secret).place("east").unwrap().to_string(), wanted, "{args}");
    }
    assert!(Store::new(&with_args("--member-source=argocd"), None).place("east").is_err());
}

#[test]
fn its_secret_has_a_legal_name_of_its_own_and_matches_the_selector() {
    let store =
        Store::new(&with_args("--member-source=secrets --member-secret-selector=a=b,c,d!=e,!f"), None);
    let names = ["eu-1", "EU-1", "eu_1", "eu.1"].map(|name| {
        let secret = store.manifest(name, &store.place(name).unwrap(), "").unwrap();
        assert_eq!(secret["metadata"]["labels"], json!({"a": "b", "c": "true", DIGEST_LABEL: digest("")}));
        object_name(text(&secret["metadata"]["name"])).unwrap()
    });
    assert_eq!(std::collections::BTreeSet::from(names).len(), 4);
}
