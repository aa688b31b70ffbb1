apiVersion: v1
kind: Service
metadata:
  {{- include "operator.metadata" (list . dict) | nindent 2 }}
spec:
  selector:
    app: {{ include "operator.name" . }}
  ports:
    - name: metrics
      port: {{ .Values.metrics.port }}
      targetPort: metrics
