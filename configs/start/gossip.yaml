# A gossip study: 16 devices with no server train on their own data, and in each round average their
# models with their neighbours in a graph.
#
#   starling check gossip.yaml   finds mistakes, and estimates the memory needed
#   starling run gossip.yaml     writes results/gossip, with report.html
#   starling describe NAME       explains a section or a name, such as network or d-psgd
#
# A line such as "# key: value" is an option. Remove its "# " to use it.

data:
  name: fashion-mnist                       # "starling list datasets" has the others.
  partition: {kind: dirichlet, alpha: 0.5}  # A lower alpha makes the devices' labels less alike.

model: logistic                             # 2nn and cnn are larger, and slower.

train:
  lr: 0.05
  batch_size: 32
  # schedule: {name: cosine, length: 200}   # The rate falls over this many steps.

strategy:
  name: d-psgd                              # Others are ad-psgd, push-sum, epidemic and choco-sgd.
  # steps: 5                                # It takes this many steps between two averages.
  # uplink: float16                         # Models travel in half the bytes.
  # aggregator: median                      # This withstands some faulty neighbours.

devices:
  count: 16
  step_time: {lognormal: [50ms, 0.5]}       # Each device draws the virtual time of its steps.
  # uplink: 2Mbps                           # All the links of a device share this.

contacts: ring                              # The sweep at the end replaces this graph.

network:
  bandwidth: 10Mbps                         # Each direction of each link has this much.
  latency: 5ms
  # loss: 0.05                              # A message is lost with this chance.

# availability: {kind: on-off, mean_on: 10s, mean_off: 2s}
# faults: {share: 0.125, kind: flip-signs}

evaluate:
  every_rounds: 20                          # It also measures how far apart the models are.
  examples: 1000                            # Without this, all test examples are used.

stop:
  rounds: 200
  # accuracy: 0.7                           # It ends sooner if it gets this far.

output:
  transfers: false                          # Set it for a table with a row for each message.
  # tensorboard: true
  # timeline: true                          # Perfetto opens it, and shows who waits for whom.

# Each combination of these values is a run. The report gives means over the seeds.
sweep:
  contacts: [ring, {kind: regular, degree: 4}]
  seed: [0, 1, 2]
  # train.lr: [0.01, 0.05]
