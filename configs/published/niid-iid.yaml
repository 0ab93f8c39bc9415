# FedAvg on the IID split of NIID-Bench (Li, Diao, Chen and He, ICDE 2022), with the settings of
# ../niid-bench.yaml.
data: {name: fashion-mnist, partition: iid}
model: lenet
train: {optimizer: sgd, lr: 0.01, momentum: 0.9, l2: 1e-5, batch_size: 64, epochs: 10}
strategy: fedavg
devices: {count: 10}
contacts: star
evaluate: {every_rounds: 1}
stop: {rounds: 50}
