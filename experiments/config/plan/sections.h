#pragma once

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

}  // namespace starling
