# 50 clients under 5 edge servers, which reach the cloud over a slow backhaul. Each setting has 30
# local steps in a round of the cloud, and they differ in how often the edges average.
data: {name: fashion-mnist, partition: {kind: labels, labels: 2, examples: 200}}
model: logistic
train: {lr: 0.05, batch_size: 20}
strategy: {name: hierarchical, edges: 5}
devices: {count: 50, step_time: 20ms}
network: {bandwidth: 20Mbps, latency: 2ms, backhaul: {bandwidth: 1Mbps, latency: 80ms}}
evaluate: {every_rounds: 1, per_label: 200}
stop: {rounds: 20}
sweep:
  together:
    - {strategy.edge_rounds: 1, train.steps: 30}
    - {strategy.edge_rounds: 3, train.steps: 10}
    - {strategy.edge_rounds: 10, train.steps: 3}
