// Public API.
#pragma once

// All that a strategy needs, in one include.

#include "devices/api/delegator.h"
#include "devices/api/graph_devices.h"
#include "devices/federation/synchronous_server.h"
#include "models/ops/tracing/halves.h"
#include "models/ops/tracing/low_rank.h"
