#pragma once

#include <functional>

#include "tests/support/experiment.h"
#include "tests/support/worlds/random_world.h"

namespace starling {

/// Runs `check` with the world's config in every failure's message. If it takes more than two
/// minutes, the config is printed and the process ends.
void check_world(const RandomWorld& world, const std::function<void()>& check);

/// Whether it cannot run dry.
bool reads_values(const Plan& plan);

/// It passes over worlds with servers or common rounds, where only links in use have rows.
void expect_two_sides_of_each_contact(const Plan& plan, const Results& results);

/// For a world with output.transfers and output.contacts, whose links are no faster than 100
/// kbit/s.
void expect_every_byte_accounted_for(const Results& results);

}  // namespace starling
