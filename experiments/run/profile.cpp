#include "experiments/run/profile.h"

#include <algorithm>
#include "sim/io/strings.h"

namespace starling {

void TimeProfile::add(const std::string& activity, double seconds, std::int64_t count) {
  const std::scoped_lock lock(mutex_);
  activities_[activity].first += seconds;
  activities_[activity].second += count;
}

void TimeProfile::add_run(double wall, double work, double critical_path) {
  const std::scoped_lock lock(mutex_);
  wall_ += wall;
  work_ += work;
  critical_path_ += critical_path;
}

void TimeProfile::add_predictions(const std::string& run, std::vector<Forecast> forecasts) {
  const std::scoped_lock lock(mutex_);
  if (!predictions_.empty() && predictions_.front().seconds >= forecasts.front().seconds) return;
  predicted_run_ = run;
  predictions_ = std::move(forecasts);
}

TimeProfile::Activities TimeProfile::activities() const {
  const std::scoped_lock lock(mutex_);
  return activities_;
}

std::string TimeProfile::table_of_predictions() const {
  if (predictions_.empty()) return "";
  std::string out =
      text("predictions, not measurements, for simulating {}, with {:g} Gbps between ranks:\n",
           predicted_run_, bits_per_second / 1e9);
  out += text("{:>5}{:>12}{:>19}  {}\n", "ranks", "cores each", "predicted seconds", "bound by");
  for (const auto& [cluster, seconds, bound] : predictions_)
    out += text("{:>5}{:>12}{:>19.3f}  {}\n", cluster.ranks, cluster.cores, seconds, bound);
  return out;
}

std::string TimeProfile::table() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::pair<std::string, std::pair<double, std::int64_t>>> rows(activities_.begin(),
                                                                            activities_.end());
  std::ranges::sort(rows, std::greater(), [](const auto& row) { return row.second.first; });
  std::string out = text("{:<28}{:>10}{:>12}\n", "activity", "seconds", "times");
  for (const auto& [activity, spent] : rows)
    out += text("{:<28}{:>10.3f}{:>12}\n", activity, spent.first, spent.second);
  out += text("simulating: {:.3f} s of wall time\n", wall_);
  if (critical_path_ > 0)
    out += text("ops: {:.3f} s, on a critical path of {:.3f} s, so a run could use {:.1f} cores\n",
                work_, critical_path_, work_ / critical_path_);
  return out + table_of_predictions();
}

BatchTimer timer_for(TimeProfile* profile) {
  if (profile == nullptr) return {};
  return [profile](OpCode code, std::size_t ops, double seconds) {
    profile->add("op " + name_of(code), seconds, static_cast<std::int64_t>(ops));
  };
}

std::vector<std::any> MeteredBackend::run(OpCall& call) const {
  const auto core = cores_ != nullptr ? std::unique_lock(*cores_) : std::unique_lock<CoreQuota>();
  if (profile_ == nullptr) return inner_->run(call);
  const Stopwatch watch;
  std::vector<std::any> outputs = inner_->run(call);
  const double seconds = watch.seconds();
  profile_->add("op " + name_of(call.code), seconds);
  if (history_ != nullptr) history_->note_cost(call.op_id, seconds);

  const std::scoped_lock lock(mutex_);
  double before = 0;
  for (const OpCall::Input& input : call.inputs) {
    const auto maker = chain_until_.upper_bound(input.id);
    if (maker != chain_until_.end()) before = std::max(before, maker->second);
  }
  critical_path_ = std::max(critical_path_, chain_until_[call.op_id] = before + seconds);
  work_ += seconds;
  return outputs;
}

void MeteredBackend::report(double wall_seconds) const {
  if (profile_ != nullptr) profile_->add_run(wall_seconds, work_, critical_path_);
}

}  // namespace starling
