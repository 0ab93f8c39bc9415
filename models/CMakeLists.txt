# Everything that the control plane needs. It has no LibTorch in it.
add_library(starling_models STATIC)
starling_sources(starling_models codecs data spec scoring training program ops privacy backend/common)
# Otherwise Boost.Process would need a compiled library, and would copy a large process to start one.
target_compile_definitions(starling_models PRIVATE BOOST_PROCESS_USE_STD_FS BOOST_POSIX_HAS_VFORK=1)
starling_layer(starling_models models)
target_link_libraries(starling_models PUBLIC starling_sim
  PRIVATE $<BUILD_LOCAL_INTERFACE:nlohmann_json::nlohmann_json> $<BUILD_LOCAL_INTERFACE:Eigen3::Eigen>
    CURL::libcurl Starling::archive Starling::matio Starling::png Starling::jpeg)
# The headers of these libraries define macros with everyday names.
set_source_files_properties(data/formats/images/jpeg_image.cpp data/formats/images/png_image.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(STARLING_SANITIZE)
  return()
endif()

add_library(starling_cpu STATIC)
# Tests link these in its place, and share all other objects with the usual build.
add_library(starling_cpu_sanitized OBJECT EXCLUDE_FROM_ALL)
foreach(target starling_cpu starling_cpu_sanitized)
  starling_sources(${target} backend/cpu)
  target_link_libraries(${target} PUBLIC starling_models PRIVATE Starling::hwy)
  target_compile_options(${target} PRIVATE -O3 -ffp-contract=fast -fno-trapping-math -fno-math-errno)
endforeach()
target_compile_options(starling_cpu_sanitized PRIVATE
  -fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1)
target_link_options(starling_cpu_sanitized INTERFACE -fsanitize=address,undefined)
set_target_properties(starling_cpu_sanitized PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
# It includes itself, once for each instruction set.
set_source_files_properties(backend/cpu/kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_library(starling_torch STATIC)
starling_sources(starling_torch backend/torch/runtime backend/torch/tracing backend/torch/interpreter
  backend/torch/training backend/torch/kernels backend/torch/import)
# The folder of the other libraries' headers may hold another LibTorch, so this one's comes first.
target_link_libraries(starling_torch PRIVATE torch starling_cpu PUBLIC starling_models)
target_compile_definitions(starling_torch PRIVATE STARLING_TORCH_VERSION="${Torch_VERSION}")
