#!/bin/sh
# Writes the package fenceline.v1 beside this file.
set -eu
cd "$(dirname "$0")"
protos=../../proto
python -m grpc_tools.protoc -I "$protos" --python_out=. --pyi_out=. --grpc_python_out=. "$protos"/fenceline/v1/*.proto
