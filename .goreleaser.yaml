# Builds the files of a release into dist/. See docs/development/testing.md.
version: 2
project_name: leasesvc

builds:
  - &build
    id: leasesvc
    main: ./cmd/leasesvc
    env: [CGO_ENABLED=0]
    flags: [-trimpath, -buildvcs=false]
    ldflags: ["-s -w -X main.version=v{{ .Version }}"]
    # With fixed times, one commit and toolchain give one checksum.
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
  - <<: *build
    id: lambda
    binary: bootstrap
    targets: [linux_amd64, linux_arm64]
    hooks:
      # A "before" hook may not write to dist/. This one runs for each target, and packs the clients for one of them.
      post: '{{ if eq .Arch .Runtime.Goarch }}scripts/pack-clients {{ .Version }} "{{ dir (dir .Path) }}"{{ else }}true{{ end }}'

archives:
  - &archive
    id: leasesvc
    ids: [leasesvc]
    name_template: "leasesvc_v{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    builds_info: {owner: root, group: root, mode: 0755}
    files:
      - src: LICENSE
        info: {owner: root, group: root, mode: 0644, mtime: "{{ .CommitDate }}"}
  - <<: *archive
    id: lambda
    ids: [lambda]
    name_template: "leasesvc_v{{ .Version }}_lambda_{{ .Arch }}"
    formats: [zip]

nfpms:
  - ids: [leasesvc]
    formats: [deb, rpm]
    file_name_template: "leasesvc_v{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    description: Locks, leader election and once-per-tick cron jobs over HTTP, on Postgres
    homepage: https://github.com/leasesvc/leasesvc
    maintainer: The leasesvc project
    license: MIT
    mtime: "{{ .CommitDate }}"
    contents:
      - {src: deploy/leasesvc.service, dst: /usr/lib/systemd/system/leasesvc.service, file_info: {mode: 0644}}
      - {src: deploy/leasesvc-cron@.service, dst: /usr/lib/systemd/system/leasesvc-cron@.service, file_info: {mode: 0644}}
      - {src: LICENSE, dst: /usr/share/doc/leasesvc/copyright, file_info: {mode: 0644}}

checksum:
  name_template: SHA256SUMS
  extra_files:
    - glob: ./dist/leasesvc-*.tgz
    - glob: ./dist/leasesvc-*.whl
changelog:
  disable: true
release:
  disable: true
