# shellcheck shell=bash
# Builds the images that the scenarios run, and puts them on the cluster's nodes.

check_image_tools() {
  has buildah || die "needs buildah"
  is_static "$(type -P busybox)" || die "needs a static busybox, which Debian calls busybox-static"
  as_root true || die "needs root, or sudo, for buildah"
}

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

# The apps run in busybox. The watcher example's image adds kubectl.
build_app_images() {
  local root=$WORK/tools/root applet file
  local build=(--build-arg BASE=scratch --file "$EXAMPLE/Dockerfile" "$WORK/tools")
  say "building the apps' images"
  install -D -t "$root/bin" "$(type -P busybox)"
  for applet in sh sleep timeout head httpd cat rm touch; do ln -s busybox "$root/bin/$applet"; done
  build_image busybox "${build[@]}"

  install -t "$root/bin" "$(type -P kubectl)"
  # conda-forge's kubectl links no library, yet asks for the dynamic loader.
  { ldd /bin/sh "$(type -P kubectl)" 2>/dev/null || true; } | awk '/\(0x/ && $(NF-1) ~ /^\// { print $(NF-1) }' |
    while read -r file; do install -D "$file" "$root$file"; done
  build_image watcher-tools "${build[@]}"
}

# The command is the user's, so it keeps their environment, apart from the kubeconfig.
load_images() {
  local archive
  for archive in "$PWD/$DIST"/*.oci.tar "$WORK"/images/*.tar; do
    say "loading ${archive##*/}"
    KUBECONFIG=$CLUSTER bash -c "$LOAD_IMAGE ${archive@Q}" >/dev/null || die "this failed: $LOAD_IMAGE $archive"
  done
}
