# Runs the Python and Go examples, grpcurl and buf curl against a real server, and every adapter
# through the conformance runner. Needs python and go.
set -euo pipefail

tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
micromamba create -qy -p "$tools/conda" -c conda-forge grpcurl
python3 -m venv "$tools/venv"
PATH="$tools/venv/bin:$tools/conda/bin:$PATH" npm run -s test:slow -- examples/languages
