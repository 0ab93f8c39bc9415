target_sources(starling_sim PRIVATE
  memory/counted_new.cpp
  memory/frugal_order.cpp
  memory/memory_limit.cpp)
# The linker sends Starling's own calls of `operator new` through counted_new.cpp. To replace the
# operator would also catch those of LibTorch, and of a Python process that hosts the package.
target_link_options(starling_sim INTERFACE LINKER:--wrap=_Znwm LINKER:--undefined=__wrap__Znwm)
set_source_files_properties(memory/counted_new.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
