add_library(starling_sim STATIC
  codes.cpp
  log.cpp
  random.cpp
  churn/availability.cpp
  churn/presence.cpp
  engine/event_queue.cpp
  engine/footprint.cpp
  engine/recycling.cpp
  engine/scheduler.cpp
  graph/batch_plan.cpp
  graph/batching_executor.cpp
  graph/graph.cpp
  graph/lockstep.cpp
  graph/op_run.cpp
  graph/pool_executor.cpp
  graph/resuming_executor.cpp
  graph/serial_executor.cpp
  graph/spill_file.cpp
  graph/spilling_backend.cpp
  graph/windows.cpp
  network/crowded_port.cpp
  network/fair_share.cpp
  network/flows.cpp
  network/network.cpp
  network/radio_channel.cpp
  network/radio_model.cpp
  network/wire.cpp
  settings/node.cpp
  settings/parameter.cpp
  settings/registry.cpp
  settings/settings.cpp
  text/byte_stream.cpp
  text/files.cpp
  text/headed_table.cpp
  text/input_file.cpp
  text/missing_values.cpp
  text/running_sha256.cpp
  text/strings.cpp
  text/table_reader.cpp
  text/timestamp.cpp
  text/units.cpp)
starling_layer(starling_sim sim)
target_link_libraries(starling_sim
  PUBLIC Boost::headers Threads::Threads
  PRIVATE spdlog::spdlog ZLIB::ZLIB OpenSSL::Crypto Starling::icuuc)
include(contacts/contacts.cmake)
include(split/split.cmake)
