add_library(starling_experiments STATIC
  catalog.cpp
  machine.cpp
  study.cpp
  config/consistency.cpp
  config/device_table.cpp
  config/goal.cpp
  config/memory.cpp
  config/per_device.cpp
  config/plan.cpp
  config/schemas.cpp
  config/sweep.cpp
  config/yaml_reader.cpp
  output/comparison.cpp
  output/csv.cpp
  output/manifest.cpp
  output/output_folder.cpp
  output/run_tables.cpp
  output/study_tables.cpp
  run/evaluator.cpp
  run/simulate.cpp
  run/world.cpp)
starling_layer(starling_experiments experiments)
target_link_libraries(starling_experiments
  PUBLIC starling_devices
  PRIVATE yaml-cpp::yaml-cpp nlohmann_json::nlohmann_json)
set_source_files_properties(output/manifest.cpp PROPERTIES COMPILE_DEFINITIONS
  "STARLING_VERSION=\"${PROJECT_VERSION}\";STARLING_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
