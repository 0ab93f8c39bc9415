# Everything that the control plane needs. It has no LibTorch in it.
add_library(starling_models STATIC
  aggregation.cpp
  architecture.cpp
  batches.cpp
  codec.cpp
  compression.cpp
  initial_weights.cpp
  layer_stack.cpp
  layout.cpp
  minibatches.cpp
  op_costs.cpp
  ops.cpp
  optimizer.cpp
  parameter_set.cpp
  pass_size.cpp
  problem.cpp
  safetensors.cpp
  schedule.cpp
  scores.cpp
  statistics.cpp
  sub_model.cpp
  task_metrics.cpp
  test_sample.cpp
  training.cpp
  graph/export_archive.cpp
  graph/export_fitting.cpp
  graph/export_json.cpp
  graph/freezing.cpp
  graph/layer_graph.cpp
  graph/lowering.cpp
  graph/model_graph.cpp
  graph/zip_checksums.cpp
  ops/lineage.cpp
  privacy/accountant.cpp
  privacy/loss_distribution.cpp
  privacy/noisy_steps.cpp)
starling_layer(starling_models models)
target_link_libraries(starling_models PUBLIC starling_sim
  PRIVATE $<BUILD_LOCAL_INTERFACE:nlohmann_json::nlohmann_json> $<BUILD_LOCAL_INTERFACE:Eigen3::Eigen>)
include(data/readers.cmake)

if(STARLING_SANITIZE)
  return()
endif()

set(cpu_sources
  cpu/clipping_network.cpp
  cpu/column_sort.cpp
  cpu/image_layers.cpp
  cpu/input_rows.cpp
  cpu/kernels.cpp
  cpu/row_layers.cpp
  cpu/tuned_loss.cpp
  cpu/tuned_network.cpp
  cpu/winograd.cpp)
add_library(starling_cpu STATIC ${cpu_sources})
# Tests link these in its place, and share all other objects with the usual build.
add_library(starling_cpu_sanitized OBJECT EXCLUDE_FROM_ALL ${cpu_sources})
foreach(target starling_cpu starling_cpu_sanitized)
  target_link_libraries(${target} PUBLIC starling_models PRIVATE Starling::hwy)
  target_compile_options(${target} PRIVATE -O3 -ffp-contract=fast -fno-trapping-math -fno-math-errno)
endforeach()
target_compile_options(starling_cpu_sanitized PRIVATE
  -fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1)
target_link_options(starling_cpu_sanitized INTERFACE -fsanitize=address,undefined)
set_target_properties(starling_cpu_sanitized PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
# It includes itself, once for each instruction set.
set_source_files_properties(cpu/kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_library(starling_torch STATIC
  torch/aggregation_kernel.cpp
  torch/buffer_pool.cpp
  torch/cards.cpp
  torch/compute.cpp
  torch/device_codecs.cpp
  torch/device_examples.cpp
  torch/evaluation_kernels.cpp
  torch/flop_counter.cpp
  torch/kernels.cpp
  torch/keyed_draws.cpp
  torch/message_kernels.cpp
  torch/model_passes.cpp
  torch/objective.cpp
  torch/padding.cpp
  torch/pass_counting.cpp
  torch/per_model.cpp
  torch/privacy_kernels.cpp
  torch/process_settings.cpp
  torch/residence.cpp
  torch/runtime.cpp
  torch/saved_tensors.cpp
  torch/start_kernels.cpp
  torch/stepper.cpp
  torch/sub_model_kernels.cpp
  torch/trained_part.cpp
  torch/training_kernels.cpp
  torch/tuned_passes.cpp
  torch/value_bytes.cpp
  torch/vector_kernels.cpp
  torch/graph/aten_calls.cpp
  torch/graph/batching_check.cpp
  torch/graph/exported_model.cpp
  torch/graph/graph_pass.cpp
  torch/graph/graph_runner.cpp
  torch/graph/interpreter.cpp
  torch/graph/layer_ops.cpp
  torch/graph/module_probe.cpp
  torch/graph/pool.cpp
  torch/graph/probabilities.cpp
  torch/graph/random_ops.cpp
  torch/graph/rewriting.cpp
  torch/graph/sequence_ops.cpp
  torch/graph/shared_tensors.cpp
  torch/graph/size_arithmetic.cpp
  torch/graph/staging.cpp
  torch/graph/traced_function.cpp
  torch/graph/trial_inputs.cpp
  torch/graph/trial_passes.cpp
  torch/graph/tuned_nodes.cpp)
set_target_properties(starling_torch PROPERTIES UNITY_BUILD_BATCH_SIZE 15)
# The folder of the other libraries' headers may hold another LibTorch, so this one's comes first.
target_link_libraries(starling_torch PRIVATE torch starling_cpu PUBLIC starling_models)
target_compile_definitions(starling_torch PRIVATE STARLING_TORCH_VERSION="${Torch_VERSION}")
