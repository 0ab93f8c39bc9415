#pragma once

#include <boost/process/v1/child.hpp>
#include <cstdio>
#include <functional>
#include <memory>

#include "models/data/formats/parquet_rows.h"
#include "models/data/tables/example_table.h"

namespace starling {

/// A Parquet file, as the program starling-parquet decodes it. Arrow runs in a process of its own
/// because it and LibTorch each need their own version of protobuf and Abseil.
class ParquetTable final : public ExampleTable {
 public:
  /// Gives the bytes of an image that a cell only names.
  using ImageReader = std::function<std::string(const std::string& path, const Location& cell)>;

  ParquetTable(std::string_view bytes, std::string source, ImageReader read_image);

  bool has_rows() const { return has_rows_; }

  const std::vector<std::string>& header() const override { return header_; }
  const ColumnType& type(std::size_t column) const override { return types_[column]; }
  bool next() override;
  const std::string& cell(std::size_t column) override;
  std::optional<long double> number(std::size_t column) override;
  std::optional<std::span<const ListItem>> items(std::size_t column) override;
  Location where() const override;

 private:
  struct Cell {
    ParquetTag tag = ParquetTag::kNull;
    ListItem value;
    std::vector<ListItem> items;
  };

  void start_decoder(std::string_view bytes);
  void read_columns();
  bool read_row();
  void tell_text_from_images();
  void read_exactly(void* into, std::size_t bytes);
  template <class Value>
  Value read();
  ParquetTag read_value(ListItem& value);

  std::string source_;
  ImageReader read_image_;
  boost::process::v1::child decoder_;  ///< It is ended if it still runs when this goes away.
  std::unique_ptr<FILE, int (*)(FILE*)> rows_{nullptr, std::fclose};
  std::vector<std::string> header_;
  std::vector<ColumnType> types_;
  std::vector<Cell> cells_;
  std::int64_t row_ = -1;
  bool has_rows_ = false;
};

}  // namespace starling
