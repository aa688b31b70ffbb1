apiVersion: tenancy.kcp.io/v1alpha1
kind: WorkspaceAuthenticationConfiguration
metadata:
  name: orgs-authentication
spec:
  jwt:
    - issuer:
        url: {{ .protocol }}://login.{{ .baseDomainPort }}
        # Empty until security-operator has registered the clients of `welcome`.
        audiences: [{{ range .welcomeAudiences }}{{ . }}, {{ end }}]
        certificateAuthority: |
{{ indent 10 .domainCADec }}
      claimMappings:
        groups: {claim: groups, prefix: ""}
        username: {claim: sub, prefix: ""}
