# Lints a pull request, posts its plan for production, and adds that plan's id to the pull request.
# Merging it is then the approval, and applies only the plan that was posted.
#
# The runner needs kubectl, gh and platform-mesh-operator, and a kubeconfig for production. It only
# reads the cluster.
name: Plan
on: pull_request
permissions:
  contents: write
  pull-requests: write
jobs:
  plan:
    runs-on: self-hosted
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
      run: |
        # It exits 2 when there are changes.
        kubectl kustomize production | platform-mesh-operator plan -f - -o markdown > "$RUNNER_TEMP/plan.md" || test $? -eq 2
        gh pr comment "$PULL_REQUEST" --body-file "$RUNNER_TEMP/plan.md"
    - name: Add the plan's id
      run: |
        id=$(sed -n '1s/^### \(plan-[0-9a-f]*\):.*/\1/p' "$RUNNER_TEMP/plan.md")
        if [ -n "$id" ] && ! grep -q "$id" production/approval.yaml; then
          sed -i "s/approvePlan: .*/approvePlan: $id/" production/approval.yaml
          git -c user.name=plan -c user.email=plan@example.com commit -m "Approve $id" production/approval.yaml
          git push
        fi
