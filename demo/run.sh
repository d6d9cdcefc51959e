#!/usr/bin/env bash
# Shows bumper at work on a throwaway control plane, and fails if what it shows is wrong.
#
#   --playground  sets the same scene, and hands it over until Ctrl-C
#   --picture     runs the demo, and redraws docs/rollback.svg from what happened
#
# BUMPER_BINARY names a binary to show in place of a fresh build.
set -euo pipefail

MODE=${1:-}
case $#:$MODE in
  0: | 1:--playground | 1:--picture) ;;
  *) echo "usage: $0 [--playground | --picture]" >&2; exit 2 ;;
esac

BINARY=${BUMPER_BINARY:-}
[[ -z $BINARY || $BINARY == /* ]] || BINARY=$PWD/$BINARY

cd "$(dirname "$0")/.."
source tests/bed/control-plane.sh
source demo/screen.sh
if [[ -x $BIN/kube-controller-manager ]] && command -v cargo >/dev/null; then
  source demo/pods.sh
else
  source demo/statuses.sh
fi
source demo/scene.sh
source demo/story.sh
source demo/playground.sh

[[ $BINARY ]] || BINARY=$(tests/bed/build.sh)
[[ -f $BINARY && -x $BINARY ]] || die "$BINARY is not a program"

set_the_scene
if [[ $MODE == --playground ]]; then
  playground
else
  tell_the_story
fi
if [[ $MODE == --picture ]]; then
  awk -v names="${APPS[*]}" -f demo/picture.awk "$WORK/timeline" >"$WORK/rollback.svg"
  cp "$WORK/rollback.svg" docs/rollback.svg
  say "docs/rollback.svg shows this run."
fi
