# shellcheck shell=bash
# Builds the images that the scenarios run.

make_dist() {
  manifests/packaging/dist.sh "$PROFILE"
  (cd "$DIST" && sha256sum --check --quiet SHA256SUMS)
}

# build_image NAME BUILDAH_ARGS...: writes localhost/NAME:local to WORK/images.
# With vfs and chroot, buildah also works in a container.
build_image() {
  local name=$1 buildah=(as_root buildah --root "$WORK/storage" --runroot "$WORK/run" --storage-driver vfs)
  shift
  mkdir -p "$WORK/images" "$WORK/cni"
  "${buildah[@]}" bud --quiet --pull-never --isolation chroot --cni-config-dir "$WORK/cni" \
    --tag "localhost/$name:local" "$@" >/dev/null
  "${buildah[@]}" push --quiet "localhost/$name:local" "docker-archive:$WORK/images/$name.tar:localhost/$name:local"
}

build_example_image() {
  local root=$WORK/tools/root applet file
  say "building the example's image"
  install -D -t "$root/bin" "$(type -P busybox)" "$(type -P kubectl)"
  for applet in sh sleep timeout; do ln -s busybox "$root/bin/$applet"; done
  # conda-forge's kubectl links no library, yet asks for the dynamic loader.
  { ldd /bin/sh "$(type -P kubectl)" 2>/dev/null || true; } | awk '/\(0x/ && $(NF-1) ~ /^\// { print $(NF-1) }' |
    while read -r file; do install -D "$file" "$root$file"; done
  build_image watcher-tools --build-arg BASE=scratch --file "$EXAMPLE/Dockerfile" "$WORK/tools"
}
