#include "models/spec/function.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <span>
#include <stdexcept>

#include "sim/dataflow/op_arguments.h"

namespace starling {
namespace {

/// Functions are added while other runs compute.
struct Published {
  static inline std::mutex mutex;
  static inline std::map<std::uint64_t, std::weak_ptr<const Function>> by_id;
};

std::string bytes_of(const Function& function) {
  const OpArguments packed = OpArguments::of(function);
  return {reinterpret_cast<const char*>(packed.words().data()),
          std::span(packed.words()).size_bytes()};
}

}  // namespace

double FlopCount::of(std::int64_t passes, std::int64_t examples) const {
  if (passes == 0) return 0;
  const auto count = static_cast<double>(passes);
  const auto all = static_cast<double>(examples);
  return (fixed * count) + (each * all) + (each_pair * all * all / count);
}

void FlopCount::add(double flops, std::int64_t degree) {
  (degree == 0 ? fixed : (degree == 1 ? each : each_pair)) += flops;
}

bool Function::reads(Input::Kind kind) const {
  const auto input = std::ranges::find(inputs, kind, &Input::kind);
  if (input == inputs.end()) return false;
  const int value = program.inputs.at(input - inputs.begin());
  return std::ranges::count(program.outputs, value) > 0 ||
         std::ranges::any_of(program.nodes, [&](const GraphNode& node) {
           return std::ranges::count(node.values_read(), value) > 0;
         });
}

SharedFunction publish(Function function) {
  function.id = 0;
  function.id = std::hash<std::string>()(bytes_of(function));
  const std::scoped_lock lock(Published::mutex);
  std::erase_if(Published::by_id, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const Function>& entry = Published::by_id[function.id];
  SharedFunction shared = entry.lock();
  if (!shared) entry = shared = std::make_shared<const Function>(std::move(function));
  return shared;
}

SharedFunction published_function(std::uint64_t id) {
  const std::scoped_lock lock(Published::mutex);
  return SharedFunction(Published::by_id.at(id));
}

std::vector<std::string> pack_functions_but(std::set<std::uint64_t>& known) {
  const std::scoped_lock lock(Published::mutex);
  std::vector<std::string> packed;
  for (const auto& [id, entry] : Published::by_id) {
    const SharedFunction function = entry.lock();
    if (function && known.insert(id).second) packed.push_back(bytes_of(*function));
  }
  return packed;
}

SharedFunction unpack_function(std::string_view bytes) {
  std::vector<std::uint64_t> words(bytes.size() / sizeof(std::uint64_t));
  bytes.copy(reinterpret_cast<char*>(words.data()), bytes.size());
  return publish(OpArguments(std::move(words)).as<Function>());
}

std::int64_t Function::examples_in_a_pass(std::int64_t given) const {
  if (given > 0) return given;
  const auto tensor = std::ranges::find(inputs, Input::Kind::kTensor, &Input::kind);
  return tensor == inputs.end() || tensor->shape.empty() ? 1 : tensor->shape.front();
}

}  // namespace starling
