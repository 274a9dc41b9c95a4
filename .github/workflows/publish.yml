name: Publish to the Comfy Registry

on:
  push:
    tags: ["v*.*.*"]

permissions:
  contents: read

jobs:
  publish:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Add this repository's addresses, and check what is packed
        run: python scripts/archive.py --release "$GITHUB_REPOSITORY" "$GITHUB_REF_NAME" "$RUNNER_TEMP/node.zip"
      - name: Publish
        env:
          TOKEN: ${{ secrets.REGISTRY_ACCESS_TOKEN }}
        run: |
          pip install comfy-cli
          comfy --skip-prompt --no-enable-telemetry node publish --token "$TOKEN"
