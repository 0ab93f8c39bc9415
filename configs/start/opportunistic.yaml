# An opportunistic study: 20 people walk about, and their phones learn from those that they pass.
#
#   starling check opportunistic.yaml      finds mistakes, and estimates the memory needed
#   starling contacts opportunistic.yaml   says how often and how long the devices meet
#   starling run opportunistic.yaml        writes results/opportunistic, with a replay in report.html
#   starling describe NAME                 explains a section or a name, such as levy-walk
#
# A line such as "# key: value" is an option. Remove its "# " to use it.

data:
  name: fashion-mnist                       # "starling list datasets" has the others.
  partition: {kind: labels, labels: 3, examples: 120}  # Each phone has three of the ten labels.

model: logistic                             # 2nn has sizes, which DROppCL needs for sub-models.

train:
  lr: 0.05
  batch_size: 32

strategy:
  name: opportunistic                       # The sweep at the end replaces this name.
  # exchanges: 3                            # It acts up to this many times in one contact.

devices:
  count: 20
  step_time: 200ms                          # The virtual time of one gradient step.
  # goal: {own_plus: 2}                     # Each wants its own labels and two more, and not all.
  # compute_watts: 2W                       # With this, the tables count energy.

contacts:
  kind: levy-walk                           # The kind "trace" reads recorded contacts or movement.
  area: [200m, 200m]
  range: 30m
  # speed: 5m/s
  # duration_known: false                   # Devices cannot tell when a contact will end.

network:
  bandwidth: 250kbps
  latency: 10ms
  # radio: bluetooth-le                     # Remove bandwidth for this. The rate falls with distance.
  # loss: 0.05                              # A message is lost with this chance.

# availability: {kind: on-off, mean_on: 20min, mean_off: 5min}

evaluate:
  every: 5min
  examples: 1000                            # Without this, all test examples are used.

stop:
  time: 1h

output:
  transfers: false                          # Set it for a table with a row for each message.
  # contacts: true                          # A table says what each side did at each contact, and why.
  # timeline: true                          # Perfetto opens it, and shows what each device did when.

# Each combination of these values is a run. The report gives means over the seeds.
sweep:
  strategy.name: [local, gossip, opportunistic]
  seed: [0, 1, 2]
  # contacts.range: [10m, 30m]
