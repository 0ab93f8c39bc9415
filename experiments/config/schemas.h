#pragma once

#include <string>
#include <utility>
#include <vector>

#include "sim/settings/parameter.h"

namespace starling {

/// The keys at the top of a config.
const Schema& top_schema();
/// The keys of `network`, `server`, `faults`, `evaluate`, `stop`, `runtime` and `output`.
const Schema& section_schema(const std::string& section);
const std::vector<std::pair<std::string, Schema>>& section_schemas();

/// What is_device_name() asks for, as errors say it.
inline constexpr const char* kDeviceRule =
    "must be auto, cpu, cuda or cuda:N; for several GPUs, cuda:all or a list such as "
    "cuda:0,cuda:2";
bool is_device_name(const std::string& device);

}  // namespace starling
