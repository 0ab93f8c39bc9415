# A federated study: a server trains one model with 50 clients, whose data stays with them.
#
#   starling check federated.yaml   finds mistakes, and estimates the memory needed
#   starling run federated.yaml     writes results/federated, with report.html
#   starling describe NAME          explains a section or a name, such as network or fedavg
#
# A line such as "# key: value" is an option. Remove its "# " to use it.

data:
  name: fashion-mnist                       # "starling list datasets" has the others.
  partition: {kind: dirichlet, alpha: 0.5}  # A lower alpha makes the clients' labels less alike.
  # local_test: 0.2                         # Scores each client on a share of its own examples too.

model: logistic                             # 2nn and cnn are larger, and slower.

train:
  lr: 0.05
  batch_size: 32
  epochs: 1                                 # A client's passes over its data in one round.
  # momentum: 0.9

strategy:
  name: fedavg                              # The sweep at the end replaces this name.
  clients_per_round: 10
  # deadline: 3s                            # A round ends with the uploads that have arrived by then.
  # uplink: {name: top-k, share: 0.1}       # Clients send only the largest tenth of their change.
  # aggregator: median                      # This withstands some faulty clients.

devices:
  count: 50
  step_time: {lognormal: [20ms, 0.5]}       # Each client draws the virtual time of its steps.
  # uplink: {choice: [500kbps, 5Mbps]}

network:
  bandwidth: 10Mbps
  latency: 20ms
  # precision: float16                      # Numbers travel in half the bytes.

# availability: {kind: on-off, mean_on: 1min, mean_off: 20s}
# faults: {share: 0.1, kind: flip-labels}
# privacy: {level: client, clip: 1, noise: 0.5}

evaluate:
  every_rounds: 2
  examples: 2000                            # Without this, all test examples are used.

stop:
  rounds: 20
  # accuracy: 0.75                          # It ends sooner if it gets this far.

output:
  models: false                             # Set it to save the last model as safetensors.
  # tensorboard: true
  # timeline: true                          # Perfetto opens it, and shows whom a round waits for.

# Each combination of these values is a run. The report gives means over the seeds.
sweep:
  strategy.name: [fedavg, fedprox]
  seed: [0, 1, 2]
  # train.lr: [0.01, 0.05]
