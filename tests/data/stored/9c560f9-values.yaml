# What an operator of the first release might have set.
image: {repository: registry.example.com/fleet-metrics}
merge: ["*/latency=max"]
onFailure: ["pods/*=skip"]
extraArgs: [--hold-for=10m, --leader-elect-retry-period=200ms]
