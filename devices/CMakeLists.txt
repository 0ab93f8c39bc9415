add_library(starling_devices STATIC
  contact.cpp
  device.cpp
  gradient_request.cpp
  learner.cpp
  message.cpp
  profile.cpp
  server.cpp
  strategy.cpp
  basic/local.cpp
  decentralized/averaging.cpp
  decentralized/choco_sgd.cpp
  delegation/delegator.cpp
  delegation/droppcl.cpp
  delegation/hetero.cpp
  delegation/opportunistic.cpp
  delegation/quantization.cpp
  federated/asynchronous.cpp
  federated/baselines.cpp
  federated/client.cpp
  federated/fedavg.cpp
  federated/fednova.cpp
  federated/fedprox.cpp
  federated/mixed_widths.cpp
  federated/mobile.cpp
  federated/scaffold.cpp
  federated/server_optimizers.cpp
  gossip/broadcast_gossip.cpp
  gossip/gossip.cpp
  runtime/energy_meter.cpp
  runtime/link_rounds.cpp
  runtime/meetings.cpp
  runtime/session.cpp)
starling_layer(starling_devices devices)
target_link_libraries(starling_devices PUBLIC starling_models)
