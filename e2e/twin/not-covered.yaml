# The conformance suite's behaviours that pass through a pod or a node, and that the corpus lacks.
# Under each reason are the behaviours, each with its number of tests in the suite of 1.34.
Both twins share one node:
  host ports: 3
  a second node: 1
  test Nodes and CSINodes, which have scenarios of their own: 2
Both twins would change their one node, so scenarios on two nodes have these:
  a label that the tenant puts on a node selects it: 2
  a NoExecute taint that the tenant adds and removes: 2
  preemption: 4
No test asserts speed:
  how soon endpoints appear: 1
