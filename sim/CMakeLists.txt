add_library(starling_sim STATIC
  codes.cpp
  log.cpp
  random.cpp
  churn/availability.cpp
  churn/presence.cpp
  contacts/adjacency.cpp
  contacts/bonnmotion.cpp
  contacts/connection_events.cpp
  contacts/contacts.cpp
  contacts/device_cells.cpp
  contacts/device_names.cpp
  contacts/edge_list.cpp
  contacts/graph_rows.cpp
  contacts/interval_table.cpp
  contacts/mobility.cpp
  contacts/ns2.cpp
  contacts/proximity.cpp
  contacts/random_pairs.cpp
  contacts/sequence.cpp
  contacts/topology.cpp
  contacts/trace.cpp
  contacts/trace_doubts.cpp
  contacts/walkers.cpp
  contacts/waypoint_cells.cpp
  contacts/waypoints.cpp
  contacts/work_limits.cpp
  engine/event_queue.cpp
  engine/scheduler.cpp
  graph/batch_plan.cpp
  graph/batching_executor.cpp
  graph/graph.cpp
  graph/lockstep.cpp
  graph/op_run.cpp
  graph/pool_executor.cpp
  graph/resuming_executor.cpp
  graph/serial_executor.cpp
  graph/windows.cpp
  network/fair_share.cpp
  network/flows.cpp
  network/network.cpp
  network/wire.cpp
  settings/node.cpp
  settings/parameter.cpp
  settings/registry.cpp
  settings/settings.cpp
  text/files.cpp
  text/headed_table.cpp
  text/input_file.cpp
  text/missing_values.cpp
  text/strings.cpp
  text/table_reader.cpp
  text/timestamp.cpp
  text/units.cpp)
starling_layer(starling_sim sim)
# Asio keeps too few coroutine frames to help thousands of devices, takes the rest from a slower
# allocator than operator new, and would hide a use after free.
target_compile_definitions(starling_sim PUBLIC BOOST_ASIO_DISABLE_AWAITABLE_FRAME_RECYCLING)
target_link_libraries(starling_sim
  PUBLIC Boost::headers Threads::Threads
  PRIVATE spdlog::spdlog ZLIB::ZLIB OpenSSL::Crypto Starling::icuuc)
