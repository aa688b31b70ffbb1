{{- if .Values.approvalPolicy.enabled }}
{{- $name := print (include "operator.name" .) "-approval" }}
{{- /* It has no namespace, and each installation needs its own. */}}
{{- if .Values.watchNamespaces }}{{ $name = print $name "-" .Release.Namespace }}{{ end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "operator.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- with .Values.watchNamespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }} }
    {{- end }}
    resourceRules:
      - apiGroups: [core.platform-mesh.io]
        apiVersions: ["*"]
        resources: [platformmeshes, modules]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [providers.platform-mesh.io]
        apiVersions: ["*"]
        resources: [managedproviders]
        operations: [CREATE, UPDATE]
  variables:
    # The fields that matter, with their defaults. A create has no old object, and a delete no new one.
    {{- range $name, $object := dict "new" "object" "old" "oldObject" }}
    - name: {{ $name }}Object
      expression: "{{ $object }} == null ? dyn({}) : dyn({{ $object }})"
    - name: {{ $name }}
      expression: >-
        {
          'plan': string(variables.{{ $name }}Object.?spec.approval.approvePlan.orValue('')),
          'annotatedPlan': string(variables.{{ $name }}Object.?metadata.annotations[?'core.platform-mesh.io/approve-plan'].orValue('')),
          'approvedBy': string(variables.{{ $name }}Object.?metadata.annotations[?'core.platform-mesh.io/approved-by'].orValue('')),
          'requestedBy': string(variables.{{ $name }}Object.?metadata.annotations[?'core.platform-mesh.io/requested-by'].orValue('')),
          'adopt': string(variables.{{ $name }}Object.?metadata.annotations[?'core.platform-mesh.io/adopt-state'].orValue('')),
          'restore': string(variables.{{ $name }}Object.?metadata.annotations[?'core.platform-mesh.io/restore-state'].orValue('')),
          'manual': variables.{{ $name }}Object.?spec.approval.mode.orValue('') == 'Manual' ? 'yes' : '',
          'autoPrune': variables.{{ $name }}Object.?spec.approval.autoPrune.orValue(false) == true ? 'yes' : '',
          'deletes': variables.{{ $name }}Object.?spec.deletionPolicy.orValue('') == 'Delete' ? 'yes' : '',
          'rollbackTo': string(variables.{{ $name }}Object.?spec.rollbackTo.optMap(n, string(n)).orValue(''))
        }
    {{- end }}
    - name: set
      expression: variables.new.filter(key, variables.new[key] != '' && variables.new[key] != variables.old[key])
    - name: mayApprove
      expression: >-
        authorizer.group(request.resource.group).resource(request.resource.resource)
        .namespace(request.namespace).name(object == null ? oldObject.metadata.name : object.metadata.name)
        .check('approve').allowed()
  validations:
    - expression: "!variables.set.exists(key, key in ['plan', 'annotatedPlan', 'approvedBy']) || variables.mayApprove"
      messageExpression: "'approving a plan needs the verb `approve` on this ' + request.kind.kind"
      reason: Forbidden
    - expression: "!variables.set.exists(key, key in ['adopt', 'restore']) || variables.mayApprove"
      message: restoring or adopting a state needs the verb `approve` on this Module
      reason: Forbidden
    - expression: "!variables.set.exists(key, key in ['autoPrune', 'deletes', 'rollbackTo']) || variables.mayApprove"
      messageExpression: "'setting autoPrune, rollbackTo or `deletionPolicy: Delete` needs the verb `approve` on this ' + request.kind.kind"
      reason: Forbidden
    - expression: object == null || variables.old.manual == '' || variables.new.manual != '' || variables.mayApprove
      messageExpression: "'leaving the mode Manual needs the verb `approve` on this ' + request.kind.kind"
      reason: Forbidden
    # An approver has seen the steps of the rollout, and counts on the record being kept.
    - expression: >-
        object == null || variables.old.manual == ''
        || (variables.newObject.?spec.rollout == variables.oldObject.?spec.rollout
          && variables.newObject.?spec.revisionHistoryLimit == variables.oldObject.?spec.revisionHistoryLimit)
        || variables.mayApprove
      message: changing rollout or revisionHistoryLimit in the mode Manual needs the verb `approve` on this PlatformMesh
      reason: Forbidden
    # Otherwise it could be made again without its gate. Kubernetes itself must be able to empty a namespace.
    - expression: >-
        object != null || (variables.old.manual == '' && variables.old.deletes == '')
        || request.userInfo.username in [
          'system:kube-controller-manager',
          'system:serviceaccount:kube-system:namespace-controller',
          'system:serviceaccount:kube-system:generic-garbage-collector'
        ]
        || variables.mayApprove
      messageExpression: "'deleting a ' + request.kind.kind + ' that is Manual or has `deletionPolicy: Delete` needs the verb `approve` on it'"
      reason: Forbidden
    # A restore brings other people's names. They carry the old UID, so the operator ignores them.
    {{- range $key, $annotation := dict "approvedBy" "approved-by" "requestedBy" "requested-by" }}
    - expression: >-
        oldObject == null || !('{{ $key }}' in variables.set)
        || !variables.new.{{ $key }}.contains('@' + oldObject.metadata.uid + ' ')
        || variables.new.{{ $key }}.split(' ', 2)[1] == request.userInfo.username
      message: the annotation core.platform-mesh.io/{{ $annotation }} must name the user who sets it
      reason: Forbidden
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "operator.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
