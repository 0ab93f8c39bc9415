#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>
#include "models/data/formats/mapped_file.h"

namespace starling {

/// An array in NumPy's .npy format.
class NpyArray {
 public:
  /// `source` names it in errors.
  NpyArray(SharedBytes bytes, std::string source);

  const std::string& source() const { return source_; }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  /// In elements, for each axis.
  const std::vector<std::int64_t>& strides() const { return strides_; }
  bool holds_bytes() const { return kind_ == 'u' && width_ == 1; }
  bool holds_text() const { return kind_ == 'U' || kind_ == 'S'; }

  bool holds_fractions() const { return kind_ == 'f'; }
  /// Whether its elements are this machine's floats.
  bool holds_floats() const { return kind_ == 'f' && width_ == 4 && !big_endian_; }
  std::string_view elements() const { return bytes_.substr(start_); }
  /// Where each number of an example lies, from its first, with those axes from the slowest on.
  std::vector<std::int64_t> places_along(std::span<const std::size_t> axes) const;

  double number(std::int64_t place) const;
  std::string string(std::int64_t place) const;

 private:
  void read_header(std::string_view header);

  std::shared_ptr<const void> owner_;
  std::string_view bytes_;
  std::string source_;
  std::size_t start_ = 0;
  char kind_ = 0;
  std::int64_t width_ = 0;
  bool big_endian_ = false;
  std::vector<std::int64_t> shape_;
  std::vector<std::int64_t> strides_;
};

}  // namespace starling
