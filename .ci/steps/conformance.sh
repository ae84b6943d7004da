# The conformance runner against three nodes behind nginx. Its other tests need nothing but Node and Postgres.
set -euo pipefail
source .ci/lib.sh

apt_install nginx
npx vitest run --project nginx
