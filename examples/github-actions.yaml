# A project's own workflow, which tests it on Coracle. Copy it to .github/workflows, and set the repository
# variable CORACLE_ARCHIVE to the URL of a release archive.
name: Tests

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4

      - name: Install Coracle
        env:
          ARCHIVE: ${{ vars.CORACLE_ARCHIVE }}
        run: curl -fsSL "$ARCHIVE" | sudo tar -xz -C /usr/local/bin --strip-components=1 --wildcards '*/coracle'

      - name: Test the controllers with envtest
        run: KUBEBUILDER_ASSETS=$(coracle envtest "$RUNNER_TEMP/assets") go test ./...

      # If this fails, the log ends with the hop where the rollout stopped, the cause and the fix.
      - name: Roll the image out on real containers
        run: |
          docker build --tag app:ci .
          docker save --output app.tar app:ci
          sudo coracle run -- sh -ec '
            coracle image import app.tar
            kubectl apply -f deploy/
            coracle why --wait --timeout 3m'
