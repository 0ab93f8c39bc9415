#include "experiments/memory/study_memory.h"

#include <unistd.h>

#include <fstream>

#include "experiments/cluster/machine.h"
#include "experiments/config/schemas.h"
#include "experiments/memory/budget.h"
#include "experiments/memory/estimates.h"
#include "sim/io/strings.h"
#include "sim/settings/settings.h"

namespace starling {
namespace {

std::optional<double> memory_limit_in(const Node& config) {
  const Settings top(config, top_schema(), "");
  const Settings runtime(top.node("runtime"), section_schema("runtime"), "runtime");
  return runtime.has("memory_limit") ? std::optional(runtime.number("memory_limit")) : std::nullopt;
}

/// The part of the resident memory that belongs to files.
double mapped_bytes() {
  double all = 0;
  double resident = 0;
  double mapped = 0;
  std::ifstream("/proc/self/statm") >> all >> resident >> mapped;
  return mapped * static_cast<double>(sysconf(_SC_PAGE_SIZE));
}

/// All of a config but what hardly bears on its memory.
std::string shape_of_run(const Plan& plan) {
  Node config = plan.resolved;
  for (const char* key : {"name", "seed", "output"}) config.erase(key);
  config.find("train")->erase("lr");
  return to_flow_yaml(config);
}

/// A user's code may do things that must not happen twice. GPUs and ranks hold values in places
/// that a rehearsal does not follow.
bool can_rehearse(const Plan& plan) {
  return plan.provenance.plugins.empty() && plan.compute.device == "cpu" && !plan.compute.is_split;
}

/// Far more than devices take in any strategy that is known, beside what all runs share.
double generous_bytes(const Plan& plan) {
  const Architecture& model = plan.problem.architecture;
  const Layout& layout = model.longest();
  const double numbers =
      (16.0 * plan.world.nodes() * static_cast<double>(layout.count)) +
      (4.0 * static_cast<double>(layout.activations) *
       static_cast<double>(plan.problem.data->train.size() + plan.problem.data->test.size()));
  return (numbers * plan.compute.number_bits() / 8) + (plan.world.nodes() * double{256 << 10});
}

}  // namespace

StudyMemory::StudyMemory(const Compute& compute, std::function<void()> stop)
    : compute_(&compute), limit_([this, stop = std::move(stop)] {
        rehearsing_.interrupt = true;
        stop();
      }) {}

void StudyMemory::heed(const Node& config) {
  const std::optional<double> given = memory_limit_in(config);
  const double bytes = given ? *given : machine_memory();
  if (bytes <= largest_) return;
  largest_ = bytes;
  is_the_machines_ = !given;
  apply();
}

void StudyMemory::share_among(int processes) {
  sharers_ = processes;
  apply();
}

void StudyMemory::apply() {
  // What all the ranks map, such as the program's code, is in memory once.
  const double share = (largest_ + ((sharers_ - 1) * mapped_bytes())) / sharers_;
  // The machine has nothing beyond its limit in which to finish an op.
  limit_.set(share / (is_the_machines_ ? MemoryLimit::kCeiling : 1), is_the_machines_);
}

void StudyMemory::rehearse(Plan& plan, bool is_asked) {
  constexpr double kTooLittleToMatter = 128 << 20;
  recall(plan);
  const double generous = generous_bytes(plan);
  if (plan.runtime.rehearsed || !can_rehearse(plan) || generous < kTooLittleToMatter) return;
  const MemoryBudget guess = estimate_memory(plan, 1, false);
  // A run without a limit of its own pays for a rehearsal only if it seems to fill the machine.
  const double margin = plan.runtime.memory_limit ? generous : guess.needed;
  if (!is_asked && !plan.runtime.spill && guess.needed + margin < guess.limit) return;

  const Notes::Scope no_run_is_concerned(nullptr);
  give_back_memory();
  const double unforeseen = std::max(limit_.in_use() - guess.shared, 0.0);
  MemoryUse use = rehearse_memory(plan, *compute_, rehearsing_);
  give_back_memory();
  use.control += unforeseen;
  plan.runtime.rehearsed = rehearsed_[shape_of_run(plan)] = use;
}

void StudyMemory::recall(Plan& plan) const {
  if (rehearsed_.empty()) return;
  const auto known = rehearsed_.find(shape_of_run(plan));
  if (known != rehearsed_.end()) plan.runtime.rehearsed = known->second;
}

std::string StudyMemory::limit_in_words() const {
  return text("{} {}{}", is_the_machines_ ? "this machine has" : "runtime.memory_limit is",
              bytes_text(largest_), sharers_ > 1 ? text(" for {} ranks", sharers_) : "");
}

std::string StudyMemory::refusal() const {
  return text(
      "the run needs more memory than it may take, even to load its input and play its events: {}; "
      "use less data, fewer devices{}",
      limit_in_words(), is_the_machines_ ? " or a larger machine" : " or a larger limit");
}

std::string StudyMemory::reason_to_stop() const {
  return text(
      "stopped for want of memory: {}, and the run has filled that. With {}, or with runtime.spill "
      "if models take the room, --resume goes on from the last checkpoint",
      limit_in_words(), is_the_machines_ ? "a larger machine" : "a larger limit");
}

}  // namespace starling
