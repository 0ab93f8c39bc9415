#pragma once

#include "experiments/config/plan/plan.h"

// The keys that say how devices meet: what they know of a contact, and their radio.

namespace starling {

void read_meeting_rules(Settings& contacts, WorldPlan& world);
void read_radio(Settings& network, const Catalog& catalog, WorldPlan& world);

}  // namespace starling
