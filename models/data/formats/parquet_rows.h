#pragma once

#include <cstdint>

namespace starling {

// The program starling-parquet reads a Parquet file on its standard input and writes its rows as
// the values below, each a tag and then its content in this machine's byte order. Text is its
// length, as a uint64, and its bytes.
//
// First comes kText with a JSON object: `version`, `huggingface` (that entry of the file's
// metadata, as text) and `columns`, each with `name`, `type` and `kind`. Then each row is kRow and
// a value for each column. The last value is kEnd, or else kFault in place of any other.

inline constexpr int kParquetRowsVersion = 2;

enum class ParquetTag : std::uint8_t {
  kNull,
  kInteger,  ///< An int64.
  kNumber,   ///< A double.
  kText,     ///< Also the bytes of an image.
  kList,     ///< Values follow, with nested lists flattened, up to kListEnd.
  kListEnd,
  kRow,
  kEnd,
  kFault,  ///< Text that says why the file cannot be read.
  kPath,   ///< Text that names the file of an image whose bytes are not embedded.
};

}  // namespace starling
