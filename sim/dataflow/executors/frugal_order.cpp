#include "sim/dataflow/executors/batch_plan.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <numeric>
#include <utility>

namespace starling {
namespace {

/// A smaller saving is not worth the search, nor the loss of the order that suits the cache.
constexpr std::int64_t kWorthSaving = 8 << 20;

/// Which ops make and read which values. Both go by their places.
class Dependencies {
 public:
  using Order = std::vector<std::uint32_t>;

  explicit Dependencies(const std::vector<std::unique_ptr<Op>>& ops) : steps_(ops.size()) {
    boost::unordered_flat_map<const Slot*, std::uint32_t> places(2 * ops.size());
    values_.reserve(2 * ops.size());
    const auto place_of = [&](const std::shared_ptr<Slot>& slot) {
      const auto [known, is_new] = places.try_emplace(slot.get(), values_.size());
      if (is_new) values_.push_back({.bytes = slot->bytes, .other_owners = slot.use_count()});
      --values_[known->second].other_owners;
      return known->second;
    };
    for (std::uint32_t place = 0; place < ops.size(); ++place) {
      Step& step = steps_[place];
      for (const auto& input : ops[place]->inputs) {
        const std::uint32_t value = place_of(input);
        Places& readers = values_[value].readers;
        if (!readers.empty() && readers.back() == place) continue;
        readers.push_back(place);
        step.inputs.push_back(value);
        if (values_[value].maker != kNone)
          step.depth = std::max(step.depth, steps_[values_[value].maker].depth + 1);
      }
      for (const auto& output : ops[place]->outputs) {
        values_[step.outputs.emplace_back(place_of(output))].maker = place;
        step.bytes_made += output->bytes;
      }
    }
  }

  struct Growth {
    std::int64_t peak = 0;
    std::int64_t last = 0;
  };

  Growth growth_in(const Order& order) {
    start_over();
    Growth growth;
    for (const std::uint32_t place : order) {
      growth.peak = std::max(growth.peak, growth.last + steps_[place].bytes_made);
      growth.last += steps_[place].bytes_made - bytes_freed_by(steps_[place]);
      for (const std::uint32_t input : steps_[place].inputs) --values_[input].reads_left;
    }
    return growth;
  }

  /// Each result is made just before it is needed, after the longer chains beside it.
  Order depth_first() {
    start_over();
    Order order;
    Order path;
    const auto is_read = [this](std::uint32_t value) { return !values_[value].readers.empty(); };
    const auto deeper_last = [this](std::uint32_t place) {
      return std::pair(steps_[place].depth, ~place);
    };
    for (std::uint32_t last = 0; last < steps_.size(); ++last) {
      if (std::ranges::none_of(steps_[last].outputs, is_read)) path.push_back(last);
      while (!path.empty()) {
        const Step& step = steps_[path.back()];
        if (step.missing == 0) {
          if (!step.is_done) take(path.back(), order);
          path.pop_back();
          continue;
        }
        const auto first = std::ssize(path);
        for (const std::uint32_t input : step.inputs) {
          if (values_[input].maker != kNone) path.push_back(values_[input].maker);
        }
        std::ranges::sort(path.begin() + first, path.end(), {}, deeper_last);
      }
    }
    return order;
  }

 private:
  using Places = boost::container::small_vector<std::uint32_t, 2>;
  static constexpr std::uint32_t kNone = ~0U;

  struct Held {
    std::int64_t bytes = 0;
    std::int64_t other_owners = 0;  ///< With any, it outlives these ops.
    std::uint32_t maker = kNone;
    std::uint32_t reads_left = 0;
    Places readers;
  };
  struct Step {
    Places inputs;
    Places outputs;
    std::int64_t bytes_made = 0;
    std::uint32_t depth = 0;
    std::uint32_t missing = 0;
    bool is_done = false;
  };

  void start_over() {
    for (Step& step : steps_) step.missing = 0;
    for (Held& value : values_) {
      value.reads_left = static_cast<std::uint32_t>(value.readers.size());
      if (value.maker == kNone) continue;
      for (const std::uint32_t reader : value.readers) ++steps_[reader].missing;
    }
  }

  std::int64_t bytes_freed_by(const Step& step) const {
    std::int64_t freed = 0;
    for (const auto& [places, reads] : {std::pair(&step.inputs, 1U), {&step.outputs, 0U}}) {
      for (const std::uint32_t place : *places) {
        const Held& value = values_[place];
        if (value.other_owners <= 0 && value.reads_left == reads) freed += value.bytes;
      }
    }
    return freed;
  }

  /// Adds an op, and then all that it lets run without taking more memory than they free.
  void take(std::uint32_t first, Order& order) {
    for (Places next{first}; !next.empty();) {
      const std::uint32_t place = next.back();
      next.pop_back();
      Step& step = steps_[place];
      if (step.is_done || step.missing > 0 ||
          (place != first && bytes_freed_by(step) < step.bytes_made))
        continue;
      step.is_done = true;
      order.push_back(place);
      for (const std::uint32_t input : step.inputs) {
        Held& value = values_[input];
        if (--value.reads_left == 1)
          next.insert(next.end(), value.readers.begin(), value.readers.end());
      }
      for (const std::uint32_t output : step.outputs) {
        for (const std::uint32_t reader : values_[output].readers) {
          if (--steps_[reader].missing == 0) next.push_back(reader);
        }
      }
    }
  }

  std::vector<Step> steps_;
  std::vector<Held> values_;
};

/// A quick bound on the most that the ops add in their present order. It takes an op to free only
/// the inputs that it alone holds, beside their maker.
std::int64_t rough_growth(const std::vector<std::unique_ptr<Op>>& ops) {
  std::int64_t bytes = 0;
  std::int64_t peak = 0;
  for (const std::unique_ptr<Op>& op : ops) {
    for (const auto& output : op->outputs) bytes += output->bytes;
    peak = std::max(peak, bytes);
    for (const auto& input : op->inputs) bytes -= input.use_count() <= 2 ? input->bytes : 0;
  }
  return peak;
}

}  // namespace

void order_frugally(std::vector<std::unique_ptr<Op>>& ops) {
  if (rough_growth(ops) < kWorthSaving) return;
  Dependencies flow(ops);
  Dependencies::Order order(ops.size());
  std::iota(order.begin(), order.end(), 0);
  const Dependencies::Growth present = flow.growth_in(order);
  if (present.peak - std::max<std::int64_t>(present.last, 0) < kWorthSaving) return;
  order = flow.depth_first();
  if (present.peak - flow.growth_in(order).peak < kWorthSaving) return;
  std::vector<std::unique_ptr<Op>> reordered;
  reordered.reserve(ops.size());
  for (const std::uint32_t place : order) reordered.push_back(std::move(ops[place]));
  ops = std::move(reordered);
}

}  // namespace starling
