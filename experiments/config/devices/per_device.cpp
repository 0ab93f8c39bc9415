#include "experiments/config/devices/per_device.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sim/io/strings.h"

namespace starling {

Options::Options(const Node& given, const std::string& path, std::string purpose,
                 const std::function<Node(const Node&, const std::string&)>& resolve)
    : purpose_(std::move(purpose)), resolved_(given), random_(given.find("choice") != nullptr) {
  Node* list = resolved_.find(random_ ? "choice" : "cycle");
  if (list == nullptr) {
    resolved_ = resolve(given, path);
    return;
  }
  if (given.items.size() != 1 || !list->is_list() || list->items.empty()) {
    throw InputError(given.where, text("{0} must be {{{1}: [...]}}, with at least one value and "
                                       "no other key",
                                       path, list->key));
  }
  count_ = list->items.size();
  for (std::size_t i = 0; i < count_; ++i) {
    list->items[i] = resolve(list->items[i], text("{}.{}.{}", path, list->key, i));
  }
}

std::size_t Options::pick(const Member& member) const {
  if (count_ == 1) return 0;  // Most settings have one value, and a division is slow.
  if (!random_) return member.place % count_;
  return Random(random_key(member.seed, purpose_, member.id))
      .below(static_cast<std::int64_t>(count_));
}

Spread::Spread(const Node& given, const Parameter& parameter, const std::string& path)
    : parameter_(parameter), resolved_(given), path_(path) {
  if (has_file()) {
    resolved_ = Settings(given, device_file_schema(parameter), path).resolved();
    return;
  }
  if (given.is_map() && given.find("cycle") == nullptr && given.find("choice") == nullptr) {
    if (given.items.size() != 1) {
      throw InputError(given.where, path + " must have one key, such as cycle or uniform");
    }
    read_distribution(given.items.front(), path);
    return;
  }
  if (given.is_list()) {
    throw InputError(given.where, text("{} is a list; to give its values to the devices in turn, "
                                       "write {{cycle: {}}}",
                                       path, to_flow_yaml(given)));
  }
  options_ = Options(given, path, parameter.name, [&](const Node& option, const std::string& at) {
    values_.push_back(read_number(parameter, option, at));
    return checked(parameter, option, at);
  });
  resolved_ = options_.resolved();
}

void Spread::read_distribution(const Node& law, const std::string& path) {
  const std::vector<std::string> laws{"cycle", "choice", "uniform", "normal", "lognormal", "file"};
  if (std::ranges::count(laws, law.key) == 0) {
    throw InputError(law.where, text("{}: there is no distribution {}; {}", path, quote(law.key),
                                     suggest(law.key, laws)));
  }
  law_ = law.key;
  const std::string at = path + "." + law_;
  if (!law.is_list() || law.items.size() != 2) {
    throw InputError(law.where, at + " must be a list of two values");
  }
  Parameter first = parameter_;
  first.words.clear();
  Parameter second = first;
  if (law_ == "normal")
    second = {.type = first.type == Type::kInteger ? Type::kNumber : first.type};
  if (law_ == "lognormal") second = {.type = Type::kNumber, .range = {.max = 10}};
  values_ = {read_number(first, law.items[0], at + ".0"),
             read_number(second, law.items[1], at + ".1")};
  if (law_ == "uniform" && values_[0] > values_[1]) {
    throw InputError(law.where, at + " must give the lower bound first");
  }
}

void Spread::read_file(const std::vector<DeviceId>& devices, Roster& roster,
                       std::map<std::string, std::string>& inputs) {
  from_file_ = read_device_values(Settings(resolved_, device_file_schema(parameter_), path_),
                                  parameter_, devices, roster, inputs);
}

double Spread::at(const Member& member) const {
  if (!from_file_.empty()) return from_file_[member.place];
  if (law_.empty()) return values_[options_.pick(member)];
  Random random(random_key(member.seed, parameter_.name, member.id));
  const Range& range = parameter_.range;
  const double most =
      parameter_.type == Type::kTime ? static_cast<double>(kLongestTime) : range.max;
  constexpr int kMostDraws = 100'000;
  for (int draws = 0; draws < kMostDraws; ++draws) {
    const bool whole = parameter_.type == Type::kInteger || parameter_.type == Type::kTime;
    const double value = whole ? std::round(draw(random)) : draw(random);
    if ((range.open_min ? value > range.min : value >= range.min) && value <= most) return value;
  }
  throw InputError(resolved_.where, text("the distribution of {} almost never gives {}",
                                         parameter_.name, accepted_values(parameter_)));
}

double Spread::draw(Random& random) const {
  if (law_ == "normal") return values_[0] + (values_[1] * random.normal());
  if (law_ == "lognormal") return values_[0] * std::exp(values_[1] * random.normal());
  if (parameter_.type == Type::kInteger)
    return std::floor(random.uniform(values_[0], values_[1] + 1));
  return random.uniform(values_[0], values_[1]);
}

}  // namespace starling
