groups:
  - name: platform-mesh-operator
    rules:
      # Status writes follow the releases, which may flap by themselves. A Module's follow its runs.
      - alert: PlatformMeshOperatorWritingWithoutEnd
        expr: sum by (kind) (increase(platform_mesh_operator_writes_total{verb!~"status|module"}[10m])) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The operator has kept writing {{ $labels.kind }} objects for an hour.
          runbook_url: docs/metrics.md#platformmeshoperatorwritingwithoutend

      # The reason is no label of the alert, or each change of it would restart the clock. A plan or a
      # pause explains nothing about a release that does not come up. An active rollout has a timeout.
      - alert: PlatformMeshNotReady
        expr: |
          max by (platformmesh) (
            platform_mesh_operator_condition{type="Ready", status!="True", reason!~"AwaitingApproval|Suspended"}
            or platform_mesh_operator_component{state=~"Progressing|Failed|Degraded"}
          ) == 1
          unless on (platformmesh) platform_mesh_operator_rollout_active == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: PlatformMesh {{ $labels.platformmesh }} has not been Ready for 30 minutes.
          runbook_url: docs/metrics.md#platformmeshnotready

      - alert: PlatformMeshComponentFailed
        expr: |
          max by (platformmesh, component) (platform_mesh_operator_component_failing) == 1
          unless on (platformmesh, component) platform_mesh_operator_component{state="Degraded"}
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Component {{ $labels.component }} of PlatformMesh {{ $labels.platformmesh }} has been failing for 10 minutes.
          runbook_url: docs/metrics.md#platformmeshcomponentfailed

      - alert: PlatformMeshComponentDegraded
        expr: max by (platformmesh, component) (platform_mesh_operator_component{state="Degraded"}) == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A workload of component {{ $labels.component }} of PlatformMesh {{ $labels.platformmesh }} has been down for 5 minutes.
          runbook_url: docs/metrics.md#platformmeshcomponentdegraded

      - alert: PlatformMeshObjectKept
        expr: max by (platformmesh, component) (platform_mesh_operator_kept_object) == 1
        for: 1d
        labels:
          severity: info
        annotations:
          summary: For a day, PlatformMesh {{ $labels.platformmesh }} has kept objects that the chart of {{ $labels.component }} has dropped.
          runbook_url: docs/metrics.md#platformmeshobjectkept

      - alert: PlatformMeshRolloutHalted
        expr: max by (platformmesh) (platform_mesh_operator_rollout{phase="Halted"}) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The rollout of PlatformMesh {{ $labels.platformmesh }} is halted.
          runbook_url: docs/metrics.md#platformmeshrollouthalted

      - alert: PlatformMeshRolloutSlow
        expr: max by (platformmesh) (platform_mesh_operator_rollout{phase="Progressing"}) == 1
        for: 4h
        labels:
          severity: warning
        annotations:
          summary: PlatformMesh {{ $labels.platformmesh }} has been rolling out for 4 hours.
          runbook_url: docs/metrics.md#platformmeshrolloutslow

      - alert: PlatformMeshRolledBack
        expr: max by (platformmesh) (platform_mesh_operator_rolled_back) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: PlatformMesh {{ $labels.platformmesh }} is rolled back, and does not run what its input describes.
          runbook_url: docs/metrics.md#platformmeshrolledback

      - alert: PlatformMeshContested
        expr: max by (platformmesh) (platform_mesh_operator_contested_objects) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Another writer contests {{ $value }} of the objects of PlatformMesh {{ $labels.platformmesh }}.
          runbook_url: docs/metrics.md#platformmeshcontested

      - alert: PlatformMeshPlanWaiting
        expr: max by (platformmesh) (platform_mesh_operator_plan_waiting) == 1
        for: 4h
        labels:
          severity: info
        annotations:
          summary: A plan for PlatformMesh {{ $labels.platformmesh }} has waited for approval for 4 hours.
          runbook_url: docs/metrics.md#platformmeshplanwaiting

      - alert: PlatformMeshProviderNotReady
        expr: max by (kind, provider) (platform_mesh_operator_provider{ready!="True"}) == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.provider }} has not been Ready for 30 minutes.
          runbook_url: docs/metrics.md#platformmeshprovidernotready

      # One run may take an hour.
      - alert: PlatformMeshModuleNotReady
        expr: max by (module) (platform_mesh_operator_module{ready!="True", reason!~"AwaitingApproval|Suspended"}) == 1
        for: 90m
        labels:
          severity: warning
        annotations:
          summary: Module {{ $labels.module }} has not been Ready for 90 minutes.
          runbook_url: docs/metrics.md#platformmeshmodulenotready

      - alert: PlatformMeshModuleWrongState
        expr: max by (module) (platform_mesh_operator_module_wrong_state) == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The state of Module {{ $labels.module }} is missing, or is not the one on record.
          runbook_url: docs/metrics.md#platformmeshmodulewrongstate

      - alert: PlatformMeshModulePlanWaiting
        expr: max by (module) (platform_mesh_operator_module{reason="AwaitingApproval"}) == 1
        for: 4h
        labels:
          severity: info
        annotations:
          summary: A plan for Module {{ $labels.module }} has waited for approval for 4 hours.
          runbook_url: docs/metrics.md#platformmeshmoduleplanwaiting

      - alert: PlatformMeshOperatorNoLeader
        expr: absent(leader_election_master_status{name="81924e50.platform-mesh.org"} == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of the Platform Mesh operator has been working for 5 minutes.
          runbook_url: docs/metrics.md#platformmeshoperatornoleader

      # Tokens live 7 days and are renewed with 3.5 left.
      - alert: PlatformMeshTokenExpiring
        expr: |
          min by (platformmesh, provider, secret) (platform_mesh_operator_token_expiry_timestamp_seconds)
            - time() < 2 * 86400
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: The token in Secret {{ $labels.secret }} was not renewed, and has less than 2 days left.
          runbook_url: docs/metrics.md#platformmeshtokenexpiring
