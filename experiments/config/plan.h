#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "experiments/catalog.h"
#include "experiments/config/plan_parts.h"
#include "experiments/config/world_plan.h"
#include "models/problem.h"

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
};

/// Turns configs into plans. The runs of a sweep share the data and the traces that it has loaded.
class Planner {
 public:
  explicit Planner(const Catalog& catalog) : catalog_(&catalog) {}

  /// Throws an InputError for anything that would stop the run from starting.
  Plan plan(const Node& config);

 private:
  void read_problem(Settings& top, Plan& plan);
  void read_contacts(Settings& top, Plan& plan);
  void read_data(Settings& top, Plan& plan);
  void read_devices(Settings& top, Plan& plan) const;

  const Catalog* catalog_;
  std::map<std::string, std::shared_ptr<const Dataset>> datasets_;
  std::map<std::string, std::shared_ptr<const ContactPlan>> contacts_;
  std::map<std::string, Architecture> architectures_;
};

}  // namespace starling
