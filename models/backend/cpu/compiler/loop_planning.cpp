#include "models/backend/cpu/compiler/loop_planning.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <stdexcept>

namespace starling::compiler {
namespace {

using Kind = Loop::Instruction::Kind;

/// An operand before temporaries have their places.
struct Slot {
  enum class Home : std::uint8_t { kAccess, kLiteral, kTemporary };
  Home home{};
  int index = 0;
  bool is_splat = false;
  bool has_one_for_each_row = false;  ///< Of a splat.

  bool operator==(const Slot&) const = default;
};

struct Operation {
  Kind kind{};
  MapOp op{};
  Slot result;
  boost::container::small_vector<Slot, 3> operands;
};

class LoopPlanner {
 public:
  LoopPlanner(const Graph& graph, const Group& group, const std::vector<int>& readers,
              Index number_bytes)
      : graph_(&graph), number_bytes_(number_bytes), sizes_(group.sizes) {
    sizes_.insert(sizes_.begin(), std::max<Index>(2 - std::ssize(sizes_), 0), 1);
    std::map<int, int> own_readers;
    for (const Node* node : group.nodes) {
      for (const View& input : node->inputs) ++own_readers[input.buffer];
    }
    choose_tile_axes(group);
    for (const Node* node : group.nodes) {
      const int made = node->outputs[0].buffer;
      add(*node, own_readers[made] < readers[made]);
    }
  }

  PlannedLoop finish() {
    Loop& loop = planned_.loop;
    const Index last = std::ssize(sizes_) - 1;
    loop.columns = sizes_[last];
    loop.rows = has_rows() ? sizes_[row_axis_] : 1;
    loop.accesses.resize(planned_.accesses.size());
    for (Index axis = 0; axis <= last; ++axis) {
      const bool is_outer = axis != last && axis != row_axis_ && sizes_[axis] > 1;
      if (is_outer) loop.outer_sizes.push_back(sizes_[axis]);
      for (std::size_t i = 0; i < loop.accesses.size(); ++i) {
        const Index stride = planned_.accesses[i].strides[axis];
        if (is_outer) loop.accesses[i].outer_strides.push_back(stride);
        if (axis == row_axis_) loop.accesses[i].row_stride = stride;
        if (axis == last) loop.accesses[i].column_stride = stride;
      }
    }
    place_temporaries();
    if (loop.accesses.size() + loop.literals.size() + loop.temporaries > Loop::kMostSlots ||
        loop.outer_sizes.size() > Loop::kMostOuterAxes)
      throw std::invalid_argument("one of its loops has too many operands or axes");
    choose_tile_size();
    share_out_fetching();
    find_overwrites();
    return std::move(planned_);
  }

 private:
  static constexpr Index kLongRow = 256;
  static constexpr Index kTransposedRows = 16;

  bool has_rows() const { return row_axis_ >= 0; }
  bool has_whole_rows() const { return sizes_.back() <= most_columns_; }

  /// A tile runs along the innermost axis and, if that is short or must be transposed, one more.
  void choose_tile_axes(const Group& group) {
    const Index last = std::ssize(sizes_) - 1;
    for (const Node* node : group.nodes) {
      for (const View& input : node->inputs) {
        const View view = input.reshaped(sizes_).value();
        const Index dense = std::ranges::find(view.strides, 1) - view.strides.begin();
        if (view.strides[last] <= 1 || dense >= last) continue;
        row_axis_ = dense;
        most_columns_ = 4 * kTransposedRows;
        return;
      }
    }
    if (sizes_[last] >= kLongRow || sizes_[last - 1] == 1) return;
    row_axis_ = last - 1;
    const Index longest = std::max_element(sizes_.begin(), sizes_.end() - 1) - sizes_.begin();
    constexpr Index kTinyTile = 64;
    if (sizes_[last] * sizes_[row_axis_] < kTinyTile) row_axis_ = longest;
  }

  /// Whether a tile of it lies in memory as a temporary would.
  bool is_flat(const View& view) const {
    return view.is_dense_along(-1) &&
           (!has_rows() || (has_whole_rows() && view.strides[row_axis_] == sizes_.back()));
  }

  /// A map can then take them one by one, as they lie.
  bool has_long_rows() const {
    constexpr Index kFewestBytes = 256;
    return has_rows() && has_whole_rows() && sizes_.back() * number_bytes_ >= kFewestBytes;
  }
  bool is_direct(const View& view) const {
    return is_flat(view) || (has_long_rows() && view.is_dense_along(-1));
  }

  Index row_stride_of(const Slot& slot) const {
    if (slot.home == Slot::Home::kAccess)
      return has_rows() ? planned_.accesses[slot.index].strides[row_axis_] : 0;
    if (!slot.is_splat) return sizes_.back();
    return slot.has_one_for_each_row ? Loop::kSplatBytes / number_bytes_ : 0;
  }

  Slot access_to(const View& view) {
    auto found = std::ranges::find(planned_.accesses, view);
    if (found == planned_.accesses.end()) found = planned_.accesses.insert(found, view);
    return {Slot::Home::kAccess, static_cast<int>(found - planned_.accesses.begin())};
  }
  Slot new_temporary(bool is_splat = false) {
    return {Slot::Home::kTemporary, temporaries_++, is_splat};
  }

  Slot literal(double number) {
    std::vector<double>& literals = planned_.loop.literals;
    auto found = std::ranges::find(literals, number);
    if (found == literals.end()) found = literals.insert(found, number);
    return {Slot::Home::kLiteral, static_cast<int>(found - literals.begin()), true};
  }

  Slot operand(const View& input) {
    if (input.is_literal()) return literal(input.literal);
    if (const auto made = made_.find(input.buffer); made != made_.end()) return made->second;
    const View view = input.reshaped(sizes_).value();
    const Slot access = access_to(view);
    if (is_direct(view)) return access;
    if (const auto known = loaded_.find(access.index); known != loaded_.end()) return known->second;
    const bool repeats_down = !has_rows() || view.strides[row_axis_] == 0;
    const bool is_splat = (repeats_down || has_long_rows()) && view.strides.back() == 0;
    const Kind kind =
        is_splat ? Kind::kSplat : (has_rows() && repeats_down ? Kind::kLoadOnce : Kind::kLoad);
    operations_.push_back({kind, {}, new_temporary(is_splat), {access}});
    operations_.back().result.has_one_for_each_row = is_splat && !repeats_down;
    return loaded_[access.index] = operations_.back().result;
  }

  void add(const Node& node, bool is_stored) {
    const View output = node.outputs[0].reshaped(sizes_).value();
    Operation operation{Kind::kMap, node.op};
    for (const View& input : node.inputs) operation.operands.push_back(operand(input));
    if (node.kind != Node::Kind::kMap) {
      const bool is_sum = node.kind == Node::Kind::kSum;
      operations_.push_back(
          {is_sum ? Kind::kSum : Kind::kLargest, {}, access_to(output), operation.operands});
      planned_.totals.emplace_back(output, is_sum ? 0 : -INFINITY);
      return;
    }
    const bool goes_straight = is_stored && is_direct(output);
    const Slot source = operation.operands.front();
    const bool is_copy = node.op == MapOp::kCopy && !source.is_splat;
    if (is_copy && !goes_straight) {
      operation.result = source;
    } else if (is_copy && !operations_.empty() && operations_.back().kind == Kind::kLoad &&
               operations_.back().result == source && !made_.contains(node.inputs[0].buffer) &&
               !is_named(source)) {
      operation.result = loaded_[operations_.back().operands[0].index] = operations_.back().result =
          access_to(output);
    } else {
      operation.result = goes_straight ? access_to(output) : new_temporary();
      operations_.push_back(operation);
    }
    if (is_stored && !goes_straight)
      operations_.push_back({Kind::kStore, {}, access_to(output), {operation.result}});
    if (graph_->writer_of(output) == &node) made_[output.buffer] = operation.result;
  }

  bool is_named(const Slot& slot) const {
    return std::ranges::any_of(made_, [&](const auto& made) { return made.second == slot; });
  }

  Index last_use_of(const Slot& slot) const {
    Index place = std::ssize(operations_) - 1;
    while (place >= 0 && std::ranges::count(operations_[place].operands, slot) == 0) --place;
    return place;
  }

  void place_temporaries() {
    Loop& loop = planned_.loop;
    std::vector<int> places(temporaries_);
    std::vector<Index> busy_until;
    const auto number_of = [&](const Slot& slot) {
      const std::size_t literals = slot.home == Slot::Home::kAccess ? 0 : loop.accesses.size();
      return static_cast<std::uint8_t>(literals + (slot.home == Slot::Home::kTemporary
                                                       ? loop.literals.size() + places[slot.index]
                                                       : slot.index));
    };
    for (Index now = 0; now < std::ssize(operations_); ++now) {
      const Operation& operation = operations_[now];
      if (const Slot& result = operation.result; result.home == Slot::Home::kTemporary) {
        // A map may write over what it reads, unless that is a splat, which it reads again and
        // again.
        const bool is_kept = operation.kind == Kind::kLoadOnce;
        auto idle =
            std::ranges::find_if(busy_until, [&](Index end) { return !is_kept && end <= now; });
        if (idle == busy_until.end()) idle = busy_until.insert(idle, 0);
        *idle = is_kept ? std::ssize(operations_) : last_use_of(result) + (result.is_splat ? 1 : 0);
        places[result.index] = static_cast<int>(idle - busy_until.begin());
      }
      Loop::Instruction& made =
          loop.instructions.emplace_back(operation.kind, operation.op, number_of(operation.result));
      for (std::size_t i = 0; i < operation.operands.size(); ++i) {
        made.operands.at(i) = number_of(operation.operands[i]);
        made.is_splat.at(i) = operation.operands[i].is_splat;
        made.row_strides.at(i) = row_stride_of(operation.operands[i]);
      }
      made.row_strides.back() = row_stride_of(operation.result);
      const auto lies_apart = [&](const Slot& slot) {
        return slot.is_splat ? slot.has_one_for_each_row : row_stride_of(slot) != sizes_.back();
      };
      made.goes_by_row =
          has_long_rows() && (operation.kind == Kind::kSplat
                                  ? operation.result.has_one_for_each_row
                                  : lies_apart(operation.result) ||
                                        std::ranges::any_of(operation.operands, lies_apart));
    }
    loop.temporaries = static_cast<int>(busy_until.size());
  }

  void choose_tile_size() {
    constexpr Index kBytesInCache = 28 << 10;
    constexpr Index kLargestTileBytes = 4 << 10;
    constexpr Index kSmallestTileBytes = 256;
    Loop& loop = planned_.loop;
    const Index streams =
        std::ranges::count_if(planned_.accesses, [&](const View& view) { return is_flat(view); });
    const Index bytes =
        std::min(kBytesInCache / std::max<Index>(loop.temporaries + streams, 1), kLargestTileBytes);
    const Index numbers =
        std::max<Index>(bytes / kSmallestTileBytes, 1) * kSmallestTileBytes / number_bytes_;
    loop.tile_columns = std::min(loop.columns, has_rows() ? most_columns_ : numbers);
    Index rows = std::max<Index>(numbers / loop.tile_columns, 1);
    if (rows > kTransposedRows) rows -= rows % kTransposedRows;
    loop.tile_rows = std::min(loop.rows, rows);
    if (loop.temporaries * loop.bytes_of_a_temporary(number_bytes_) > Loop::kBytesOfTemporaries)
      throw std::invalid_argument("one of its loops has too many temporaries");
  }

  /// Instructions take turns at their operands, so the processor cannot see far enough ahead. Each
  /// map fetches the next tile of one, those that are written last.
  void share_out_fetching() {
    constexpr Index kFewestBytes = 64 << 10;
    Loop& loop = planned_.loop;
    auto maps = loop.instructions | std::views::filter([](const auto& instruction) {
                  return instruction.kind == Kind::kMap;
                });
    auto next = maps.begin();
    for (int access = 0; access < std::ssize(planned_.accesses) && next != maps.end(); ++access) {
      const View& view = planned_.accesses[access];
      if (view.is_contiguous() && is_flat(view) && view.count() * number_bytes_ >= kFewestBytes)
        (next++)->fetched = static_cast<std::int16_t>(access);
    }
  }

  void find_overwrites() {
    const std::vector<View>& accesses = planned_.accesses;
    const auto is_plain = [&](const View& view) {
      return graph_->is_whole(view) && is_flat(view) &&
             std::ranges::count(accesses, view.buffer, &View::buffer) == 1;
    };
    for (Index now = 0; now < std::ssize(operations_); ++now) {
      const Slot& result = operations_[now].result;
      if (operations_[now].kind != Kind::kMap || result.home != Slot::Home::kAccess ||
          !made_.contains(accesses[result.index].buffer) || !is_plain(accesses[result.index]))
        continue;
      for (int read = 0; read < std::ssize(accesses); ++read) {
        const Index last_use = last_use_of({Slot::Home::kAccess, read});
        if (last_use >= 0 && last_use <= now && !made_.contains(accesses[read].buffer) &&
            is_plain(accesses[read]))
          planned_.may_overwrite.emplace_back(accesses[result.index].buffer, accesses[read].buffer);
      }
    }
  }

  const Graph* graph_;
  Index number_bytes_;
  Extents sizes_;
  Index row_axis_ = -1;
  Index most_columns_ = kLongRow;
  PlannedLoop planned_;
  std::vector<Operation> operations_;
  int temporaries_ = 0;
  std::map<int, Slot> made_;    ///< By buffer.
  std::map<int, Slot> loaded_;  ///< By access.
};

}  // namespace

PlannedLoop plan_loop(const Graph& graph, const Group& group, const std::vector<int>& readers,
                      Index number_bytes) {
  return LoopPlanner(graph, group, readers, number_bytes).finish();
}

}  // namespace starling::compiler
