# A pod with `runtimeClassName: redoubt` runs in a sandbox. The overhead covers what
# `make bench ROWS=pod` measures.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: redoubt
handler: redoubt
overhead:
  podFixed:
    memory: 4Mi
