find_package(GTest REQUIRED)
include(GoogleTest)

if(STARLING_SANITIZE_QUICKLY)
  # With the usual build's options, ccache has these objects already.
  get_directory_property(options COMPILE_OPTIONS)
  list(REMOVE_ITEM options ${sanitizing})
  set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")
endif()
# Tests spend their time in the product, and compile twice as fast unoptimized.
add_compile_options(-O0)
# Test files reuse names such as kConfig, so each has a namespace of its own within its group.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 10)

add_library(test_basics STATIC support/assertions.cpp support/files/scratch.cpp support/files/table.cpp)
starling_layer(test_basics tests)
target_link_libraries(test_basics PUBLIC starling_sim GTest::gtest_main PRIVATE ZLIB::ZLIB)
target_compile_definitions(test_basics PRIVATE STARLING_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

set(precompiled <gtest/gtest.h> <algorithm> <filesystem> <format> <boost/container/small_vector.hpp>)

# The linker keeps the first copy of a template that it meets. If that were a test's, the product
# would call code that is neither optimized nor sanitized.
function(link_product_first program)
  foreach(layer IN LISTS ARGN)
    string(APPEND archives ",$<TARGET_FILE:starling_${layer}>")
  endforeach()
  target_link_options(${program} PRIVATE LINKER:--whole-archive${archives},--no-whole-archive)
endfunction()

function(starling_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LINK;LAYERS")
  add_executable(${name} ${ARG_SOURCES})
  link_product_first(${name} ${ARG_LAYERS})
  target_link_libraries(${name} PRIVATE test_basics ${ARG_LINK})
  if(ARG_SOURCES)
    target_precompile_headers(${name} PRIVATE ${precompiled})
  endif()
  set(discovery DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
  gtest_discover_tests(${name} ${discovery} TEST_FILTER "-Random/*" PROPERTIES TIMEOUT 600)
  # There may be any number of random worlds, so each has a time limit of its own.
  gtest_discover_tests(${name} ${discovery} TEST_FILTER "Random/*")
  # Starting a process takes longer than most tests, so `tools/test --quick` runs them in groups.
  set(left_out Random/*:Long*)
  if(STARLING_SANITIZE)
    # It only draws the worlds that Random/DryWorlds draws too.
    string(APPEND left_out :RandomWorlds.*)
  endif()
  foreach(shard RANGE 3)
    add_test(NAME grouped.${name}.${shard} COMMAND ${name} --gtest_brief --gtest_filter=-${left_out})
    set_tests_properties(grouped.${name}.${shard} PROPERTIES LABELS grouped TIMEOUT 900
      ENVIRONMENT "GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${shard}")
  endforeach()
endfunction()

if(STARLING_SANITIZE MATCHES "fuzzer")
  add_executable(fuzz_parsers fuzz/fuzz_parsers.cpp fuzz/parsers.cpp)
  starling_layer(fuzz_parsers tests)
  target_link_libraries(fuzz_parsers PRIVATE starling_experiments)
  target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)
  return()
endif()

starling_tests(executor_tests LAYERS sim SOURCES
  sim/batching_test.cpp
  sim/executor_test.cpp
  sim/forecast_test.cpp
  sim/spill_test.cpp
  sim/split_test.cpp)
if(STARLING_SANITIZE STREQUAL "thread")
  return()
endif()

# The manual's strategies take part in the tests. Each defines a plug-in's two entry points, which
# need other names to be linked together.
set(examples ${PROJECT_SOURCE_DIR}/docs/example)
foreach(name block_int8 by_loss drift private_head)
  list(APPEND example_strategies ${examples}/${name}.cpp)
  set_source_files_properties(${examples}/${name}.cpp PROPERTIES COMPILE_DEFINITIONS
    "starling_plugin_build=build_of_${name};starling_plugin_extend=extend_by_${name}")
endforeach()

add_library(test_experiments STATIC
  ${example_strategies}
  support/worlds/catalog_draws.cpp
  support/worlds/catalog_worlds.cpp
  support/experiment.cpp
  support/worlds/extensions.cpp
  support/worlds/random_world.cpp
  support/worlds/world_checks.cpp)
target_link_libraries(test_experiments PUBLIC test_basics starling_experiments
  PRIVATE nlohmann_json::nlohmann_json)

set(control_plane sim models devices experiments)
starling_tests(control_tests LAYERS ${control_plane} LINK test_experiments SOURCES
  devices/churn_test.cpp
  devices/contact_outcomes_test.cpp
  devices/fake_host_test.cpp
  devices/hierarchy_test.cpp
  devices/hooks_test.cpp
  devices/privacy_rules_test.cpp
  devices/radio_test.cpp
  devices/random_worlds_test.cpp
  devices/selection_test.cpp
  devices/timing_test.cpp
  experiments/config_test.cpp
  experiments/import_test.cpp
  experiments/machine_test.cpp
  experiments/output_test.cpp
  fuzz/mutation_test.cpp
  fuzz/parsers.cpp
  models/accountant_test.cpp
  models/codec_test.cpp
  models/compression_test.cpp
  models/leaks_test.cpp
  models/own_data_test.cpp
  models/partition_test.cpp
  models/published_test.cpp
  models/safetensors_test.cpp
  models/scores_test.cpp
  models/shapes_test.cpp
  models/task_data_test.cpp
  models/codes_test.cpp
  sim/engine_test.cpp
  sim/mobility_test.cpp
  sim/movement_files_test.cpp
  sim/network_test.cpp
  sim/random_test.cpp
  sim/text_test.cpp
  sim/trace_formats_test.cpp
  sim/trace_test.cpp
  devices/wire_test.cpp
  experiments/device_names_test.cpp
  experiments/growth_test.cpp
  models/data_layouts_test.cpp)
if(STARLING_SANITIZE)
  return()
endif()

# python.install builds these as a user does. They are listed here for the linter.
add_library(other_examples OBJECT EXCLUDE_FROM_ALL
  ${examples}/by_loss_test.cpp ${examples}/cautious.cpp ${examples}/main.cpp)
target_link_libraries(other_examples PRIVATE starling_cli torch)
set_target_properties(other_examples PROPERTIES UNITY_BUILD OFF)

add_library(test_learning STATIC support/oracle.cpp support/real_runs.cpp support/saved_models.cpp
  support/script.cpp)
target_link_libraries(test_learning PUBLIC test_experiments starling_torch)
set_source_files_properties(support/oracle.cpp PROPERTIES COMPILE_OPTIONS -O2)

add_library(learning_test_objects OBJECT
  devices/algorithm_values_test.cpp
  devices/combinations_test.cpp
  devices/decentralized_values_test.cpp
  devices/delegation_values_test.cpp
  devices/federated_values_test.cpp
  devices/hook_values_test.cpp
  devices/learning_worlds_test.cpp
  devices/method_rules_test.cpp
  devices/opportunistic_values_test.cpp
  devices/paper_forms_test.cpp
  devices/personal_values_test.cpp
  experiments/plug_ins_test.cpp
  ${examples}/lion.cpp
  devices/privacy_values_test.cpp
  devices/private_values_test.cpp
  devices/unknown_lengths_test.cpp
  experiments/comparisons_test.cpp
  experiments/idle_settings_test.cpp
  experiments/lost_work_test.cpp
  experiments/notes_test.cpp
  experiments/own_loss_test.cpp
  experiments/promises_test.cpp
  experiments/resume_test.cpp
  experiments/score_rules_test.cpp
  experiments/side_by_side_test.cpp
  experiments/split_runs_test.cpp
  experiments/tasks_test.cpp
  experiments/workloads_test.cpp
  models/batched_training_test.cpp
  models/clipping_test.cpp
  models/compiler_test.cpp
  models/gpu_test.cpp
  models/kernels_test.cpp
  models/libtorch_test.cpp
  models/ops_test.cpp
  models/scoring_rules_test.cpp
  models/stand_in_test.cpp
  support/worlds/agreement.cpp
  support/stand_in_device.cpp)
target_link_libraries(learning_test_objects PUBLIC test_learning starling_cpu torch)
target_precompile_headers(learning_test_objects PRIVATE ${precompiled})
# The toolchain has LibTorch's headers too, which must not hide those of the one that is linked.
target_include_directories(learning_test_objects SYSTEM BEFORE PRIVATE
  $<TARGET_PROPERTY:torch,INTERFACE_INCLUDE_DIRECTORIES>)
starling_tests(learning_tests LAYERS ${control_plane} torch LINK learning_test_objects)

# The same objects, but for the kernels. LibTorch keeps memory until the end, so leaks are not looked for.
add_executable(sanitized_kernel_tests EXCLUDE_FROM_ALL)
target_link_libraries(sanitized_kernel_tests PRIVATE starling_cpu_sanitized learning_test_objects)
link_product_first(sanitized_kernel_tests ${control_plane} torch)
foreach(tests *Tuned* FastPath.* SecureAggregation.* Random/LearningWorlds.Keep*/0)
  add_test(NAME sanitized.${tests} COMMAND sanitized_kernel_tests --gtest_filter=${tests})
  set_tests_properties(sanitized.${tests} PROPERTIES LABELS sanitized FAIL_REGULAR_EXPRESSION "Running 0 tests"
    ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
endforeach()

starling_tests(program_tests LAYERS ${control_plane} LINK test_experiments SOURCES
  support/files/process.cpp
  tools/command_line_test.cpp
  tools/setup_test.cpp
  experiments/memory_limit_test.cpp)
set_source_files_properties(support/files/process.cpp PROPERTIES COMPILE_DEFINITIONS
  STARLING_PROGRAM="$<TARGET_FILE:starling>")
add_dependencies(program_tests starling)

# These check the program against NumPy, SciPy, PyTorch, MPI and a browser.
# STARLING_PYTHON names a Python with the packages of tools/setup/python.txt; tools/test sets it.
# STARLING_VISION_PYTHON does the same for tools/setup/vision.txt.
function(starling_python_test name python topics filter)
  list(TRANSFORM topics REPLACE ".+" "python/test_\\0.py" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE files ${patterns})
  add_test(NAME ${name} COMMAND sh -c
    [[python=$(printenv "$0") || exit 77; exec "$python" -B -m pytest -q -rs -p no:cacheprovider "$@"]]
    ${python} -k ${filter} ${files})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77 ENVIRONMENT
    "STARLING_PROGRAM=$<TARGET_FILE:starling>;CXX=${CMAKE_CXX_COMPILER};CMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH};${ARGN}")
endfunction()

# These spend their time on what surrounds the simulator, such as MPI, a browser or a compiler.
set(long_topics bundle cluster import init install mpi_standard replay report scheduler split views
  package_docs package_guest package_pretrained package_split)

function(starling_python_tests group topics)
  foreach(topic IN LISTS topics)
    starling_python_test(python.${topic} STARLING_PYTHON ${topic} "not torchvision" ${ARGN})
  endforeach()
  list(REMOVE_ITEM topics ${long_topics})
  starling_python_test(grouped.${group} STARLING_PYTHON "${topics}" "not torchvision" ${ARGN})
  set_tests_properties(grouped.${group} PROPERTIES LABELS grouped COST 100)
endfunction()

set(topics api bundle cluster compiled data data_formats data_layouts exported figures import init install
  licenses models movement mpi_standard pickle_advice privacy release replay report scheduler split
  tools validate views)
starling_python_tests(program "${topics}")
starling_python_test(python.torchvision STARLING_VISION_PYTHON "compiled;exported" torchvision)
if(STARLING_PYTHON_PACKAGE)
  file(GLOB_RECURSE topics CONFIGURE_DEPENDS python/package/test_package_*.py)
  list(TRANSFORM topics REPLACE ".*/test_(.*)[.]py" "\\1")
  starling_python_tests(package "${topics}"
    PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/docs/python)
  # It compiles what the bundle does, so it follows that and finds the objects in the cache.
  starling_python_test(python.wheel STARLING_PYTHON wheel "not torchvision")
  set_tests_properties(python.wheel PROPERTIES TIMEOUT 1500 COST 900 DEPENDS python.bundle
    LABELS packaging)
endif()
# It builds the program again, and takes the longest, so it starts first.
set_tests_properties(python.bundle PROPERTIES TIMEOUT 1500 COST 1000)
set_tests_properties(python.bundle python.torchvision PROPERTIES LABELS packaging)
