#pragma once

#include "experiments/config/plan/cohorts.h"
#include "experiments/config/plan/plan.h"

namespace starling {

/// `given`, with `name` filled in if it gives none.
Node named_by_default(Node given, const std::string& name);

/// Checks a section against its schema, and resolves it in `top`.
Settings read_section(Settings& top, const std::string& name);

// Each reads some sections of a config into the plan, and resolves them in `top`.

void read_network(Settings& top, const Catalog& catalog, Plan& plan);
void read_runtime(Settings& top, Plan& plan);

// These need the plan's data, model and devices.
void read_faults(Settings& top, Plan& plan);
void fit_runtime_to_data(const Settings& top, Plan& plan);

/// A model's `init` and `pretrain`.
void read_start(Settings& model, const Catalog& catalog, Plan& plan);

/// Makes one federation of all the devices that have a federated strategy, and adds its servers. It
/// refuses cohorts that want different servers.
void plan_federation(Plan& plan, const std::vector<Cohort>& cohorts);

// The keys that say how devices meet: what they know of a contact, and their radio.

void read_meeting_rules(Settings& contacts, WorldPlan& world);
void read_radio(Settings& network, const Catalog& catalog, WorldPlan& world);

/// Reads the config's `privacy`, if it has any.
void read_privacy(Settings& top, Plan& plan);

/// Fills in what its accounting needs to know of the world, which must be settled.
void settle_privacy(Plan& plan);

/// Reads `evaluate` and `stop`, and resolves them in `top`.
void read_schedule(Settings& top, Plan& plan);

// These need the plan's data, model and devices.

void read_metrics(const Settings& top, Plan& plan);
void read_label_groups(const Settings& top, Plan& plan);

/// Says with which model each device is scored. Every device counts that is not faulty and learns,
/// whatever its strategy.
void choose_evaluated(Plan& plan, const ContactSchedule& schedule);

/// Whether the distance between the evaluated models has a meaning.
bool has_comparable_models(const Plan& plan);

/// Has a run with a target evaluate often enough to tell when it is reached, unless the config says
/// how often. It needs the run's end.
void settle_evaluation_times(Plan& plan);

}  // namespace starling
