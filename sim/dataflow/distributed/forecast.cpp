#include "sim/dataflow/distributed/forecast.h"

#include <algorithm>
#include <queue>

#include "sim/dataflow/distributed/placement/placer.h"

namespace starling {
namespace {

template <class T>
using LeastFirst = std::priority_queue<T, std::vector<T>, std::greater<>>;

/// Tasks that each need one unit of a resource, and that start as soon as they can, oldest first.
class Timetable {
 public:
  struct Resource {
    int units = 1;
    double seconds = 0;  ///< Of all its tasks.
    LeastFirst<std::pair<bool, int>> ready;
  };

  explicit Timetable(std::vector<Resource> all) : resources(std::move(all)) {}

  int add(int resource, double seconds, bool is_urgent = false) {
    resources[resource].seconds += seconds;
    tasks_.push_back({resource, seconds, is_urgent});
    return static_cast<int>(tasks_.size()) - 1;
  }
  void order(int earlier, int later) {
    tasks_[earlier].followers.push_back(later);
    ++tasks_[later].missing;
  }

  /// Returns when the last task ends. It can be played once.
  double play() {
    for (int task = 0; task < std::ssize(tasks_); ++task) {
      if (tasks_[task].missing == 0) make_ready(task);
    }
    while (!running_.empty()) {
      const int ended = running_.top().second;
      now_ = running_.top().first;
      running_.pop();
      for (const int follower : tasks_[ended].followers) {
        if (--tasks_[follower].missing == 0) make_ready(follower);
      }
      Resource& freed = resources[tasks_[ended].resource];
      ++freed.units;
      start_ready(freed);
    }
    return now_;
  }

  std::vector<Resource> resources;

 private:
  struct Task {
    int resource = 0;
    double seconds = 0;
    bool is_urgent = false;
    int missing = 0;
    boost::container::small_vector<int, 2> followers;
  };

  void make_ready(int task) {
    Resource& resource = resources[tasks_[task].resource];
    resource.ready.emplace(!tasks_[task].is_urgent, task);
    start_ready(resource);
  }
  void start_ready(Resource& resource) {
    for (; resource.units > 0 && !resource.ready.empty(); --resource.units, resource.ready.pop()) {
      const int task = resource.ready.top().second;
      running_.emplace(now_ + tasks_[task].seconds, task);
    }
  }

  std::vector<Task> tasks_;
  LeastFirst<std::pair<double, int>> running_;
  double now_ = 0;
};

/// A timetable in which each rank has its cores and its link.
class Rehearsal {
 public:
  Rehearsal(const OpHistory& history, const Cluster& cluster, Placer placer)
      : whole_(&history.window),
        cluster_(cluster),
        placer_(std::move(placer)),
        timetable_(resources_of(cluster)),
        task_of_(whole_->ops.size()),
        rank_of_(whole_->ops.size()) {
    // Threads of one process take ops as they come, and ranks a stretch at a time.
    const int stretch = cluster.ranks > 1 ? static_cast<int>(Placer::kStretch) : 1;
    int awaited = OpWindow::kEarlier;
    int last_spell = -1;
    for (const OpHistory::Spell& spell : history.spells) {
      const int task = timetable_.add(0, spell.seconds, /*is_urgent=*/true);
      if (last_spell >= 0) timetable_.order(last_spell, task);
      if (awaited != OpWindow::kEarlier) timetable_.order(task_of_[awaited], task);
      last_spell = task;
      awaited = spell.waits_for;
      if (spell.end_of_ops - placed_ >= stretch || awaited >= placed_ ||
          &spell == &history.spells.back())
        add_ops_until(spell.end_of_ops, task);
    }
  }

  double seconds() { return timetable_.play(); }
  double busiest_cores() const { return busiest(0) / cluster_.cores; }
  double busiest_link() const { return busiest(cluster_.ranks); }

 private:
  static std::vector<Timetable::Resource> resources_of(const Cluster& cluster) {
    std::vector<Timetable::Resource> resources(cluster.ranks, {cluster.cores});
    resources.resize(2 * resources.size());
    return resources;
  }

  double busiest(int first_resource) const {
    return std::ranges::max(
        std::span(timetable_.resources).subspan(first_resource, cluster_.ranks) |
        std::views::transform(&Timetable::Resource::seconds));
  }

  OpWindow part_until(int end) const {
    OpWindow part;
    boost::unordered_flat_map<int, int> places;
    const auto place_of = [&](int whole_place) {
      const auto [place, is_new] = places.try_emplace(whole_place, part.values.size());
      const OpWindow::Value& value = whole_->values[whole_place];
      if (is_new && value.maker >= placed_)
        part.values.push_back({value.bytes, value.maker - placed_});
      if (is_new && value.maker < placed_)
        part.values.push_back({value.bytes, OpWindow::kEarlier, rank_of_[value.maker]});
      return place->second;
    };
    for (OpWindow::Op op : std::span(whole_->ops).subspan(placed_, end - placed_)) {
      for (int& input : op.inputs) input = place_of(input);
      const auto first_output = static_cast<int>(part.values.size());
      for (const int output : op.outputs()) place_of(output);
      op.first_output = first_output;
      op.end_of_outputs = static_cast<int>(part.values.size());
      part.ops.push_back(std::move(op));
    }
    return part;
  }

  void add_ops_until(int end, int spell_task) {
    const Placement placement = placer_.place(part_until(end));
    boost::unordered_flat_map<std::pair<int, int>, int> moves;
    for (const int place : placement.order) {
      const OpWindow::Op& op = whole_->ops[placed_ + place];
      const int rank = rank_of_[placed_ + place] = placement.rank_of[place];
      const int task = task_of_[placed_ + place] = timetable_.add(rank, op.seconds);
      timetable_.order(spell_task, task);
      for (const int input : op.inputs) {
        const OpWindow::Value& value = whole_->values[input];
        if (rank_of_[value.maker] == rank) {
          timetable_.order(task_of_[value.maker], task);
          continue;
        }
        const auto [move, is_new] = moves.try_emplace({input, rank});
        if (is_new) {
          move->second =
              timetable_.add(cluster_.ranks + rank_of_[value.maker],
                             8 * static_cast<double>(value.bytes) / cluster_.bits_per_second);
          timetable_.order(task_of_[value.maker], move->second);
          timetable_.order(spell_task, move->second);
        }
        timetable_.order(move->second, task);
      }
    }
    placed_ = end;
  }

  const OpWindow* whole_;
  Cluster cluster_;
  Placer placer_;
  Timetable timetable_;
  std::vector<int> task_of_;
  std::vector<int> rank_of_;
  int placed_ = 0;
};

double longest_chain_in(const OpWindow& window) {
  std::vector<double> until{0};  // The first stands for no op.
  for (const OpWindow::Op& op : window.ops) {
    double start = 0;
    for (const int input : op.inputs)
      start = std::max(start, until[window.values[input].maker + 1]);
    until.push_back(start + op.seconds);
  }
  return std::ranges::max(until);
}

}  // namespace

Forecast forecast(const OpHistory& history, const Cluster& cluster, const Roles& roles,
                  std::int64_t block_bytes) {
  Rehearsal rehearsal(history, cluster, Placer(cluster.ranks, roles, block_bytes));
  double control = 0;
  for (const OpHistory::Spell& spell : history.spells) control += spell.seconds;
  const std::initializer_list<std::pair<double, std::string_view>> bounds{
      {rehearsal.busiest_cores(), "cores"},
      {longest_chain_in(history.window), "dependencies"},
      {control, "control plane"},
      {rehearsal.busiest_link(), "bandwidth"}};
  return {cluster, rehearsal.seconds() / history.share_of_run,
          std::ranges::max(bounds, {}, &std::pair<double, std::string_view>::first).second};
}

}  // namespace starling
