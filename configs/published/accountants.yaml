# Three cases for which Google's dp-accounting gives epsilon. A dry run is enough to work it out.
data: {name: synthetic, examples: 100, test_examples: 10}
model: logistic
strategy: {name: fedavg, selection: poisson}
privacy: {level: client, clip: 1}
devices: {count: 25}
evaluate: {every_rounds: 2250}
sweep:
  together:
    - {strategy.fraction: 0.04, privacy.noise: 1.5, stop.rounds: 2250, privacy.delta: 1e-5}
    - {strategy.fraction: 1, privacy.noise: 4.530877117, stop.rounds: 1, privacy.delta: 1e-6}
    - {strategy.fraction: 0.2, privacy.noise: 0.5, stop.rounds: 3, privacy.delta: 0.15594}
  privacy.accountant: [rdp, pld]
