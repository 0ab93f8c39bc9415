target_sources(starling_models PRIVATE
  data/archive.cpp
  data/bundle.cpp
  data/csv_data.cpp
  data/data_table.cpp
  data/dataset.cpp
  data/dealt_partitions.cpp
  data/download.cpp
  data/fashion_mnist.cpp
  data/identifiers.cpp
  data/idx.cpp
  data/image_sets.cpp
  data/label_partitions.cpp
  data/leaf.cpp
  data/mapped_file.cpp
  data/npy.cpp
  data/npz.cpp
  data/partition.cpp
  data/preparation.cpp
  data/published.cpp
  data/raw_examples.cpp
  data/svhn.cpp
  data/synthetic.cpp)
target_link_libraries(starling_models PRIVATE CURL::libcurl Starling::archive Starling::matio)
