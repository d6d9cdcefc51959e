apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: bumper-pins
  labels:
    app.kubernetes.io/name: bumper
    app.kubernetes.io/component: pins
spec:
  # Whatever goes wrong here, the pod is admitted. It then reads its sources themselves, and bumper warns of that.
  failurePolicy: Ignore
  # A webhook may add a container that uses a pinned ConfigMap.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: has-pins
      expression: >-
        has(object.metadata.annotations) && 'bumper.dev/pins' in object.metadata.annotations
        && object.metadata.annotations['bumper.dev/pins'].size() <= 16384
  variables:
    # The pins that are well formed, each after a comma. A pin holds no name of its own, only a suffix.
    - name: pins
      expression: >-
        ',' + object.metadata.annotations['bumper.dev/pins'].split(',')
        .filter(pin, pin.matches('^configmap/[-.a-z0-9]+=[0-9a-f]{10}$')).join(',')
    # In these two, each reference to a ConfigMap is "path name;", as CEL cannot flatten a list of lists. The API server
    # does not validate those names, so each loses its semicolons, or it could add a path of its own.
    - name: inVolumes
      expression: >-
        object.spec.?volumes.orValue([]).transformList(v, volume,
          (has(volume.configMap)
            ? '/spec/volumes/' + string(v) + '/configMap/name ' + volume.configMap.?name.orValue('').replace(';', '?') + ';' : '')
          + volume.?projected.?sources.orValue([]).transformList(s, source, has(source.configMap),
            '/spec/volumes/' + string(v) + '/projected/sources/' + string(s) + '/configMap/name '
            + source.configMap.?name.orValue('').replace(';', '?') + ';').join()
        ).join()
    - name: inContainers
      expression: >-
        [object.spec.?initContainers.orValue([]), object.spec.?containers.orValue([])].transformList(list, containers,
          containers.transformList(c, container,
            container.?envFrom.orValue([]).transformList(e, from, has(from.configMapRef),
              ['/spec/initContainers/', '/spec/containers/'][list] + string(c) + '/envFrom/' + string(e)
              + '/configMapRef/name ' + from.configMapRef.?name.orValue('').replace(';', '?') + ';').join()
            + container.?env.orValue([]).transformList(e, variable, variable.?valueFrom.?configMapKeyRef.hasValue(),
              ['/spec/initContainers/', '/spec/containers/'][list] + string(c) + '/env/' + string(e)
              + '/valueFrom/configMapKeyRef/name ' + variable.valueFrom.configMapKeyRef.?name.orValue('').replace(';', '?') + ';').join()
          ).join()
        ).join()
    # Each reference that has a pin, as its path, the source's name and the suffix.
    - name: pinned
      expression: >-
        (variables.inVolumes + variables.inContainers).split(';').map(reference, reference.split(' '))
        .filter(parts, parts.size() == 2 && variables.pins.contains(',configmap/' + parts[1] + '='))
        .map(parts, parts + [variables.pins.split(',configmap/' + parts[1] + '=', 2)[1].substring(0, 10)])
  mutations:
    # A name that is cut off loses its dots, as no hyphen may follow one.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.pinned.map(it, JSONPatch{
            op: 'replace',
            path: it[0],
            value: (it[1].size() > 242 ? it[1].substring(0, 242).replace('.', '-') : it[1]) + '-' + it[2]
          })
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: bumper-pins
  labels:
    app.kubernetes.io/name: bumper
    app.kubernetes.io/component: pins
spec:
  policyName: bumper-pins
