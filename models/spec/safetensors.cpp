#include "models/spec/safetensors.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

#include "models/codecs/codec.h"
#include "models/spec/module_state.h"
#include "sim/base/errors.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

using Json = nlohmann::json;
constexpr std::size_t kLengthBytes = 8;
constexpr std::uint64_t kLongestHeader = 16U << 20U;

struct FileTensor {
  std::string type;
  std::vector<std::int64_t> shape;
  std::string_view data;

  bool operator==(const FileTensor&) const = default;
};
using Tensors = std::map<std::string, FileTensor>;

const ModuleState& state_of(const Layout& layout) {
  static const ModuleState none;
  return layout.module_state ? *layout.module_state : none;
}

Tensors read_tensors(std::string_view bytes, const std::string& source) {
  std::uint64_t length = 0;
  if (bytes.size() > kLengthBytes) std::memcpy(&length, bytes.data(), kLengthBytes);
  if (length == 0 || length > kLongestHeader || length > bytes.size() - kLengthBytes) {
    // A length can start with any bytes, so they tell of a pickle only if no header follows them.
    if ((bytes.starts_with("PK") || bytes.starts_with('\x80')) && bytes.find('{') != kLengthBytes) {
      throw InputError({source},
                       "this is a pickle, not safetensors; in PyTorch, save the weights with "
                       "safetensors.torch.save_file(model.state_dict(), 'weights.safetensors')");
    }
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

/// Leaves each tied tensor under its first name. A file may have any of its names, or all.
Tensors untied(Tensors tensors, const ModuleState& state, const std::string& source) {
  for (const auto& [alias, name] : state.aliases) {
    const auto other = tensors.extract(alias);
    if (other.empty()) continue;
    if (tensors.try_emplace(name, other.mapped()).first->second != other.mapped()) {
      throw InputError({source}, text("the tensors {} and {} differ, but the model ties them",
                                      quote(name), quote(alias)));
    }
  }
  return tensors;
}

void check_numbers(const FileTensor& tensor, const std::string& name, bool is_floating,
                   const std::string& source) {
  std::int64_t count = 1;
  for (const std::int64_t side : tensor.shape) count *= side;
  const std::int64_t width = bytes_a_number(tensor.type);
  if (width == 0 || is_floating_type(tensor.type) != is_floating) {
    throw InputError({source},
                     text("the tensor {} has the type {}, but needs {}", name, quote(tensor.type),
                          is_floating ? "F16, BF16, F32 or F64" : "an integer type"));
  }
  if (std::ssize(tensor.data) != count * width)
    throw InputError({source}, text("the tensor {} does not hold {} numbers", name, count));
}

std::vector<double> floats_of(const FileTensor& tensor, const std::string& name,
                              const std::string& source) {
  const std::int64_t width = bytes_a_number(tensor.type);
  const Encoding encoding = tensor.type == "BF16" ? Encoding{Codec::kBfloat16, 16}
                                                  : Encoding::floating(static_cast<int>(8 * width));
  std::vector<double> numbers =
      decode_payload(tensor.data, std::ssize(tensor.data) / width, encoding);
  if (!std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); })) {
    throw InputError({source}, text("the tensor {} holds NaN or infinity", name));
  }
  return numbers;
}

std::vector<double> integers_of(const FileTensor& tensor) {
  const std::size_t width = bytes_a_number(tensor.type);
  std::vector<double> numbers;
  for (std::size_t at = 0; at < tensor.data.size(); at += width) {
    const bool is_negative =
        tensor.type.starts_with('I') && static_cast<std::int8_t>(tensor.data[at + width - 1]) < 0;
    std::int64_t number = is_negative ? -1 : 0;
    std::memcpy(&number, &tensor.data[at], width);
    numbers.push_back(static_cast<double>(number));
  }
  return numbers;
}

/// Averaging may have made fractions of them.
std::string as_integers(std::span<const double> numbers, const std::string& type) {
  std::string bytes;
  for (const double number : numbers) {
    const auto whole = std::bit_cast<std::array<char, 8>>(std::int64_t{std::llround(number)});
    bytes.append(whole.data(), bytes_a_number(type));
  }
  return bytes;
}

std::vector<double> numbers_of(const Tensors& tensors, const Block& block, const ModuleState& state,
                               const std::string& source) {
  const auto kept = state.kept.find(block.name);
  const bool is_floating = kept == state.kept.end() || is_floating_type(kept->second.type);
  const FileTensor tensor =
      tensors.contains(block.name)
          ? tensors.at(block.name)
          : FileTensor{kept->second.type, block.shape, std::string_view(kept->second.bytes)};
  check_numbers(tensor, block.name, is_floating, source);
  return is_floating ? floats_of(tensor, block.name, source) : integers_of(tensor);
}

/// The file may lack the counters, and what the module keeps.
bool matches(const Layout& layout, Tensors tensors) {
  const std::map<std::string, SavedTensor>& kept = state_of(layout).kept;
  const auto take = [&](const std::string& name, const std::vector<std::int64_t>& shape) {
    const auto found = tensors.find(name);
    if (found == tensors.end() || found->second.shape != shape) return false;
    tensors.erase(found);
    return true;
  };
  for (const Block& block : layout.blocks) {
    if (!take(block.name, block.shape) && !kept.contains(block.name)) return false;
  }
  for (const auto& [name, tensor] : kept) take(name, tensor.shape);
  for (const std::string& name : layout.counters) tensors.erase(name);
  return tensors.empty();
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
  for (const auto& [name, tensor] : state_of(layout).kept) {
    if (std::ranges::count(layout.blocks, name, &Block::name) == 0)
      wanted.push_back(quote(name) + " " + Json(tensor.shape).dump());
  }
  throw InputError({source}, text("its tensors fit no size of the model\n  it has: {}\n  the "
                                  "largest size has: {}",
                                  joined(found), joined(wanted)));
}

}  // namespace

std::int64_t bytes_a_number(const std::string& type) {
  static const std::map<std::string, int> widths{{"F64", 8}, {"F32", 4},  {"F16", 2}, {"BF16", 2},
                                                 {"I64", 8}, {"I32", 4},  {"I16", 2}, {"I8", 1},
                                                 {"U8", 1},  {"BOOL", 1}, {"C64", 8}};
  return widths.contains(type) ? widths.at(type) : 0;
}

bool is_floating_type(const std::string& type) { return type.starts_with('F') || type == "BF16"; }

std::string to_safetensors(const Layout& layout, std::span<const double> weights, int number_bits) {
  const ModuleState& state = state_of(layout);
  std::map<std::string, SavedTensor> tensors = state.kept;
  std::vector<std::string> order = layout.counters;
  for (const std::string& name : layout.counters) tensors[name] = {"I64", {}, TensorBytes(8, '\0')};
  for (const Block& block : layout.blocks) {
    const std::span<const double> numbers = weights.subspan(block.offset, block.count());
    const auto [tensor, is_new] = tensors.try_emplace(block.name);
    if (is_new) order.push_back(block.name);
    if (is_new || is_floating_type(tensor->second.type)) {
      tensor->second = {text("F{}", number_bits), block.shape,
                        TensorBytes(encode_payload(numbers, Encoding::floating(number_bits)))};
    } else {
      tensor->second.bytes = as_integers(numbers, tensor->second.type);
    }
  }
  for (const auto& [name, tensor] : state.kept) order.push_back(name);
  for (const auto& [alias, name] : state.aliases) {
    tensors[alias] = tensors.at(name);
    order.push_back(alias);
  }
  // With the widest types first, every tensor is aligned.
  std::ranges::stable_sort(order, std::greater(), [&](const std::string& name) {
    return bytes_a_number(tensors.at(name).type);
  });

  Json header{{"__metadata__", {{"format", "pt"}}}};
  std::string data;
  for (const std::string& name : order) {
    const SavedTensor& tensor = tensors.at(name);
    header[name] = {{"dtype", tensor.type},
                    {"shape", tensor.shape},
                    {"data_offsets", {data.size(), data.size() + tensor.bytes.size()}}};
    data += tensor.bytes;
  }
  std::string described = header.dump();
  described.append(-described.size() % kLengthBytes, ' ');  // Aligns the numbers.
  const auto length =
      std::bit_cast<std::array<char, kLengthBytes>>(std::uint64_t{described.size()});
  return std::string(length.begin(), length.end()) + described + data;
}

std::map<std::string, SavedTensor> kept_in_safetensors(std::string_view bytes,
                                                       const ModuleState& state,
                                                       const std::string& source) {
  std::map<std::string, SavedTensor> found;
  for (const auto& [name, tensor] : untied(read_tensors(bytes, source), state, source)) {
    const auto kept = state.kept.find(name);
    if (kept == state.kept.end() || kept->second.shape != tensor.shape) continue;
    check_numbers(tensor, name, is_floating_type(kept->second.type), source);
    found[name] = {tensor.type, tensor.shape, TensorBytes(tensor.data)};
  }
  return found;
}

StoredWeights from_safetensors(std::string_view bytes, const Architecture& architecture,
                               const std::string& source) {
  const ModuleState& state = state_of(architecture.at(1));
  const Tensors tensors = untied(read_tensors(bytes, source), state, source);
  for (int size = architecture.largest_size(); size > 0; --size) {
    if (!matches(architecture.at(size), tensors)) continue;
    StoredWeights stored{.size = size};
    for (const Block& block : architecture.at(size).blocks) {
      const std::vector<double> numbers = numbers_of(tensors, block, state, source);
      stored.numbers.insert(stored.numbers.end(), numbers.begin(), numbers.end());
    }
    return stored;
  }
  refuse_shapes(architecture.at(architecture.largest_size()), tensors, source);
}

}  // namespace starling
