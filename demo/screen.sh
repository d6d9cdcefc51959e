# shellcheck shell=bash
# How the demo prints its headings, its commands and their output.

BOLD='' CYAN='' GREEN='' PLAIN=''
if [[ -t 1 && -z ${NO_COLOR:-} ]]; then
  BOLD=$'\e[1m' CYAN=$'\e[36m' GREEN=$'\e[32m' PLAIN=$'\e[0m'
fi

heading() { printf '\n%s\n' "$BOLD$*$PLAIN"; }
say() { printf '  %s\n' "$@"; }
good() { say "${GREEN}ok:$PLAIN $*"; }

# Unlike sed, this passes each line on at once, also into a pipe.
indent() {
  local line
  while IFS= read -r line; do printf '    %s\n' "$line"; done
}

# show COMMAND [EXIT_CODE]: prints and runs the command, and fails unless it exits with that code, or else with 0.
# The command is one string, so that what is printed is exactly what runs.
show() {
  local code=0 expected=${2:-0}
  say "$CYAN\$ $1$PLAIN"
  eval "$1" 2>&1 | tee "$WORK/shown" | indent || code=$?
  ((code == expected)) || die "expected \`$1\` to exit with $expected, but it exited with $code"
}

# expect_shown PATTERN: fails unless a line of the last command's output matches.
expect_shown() { grep -Eq "$1" "$WORK/shown" || die "expected the output above to match [$1]"; }
