apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "operator.metadata" (list . dict) | nindent 2 }}
