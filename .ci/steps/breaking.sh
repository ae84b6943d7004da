# The protocol and the log format only grow. At a release, move the baseline forward:
#   npx buf build --exclude-source-info -o .ci/proto-baseline.binpb
set -euo pipefail

npx buf breaking --against .ci/proto-baseline.binpb
