#!/bin/sh
# Restarts the Deployment NAME when the counter of the App NAME rises.
#
# It copies the counter into the pod template. Writing the same value again changes nothing, so the
# watcher needs no state: its own restart neither misses a bump nor repeats one.
set -eu
name=${1:?usage: watch.sh NAME}

while :; do
  # Each watch begins with the current value, so ending it now and then also retries a failed patch.
  timeout 60 kubectl get apps.watcher.example.com "$name" --watch \
    --output 'jsonpath={.metadata.annotations.bumper\.dev/counter}{"\n"}' |
    while read -r counter; do
      # There is none before the first change. Anything but digits would be pasted into the patch.
      case $counter in '' | *[!0-9]*) continue ;; esac
      echo "counter is $counter"
      kubectl patch deployment "$name" --patch \
        '{"spec":{"template":{"metadata":{"annotations":{"watcher.example.com/counter":"'"$counter"'"}}}}}' || true
    done
  sleep 1
done
