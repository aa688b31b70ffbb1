#!/bin/sh
# Locks production to what staging runs. Its arguments select the staging cluster, such as
# `--context staging`. Commit the result in a pull request.
set -eu
cd "$(dirname "$0")"

pins=$(platform-mesh-operator pin shop --namespace platform-mesh-system --all -o yaml "$@")
cat > production/lock.yaml <<END
# promote.sh writes this file.
apiVersion: core.platform-mesh.io/v1alpha1
kind: PlatformMesh
metadata:
  name: shop
$pins
END
