#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "experiments/catalog.h"
#include "experiments/config/plan/plan_parts.h"
#include "experiments/config/plan/world_plan.h"
#include "models/spec/problem.h"
#include "sim/base/notes.h"

namespace starling {

/// One run, read and checked. Nothing in it changes while the run goes on.
struct Plan {
  std::string name;
  Node resolved;  ///< A config that runs as it is, with every default filled in.
  Provenance provenance;
  Problem problem;
  WorldPlan world;
  EvaluationPlan evaluation;
  std::optional<AccountingPlan> accounting;  ///< Set if it has privacy.
  StopPlan stop;
  ComputeSettings compute;
  RuntimeWishes runtime;
  OutputPlan output;
  /// Keys that were given, and that act only in some worlds. Each has its refusal if it is idle
  /// here.
  std::map<std::string, std::optional<std::string>> conditional_keys;
};

/// Turns configs into plans. The runs of a sweep share the data and the traces that it has loaded.
class Planner {
 public:
  /// What becomes of a key that cannot act. One that is set aside is left out of the resolved
  /// config, and the caller must ask SharedKeys whether another run of the sweep reads it.
  enum class IfIdle : std::uint8_t { kRefuse, kSetAside };

  explicit Planner(const Catalog& catalog, IfIdle if_idle = IfIdle::kRefuse)
      : catalog_(&catalog), if_idle_(if_idle) {}

  /// Throws an InputError for anything that would stop the run from starting.
  Plan plan(const Node& config);

 private:
  Plan parse(const Node& config);
  void read_problem(Settings& top, Plan& plan);
  void read_contacts(Settings& top, Plan& plan);
  void read_data(Settings& top, Plan& plan);
  void read_devices(Settings& top, Plan& plan);
  /// The model at the key `model`, which it resolves.
  Chosen<ModelMaker> read_model(Settings& section, Plan& plan);
  /// Gives its size. `sizes` has those of the models so far, by their settings.
  int read_model_of_group(Settings& group, std::map<std::string, int>& sizes, Plan& plan);

  const Catalog* catalog_;
  IfIdle if_idle_;
  NotingCache<std::shared_ptr<const Dataset>> datasets_;
  NotingCache<std::shared_ptr<const ContactPlan>> contacts_;
  NotingCache<Architecture> architectures_;
  std::map<std::string, std::uint64_t> first_seeds_;  ///< By the hash of a module's weights.
};

}  // namespace starling
