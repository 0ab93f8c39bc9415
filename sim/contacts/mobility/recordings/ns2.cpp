#include <algorithm>
#include <cmath>
#include <set>

#include "sim/contacts/mobility/recordings/fixes.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// One "$ns_ at" line.
struct NodeOrder {
  enum class Kind : std::uint8_t { kJump, kMove, kSilence, kRevive };

  Kind kind = Kind::kMove;
  Time time = 0;
  int line = 0;
  double Point::* axis = nullptr;  ///< Of a jump.
  std::vector<double> numbers;
};

struct ScriptedNode {
  Point start;
  std::set<std::string> placed;
  std::vector<NodeOrder> orders;
};

/// Sorts a script's lines by node. ns-2 goes by their times, and not by their order.
class Ns2Script {
 public:
  Ns2Script(std::string_view words, const std::string& source)
      : row_(words, source, kBlankSeparator) {}

  std::map<std::int64_t, ScriptedNode> read_all() && {
    while (row_.next()) {
      if (is(0, "$god_") || is(3, "$god_")) continue;
      const bool is_timed = (is(0, "$ns_") || is(0, "$ns")) && is(1, "at");
      if (!(is_timed ? read_order() : read_untimed())) {
        throw InputError(
            row_.where(),
            R"(a line must read '$node_(0) set X_ 1.0' or '$ns_ at 2.0 "$node_(0) setdest X Y SPEED"')");
      }
    }
    return std::move(nodes_);
  }

 private:
  bool is(std::size_t column, std::string_view word) const {
    return column < row_.cells().size() && row_.cells()[column] == word;
  }

  /// The axis in "$node_ 0 set X_", if the row has those words from `column`.
  double Point::* axis_set_at(std::size_t column) const {
    if (!is(column, "$node_") || !is(column + 2, "set")) return nullptr;
    if (is(column + 3, "X_")) return &Point::x;
    if (is(column + 3, "Y_")) return &Point::y;
    return is(column + 3, "Z_") ? &Point::z : nullptr;
  }

  ScriptedNode& node_at(std::size_t column) {
    const double number = read_coordinate(row_, column);
    if (number < 0 || number != std::floor(number))
      throw InputError(row_.where(), "a node's number must be whole, and at least 0");
    return nodes_[static_cast<std::int64_t>(number)];
  }

  bool read_untimed() {
    if (is(0, "set") && is(1, "RoutingAgent") && is(2, "[$node_")) {
      agents_node_ = &node_at(3);
      return true;
    }
    const auto axis = axis_set_at(0);
    if (axis == nullptr) return false;
    ScriptedNode& node = node_at(1);
    const double value = read_coordinate(row_, 4);
    if (!node.placed.insert(row_.cells()[3]).second && node.start.*axis != value)
      throw InputError(row_.where(), text("node {} is placed twice", row_.cells()[1]));
    node.start.*axis = value;
    return true;
  }

  bool read_order() {
    using enum NodeOrder::Kind;
    NodeOrder order{
        .time = read_moment(row_, 2), .line = row_.where().line, .axis = axis_set_at(3)};
    if (is(3, "$RoutingAgent") && agents_node_ != nullptr) {
      order.kind = is(4, "activate") ? kRevive : kSilence;
      agents_node_->orders.push_back(order);
      return is(4, "activate") || is(4, "deactivate");
    }
    if (order.axis != nullptr) {
      order.kind = kJump;
      order.numbers = {read_coordinate(row_, 7)};
    } else if (is(3, "$node_") && is(5, "setdest")) {
      for (std::size_t i = 6; i < 9 || is_argument(i); ++i)
        order.numbers.push_back(read_coordinate(row_, i));
    }
    if (order.numbers.empty() || order.numbers.size() > 4) return false;
    node_at(4).orders.push_back(std::move(order));
    return true;
  }

  /// A Tcl comment may follow the last one.
  bool is_argument(std::size_t column) const {
    return column < row_.cells().size() && row_.cells()[column].find_first_of(";#") != 0;
  }

  TableReader row_;
  std::map<std::int64_t, ScriptedNode> nodes_;
  ScriptedNode* agents_node_ = nullptr;
};

/// BonnMotion gives setdest four numbers in two ways: X Y Z SPEED in three dimensions, and
/// X Y SPEED STATUS for DisasterArea, which sets no Z_ and starts each move when it should end.
void refuse_statuses(const std::map<std::int64_t, ScriptedNode>& nodes, const std::string& source) {
  int status_line = 0;
  for (const auto& [number, node] : nodes) {
    if (node.placed.contains("Z_")) return;
    for (const NodeOrder& order : node.orders) {
      if (order.numbers.size() < 4) continue;
      if (const double last = order.numbers[3]; last != 0 && last != 1 && last != 2) return;
      if (status_line == 0) status_line = order.line;
    }
  }
  if (status_line == 0) return;
  throw InputError({source, status_line},
                   "this looks like X Y SPEED STATUS, as BonnMotion writes it for DisasterArea, "
                   "which starts each move when it should end; use its .movements.gz file with "
                   "'format: bonnmotion'. If the third number is a height, set a Z_ in the file");
}

/// Ends the path at `now`, wherever the device then is. Gives the waypoint that it has not reached.
std::optional<Waypoint> cut_path(std::vector<Waypoint>& path, Time now) {
  std::optional<Waypoint> unreached;
  Waypoint here = path.back();
  if (now < here.time) {
    unreached = here;
    path.pop_back();
    here.point = Leg{path.back().time, here.time, path.back().point, here.point}.at(now);
  }
  here.time = now;
  if (now > path.back().time) path.push_back(here);
  return unreached;
}

void obey(const NodeOrder& order, const Location& where, std::vector<Waypoint>& path) {
  using enum NodeOrder::Kind;
  std::optional<Waypoint> unreached = cut_path(path, order.time);
  Waypoint next = path.back();
  if (order.kind == kJump) {
    next.point.*order.axis = order.numbers[0];
    // Only the last place of one instant counts, and nothing comes before time 0.
    if (order.time == 0 || path[path.size() - 2].time == order.time) path.pop_back();
    path.push_back(next);
  } else if (order.kind == kMove) {
    const bool climbs = order.numbers.size() == 4;
    const double speed = order.numbers[climbs ? 3 : 2];
    if (speed < 0) throw InputError(where, "a speed is negative");
    if (speed == 0) return;
    next.point = {order.numbers[0], order.numbers[1], climbs ? order.numbers[2] : next.point.z};
    const double seconds = metres_between(path.back().point, next.point) / speed;
    if (seconds > kFarthest) throw InputError(where, "this move would take years");
    next.time += std::llround(seconds * kSecond);
    add_waypoint(path, next, where);
  } else {
    path.back().is_silent = order.kind == kSilence;
    if (unreached) path.push_back({unreached->time, unreached->point, path.back().is_silent});
  }
}

bool starts_on(const ScriptedNode& node, const std::string& name, double Point::* axis) {
  return node.placed.contains(name) ||
         std::ranges::any_of(node.orders, [axis](const NodeOrder& order) {
           return order.time == 0 && order.axis == axis;
         });
}

}  // namespace

std::map<std::int64_t, std::vector<Waypoint>> read_ns2_nodes(std::string_view content,
                                                             const std::string& source) {
  std::string words(content);
  std::ranges::replace_if(
      words, [](char letter) { return letter == '"' || letter == '(' || letter == ')'; }, ' ');
  std::map<std::int64_t, ScriptedNode> nodes = Ns2Script(words, source).read_all();
  if (nodes.empty()) throw InputError({source}, "it holds no movements");
  refuse_statuses(nodes, source);
  std::map<std::int64_t, std::vector<Waypoint>> paths;
  for (auto& [number, node] : nodes) {
    if (!starts_on(node, "X_", &Point::x) || !starts_on(node, "Y_", &Point::y))
      throw InputError({source, node.orders.empty() ? 0 : node.orders.front().line},
                       text("node {} has no X_ or no Y_ to start from", number));
    // At one time, a node is placed before it sets off.
    std::ranges::stable_sort(node.orders, {}, [](const NodeOrder& order) {
      return std::pair(order.time, order.kind != NodeOrder::Kind::kJump);
    });
    std::vector<Waypoint>& path = paths[number] = {{0, node.start}};
    for (const NodeOrder& order : node.orders) obey(order, {source, order.line}, path);
  }
  return paths;
}

Movements read_ns2(std::string_view content, const std::string& source) {
  Movements movements;
  for (auto& [number, path] : read_ns2_nodes(content, source)) movements.push_back(std::move(path));
  return movements;
}

}  // namespace starling
