#include "models/safetensors.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

#include "models/codec.h"
#include "sim/errors.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

using Json = nlohmann::json;
constexpr std::size_t kLengthBytes = 8;
constexpr std::uint64_t kLongestHeader = 16U << 20U;

struct Tensor {
  std::string type;
  std::vector<std::int64_t> shape;
  std::string_view data;
};
using Tensors = std::map<std::string, Tensor>;

Tensors read_tensors(std::string_view bytes, const std::string& source) {
  if (bytes.starts_with("PK") || (bytes.starts_with('\x80') && bytes.find('{') != kLengthBytes)) {
    throw InputError({source},
                     "this is a pickle, not safetensors; in PyTorch, save the weights with "
                     "safetensors.torch.save_file(model.state_dict(), 'weights.safetensors')");
  }
  std::uint64_t length = 0;
  if (bytes.size() > kLengthBytes) std::memcpy(&length, bytes.data(), kLengthBytes);
  if (length == 0 || length > kLongestHeader || length > bytes.size() - kLengthBytes) {
    throw InputError({source}, "this is not a safetensors file, or it is cut short");
  }
  const std::string_view data = bytes.substr(kLengthBytes + length);
  const auto limit_depth = [&](int depth, Json::parse_event_t, const Json&) {
    if (depth > 4) throw InputError({source}, "its safetensors header is nested too deeply");
    return true;
  };
  Tensors tensors;
  try {
    const Json header = Json::parse(bytes.substr(kLengthBytes, length), limit_depth);
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") continue;
      const auto first = entry.at("data_offsets").at(0).get<std::uint64_t>();
      const auto last = entry.at("data_offsets").at(1).get<std::uint64_t>();
      if (first > last || last > data.size()) {
        throw InputError({source}, text("the tensor {} lies past the file's end", quote(name)));
      }
      tensors[name] = {entry.at("dtype"), entry.at("shape"), data.substr(first, last - first)};
    }
  } catch (const Json::exception&) {
    throw InputError({source}, "its safetensors header is damaged");
  }
  return tensors;
}

std::vector<double> numbers_of(const Tensor& tensor, const Block& block,
                               const std::string& source) {
  const std::map<std::string, int> bits_of{{"F16", 16}, {"BF16", 16}, {"F32", 32}, {"F64", 64}};
  const auto bits = bits_of.find(tensor.type);
  if (bits == bits_of.end() || std::ssize(tensor.data) != block.count() * bits->second / 8) {
    throw InputError({source}, text("the tensor {} does not hold {} floating-point numbers",
                                    block.name, block.count()));
  }
  const Encoding encoding =
      tensor.type == "BF16" ? Encoding{Codec::kBfloat16, 16} : Encoding::floating(bits->second);
  std::vector<double> numbers =
      decode_payload({encoding, 0, block.count(), std::string(tensor.data)});
  if (!std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); })) {
    throw InputError({source}, text("the tensor {} holds NaN or infinity", block.name));
  }
  return numbers;
}

bool matches(const Layout& layout, const Tensors& tensors) {
  const auto counters = std::ranges::count_if(
      layout.counters, [&](const std::string& name) { return tensors.contains(name); });
  return layout.blocks.size() + counters == tensors.size() &&
         std::ranges::all_of(layout.blocks, [&](const Block& block) {
           return tensors.contains(block.name) && tensors.at(block.name).shape == block.shape;
         });
}

[[noreturn]] void refuse_shapes(const Layout& layout, const Tensors& tensors,
                                const std::string& source) {
  constexpr std::size_t kMostListed = 20;
  std::vector<std::string> found;
  std::vector<std::string> wanted;
  for (const auto& [name, tensor] : tensors) {
    if (found.size() < kMostListed) found.push_back(quote(name) + " " + Json(tensor.shape).dump());
  }
  wanted.reserve(layout.blocks.size());
  for (const Block& block : layout.blocks) {
    wanted.push_back(quote(block.name) + " " + Json(block.shape).dump());
  }
  throw InputError({source}, text("its tensors fit no size of the model\n  it has: {}\n  the "
                                  "largest size has: {}",
                                  joined(found), joined(wanted)));
}

}  // namespace

std::string to_safetensors(const Layout& layout, std::span<const double> weights, int number_bits) {
  const int width = number_bits / 8;
  Json header{{"__metadata__", {{"format", "pt"}}}};
  std::int64_t start = 0;
  for (const std::string& name : layout.counters) {
    header[name] = {
        {"dtype", "I64"}, {"shape", Json::array()}, {"data_offsets", {start, start + 8}}};
    start += 8;
  }
  for (const Block& block : layout.blocks) {
    header[block.name] = {
        {"dtype", text("F{}", number_bits)},
        {"shape", block.shape},
        {"data_offsets",
         {start + (block.offset * width), start + ((block.offset + block.count()) * width)}}};
  }
  std::string described = header.dump();
  described.append(-described.size() % kLengthBytes, ' ');  // Aligns the numbers.
  const auto length =
      std::bit_cast<std::array<char, kLengthBytes>>(std::uint64_t{described.size()});
  return std::string(length.begin(), length.end()) + described + std::string(start, '\0') +
         encode_payload(weights, Encoding::floating(number_bits));
}

StoredWeights from_safetensors(std::string_view bytes, const Architecture& architecture,
                               const std::string& source) {
  const Tensors tensors = read_tensors(bytes, source);
  for (int size = architecture.largest_size(); size > 0; --size) {
    if (!matches(architecture.at(size), tensors)) continue;
    StoredWeights stored{.size = size};
    for (const Block& block : architecture.at(size).blocks) {
      const std::vector<double> numbers = numbers_of(tensors.at(block.name), block, source);
      stored.numbers.insert(stored.numbers.end(), numbers.begin(), numbers.end());
    }
    return stored;
  }
  refuse_shapes(architecture.at(architecture.largest_size()), tensors, source);
}

}  // namespace starling
