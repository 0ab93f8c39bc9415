#include "experiments/config/devices/device_table.h"

#include <algorithm>

#include "devices/privacy/protection_choice.h"
#include "devices/stages/codec_choice.h"

namespace starling {

SharedChoices read_shared_choices(Chosen<Strategy>& strategy, const Catalog& catalog,
                                  const Privacy& privacy) {
  Settings& settings = strategy.settings;
  SharedChoices choices;
  if (settings.has("aggregator")) {
    const auto chosen =
        catalog.aggregators.choose(settings.node("aggregator"), settings.path("aggregator"));
    settings.resolve("aggregator", chosen.settings.resolved());
    choices.aggregator = (*chosen.maker)(chosen.settings);
  }
  default_to_poisson(strategy, privacy);
  choices.selection = read_selection(settings, catalog.selectors);
  read_codecs(strategy, catalog.codecs, choices);
  std::vector<DeliveryStage> stages = read_protections(settings, privacy, choices);
  std::ranges::copy(catalog.stages, std::back_inserter(stages));
  choices.delivery = {std::move(stages), settings};
  return choices;
}

bool is_of_the_server(const Strategy& strategy, const std::string& parameter) {
  return parameter != "name" && parameter != "uplink" &&
         std::ranges::count(strategy.sharing.client_parameters, parameter) == 0;
}

}  // namespace starling
