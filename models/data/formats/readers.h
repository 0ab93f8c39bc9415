#pragma once

#include "models/data/raw_examples.h"

namespace starling {

// Each is an ExampleReader.

void read_idx_files(Bundle& bundle, const Settings& settings, RawData& data, RawExamples& into);
void read_cifar_files(Bundle& bundle, const Settings& settings, RawData& data, RawExamples& into);
void read_npz_arrays(Bundle& bundle, const Settings& settings, RawData& data, RawExamples& into);
void read_leaf_files(Bundle& bundle, const Settings& settings, RawData& data, RawExamples& into);
void read_csv_tables(Bundle& bundle, const Settings& settings, RawData& data, RawExamples& into);
void read_parquet_tables(Bundle& bundle, const Settings& settings, RawData& data,
                         RawExamples& into);
void read_image_folders(Bundle& bundle, const Settings& settings, RawData& data, RawExamples& into);
void read_text_files(Bundle& bundle, const Settings& settings, RawData& data, RawExamples& into);

/// One of SVHN's cropped-digit files.
void read_svhn_file(const std::string& path, RawData& data, RawExamples& into);

/// `window`, `stride` and `tokens`.
Schema text_parameters();

void add_parquet_data(DatasetRegistry& registry);
void add_image_folders(DatasetRegistry& registry);
void add_text_data(DatasetRegistry& registry);
/// A small public set for each task but classification.
void add_small_sets(DatasetRegistry& registry);

}  // namespace starling
