add_library(starling_sim STATIC)
starling_sources(starling_sim base io settings engine churn network contacts dataflow)
starling_layer(starling_sim sim)
target_link_libraries(starling_sim
  PUBLIC Boost::headers Threads::Threads
  PRIVATE spdlog::spdlog ZLIB::ZLIB OpenSSL::Crypto Starling::icuuc Starling::expat)
# The linker sends Starling's own calls of `operator new` through counted_new.cpp. To replace the
# operator would also catch those of LibTorch, and of a Python process that hosts the package.
target_link_options(starling_sim INTERFACE LINKER:--wrap=_Znwm LINKER:--undefined=__wrap__Znwm)
set_source_files_properties(base/counted_new.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
