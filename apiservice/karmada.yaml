# Values for both releases on Karmada. FederatedHPA reads resource metrics too.
apiServices:
  resource: true
members:
  sources: [karmada]
