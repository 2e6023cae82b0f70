kind: Node
metadata: {labels: {zone: a, cost.example.com/hourly: "0.41", karpenter.sh/capacity-type: spot}}
spec: {configSource: {configMap: {name: retired}}}
status: {features: {supplementalGroupsPolicy: true}}
