apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  # The recorder's marker: once its line is in the file, the lines before it are too.
  - level: Metadata
    nonResourceURLs: ["/orphanproof/*"]
  - level: None
    nonResourceURLs: ["*"]
  - level: None
    resources:
      - {group: authentication.k8s.io}
      - {group: authorization.k8s.io}
      - {group: "", resources: [events, serviceaccounts/token]}
      - {group: events.k8s.io}
  # Controllers are ServiceAccounts; nobody else's reads are of interest.
  - level: Metadata
    verbs: [get, list, watch]
    userGroups: ["system:serviceaccounts"]
  - level: None
    verbs: [get, list, watch]
  # Bodies of Secrets must not be written anywhere.
  - level: Metadata
    resources:
      - {group: "", resources: [secrets]}
  # Only the response tells which version of which object a write produced.
  - level: RequestResponse
