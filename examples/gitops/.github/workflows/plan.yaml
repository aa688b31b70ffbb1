# Lints a pull request, posts what it would change, and adds the id of production's plan to the pull request.
# Merging it is then the approval, and applies only the plan that was posted. A grave risk stops the workflow before
# the id, unless the pull request has the label `accept-risks`.
#
# `plan` reads every Secret of the platform's namespace, so a branch must not be able to use a kubeconfig:
# - With `pull_request_target`, GitHub takes this file from the default branch. No step runs the branch's code.
# - The branch chooses the charts, so no chart gets the values of a Secret.
# - Only the environment `plan` has the secrets. Limit that environment to the default branch.
# - The runner needs git, helm, kubectl, gh and platform-mesh-operator. The runner must be new for each job, and
#   have no credentials of its own, since any branch can start a workflow on it.
name: Plan
on:
  pull_request_target:
    types: [opened, reopened, synchronize, labeled]
permissions:
  contents: write
  pull-requests: write
jobs:
  plan:
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: self-hosted
    environment: plan
    defaults:
      run:
        shell: bash
    env:
      GH_TOKEN: ${{ github.token }}
      PULL_REQUEST: ${{ github.event.number }}
      BASE_BRANCH: ${{ github.base_ref }}
      ACCEPTS_RISKS: ${{ contains(github.event.pull_request.labels.*.name, 'accept-risks') }}
    steps:
    - uses: actions/checkout@v5
      with:
        ref: ${{ github.head_ref }}
        fetch-depth: 0
        # GitHub runs no checks on a commit that is pushed with its own token. If this workflow is a
        # required check, put the token of a GitHub App into this secret.
        token: ${{ secrets.PLAN_TOKEN || github.token }}
    - name: Lint
      run: |
        for environment in staging production; do
          kubectl kustomize "$environment" > "$RUNNER_TEMP/$environment.yaml"
          platform-mesh-operator render --strict -f "$RUNNER_TEMP/$environment.yaml" > /dev/null
        done
    - name: Log in to the registry
      env:
        # A Docker configuration that can only pull.
        REGISTRY_LOGIN: ${{ secrets.REGISTRY_LOGIN || '{}' }}
      run: mkdir -p ~/.docker && printenv REGISTRY_LOGIN > ~/.docker/config.json
    - name: Post staging's plan, with the OCM version that the branch asks for
      env:
        CLUSTER: ${{ secrets.STAGING_KUBECONFIG }}
      run: |
        export KUBECONFIG="$RUNNER_TEMP/kubeconfig"
        trap 'rm "$KUBECONFIG"' EXIT
        printenv CLUSTER > "$KUBECONFIG"
        # `plan` exits 2 when there are changes.
        platform-mesh-operator plan -f "$RUNNER_TEMP/staging.yaml" --secret-values=false -o markdown > "$RUNNER_TEMP/staging.md" ||
          { test $? -eq 2 && gh pr comment "$PULL_REQUEST" --body-file "$RUNNER_TEMP/staging.md"; }
    - name: Post what changes in production, with no cluster
      run: |
        git worktree add --quiet --detach "$RUNNER_TEMP/base" "$(git merge-base HEAD "origin/$BASE_BRANCH")"
        kubectl kustomize "$RUNNER_TEMP/base/production" > "$RUNNER_TEMP/base.yaml"
        plan() { platform-mesh-operator plan --base "$RUNNER_TEMP/base.yaml" -f "$RUNNER_TEMP/production.yaml" "$@"; }
        plan -o html > "$RUNNER_TEMP/production.html" || test $? -eq 2
        code=0
        plan -o markdown --fail-on data,crd,chart,refused,shrink,not-previewed > "$RUNNER_TEMP/production.md" || code=$?
        test $code -eq 0 || gh pr comment "$PULL_REQUEST" --body-file "$RUNNER_TEMP/production.md"
        case "$code $ACCEPTS_RISKS" in 0* | 2* | "3 true") ;; *) exit $code ;; esac
    - uses: actions/upload-artifact@v5
      if: ${{ !cancelled() }}
      with:
        name: production
        path: ${{ runner.temp }}/production.html
        if-no-files-found: ignore
    - name: Post production's plan, and add its id
      env:
        CLUSTER: ${{ secrets.PRODUCTION_KUBECONFIG }}
      run: |
        export KUBECONFIG="$RUNNER_TEMP/kubeconfig"
        trap 'rm "$KUBECONFIG"' EXIT
        printenv CLUSTER > "$KUBECONFIG"
        platform-mesh-operator plan -f "$RUNNER_TEMP/production.yaml" --manifests=false -o markdown > "$RUNNER_TEMP/plan.md" ||
          { test $? -eq 2 && gh pr comment "$PULL_REQUEST" --body-file "$RUNNER_TEMP/plan.md"; }
        id=$(sed -n '1s/^### \(plan-[0-9a-f]*\):.*/\1/p' "$RUNNER_TEMP/plan.md")
        if [ -n "$id" ] && ! grep -q "$id" production/approval.yaml; then
          sed -i "s/approvePlan: .*/approvePlan: $id/" production/approval.yaml
          git -c user.name=plan -c user.email=plan@example.com commit -m "Approve $id" production/approval.yaml
          git push
        fi
