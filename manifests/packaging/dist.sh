#!/usr/bin/env bash
# dist.sh [PROFILE]   writes the binary's tarball, the image, the chart and their checksums to target/dist
#
# PROFILE is one of cargo's, and is `release` by default. BUMPER_BINARY names a static binary to pack in place of a
# fresh build. docs/install.md describes the files.
set -euo pipefail
cd "$(dirname "$0")/../.."
umask 022

readonly PROFILE=${1:-release} DIST=target/dist CHART=manifests/chart

say() { echo "dist: $*" >&2; }
die() { say "$@"; exit 1; }

# shellcheck source=manifests/packaging/helm.sh
source manifests/packaging/helm.sh

# --- The binary ---------------------------------------------------------------

# Before 2.34, glibc loads its resolver from shared libraries at run time, and the image has none.
check_c_library() {
  local libc
  libc=$(getconf GNU_LIBC_VERSION 2>/dev/null) || return 0 # another C library, such as musl
  printf '%s\n' "glibc 2.34" "$libc" | sort --check=quiet --version-sort ||
    die "a static binary that is linked with $libc could resolve no host name; build with glibc 2.34 or later, or from the Dockerfile"
}

# build_binary FILE. The flags apply to the binary alone, so the dependencies are those of any other build.
build_binary() {
  local built
  check_c_library
  say "building a static binary with the $PROFILE profile"
  built=$(cargo rustc --locked --profile "$PROFILE" --bin bumper --message-format json-render-diagnostics \
    -- -C target-feature=+crt-static -C strip=symbols | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
  install -m 755 "$built" "$1"
  blank_folder "$1" "${CARGO_HOME:-$HOME/.cargo}" registry/src
  blank_folder "$1" "$(rustc --print sysroot)" lib/rustlib/src
}

# blank_folder FILE FOLDER BELOW: overwrites FOLDER with as many underscores, wherever FILE has FOLDER/BELOW.
# A dependency holds the paths of its sources for its panic messages, and those name the builder's home folder.
# rustc's --remap-path-prefix would remove them too, but only by compiling every dependency again.
blank_folder() {
  FOLDER=${2%/} BELOW=$3 perl -0777 -pi -e 's{\Q$ENV{FOLDER}\E(?=/\Q$ENV{BELOW}\E/)}{"_" x length $&}ge' "$1"
}

is_static() { [[ $(head -c 4 "$1" | tr -d '\0') == $'\x7fELF' && $(ldd "$1" 2>/dev/null) != *'=>'* ]]; }

# --- The archives -------------------------------------------------------------

# pack FOLDER NAME...: prints a tar archive that depends only on the files' names, modes and contents, and on EPOCH.
pack() { tar --create --format ustar --sort name --mtime "@$EPOCH" --owner 0 --group 0 --numeric-owner --directory "$@"; }

# add_blob TYPE: stores standard input in the image, and prints the fields of its descriptor.
add_blob() {
  local file=$STAGE/blob sum
  cat >"$file"
  sum=$(sha256sum <"$file" | cut -d ' ' -f 1)
  printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%s' "$1" "$sum" "$(stat -c %s "$file")"
  mv "$file" "$STAGE/image/blobs/sha256/$sum"
}

# sum_in DESCRIPTOR
sum_in() { grep -oE '[0-9a-f]{64}' <<<"$1"; }

# The image takes its user and its command from the Dockerfile, so that the two cannot differ.
from_dockerfile() { sed -n "s/^$1 //p" Dockerfile | grep . || die "the Dockerfile has no $1"; }

# Prints an OCI image layout as a tar archive.
pack_image() {
  local image=$STAGE/image name=localhost/bumper:$VERSION user entrypoint command layer config manifest
  user=$(from_dockerfile USER)
  entrypoint=$(from_dockerfile ENTRYPOINT)
  command=$(from_dockerfile CMD)
  mkdir -p "$image/blobs/sha256"

  # The layer is not compressed, so its digest is also its diff id. A push compresses it.
  layer=$(pack "$STAGE" bumper | add_blob layer.v1.tar)
  config=$(add_blob config.v1+json <<END
{"os":"linux","architecture":"$ARCH","created":"$(date --utc --date "@$EPOCH" +%FT%TZ)",
"config":{"User":"$user","Entrypoint":$entrypoint,"Cmd":$command},
"rootfs":{"type":"layers","diff_ids":["sha256:$(sum_in "$layer")"]}}
END
  )
  manifest=$(add_blob manifest.v1+json <<END
{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json","config":{$config},"layers":[{$layer}]}
END
  )
  echo '{"imageLayoutVersion":"1.0.0"}' >"$image/oci-layout"
  cat >"$image/index.json" <<END
{"schemaVersion":2,"manifests":[{$manifest,
"annotations":{"io.containerd.image.name":"$name","org.opencontainers.image.ref.name":"$name"}}]}
END
  # Docker's classic image store reads this file instead of index.json.
  cat >"$image/manifest.json" <<END
[{"Config":"blobs/sha256/$(sum_in "$config")","RepoTags":["$name"],"Layers":["blobs/sha256/$(sum_in "$layer")"]}]
END
  pack "$image" oci-layout index.json manifest.json blobs
}

# package_chart FOLDER. Helm records the files' times, so it gets a copy whose times are fixed.
package_chart() {
  cp -r "$CHART" "$STAGE/chart"
  find "$STAGE/chart" -exec touch --date "@$EPOCH" {} +
  "$HELM" package "$STAGE/chart" --destination "$1" >/dev/null
}

# --- The run ------------------------------------------------------------------

[[ $(uname -s) == Linux ]] || die "this needs Linux; elsewhere, build the image from the Dockerfile"
shopt -s inherit_errexit # only here, as the bash of macOS lacks it
case $(uname -m) in
  x86_64) ARCH=amd64 ;;
  aarch64) ARCH=arm64 ;;
  *) ARCH=$(uname -m) ;;
esac
VERSION=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
# The chart's appVersion is the tag that it looks for.
grep -qxE "appVersion: \"?$VERSION\"?" "$CHART/Chart.yaml" || die "the chart's appVersion is not $VERSION, as in Cargo.toml"
EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || echo 0)}
HELM=$(find_helm)

STAGE=$(mktemp -d -t bumper-dist.XXXXXX)
trap 'rm -rf "$STAGE"' EXIT
if [[ ${BUMPER_BINARY:-} ]]; then
  install -m 755 "$BUMPER_BINARY" "$STAGE/bumper"
else
  build_binary "$STAGE/bumper"
fi
is_static "$STAGE/bumper" || die "${BUMPER_BINARY:-what cargo built} is not a static binary"

mkdir "$STAGE/dist"
pack "$STAGE" bumper | gzip --no-name >"$STAGE/dist/bumper-$VERSION-linux-$ARCH.tar.gz"
pack_image >"$STAGE/dist/bumper-$VERSION-linux-$ARCH.oci.tar"
package_chart "$STAGE/dist"
(cd "$STAGE/dist" && LC_ALL=C && sha256sum bumper-* >SHA256SUMS)

# The folder is replaced whole, so that a pattern such as bumper-*.tgz matches one file.
mkdir -p target
rm -rf "$DIST"
mv "$STAGE/dist" "$DIST"
du -h "$DIST"/* >&2
