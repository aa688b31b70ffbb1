# Lints a pull request, posts its plan for production, and adds that plan's id to the pull request.
# Merging it is then the approval, and applies only the plan that was posted.
#
# `plan` reads every Secret of the platform's namespace, so a branch must not be able to use its kubeconfig:
# - With `pull_request_target`, GitHub takes this file from the default branch. No step runs the branch's code.
# - Only the environment `production-plan` has the secret. Limit that environment to the default branch.
# - The runner needs kubectl, gh and platform-mesh-operator. It must be new for each job, and have no
#   credentials of its own, since any branch can start a workflow on it.
name: Plan
on: pull_request_target
permissions:
  contents: write
  pull-requests: write
jobs:
  plan:
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: self-hosted
    environment: production-plan
    defaults:
      run:
        shell: bash
    env:
      GH_TOKEN: ${{ github.token }}
      PULL_REQUEST: ${{ github.event.number }}
    steps:
    - uses: actions/checkout@v5
      with:
        ref: ${{ github.head_ref }}
        # GitHub runs no checks on a commit that is pushed with its own token. If this workflow is a
        # required check, put the token of a GitHub App into this secret.
        token: ${{ secrets.PLAN_TOKEN || github.token }}
    - name: Lint
      run: |
        for environment in staging production; do
          kubectl kustomize "$environment" | platform-mesh-operator render --strict -f - > /dev/null
        done
    - name: Post the plan
      env:
        PRODUCTION_KUBECONFIG: ${{ secrets.PRODUCTION_KUBECONFIG }}
      run: |
        kubectl kustomize production > "$RUNNER_TEMP/production.yaml"
        export KUBECONFIG="$RUNNER_TEMP/kubeconfig"
        trap 'rm "$KUBECONFIG"' EXIT
        printenv PRODUCTION_KUBECONFIG > "$KUBECONFIG"
        # It exits 2 when there are changes.
        platform-mesh-operator plan -f "$RUNNER_TEMP/production.yaml" -o markdown > "$RUNNER_TEMP/plan.md" || test $? -eq 2
        gh pr comment "$PULL_REQUEST" --body-file "$RUNNER_TEMP/plan.md"
    - name: Add the plan's id
      run: |
        id=$(sed -n '1s/^### \(plan-[0-9a-f]*\):.*/\1/p' "$RUNNER_TEMP/plan.md")
        if [ -n "$id" ] && ! grep -q "$id" production/approval.yaml; then
          sed -i "s/approvePlan: .*/approvePlan: $id/" production/approval.yaml
          git -c user.name=plan -c user.email=plan@example.com commit -m "Approve $id" production/approval.yaml
          git push
        fi
