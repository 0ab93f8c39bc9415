#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace starling {

/// An array in NumPy's .npy format.
class NpyArray {
 public:
  /// `source` names it in errors.
  NpyArray(std::string bytes, std::string source);

  const std::string& source() const { return source_; }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  /// In elements, for each axis.
  const std::vector<std::int64_t>& strides() const { return strides_; }
  bool holds_bytes() const { return kind_ == 'u' && width_ == 1; }
  bool holds_text() const { return kind_ == 'U' || kind_ == 'S'; }

  double number(std::int64_t place) const;
  std::string string(std::int64_t place) const;

 private:
  void read_header(std::string_view header);

  std::string bytes_;
  std::string source_;
  std::size_t start_ = 0;
  char kind_ = 0;
  std::int64_t width_ = 0;
  bool big_endian_ = false;
  std::vector<std::int64_t> shape_;
  std::vector<std::int64_t> strides_;
};

}  // namespace starling
