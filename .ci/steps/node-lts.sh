# Runs the tests on the newest LTS line of Node. The rest of CI uses the oldest Node that is supported.
set -euo pipefail

tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
micromamba create -qy -p "$tools/conda" -c conda-forge 'nodejs=26'
export PATH="$tools/conda/bin:$PATH"
node --version
node node_modules/vitest/vitest.mjs run --project quick
