rules:
  - preset: kubedirector
  - preset: workloads
    rollout: {steps: [1, 50%, 100%], soak: 2s, pin: true}
