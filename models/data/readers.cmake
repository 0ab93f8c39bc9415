target_sources(starling_models PRIVATE
  data/archive.cpp
  data/bundle.cpp
  data/child_process.cpp
  data/column_encoding.cpp
  data/csv_data.cpp
  data/data_table.cpp
  data/dataset.cpp
  data/dealt_partitions.cpp
  data/description.cpp
  data/download.cpp
  data/example_table.cpp
  data/fashion_mnist.cpp
  data/file_roles.cpp
  data/file_users.cpp
  data/folder_columns.cpp
  data/folder_names.cpp
  data/hold_out.cpp
  data/identifiers.cpp
  data/idx.cpp
  data/image.cpp
  data/image_examples.cpp
  data/image_folders.cpp
  data/image_layout.cpp
  data/image_sets.cpp
  data/jpeg_image.cpp
  data/kinship.cpp
  data/label_lists.cpp
  data/label_partitions.cpp
  data/label_skew_partitions.cpp
  data/leaf.cpp
  data/local_test.cpp
  data/mapped_file.cpp
  data/npy.cpp
  data/npz.cpp
  data/padding.cpp
  data/parquet_data.cpp
  data/parquet_table.cpp
  data/partition.cpp
  data/png_image.cpp
  data/preparation.cpp
  data/published.cpp
  data/raw_examples.cpp
  data/set_aside.cpp
  data/small_sets.cpp
  data/split_words.cpp
  data/svhn.cpp
  data/synthetic.cpp
  data/table_examples.cpp
  data/table_features.cpp
  data/table_targets.cpp
  data/task_setting.cpp
  data/test_split.cpp
  data/text_data.cpp
  data/tokens.cpp
  data/unlabelled.cpp)
target_link_libraries(starling_models PRIVATE CURL::libcurl Starling::archive Starling::matio
  Starling::png Starling::jpeg)
# The headers of these libraries define macros with everyday names.
set_source_files_properties(data/jpeg_image.cpp data/png_image.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)
