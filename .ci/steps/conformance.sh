# The conformance runner against three nodes behind nginx. Its other tests need nothing but Node and Postgres.
set -euo pipefail
source .ci/lib.sh

apt_install nginx
FENCELINE_TEST_NGINX=1 npm run -s test:slow -- conformance/test/deployments.slow.test.ts -t nginx
