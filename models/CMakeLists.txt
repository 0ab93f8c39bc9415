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
  ops.cpp
  optimizer.cpp
  parameter_set.cpp
  pass_size.cpp
  safetensors.cpp
  schedule.cpp
  scores.cpp
  statistics.cpp
  sub_model.cpp
  training.cpp)
starling_layer(starling_models models)
target_link_libraries(starling_models PUBLIC starling_sim
  PRIVATE $<BUILD_LOCAL_INTERFACE:nlohmann_json::nlohmann_json>)
include(data/readers.cmake)

if(STARLING_SANITIZE)
  return()
endif()

add_library(starling_cpu STATIC
  cpu/convolutions.cpp
  cpu/tuned_network.cpp
  cpu/kernels.cpp
  cpu/kernels_portable.cpp)
target_link_libraries(starling_cpu PUBLIC starling_models)
set_target_properties(starling_cpu PROPERTIES UNITY_BUILD OFF)
target_compile_options(starling_cpu PRIVATE -O3 -ffp-contract=fast -fno-trapping-math -fno-math-errno)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(starling_cpu PRIVATE cpu/kernels_avx2.cpp cpu/kernels_avx512.cpp)
  set_source_files_properties(cpu/kernels_avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(cpu/kernels_avx512.cpp PROPERTIES COMPILE_OPTIONS
    "-mavx512f;-mavx512vl;-mavx512bw;-mavx512dq;-mfma;-mprefer-vector-width=512")
endif()

add_library(starling_torch STATIC
  torch/aggregation_kernel.cpp
  torch/buffer_pool.cpp
  torch/cards.cpp
  torch/classifier.cpp
  torch/compute.cpp
  torch/device_codecs.cpp
  torch/device_examples.cpp
  torch/evaluation_kernels.cpp
  torch/forward.cpp
  torch/kernels.cpp
  torch/keyed_draws.cpp
  torch/message_kernels.cpp
  torch/module_tensors.cpp
  torch/padding.cpp
  torch/pass_counting.cpp
  torch/per_model.cpp
  torch/residence.cpp
  torch/runtime.cpp
  torch/scripted_model.cpp
  torch/start_kernels.cpp
  torch/stepper.cpp
  torch/sub_model_kernels.cpp
  torch/training_kernels.cpp
  torch/tuned_passes.cpp
  torch/value_bytes.cpp
  torch/vector_kernels.cpp)
set_target_properties(starling_torch PROPERTIES UNITY_BUILD_BATCH_SIZE 13)
# The folder of the other libraries' headers may hold another LibTorch, so this one's comes first.
target_link_libraries(starling_torch PRIVATE torch starling_cpu PUBLIC starling_models)
target_compile_definitions(starling_torch PRIVATE STARLING_TORCH_VERSION="${Torch_VERSION}")
