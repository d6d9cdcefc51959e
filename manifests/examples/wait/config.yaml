# Replace this with `rules` and `secrets` as the installed bumper has them.
rules:
  - preset: workloads
