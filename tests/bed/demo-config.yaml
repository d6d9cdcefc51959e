rules:
  - preset: kubedirector
  - preset: workloads
