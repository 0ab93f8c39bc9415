add_library(starling_devices STATIC)
starling_sources(starling_devices messaging api federation stages privacy strategies runtime testing)
file(GLOB per_contact messaging/*.cpp api/*.cpp stages/*.cpp runtime/*.cpp)
# Each contact runs through all of these, so they are one group, within which calls are inlined.
set_source_files_properties(${per_contact} PROPERTIES UNITY_GROUP per_contact)
starling_layer(starling_devices devices)
target_link_libraries(starling_devices PUBLIC starling_models)
