apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: identity-providers
webhooks:
  - name: identity-providers.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      url: https://security-operator.example.com/validate
      caBundle: {{ index . "identityproviderconfiguration-validator.webhooks.core.platform-mesh.io.ca-bundle" }}
    rules:
      - apiGroups: [core.platform-mesh.io]
        apiVersions: [v1alpha1]
        resources: [identityproviderconfigurations]
        operations: [CREATE, UPDATE]
