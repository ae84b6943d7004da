# Installs the packages as users do, and runs them: from a tarball, from git, in a browser and behind nginx.
set -euo pipefail
source .ci/lib.sh

apt_install git chromium nginx openssl
npm run -s test:slow -- examples/deploy
