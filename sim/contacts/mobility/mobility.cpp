#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "sim/contacts/contacts.h"
#include "sim/contacts/mobility/proximity.h"
#include "sim/contacts/mobility/walkers.h"
#include "sim/contacts/work_limits.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr Range kLength{.min = 0.01, .max = 1e8};
constexpr double kUsualExponent = 1;
constexpr double kUsualReturn = 0.2;
constexpr double kUsualShortestPause = 10;

Point read_area(const Settings& settings) {
  const Node& area = settings.node("area");
  if (!area.is_list() || area.items.size() != 2) {
    settings.fail("area", "must be a width and a height, such as [1km, 500m]");
  }
  const Parameter side{.type = Type::kDistance, .range = kLength};
  return {read_number(side, area.items[0], settings.path("area.0")),
          read_number(side, area.items[1], settings.path("area.1"))};
}

PowerLaw read_power_law(const Settings& settings, const std::string& name, double unit) {
  const PowerLaw law{settings.number(name + "_exponent"), settings.number("min_" + name) / unit,
                     settings.number("max_" + name) / unit};
  if (law.high > 0 && law.low > law.high) settings.fail("min_" + name, "is above max_" + name);
  return law;
}

double mean_of(const PowerLaw& law) {
  if (law.high <= law.low) return law.high;
  const double span = std::log(law.high / law.low);
  const auto integral = [span](double power) {
    return power == 0 ? span : std::expm1(power * span) / power;
  };
  return law.low * integral(1 - law.exponent) / integral(-law.exponent);
}

/// A walker's usual round of one flight and one pause.
struct Stride {
  double metres = 0;
  double pause_seconds = 0;
  double bounces = 0;
};

class Mobility final : public ContactPlan {
 public:
  using MakeWalker =
      std::function<Walker(RandomKey, Point area, double speed, const std::optional<Home>&)>;

  Mobility(Settings settings, const Stride& stride, MakeWalker make_walker)
      : settings_(std::move(settings)),
        area_(read_area(settings_)),
        stride_(stride),
        make_walker_(std::move(make_walker)) {}

  int districts() const override {
    return settings_.has("districts") ? settings_.count("districts") : 0;
  }

  std::optional<double> range() const override { return settings_.number("range"); }

  ContactSchedule open(const ContactContext& context) const override {
    const Time end = generated_until(settings_, context);
    const double speed = settings_.number("speed");
    const double range = settings_.number("range");
    // Following a contact for ever would never end, and in a small enough area none ever does.
    constexpr std::int64_t kMovesAhead = 1'000;
    const Proximity::Limits limits{
        .range = range,
        .top_speed = speed,
        .spacing = std::sqrt(area_.x * area_.y / context.devices),
        .end = std::min(end, kLongestTime),
        .last_start = context.stop,
        .moves_ahead = range < std::hypot(area_.x, area_.y) ? kMovesAhead : 0};
    limit_work(limits, context);
    const auto walker_of = [this, speed, context](DeviceId device) {
      return make_walker_(random_key(context.seed, "movement", device), area_, speed,
                          home_of(device, context.devices));
    };
    std::vector<Walker> walkers;
    walkers.reserve(context.devices);
    for (DeviceId device = 0; device < context.devices; ++device)
      walkers.push_back(walker_of(device));
    const auto proximity = std::make_shared<Proximity>(std::move(walkers), limits,
                                                       random_key(context.seed, "contact ties"));
    return {.next = [proximity] { return proximity->next(); },
            .end = end,
            .track_of = [walker_of](DeviceId device) { return track_along(walker_of(device)); },
            .may_run_ahead = true};
  }

 private:
  /// The estimates take the devices to be spread evenly.
  void limit_work(const Proximity::Limits& limits, const ContactContext& context) const {
    const double devices = context.devices;
    const double pairs = devices * (devices - 1) / 2;
    const double area = area_.x * area_.y;
    const double swath = std::min({2 * limits.range, area_.x, area_.y});
    const double links =
        pairs * std::min({1.0, std::numbers::pi * limits.range * limits.range / area,
                          2 * limits.range * swath / area});
    limit_links(settings_, "range", links);

    const double seconds = to_seconds(std::min(limits.end, context.stop));
    const double strides = seconds / ((stride_.metres / limits.top_speed) + stride_.pause_seconds);
    const double moves = strides * (1 + stride_.bounces);
    const double scans = seconds / to_seconds(limits.window());
    limit_events(settings_, "speed", "moves in this area", devices * std::max(moves, scans),
                 context.devices);
    limit_events(settings_, "range", "moves of devices in contact", links * moves, context.devices);
    limit_events(settings_, "range", "contacts", pairs * strides * stride_.metres * swath / area,
                 context.devices);
  }

  std::optional<Home> home_of(DeviceId device, int devices) const {
    if (districts() == 0) return std::nullopt;
    const auto side = static_cast<int>(std::lround(std::sqrt(districts())));
    if (side * side != districts())
      settings_.fail("districts", "must be a square number, such as 4 or 9");
    const auto [row, column] = std::div(district_of(device, devices, districts()), side);
    const Point size{area_.x / side, area_.y / side};
    return Home{{size.x * column, size.y * row}, size, settings_.number("return_home")};
  }

  Settings settings_;
  Point area_;
  Stride stride_;
  MakeWalker make_walker_;
};

/// A resolved config lists every default, so only another value counts as given.
void refuse_idle_keys(const Settings& settings, const PowerLaw& flights, const PowerLaw& pauses) {
  if (!settings.has("districts") && settings.number("return_home") != kUsualReturn)
    settings.fail("return_home", "has no effect without homes; set districts, such as 4");
  if (flights.high <= flights.low && flights.exponent != kUsualExponent)
    settings.fail("flight_exponent", "has no effect, since max_flight leaves only one length");
  if (pauses.high <= pauses.low && pauses.exponent != kUsualExponent)
    settings.fail("pause_exponent", "has no effect, since max_pause leaves only one length");
  if (pauses.high == 0 && pauses.low != kUsualShortestPause)
    settings.fail("min_pause", "has no effect, since max_pause is 0");
}

std::shared_ptr<const ContactPlan> make_levy_walk(const Settings& settings) {
  const PowerLaw flights = read_power_law(settings, "flight", 1);
  const PowerLaw pauses = read_power_law(settings, "pause", kSecond);
  refuse_idle_keys(settings, flights, pauses);
  const Point size = read_area(settings);
  const Stride stride{mean_of(flights), mean_of(pauses),
                      mean_of(flights) / std::min(size.x, size.y)};
  return std::make_shared<Mobility>(
      settings, stride,
      [=](RandomKey key, Point area, double speed, const std::optional<Home>& home) {
        return levy_walker(key, area, speed, flights, pauses, home);
      });
}

std::shared_ptr<const ContactPlan> make_random_waypoint(const Settings& settings) {
  const Time pause = settings.time("pause");
  const Point size = read_area(settings);
  const Stride stride{std::hypot(size.x, size.y) / 3, to_seconds(pause)};
  return std::make_shared<Mobility>(
      settings, stride, [=](RandomKey key, Point area, double speed, const std::optional<Home>&) {
        return waypoint_walker(key, area, speed, pause);
      });
}

}  // namespace

void add_mobility_contacts(ContactRegistry& registry) {
  using enum Type;
  constexpr Range kExponent{.min = 0.01, .max = 10};
  const Schema common{
      {"area", kStructure, kRequired, "Width and height, such as [1km, 1km]."},
      {"range", kDistance, kRequired, "Devices this close, such as 30m, are in contact.", kLength},
      {"speed", kSpeed, "1.4m/s", "How fast devices move.", {.min = 0.001, .max = 1e5}},
      {"duration", kTime, kUnset, "How long they move; if not given, they outlast the run.",
       kPositive}};
  registry.add(
      {.name = "levy-walk",
       .summary = "Straight flights in random directions, with pauses between. Lengths and pauses "
                  "follow truncated power laws, with density proportional to x^-(1 + exponent). "
                  "Devices start anywhere and bounce off the walls.",
       .source = "Rhee, Shin, Hong, Lee and Chong, On the Levy-walk nature of human mobility, "
                 "INFOCOM 2008",
       .parameters =
           common +
           Schema{
               {"flight_exponent", kNumber, text("{}", kUsualExponent),
                "Lower gives more long flights.", kExponent},
               {"min_flight", kDistance, "10m", "The shortest flight.", kLength},
               {"max_flight", kDistance, "1km", "The longest flight.", kLength},
               {"pause_exponent", kNumber, text("{}", kUsualExponent),
                "Lower gives more long pauses.", kExponent},
               {"min_pause", kTime, text("{}s", kUsualShortestPause), "The shortest pause.",
                kPositive},
               {"max_pause", kTime, "10min", "The longest pause; 0 for no pauses."},
               {"districts", kInteger, kUnset,
                "Cuts the area into a square grid of this many home districts, and deals the ids "
                "to them in equal blocks. The partition 'districts' gives each its own labels.",
                from_to(1, 1e6)},
               {"return_home", kNumber, text("{}", kUsualReturn),
                "With districts, the chance that a flight goes to a point in the device's own.",
                kShare}}},
      make_levy_walk);
  registry.add(
      {.name = "random-waypoint",
       .summary = "Each device starts anywhere, walks straight to a uniformly drawn point, "
                  "pauses, and goes on.",
       .parameters = common + Schema{{"pause", kTime, "0", "The wait at each point."}}},
      make_random_waypoint);
}

}  // namespace starling
