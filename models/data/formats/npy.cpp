#include "models/data/formats/npy.h"

#include <algorithm>
#include <bit>
#include <boost/locale/encoding_utf.hpp>
#include <cstring>
#include <utility>
#include "sim/base/errors.h"
#include "sim/io/strings.h"

namespace starling {

NpyArray::NpyArray(SharedBytes bytes, std::string source)
    : owner_(std::move(bytes.owner)), bytes_(bytes.view), source_(std::move(source)) {
  if (bytes_.size() < 12 || !bytes_.starts_with("\x93NUMPY"))
    throw InputError({source_}, "this is not a NumPy array");
  const std::size_t length_bytes = bytes_[6] == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, &bytes_[8], length_bytes);
  start_ = 8 + length_bytes + length;
  if (start_ > bytes_.size()) throw InputError({source_}, "its header is cut short");
  read_header(bytes_.substr(8 + length_bytes, length));
}

void NpyArray::read_header(std::string_view header) {
  const auto value = [&](std::string_view key, char opens, char closes) {
    const std::size_t at = header.find(key);
    const std::size_t first =
        at == std::string_view::npos ? at : header.find(opens, at + key.size());
    const std::size_t last =
        first == std::string_view::npos ? first : header.find(closes, first + 1);
    if (last == std::string_view::npos) throw InputError({source_}, "its header is damaged");
    return trimmed(header.substr(first + 1, last - first - 1));
  };
  const std::string_view type = value("'descr'", '\'', '\'');
  if (type == "|O")
    throw InputError({source_}, "it holds pickled objects; save a plain numeric array");
  big_endian_ = type.starts_with('>');
  kind_ = type.size() > 2 ? type[1] : '?';
  width_ = std::clamp<std::int64_t>(type.size() > 2 ? parse_integer(type.substr(2)).value_or(0) : 0,
                                    0, 1 << 20) *
           (kind_ == 'U' ? 4 : 1);
  const bool is_number = std::string_view("biuf").find(kind_) != std::string_view::npos &&
                         width_ <= 8 && std::has_single_bit(static_cast<unsigned>(width_)) &&
                         (kind_ != 'f' || width_ > 1);
  if (!(is_number || (holds_text() && width_ > 0)) || value("'descr'", ':', '\'').starts_with('['))
    throw InputError({source_}, "its type " + quote(type) + " is not a plain number or text");

  auto claimed = static_cast<double>(width_);
  for (const std::string& side : split(value("'shape'", '(', ')'), ',')) {
    if (trimmed(side).empty()) continue;
    shape_.push_back(parse_integer(trimmed(side)).value_or(-1));
    // A device may have no examples, but an example must have numbers.
    if (shape_.back() < (shape_.size() == 1 ? 0 : 1) ||
        shape_.back() > std::numeric_limits<int>::max())
      throw InputError({source_}, "it is empty, or its shape is damaged");
    claimed *= static_cast<double>(shape_.back());
  }
  if (shape_.empty() || claimed != static_cast<double>(bytes_.size() - start_))
    throw InputError({source_}, text("its header claims {:.0f} bytes, but it holds {}", claimed,
                                     bytes_.size() - start_));

  if (shape_.front() == 0) return;

  const bool by_columns = value("'fortran_order'", ':', 'e') == "Tru";
  strides_.resize(shape_.size());
  std::int64_t stride = 1;
  for (std::size_t i = 0; i < shape_.size(); ++i) {
    const std::size_t axis = by_columns ? i : shape_.size() - 1 - i;
    strides_[axis] = std::exchange(stride, stride * shape_[axis]);
  }
}

std::vector<std::int64_t> NpyArray::places_along(std::span<const std::size_t> axes) const {
  std::vector<std::int64_t> places{0};
  for (const std::size_t axis : axes) {
    for (const std::int64_t outer : std::exchange(places, {})) {
      for (std::int64_t i = 0; i < shape_[axis]; ++i)
        places.push_back(outer + (i * strides_[axis]));
    }
  }
  return places;
}

double NpyArray::number(std::int64_t place) const {
  const char* element = &bytes_[start_ + (place * width_)];
  std::uint64_t bits = 0;
  for (std::int64_t i = 0; i < width_; ++i)
    bits = (bits << 8U) | static_cast<std::uint8_t>(element[big_endian_ ? i : width_ - 1 - i]);
  const auto spare = static_cast<unsigned>(64 - (8 * width_));
  if (kind_ == 'i') return static_cast<double>(static_cast<std::int64_t>(bits << spare) >> spare);
  if (kind_ != 'f') return static_cast<double>(bits);
  __extension__ using Float16 = _Float16;
  if (width_ == 2)
    return static_cast<double>(std::bit_cast<Float16>(static_cast<std::uint16_t>(bits)));
  return width_ == 4 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits))
                     : std::bit_cast<double>(bits);
}

std::string NpyArray::string(std::int64_t place) const {
  std::string element(bytes_.substr(start_ + (place * width_), width_));
  if (kind_ == 'U') {
    std::u32string letters(element.size() / 4, U'\0');
    if (big_endian_) std::ranges::reverse(element);
    std::memcpy(letters.data(), element.data(), element.size());
    if (big_endian_) std::ranges::reverse(letters);
    element = boost::locale::conv::utf_to_utf<char>(letters);
  }
  return element.substr(0, element.find('\0'));
}

}  // namespace starling
