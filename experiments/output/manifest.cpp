#include "experiments/output/manifest.h"

#include <nlohmann/json.hpp>

#include "experiments/machine.h"
#include "sim/network/wire.h"
#include "sim/text/strings.h"

namespace starling {

const char* starling_version() { return STARLING_VERSION; }

std::string manifest_json(const Plan& plan, const FinishedRun& run, const Circumstances& how) {
  using Json = nlohmann::ordered_json;
  const Json manifest{
      {"format_version", kResultsFormat},
      {"wire_version", kWireVersion},
      {"run", run.id},
      {"fingerprint", plan.fingerprint},
      {"status", name_of(run.result.status)},
      {"error", run.result.error},
      {"dry_run", how.dry_run},
      {"build",
       {{"starling", starling_version()},
        {"compiler", STARLING_COMPILER},
        {"backend", how.backend}}},
      {"hardware", {{"cpu", processor_name()}, {"device", how.device}, {"threads", how.threads}}},
      {"inputs_sha256", plan.inputs},
      {"started", text("{:%FT%TZ}", std::chrono::floor<std::chrono::seconds>(how.started))},
      {"wall_seconds", how.wall_seconds}};
  return manifest.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace starling
