# Drives the console in Debian's Chromium, against real servers.
set -euo pipefail
source .ci/lib.sh

apt_install chromium fonts-dejavu-core
npm run -s test:browser
