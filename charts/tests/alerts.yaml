# promtool test rules charts/tests/alerts.yaml
rule_files:
  - ../platform-mesh-operator/files/alerts.yaml
tests:
  - name: endless writes fire, while a burst and status writes do not
    interval: 1m
    input_series:
      - series: platform_mesh_operator_writes_total{kind="HelmRelease", verb="update"}
        values: 0+1x90
      - series: platform_mesh_operator_writes_total{kind="OCIRepository", verb="create"}
        values: 0+50x20 1000x69
      - series: platform_mesh_operator_writes_total{kind="PlatformMesh", verb="status"}
        values: 0+1x90
    alert_rule_test:
      - {alertname: PlatformMeshOperatorWritingWithoutEnd, eval_time: 55m}
      - alertname: PlatformMeshOperatorWritingWithoutEnd
        eval_time: 65m
        exp_alerts:
          - exp_labels: {kind: HelmRelease, severity: warning}
            exp_annotations:
              summary: The operator has kept writing HelmRelease objects for an hour.
              runbook_url: docs/metrics.md#platformmeshoperatorwritingwithoutend

  - name: not ready fires across a change of reason, and not for a wanted pause
    interval: 1m
    input_series:
      - series: platform_mesh_operator_condition{platformmesh="a/broken", type="Ready", status="False", reason="Stopped"}
        values: 1x15 stale
      - series: platform_mesh_operator_condition{platformmesh="a/broken", type="Ready", status="False", reason="Error"}
        values: _x16 1x30
      - series: platform_mesh_operator_condition{platformmesh="a/fine", type="Ready", status="True", reason="Complete"}
        values: 1x45
      - series: platform_mesh_operator_condition{platformmesh="a/paused", type="Ready", status="False", reason="Suspended"}
        values: 1x45
      - series: platform_mesh_operator_condition{platformmesh="a/asking", type="Ready", status="False", reason="AwaitingApproval"}
        values: 1x45
    alert_rule_test:
      - {alertname: PlatformMeshNotReady, eval_time: 29m}
      - alertname: PlatformMeshNotReady
        eval_time: 31m
        exp_alerts:
          - exp_labels: {platformmesh: a/broken, severity: warning}
            exp_annotations:
              summary: PlatformMesh a/broken has not been Ready for 30 minutes.
              runbook_url: docs/metrics.md#platformmeshnotready

  - name: a degraded component has one alert, and a kept object is brought up after a day
    interval: 1m
    input_series:
      - series: platform_mesh_operator_component{platformmesh="a/shop", component="a/db", state="Degraded", version="1"}
        values: 1x15
      - series: platform_mesh_operator_component_failing{platformmesh="a/shop", component="a/db"}
        values: 1x15
      - series: platform_mesh_operator_kept_object{platformmesh="a/shop", component="a/db", object="PersistentVolumeClaim a/data"}
        values: 1x1450
    alert_rule_test:
      - {alertname: PlatformMeshComponentDegraded, eval_time: 4m}
      - alertname: PlatformMeshComponentDegraded
        eval_time: 6m
        exp_alerts:
          - exp_labels: {platformmesh: a/shop, component: a/db, severity: critical}
            exp_annotations:
              summary: A workload of component a/db of PlatformMesh a/shop has been down for 5 minutes.
              runbook_url: docs/metrics.md#platformmeshcomponentdegraded
      - {alertname: PlatformMeshComponentFailed, eval_time: 12m}
      - {alertname: PlatformMeshObjectKept, eval_time: 23h}
      - alertname: PlatformMeshObjectKept
        eval_time: 24h5m
        exp_alerts:
          - exp_labels: {platformmesh: a/shop, component: a/db, severity: info}
            exp_annotations:
              summary: For a day, PlatformMesh a/shop has kept objects that the chart of a/db has dropped.
              runbook_url: docs/metrics.md#platformmeshobjectkept

  - name: a waiting plan or a paused rollout silences no outage, and an active rollout is none
    interval: 1m
    input_series:
      - series: platform_mesh_operator_condition{platformmesh="a/asking", type="Ready", status="False", reason="AwaitingApproval"}
        values: 1x45
      - series: platform_mesh_operator_component{platformmesh="a/asking", component="a/db", state="Failed", version="1"}
        values: 1x45
      - series: platform_mesh_operator_component_failing{platformmesh="a/asking", component="a/db"}
        values: 1x45
      - series: platform_mesh_operator_rollout{platformmesh="a/asking", phase="Progressing"}
        values: 1x45
      - series: platform_mesh_operator_rollout_active{platformmesh="a/asking"}
        values: 0x45
      - series: platform_mesh_operator_rollout_active{platformmesh="a/rolling"}
        values: 1x250
      - series: platform_mesh_operator_condition{platformmesh="a/rolling", type="Ready", status="False", reason="Stopped"}
        values: 1x250
      - series: platform_mesh_operator_rollout{platformmesh="a/rolling", phase="Progressing"}
        values: 1x250
    alert_rule_test:
      - {alertname: PlatformMeshComponentFailed, eval_time: 9m}
      - alertname: PlatformMeshComponentFailed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {platformmesh: a/asking, component: a/db, severity: critical}
            exp_annotations:
              summary: Component a/db of PlatformMesh a/asking has been failing for 10 minutes.
              runbook_url: docs/metrics.md#platformmeshcomponentfailed
      - alertname: PlatformMeshNotReady
        eval_time: 31m
        exp_alerts:
          - exp_labels: {platformmesh: a/asking, severity: warning}
            exp_annotations:
              summary: PlatformMesh a/asking has not been Ready for 30 minutes.
              runbook_url: docs/metrics.md#platformmeshnotready
      - {alertname: PlatformMeshRolloutSlow, eval_time: 239m}
      - alertname: PlatformMeshRolloutSlow
        eval_time: 241m
        exp_alerts:
          - exp_labels: {platformmesh: a/rolling, severity: warning}
            exp_annotations:
              summary: PlatformMesh a/rolling has been rolling out for 4 hours.
              runbook_url: docs/metrics.md#platformmeshrolloutslow

  - name: a halt and a rollback fire while they stand
    interval: 1m
    input_series:
      - series: platform_mesh_operator_rollout{platformmesh="a/b", phase="Halted"}
        values: 1x8 stale
      - series: platform_mesh_operator_rolled_back{platformmesh="a/b"}
        values: 0x9 1x20 0x5
    alert_rule_test:
      - alertname: PlatformMeshRolloutHalted
        eval_time: 6m
        exp_alerts:
          - exp_labels: {platformmesh: a/b, severity: warning}
            exp_annotations:
              summary: The rollout of PlatformMesh a/b is halted.
              runbook_url: docs/metrics.md#platformmeshrollouthalted
      - {alertname: PlatformMeshRolloutHalted, eval_time: 10m}
      - alertname: PlatformMeshRolledBack
        eval_time: 26m
        exp_alerts:
          - exp_labels: {platformmesh: a/b, severity: warning}
            exp_annotations:
              summary: PlatformMesh a/b is rolled back, and does not run what its input describes.
              runbook_url: docs/metrics.md#platformmeshrolledback
      - {alertname: PlatformMeshRolledBack, eval_time: 33m}

  - name: a contest fires until it ends
    interval: 1m
    input_series:
      - series: platform_mesh_operator_contested_objects{platformmesh="a/b"}
        values: 2x15 0x10
    alert_rule_test:
      - {alertname: PlatformMeshContested, eval_time: 9m}
      - alertname: PlatformMeshContested
        eval_time: 11m
        exp_alerts:
          - exp_labels: {platformmesh: a/b, severity: warning}
            exp_annotations:
              summary: Another writer contests 2 of the objects of PlatformMesh a/b.
              runbook_url: docs/metrics.md#platformmeshcontested
      - {alertname: PlatformMeshContested, eval_time: 17m}

  - name: a forgotten plan fires, and an approved one does not
    interval: 1m
    input_series:
      - series: platform_mesh_operator_plan_waiting{platformmesh="a/forgotten"}
        values: 1x250
      - series: platform_mesh_operator_plan_waiting{platformmesh="a/approved"}
        values: 1x200 0x49
    alert_rule_test:
      - {alertname: PlatformMeshPlanWaiting, eval_time: 239m}
      - alertname: PlatformMeshPlanWaiting
        eval_time: 241m
        exp_alerts:
          - exp_labels: {platformmesh: a/forgotten, severity: info}
            exp_annotations:
              summary: A plan for PlatformMesh a/forgotten has waited for approval for 4 hours.
              runbook_url: docs/metrics.md#platformmeshplanwaiting

  - name: no leader fires with only a standby and with nothing, and not in a handover
    interval: 1m
    input_series:
      - series: leader_election_master_status{name="81924e50.platform-mesh.org", pod="first"}
        values: 1x10 stale
      - series: leader_election_master_status{name="81924e50.platform-mesh.org", pod="second"}
        values: 0x11 1x9 0x10 stale
      - series: leader_election_master_status{name="another-operator"}
        values: 1x50
    alert_rule_test:
      - {alertname: PlatformMeshOperatorNoLeader, eval_time: 11m}
      - {alertname: PlatformMeshOperatorNoLeader, eval_time: 20m}
      - alertname: PlatformMeshOperatorNoLeader
        eval_time: 30m
        exp_alerts: &no-leader
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of the Platform Mesh operator has been working for 5 minutes.
              runbook_url: docs/metrics.md#platformmeshoperatornoleader
      - {alertname: PlatformMeshOperatorNoLeader, eval_time: 50m, exp_alerts: *no-leader}

  - name: a token that missed its renewal fires, and one at half life does not
    interval: 1m
    input_series:
      - series: platform_mesh_operator_token_expiry_timestamp_seconds{platformmesh="a/b", secret="a/old"}
        values: 86400x20
      - series: platform_mesh_operator_token_expiry_timestamp_seconds{platformmesh="a/b", secret="a/due"}
        values: 302400x20
    alert_rule_test:
      - {alertname: PlatformMeshTokenExpiring, eval_time: 14m}
      - alertname: PlatformMeshTokenExpiring
        eval_time: 16m
        exp_alerts:
          - exp_labels: {platformmesh: a/b, secret: a/old, severity: critical}
            exp_annotations:
              summary: The token in Secret a/old was not renewed, and has less than 2 days left.
              runbook_url: docs/metrics.md#platformmeshtokenexpiring

  - name: a provider that stays unready fires whatever its phase, and one that is Ready does not
    interval: 1m
    input_series:
      - series: platform_mesh_operator_provider{kind="ManagedProvider", provider="a/shop", phase="WaitingForProvider", ready="False"}
        values: 1x15 stale
      - series: platform_mesh_operator_provider{kind="ManagedProvider", provider="a/shop", phase="Deploying", ready="False"}
        values: _x15 1x25
      - series: platform_mesh_operator_provider{kind="Provider", provider="id/shop", phase="Ready", ready="True"}
        values: 1x40
    alert_rule_test:
      - {alertname: PlatformMeshProviderNotReady, eval_time: 29m}
      - alertname: PlatformMeshProviderNotReady
        eval_time: 31m
        exp_alerts:
          - exp_labels: {kind: ManagedProvider, provider: a/shop, severity: warning}
            exp_annotations:
              summary: The ManagedProvider a/shop has not been Ready for 30 minutes.
              runbook_url: docs/metrics.md#platformmeshprovidernotready

  - name: a Module that fails, one whose plan waits and one that has lost its state each have their alert
    interval: 1m
    input_series:
      - series: platform_mesh_operator_module{module="a/failing", ready="False", reason="Error"}
        values: 1x250
      - series: platform_mesh_operator_module{module="a/waiting", ready="False", reason="AwaitingApproval"}
        values: 1x250
      - series: platform_mesh_operator_module_wrong_state{module="a/lost"}
        values: 1x250
      - series: platform_mesh_operator_module_wrong_state{module="a/waiting"}
        values: 0x250
      - series: platform_mesh_operator_writes_total{kind="Job", verb="module"}
        values: 0+1x250
    alert_rule_test:
      - {alertname: PlatformMeshOperatorWritingWithoutEnd, eval_time: 4h}
      - {alertname: PlatformMeshModuleNotReady, eval_time: 89m}
      - alertname: PlatformMeshModuleNotReady
        eval_time: 91m
        exp_alerts:
          - exp_labels: {module: a/failing, severity: warning}
            exp_annotations:
              summary: Module a/failing has not been Ready for 90 minutes.
              runbook_url: docs/metrics.md#platformmeshmodulenotready
      - {alertname: PlatformMeshModuleWrongState, eval_time: 4m}
      - alertname: PlatformMeshModuleWrongState
        eval_time: 6m
        exp_alerts:
          - exp_labels: {module: a/lost, severity: critical}
            exp_annotations:
              summary: The state of Module a/lost is missing, or is not the one on record.
              runbook_url: docs/metrics.md#platformmeshmodulewrongstate
      - {alertname: PlatformMeshModulePlanWaiting, eval_time: 239m}
      - alertname: PlatformMeshModulePlanWaiting
        eval_time: 241m
        exp_alerts:
          - exp_labels: {module: a/waiting, severity: info}
            exp_annotations:
              summary: A plan for Module a/waiting has waited for approval for 4 hours.
              runbook_url: docs/metrics.md#platformmeshmoduleplanwaiting
