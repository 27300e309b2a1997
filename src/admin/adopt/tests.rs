use serde_json::json;

use super::*;

fn hpa(member: &str, metrics: &[&Value], more: Value) -> MemberHpa {
    let mut spec = json!({"scaleTargetRef": {"kind": "deployment", "name": "web"}, "minReplicas": 2, "maxReplicas": 10, "metrics": metrics});
    spec.as_object_mut().unwrap().extend(serde_json::from_value::<serde_json::Map<_, _>>(more).unwrap());
    MemberHpa {
        member: member.into(),
        name: "web".into(),
        spec: serde_json::from_value(spec).unwrap(),
        scaled_object: None,
    }
}

fn adopted(hpas: &[MemberHpa], unscaled: &[(&str, u32)]) -> anyhow::Result<(Vec<Value>, String)> {
    let target = Target { api_version: "apps/v1".into(), kind: "Deployment".into(), name: "web".into() };
    let unscaled = unscaled.iter().map(|(member, count)| ((*member).to_owned(), *count)).collect();
    let adoption = Adoption::new(target, "shop", hpas, unscaled)?;
    Ok((serde_saphyr::from_multiple(&adoption.to_yaml(&<_>::default())?)?, adoption.notes.join("\n")))
}

fn cpu(percent: u32) -> Value {
    json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": percent}}})
}

#[test]
fn every_kind_of_metric_has_its_form() {
    let each = |value| json!({"type": "AverageValue", "averageValue": value});
    let memory = json!({"type": "ContainerResource", "containerResource": {"name": "memory", "container": "main", "target": each("50Mi")}});
    let get = json!({"name": "rps", "selector": {"matchLabels": {"verb": "GET"}}});
    let pods = json!({"type": "Pods", "pods": {"metric": get, "target": each("100")}});
    let queue = json!({"type": "External", "external": {"metric": {"name": "lag"}, "target": each("5")}});
    let defaulted = json!({"scaleDown": {"stabilizationWindowSeconds": 0, "selectPolicy": "Max", "policies": [{"type": "Percent", "value": 100, "periodSeconds": 15}]},
                           "scaleUp": {"stabilizationWindowSeconds": 0, "selectPolicy": "Max"}});
    let one = |member| hpa(member, &[&cpu(60), &memory, &pods, &queue], json!({"behavior": defaulted}));
    let (documents, notes) = adopted(&[one("east"), one("west")], &[]).unwrap();
    let spec = &documents[1]["spec"];
    let forms: Vec<_> = (0..3)
        .map(|n| &spec["metrics"][n]["object"])
        .map(|it| json!([it["metric"], it["target"]["averageValue"]]))
        .collect();
    let main =
        json!({"name": "memory-usage", "selector": {"matchLabels": {"fleetmetrics.dev/container": "main"}}});
    assert_eq!(json!(forms), json!([[{"name": "cpu"}, "60"], [main, "50Mi"], [get, "100"]]));
    assert_eq!(json!([spec["metrics"][3], spec["minReplicas"], spec["maxReplicas"]]), json!([queue, 4, 20]));
    assert_eq!(spec["behavior"], json!({"scaleDown": {"stabilizationWindowSeconds": 0}}));
    assert_eq!(notes, "An External metric needs the chart's apiServices.external=true on the hub.");
}

#[test]
fn what_differs_or_is_left_out_is_named() {
    let latency = json!({"type": "External", "external": {"metric": {"name": "p99"}, "target": {"type": "Value", "value": "1"}}});
    let rps = json!({"type": "Pods", "pods": {"metric": {"name": "rps"}, "target": {"type": "AverageValue", "averageValue": "9"}}});
    let slow = json!({"maxReplicas": 30, "behavior": {"scaleDown": {"stabilizationWindowSeconds": 900}}});
    let east = MemberHpa {
        scaled_object: Some("web\nkind: Evil".into()),
        ..hpa("east", &[&cpu(70), &latency], json!({}))
    };
    let (documents, notes) = adopted(&[east, hpa("west", &[&cpu(50), &rps], slow)], &[("south", 3)]).unwrap();
    let spec = &documents[1]["spec"];
    assert_eq!(json!([spec["minReplicas"], spec["maxReplicas"], spec["metrics"][1]]), json!([7, 43, null]));
    assert_eq!(spec["metrics"][0]["object"]["target"]["averageValue"], "50");
    assert_eq!(documents[0]["spec"]["placement"][0]["minReplicas"], 3);
    for said in [
        "KEDA's ScaledObject",
        "p99 is left out, since a Value",
        "rps is left out",
        "east 70, west 50",
        "behavior is that of west",
        "west 2 to 30",
        "south has no HPA",
    ] {
        assert!(notes.contains(said), "{said}: {notes}");
    }
    assert!(
        adopted(&[hpa("east", &[&latency], json!({}))], &[])
            .unwrap_err()
            .to_string()
            .contains("p99 is left out")
    );
}

#[test]
fn a_kind_is_named_as_kubectl_takes_it() {
    let target = Target { api_version: "apps/v1".into(), kind: "deployment".into(), name: "web".into() };
    let is = |kind: &str| Named { kind: kind.into(), name: "web".into() }.is(&target);
    assert!(
        ["Deployment", "deploy", "deployments.apps"].into_iter().all(is)
            && !["sts", "deployments.other.io"].into_iter().any(is)
    );
}
