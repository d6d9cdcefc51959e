# shellcheck shell=bash
# Runs the commands of docs/getting-started.md, and looks for the output that the page shows.

# page_blocks LANGUAGE FIRST: prints the page's code blocks in that language, from the one with that number on.
page_blocks() {
  awk -v fence="\`\`\`$1" -v first="$2" '
    /^```/ { wanted = $0 == fence && ++count >= first; next }
    wanted' docs/getting-started.md
}

# Ages, the names of bumper's pods and the widths of columns differ from run to run.
stable_text() { sed -E 's/\b[0-9]+s\b/AGE/g; s/bumper-[a-z0-9]+-[a-z0-9]{5}/POD/g; s/ +/ /g'; }

# The first block names the images, and builds and pushes bumper's. load_images has put them on the nodes instead.
follow_getting_started() {
  local missing
  say "following docs/getting-started.md"
  page_blocks sh 2 >"$WORK/page.sh"
  isolated "IMAGE=$IMAGE" APP_IMAGE=localhost/busybox:local \
    timeout $((2 * PATIENCE)) bash -euo pipefail "$WORK/page.sh" 2>&1 | tee "$WORK/page.log"

  page_blocks console 1 | stable_text >"$WORK/page.shown"
  [[ -s $WORK/page.shown ]] || die "the page shows no output"
  missing=$(grep -vxFf <(stable_text <"$WORK/page.log") "$WORK/page.shown" || true)
  expect "lines that the page shows, and its commands did not print" "" "$missing"
  expect "Helm's releases after the page's clean-up" "" "$(helm list --all-namespaces --short)"
}
