#pragma once

#include <atomic>
#include <thread>

#include "sim/base/random.h"
#include "sim/dataflow/op.h"

namespace starling {

// Tests of the data plane alone name their ops themselves, since sim knows none.
inline constexpr OpCode kMix = user_op(900);
inline constexpr OpCode kSharedMix = user_op(901);
inline const bool kMixesAreNamed =
    (op_table().add({kMix, "mix"}), op_table().add({kSharedMix, "shared mix", true}), true);

struct Mix {
  std::uint64_t salt = 0;
  bool fails = false;
  int sleep_ms = 0;
};

/// Hashes its inputs, and overwrites the first if it may, as real kernels do.
class MixingBackend final : public Backend {
 public:
  using Number = std::shared_ptr<std::uint64_t>;

  std::vector<std::any> run(OpCall& call) const override {
    const auto mix = call.arguments->as<Mix>();
    ++ops;
    std::this_thread::sleep_for(std::chrono::milliseconds(mix.sleep_ms));
    if (mix.fails) throw Diverged("op " + std::to_string(mix.salt));
    std::uint64_t result = mix.salt;
    for (const OpCall::Input& input : call.inputs) {
      result = subkey(result, static_cast<std::int64_t>(*std::any_cast<Number>(input.data)));
    }
    const bool in_place = !call.inputs.empty() && call.inputs[0].owned;
    const Number out = in_place ? std::any_cast<Number>(call.inputs[0].data) : allocate();
    *out = result;
    return {out};
  }

  std::string save(const std::any& value) const override {
    return std::to_string(*std::any_cast<Number>(value));
  }
  std::any load(std::string_view bytes) const override {
    Number number = allocate();
    *number = std::stoull(std::string(bytes));
    return number;
  }
  std::int64_t spillable_bytes(const std::any& /*value*/) const override { return kValueBytes; }

  static constexpr std::int64_t kValueBytes = 100;
  mutable std::atomic<int> ops = 0;
  mutable std::atomic<int> allocations = 0;
  mutable std::atomic<int> most_alive = 0;

 private:
  Number allocate() const {
    ++allocations;
    const int now = ++alive_;
    for (int most = most_alive; most < now && !most_alive.compare_exchange_weak(most, now);) {
    }
    return {new std::uint64_t, [this](const std::uint64_t* number) {
              --alive_;
              delete number;
            }};
  }

  mutable std::atomic<int> alive_ = 0;
};

}  // namespace starling
