add_library(starling_experiments STATIC
  contact_survey.cpp
  control_groups.cpp
  load_plugin.cpp
  machine.cpp
  reference.cpp
  resume.cpp
  study.cpp
  version.cpp
  config/card_memory.cpp
  config/cards_in_use.cpp
  config/cohorts.cpp
  config/consistency.cpp
  config/data_plan.cpp
  config/device_table.cpp
  config/device_values.cpp
  config/evaluation_plan.cpp
  config/federation_plan.cpp
  config/fingerprint.cpp
  config/goal.cpp
  config/group_members.cpp
  config/idle_keys.cpp
  config/meeting_plan.cpp
  config/memory.cpp
  config/model_plan.cpp
  config/per_device.cpp
  config/plan.cpp
  config/privacy_plan.cpp
  config/run_length.cpp
  config/schemas.cpp
  config/sections.cpp
  config/strategy_checks.cpp
  config/sweep.cpp
  config/world_plan.cpp
  config/yaml_reader.cpp
  import/swarm_config.cpp
  import/swarm_source.cpp
  import/swarm_strategies.cpp
  output/comparison.cpp
  output/csv.cpp
  output/damage.cpp
  output/explaining_tables.cpp
  output/manifest.cpp
  output/output_folder.cpp
  output/run_tables.cpp
  output/stored_study.cpp
  output/study_tables.cpp
  run/checkpoint.cpp
  run/crew.cpp
  run/evaluator.cpp
  run/job.cpp
  run/job_backend.cpp
  run/personal_scores.cpp
  run/predictions.cpp
  run/profile.cpp
  run/saved_state.cpp
  run/side_by_side.cpp
  run/simulate.cpp
  run/split_attempt.cpp
  run/world.cpp)
starling_layer(starling_experiments experiments)
target_link_libraries(starling_experiments
  PUBLIC starling_devices
  PRIVATE yaml-cpp::yaml-cpp $<BUILD_LOCAL_INTERFACE:nlohmann_json::nlohmann_json> ZLIB::ZLIB ${CMAKE_DL_LIBS})

set(generated ${PROJECT_BINARY_DIR}/include/experiments)
file(GLOB_RECURSE product_sources ../sim/* ../models/* ../devices/* *)
add_custom_command(OUTPUT ${generated}/starling_build.h
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${generated}/starling_build.h
    -DVERSION=${PROJECT_VERSION}
    "-DTOOLS=${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}, LibTorch ${Torch_VERSION}"
    -P ${PROJECT_SOURCE_DIR}/tools/cmake/build_id.cmake
  DEPENDS ${product_sources} VERBATIM)
target_sources(starling_experiments PRIVATE ${generated}/starling_build.h)
# That header changes with every edit, so its reader is compiled on its own.
set_source_files_properties(version.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

include(output/output.cmake)
include(report/report.cmake)
include(views/views.cmake)
include(memory/memory.cmake)
