# Next-token: an LSTM learns the characters of Newton's Opticks, dealt out to 50 clients.
task: next-token
data: {name: opticks, window: 40, test_share: 0.05, partition: iid}
model: {name: char-lstm, embedding: 16, units: 64, layers: 1}
train: {optimizer: sgd, lr: 3, batch_size: 16, epochs: 1}
strategy: {name: fedavg, clients_per_round: 4}
devices: {count: 50}
evaluate: {every_rounds: 5}
stop: {rounds: 20}
