components:
  # For every service.
  overlay:
    HelmRelease:
      spec:
        upgrade: {crds: CreateReplace}
    OCIRepository:
      spec:
        secretRef: {name: registry-login}
  services:
    database:
      enabled: true
      removal: Forbid
      values:
        storage: 20Gi
      overlay:
        HelmRelease:
          spec:
            # Flux reads the Secret. The password is neither in git nor in anything of the operator's.
            valuesFrom:
            - {kind: Secret, name: database-password, valuesKey: password, targetPath: auth.password, literal: true}
    storefront:
      enabled: true
      dependsOn:
      - name: database
      imageResources:
      - annotations: {artifact: image, repo: oci}
      values:
        replicas: 1
        url: "https://shop.{{ .baseDomainPort }}"
