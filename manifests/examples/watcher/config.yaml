# bumper's config for this example. It is not a manifest: pass it to --config, or as the chart's `config`.
rules:
  - name: apps
    kinds: [{apiVersion: watcher.example.com/v1, kind: App}]
    sources:
      - kind: ConfigMap
        selector: watcher.example.com/config
        names: $.spec.configMaps[*]
