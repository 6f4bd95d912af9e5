# A pod with `runtimeClassName: redoubt` runs in a sandbox. kubernetes.md says how the overhead is
# measured.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: redoubt
handler: redoubt
overhead:
  podFixed:
    memory: 4Mi
