// The program starling-parquet, which decodes the Parquet file on its standard input for Starling.
#include "models/data/formats/parquet_rows.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/io/file.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/float16.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>
#include <unistd.h>

#include <cstdio>
#include <nlohmann/json.hpp>

namespace starling {
namespace {

template <class Value>
void put(const Value& value) {
  std::fwrite(&value, sizeof value, 1, stdout);
}

void put_text(std::string_view text, ParquetTag tag = ParquetTag::kText) {
  put(tag);
  put(std::uint64_t{text.size()});
  std::fwrite(text.data(), 1, text.size(), stdout);
}

void put_number(double number) {
  put(ParquetTag::kNumber);
  put(number);
}

template <class Array>
void put_integer(const arrow::Array& array, std::int64_t row) {
  const auto value = static_cast<const Array&>(array).Value(row);
  if constexpr (std::is_same_v<Array, arrow::UInt64Array>) {
    if (!std::in_range<std::int64_t>(value)) return put_text(std::to_string(value));
  }
  put(ParquetTag::kInteger);
  put(static_cast<std::int64_t>(value));
}

template <class Array>
void put_bytes(const arrow::Array& array, std::int64_t row) {
  put_text(static_cast<const Array&>(array).GetView(row));
}

bool holds_bytes(const arrow::DataType& type) {
  using enum arrow::Type::type;
  return type.id() == BINARY || type.id() == LARGE_BINARY || type.id() == BINARY_VIEW;
}

/// As ColumnType::Kind names them.
std::string kind_of(const arrow::DataType& type) {
  using enum arrow::Type::type;
  switch (type.id()) {
    case EXTENSION:
      return kind_of(*static_cast<const arrow::ExtensionType&>(type).storage_type());
    case DICTIONARY:
      return "category";
    case LIST:
    case LARGE_LIST:
    case FIXED_SIZE_LIST: {
      const std::string item = kind_of(*type.field(0)->type());
      return item == "image" || item == "unreadable" ? "unreadable" : "list";
    }
    case STRUCT: {  // Hugging Face saves an image as its bytes and its path.
      const auto bytes = static_cast<const arrow::StructType&>(type).GetFieldByName("bytes");
      return bytes && holds_bytes(*bytes->type()) ? "image" : "unreadable";
    }
    default:
      if (holds_bytes(type)) return "image";
      return arrow::is_nested(type.id()) ? "unreadable" : "plain";
  }
}

void put_value(const arrow::Array& array, std::int64_t row, bool is_in_list);

template <class Array>
void put_list(const arrow::Array& array, std::int64_t row, bool is_in_list) {
  const auto& lists = static_cast<const Array&>(array);
  if (!is_in_list) put(ParquetTag::kList);
  for (std::int64_t i = 0; i < lists.value_length(row); ++i)
    put_value(*lists.values(), lists.value_offset(row) + i, true);
  if (!is_in_list) put(ParquetTag::kListEnd);
}

void put_image(const arrow::StructArray& images, std::int64_t row) {
  const auto bytes = images.GetFieldByName("bytes");
  const auto paths = images.GetFieldByName("path");
  if (bytes->IsValid(row) || !paths || paths->IsNull(row)) return put_value(*bytes, row, false);
  PARQUET_ASSIGN_OR_THROW(const auto path, paths->GetScalar(row));
  put_text(path->ToString(), ParquetTag::kPath);
}

void put_value(const arrow::Array& array, std::int64_t row, bool is_in_list) {
  using enum arrow::Type::type;
  if (array.IsNull(row)) return put(ParquetTag::kNull);
  switch (array.type_id()) {
    case BOOL:
      return put_integer<arrow::BooleanArray>(array, row);
    case INT8:
      return put_integer<arrow::Int8Array>(array, row);
    case INT16:
      return put_integer<arrow::Int16Array>(array, row);
    case INT32:
      return put_integer<arrow::Int32Array>(array, row);
    case INT64:
      return put_integer<arrow::Int64Array>(array, row);
    case UINT8:
      return put_integer<arrow::UInt8Array>(array, row);
    case UINT16:
      return put_integer<arrow::UInt16Array>(array, row);
    case UINT32:
      return put_integer<arrow::UInt32Array>(array, row);
    case UINT64:
      return put_integer<arrow::UInt64Array>(array, row);
    case HALF_FLOAT: {
      const std::uint16_t bits = static_cast<const arrow::HalfFloatArray&>(array).Value(row);
      return put_number(arrow::util::Float16::FromBits(bits).ToDouble());
    }
    case FLOAT:
      return put_number(static_cast<const arrow::FloatArray&>(array).Value(row));
    case DOUBLE:
      return put_number(static_cast<const arrow::DoubleArray&>(array).Value(row));
    case STRING:
    case BINARY:
      return put_bytes<arrow::BinaryArray>(array, row);
    case LARGE_STRING:
    case LARGE_BINARY:
      return put_bytes<arrow::LargeBinaryArray>(array, row);
    case STRING_VIEW:
    case BINARY_VIEW:
      return put_bytes<arrow::BinaryViewArray>(array, row);
    case LIST:
      return put_list<arrow::ListArray>(array, row, is_in_list);
    case LARGE_LIST:
      return put_list<arrow::LargeListArray>(array, row, is_in_list);
    case FIXED_SIZE_LIST:
      return put_list<arrow::FixedSizeListArray>(array, row, is_in_list);
    case DICTIONARY: {
      const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
      return put_value(*coded.dictionary(), coded.GetValueIndex(row), is_in_list);
    }
    case EXTENSION:
      return put_value(*static_cast<const arrow::ExtensionArray&>(array).storage(), row,
                       is_in_list);
    case STRUCT:
      return put_image(static_cast<const arrow::StructArray&>(array), row);
    default: {  // Decimals, dates and times are written as a CSV file would have them.
      PARQUET_ASSIGN_OR_THROW(const auto scalar, array.GetScalar(row));
      return put_text(scalar->ToString());
    }
  }
}

/// Says which columns can be read.
std::vector<bool> put_columns(const arrow::Schema& schema) {
  nlohmann::json columns = nlohmann::json::array();
  std::vector<bool> is_readable;
  for (const auto& field : schema.fields()) {
    const std::string kind = kind_of(*field->type());
    columns.push_back(
        {{"name", field->name()}, {"type", field->type()->ToString()}, {"kind", kind}});
    is_readable.push_back(kind != "unreadable");
  }
  const nlohmann::json head{
      {"version", kParquetRowsVersion},
      {"huggingface", schema.metadata() ? schema.metadata()->Get("huggingface").ValueOr("") : ""},
      {"columns", columns}};
  put_text(head.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  return is_readable;
}

void put_table() {
  PARQUET_ASSIGN_OR_THROW(const auto input, arrow::io::ReadableFile::Open(STDIN_FILENO));
  parquet::ReaderProperties reading;
  reading.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties batching;
  batching.set_batch_size(1024);
  batching.set_pre_buffer(false);
  parquet::arrow::FileReaderBuilder builder;
  PARQUET_THROW_NOT_OK(builder.Open(input, reading));
  PARQUET_ASSIGN_OR_THROW(const auto file, builder.properties(batching)->Build());
  std::shared_ptr<arrow::Schema> schema;
  PARQUET_THROW_NOT_OK(file->GetSchema(&schema));
  const std::vector<bool> is_readable = put_columns(*schema);
  PARQUET_ASSIGN_OR_THROW(const auto batches, file->GetRecordBatchReader());
  std::int64_t rows = 0;
  for (const auto& next : *batches) {
    PARQUET_ASSIGN_OR_THROW(const auto batch, next);
    PARQUET_THROW_NOT_OK(batch->ValidateFull());
    const arrow::ArrayVector& columns = batch->columns();
    for (std::int64_t row = 0; row < batch->num_rows(); ++row, ++rows) {
      put(ParquetTag::kRow);
      for (std::size_t column = 0; column < columns.size(); ++column) {
        if (is_readable[column]) {
          put_value(*columns[column], row, false);
        } else {
          put(ParquetTag::kNull);
        }
      }
    }
  }
  if (rows != file->parquet_reader()->metadata()->num_rows())
    throw std::runtime_error("it does not have the rows that its footer claims");
  put(ParquetTag::kEnd);
}

}  // namespace
}  // namespace starling

int main() {
  if (isatty(STDIN_FILENO) != 0) {
    std::fputs("Starling runs this program to read 'format: parquet'.\n", stderr);
    return 2;
  }
  try {
    starling::put_table();
  } catch (const std::exception& error) {
    starling::put_text(error.what(), starling::ParquetTag::kFault);
    return 1;
  }
}
