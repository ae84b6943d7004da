version: v2
clean: true
inputs:
  - directory: ../../proto
    paths: [../../proto/fenceline/v1]
managed:
  enabled: true
  override:
    - { file_option: go_package_prefix, value: example.com/fenceline/gen }
plugins:
  - { local: [go, tool, protoc-gen-go], out: gen, opt: paths=source_relative }
  - { local: [go, tool, protoc-gen-connect-go], out: gen, opt: paths=source_relative }
