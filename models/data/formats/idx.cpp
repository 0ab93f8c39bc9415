#include "models/data/formats/idx.h"

#include "sim/base/errors.h"
#include "sim/io/strings.h"

namespace starling {

IdxArray parse_idx(std::string_view bytes, int dimensions, const std::string& source) {
  constexpr std::string_view kUnsignedBytes("\0\0\x08", 3);
  const std::size_t header = 4 + (4 * static_cast<std::size_t>(dimensions));
  if (bytes.size() < header || !bytes.starts_with(kUnsignedBytes) || bytes[3] != dimensions) {
    throw InputError({source},
                     text("this is not an IDX file of bytes in {} dimensions", dimensions));
  }
  const std::span all(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  IdxArray array{.values = all.subspan(header)};
  double claimed = 1;
  for (std::size_t at = 4; at < header; at += 4) {
    std::int64_t length = 0;
    for (const std::uint8_t byte : all.subspan(at, 4)) length = (length * 256) + byte;
    claimed *= static_cast<double>(length);
    array.shape.push_back(static_cast<int>(length));
  }
  if (claimed == 0 || claimed != static_cast<double>(array.values.size())) {
    throw InputError({source}, text("its header claims {:.0f} values, but it holds {}", claimed,
                                    array.values.size()));
  }
  return array;
}

}  // namespace starling
