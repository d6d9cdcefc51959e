# Draws the demo's timeline as an SVG image, with a row for each Deployment in the variable `names`.
# A line of the timeline starts with its second, and goes on in one of these ways:
#
#   edit VALUE LABEL...   The ConfigMap was edited.
#   PHASE NAME            A Deployment entered one of the phases that statuses.sh describes.
#   drained NAME          One of its pods was deleted.
#   end                   The story ended.

function x(second) { return int(LEFT + (RIGHT - LEFT) * (second - first) / (last - first)) }
function y(name) { return TOP + ROW * (row[name] - 1) }

function text(left, top, class, words) {
  printf "<text x=\"%d\" y=\"%d\"%s>%s</text>\n", left, top, (class == "" ? "" : " class=\"" class "\""), words
}

function box(left, top, width, class) {
  printf "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"12\" class=\"%s\"/>\n", left, top, width, class
}

function marker(left, top, bottom, class) {
  printf "<path d=\"M%d %dV%d\" class=\"%s\"/>\n", left, top, bottom, class
}

function legend(left, class, words) {
  box(left, BOTTOM + 40, 12, class)
  text(left + 18, BOTTOM + 51, "", words)
}

$2 == "edit" {
  edits++
  edited_at[edits] = $1
  value[edits] = $3
  label[edits] = $4
  for (i = 5; i <= NF; i++) label[edits] = label[edits] " " $i
}

# A phase lasts until the Deployment's next one. What precedes the first edit is the setting of the scene.
edits && $2 ~ /^(starting|crashing|stuck|restored|ready)$/ {
  if ($3 in open) ended_at[open[$3]] = $1
  open[$3] = ++bars
  began_at[bars] = $1
  phase[bars] = ($2 == "stuck" ? "crashing" : $2 == "restored" ? "ready" : $2)
  owner[bars] = $3
  if ($2 == "starting") restarts[edits]++
}

$2 == "restored" { restored_at = $1 }
$2 == "drained" { drained_at = $1; drained = $3 }
$2 == "end" { finished_at = $1 }

END {
  count = split(names, apps, " ")
  for (i = 1; i <= count; i++) row[apps[i]] = i
  WIDTH = 760; LEFT = 92; RIGHT = 740; TOP = 106; ROW = 20
  BOTTOM = TOP + ROW * count; HEIGHT = BOTTOM + 90
  # The axis has a margin at each end, so that the labels fit.
  first = edited_at[1] - 1; last = finished_at + 5

  printf "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" role=\"img\">\n",
    WIDTH, HEIGHT, WIDTH, HEIGHT
  print "<title>A good edit spreads in steps, a bad one is rolled back in the first app, and the revert restarts nothing</title>"
  # The image has a background of its own, so it stays readable on a page whose theme is not the system's.
  print "<style>text{font:13px system-ui,sans-serif;fill:#1f2328}.bold{font-weight:600}.page{fill:#fff;stroke:#d1d9e0}"
  print ".ready{fill:#b4e2c0}.starting{fill:#2f81f7}.crashing,.alarm{fill:#cf222e}"
  print ".alarm{font-weight:600;text-anchor:end}"
  print ".edit{stroke:#818b98}.halt{stroke:#cf222e;stroke-width:2;stroke-dasharray:4 3}"
  print "@media(prefers-color-scheme:dark){text{fill:#e6edf3}.page{fill:#0d1117;stroke:#3d444d}.ready{fill:#1c4a2c}"
  print ".crashing,.alarm{fill:#ff7b72}.halt{stroke:#ff7b72}}</style>"
  printf "<rect class=\"page\" x=\".5\" y=\".5\" width=\"%d\" height=\"%d\" rx=\"6\"/>\n", WIDTH - 1, HEIGHT - 1
  text(20, 28, "bold", "Three edits of a ConfigMap that " count " Deployments use")

  for (i = 1; i <= count; i++) {
    text(20, y(apps[i]) + 11, "", apps[i])
    box(LEFT, y(apps[i]), RIGHT - LEFT, "ready")
  }
  for (i = 1; i <= bars; i++) {
    if (phase[i] != "ready") box(x(began_at[i]), y(owner[i]), x(ended_at[i]) - x(began_at[i]), phase[i])
  }
  for (i = 1; i <= edits; i++) {
    left = x(edited_at[i])
    marker(left, 48, BOTTOM - 4, "edit")
    text(left + 6, 60, "bold", label[i])
    text(left + 6, 77, "", "workers: " value[i])
    text(left + 6, 94, "", "reaches " (restarts[i] + 0) " of " count)
  }
  # The revert can follow within the same second, so the rollback's line is set a little to the left of it.
  marker(x(restored_at) - 3, TOP - 4, BOTTOM + 18, "halt")
  text(x(restored_at) - 10, BOTTOM + 16, "alarm", "bumper rolls it back")
  if (drained != "") {
    box(x(drained_at), y(drained), 4, "starting")
    text(x(drained_at) + 8, y(drained) + 11, "", "a drained pod starts well")
  }

  legend(20, "ready", "healthy")
  legend(110, "starting", "restarting")
  legend(216, "crashing", "its one new pod crashes, and the old ones serve")
  caption = "Drawn from " (finished_at - edited_at[1]) " seconds of make demo."
  text(20, BOTTOM + 74, "", caption " bumper and the API server are real. The pods are simulated.")
  print "</svg>"
}
