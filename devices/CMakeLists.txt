add_library(starling_devices STATIC
  contact.cpp
  device.cpp
  learner.cpp
  message.cpp
  profile.cpp
  server.cpp
  strategy.cpp
  basic/local.cpp
  delegation/delegator.cpp
  delegation/droppcl.cpp
  federated/fedavg.cpp
  gossip/gossip.cpp
  runtime/meetings.cpp
  runtime/session.cpp)
starling_layer(starling_devices devices)
target_link_libraries(starling_devices PUBLIC starling_models)
