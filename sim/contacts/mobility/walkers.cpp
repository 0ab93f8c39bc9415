#include "sim/contacts/mobility/walkers.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

namespace starling {
namespace {

/// Strings legs together.
class Path {
 public:
  Path(RandomKey key, const Home& haunt) : random(key), haunt_(haunt), here_(anywhere()) {}

  Point here() const { return here_; }
  Point anywhere() {
    return {haunt_.corner.x + random.uniform(0, haunt_.size.x),
            haunt_.corner.y + random.uniform(0, haunt_.size.y)};
  }

  Leg move(Point to, double speed) {
    return extend(to, std::hypot(to.x - here_.x, to.y - here_.y) / speed);
  }
  Leg pause(double seconds) { return extend(here_, seconds); }

  Random random;

 private:
  Leg extend(Point to, double seconds) {
    const double nanoseconds =
        std::clamp(std::ceil(seconds * kSecond), 1.0, static_cast<double>(kLongestTime));
    const Leg leg{now_, later(now_, static_cast<Time>(nanoseconds)), here_, to};
    now_ = leg.end;
    here_ = to;
    return leg;
  }

  Home haunt_;
  Point here_;
  Time now_ = 0;
};

/// How far one can go before a wall, along one axis.
double room(double position, double heading, double size) {
  if (heading == 0) return std::numeric_limits<double>::infinity();
  return ((heading > 0 ? size : 0) - position) / heading;
}

class LevyWalker {
 public:
  LevyWalker(RandomKey key, Point area, double speed, PowerLaw flights, PowerLaw pauses,
             const Home& home)
      : path_(key, home),
        return_chance_(home.return_chance),
        area_(area),
        speed_(speed),
        flights_(flights),
        pauses_(pauses) {
    take_off();
  }

  Leg operator()() {
    if (metres_left_ > 0) return fly_to_next_wall();
    take_off();
    return pauses_.high > 0 ? path_.pause(draw(pauses_)) : fly_to_next_wall();
  }

 private:
  double draw(PowerLaw law) { return path_.random.power_law(law.exponent, law.low, law.high); }

  void take_off() {
    const double angle = path_.random.uniform(0, 2 * std::numbers::pi);
    heading_ = {std::cos(angle), std::sin(angle)};
    metres_left_ = draw(flights_);
    goes_home_ = return_chance_ > 0 && path_.random.uniform() < return_chance_;
  }

  Leg fly_to_next_wall() {
    if (std::exchange(goes_home_, false)) {
      metres_left_ = 0;
      return path_.move(path_.anywhere(), speed_);
    }
    const Point from = path_.here();
    const Point walls{room(from.x, heading_.x, area_.x), room(from.y, heading_.y, area_.y)};
    const double metres = std::min({metres_left_, walls.x, walls.y});
    const Point to{std::clamp(from.x + (heading_.x * metres), 0.0, area_.x),
                   std::clamp(from.y + (heading_.y * metres), 0.0, area_.y)};
    metres_left_ -= metres;
    if (metres == walls.x) heading_.x = -heading_.x;
    if (metres == walls.y) heading_.y = -heading_.y;
    return path_.move(to, speed_);
  }

  Path path_;
  double return_chance_;
  Point area_;
  double speed_;
  PowerLaw flights_;
  PowerLaw pauses_;
  Point heading_;
  double metres_left_ = 0;
  bool goes_home_ = false;
};

}  // namespace

Walker levy_walker(RandomKey key, Point area, double speed, PowerLaw flights, PowerLaw pauses,
                   const std::optional<Home>& home) {
  return LevyWalker(key, area, speed, flights, pauses, home.value_or(Home{.size = area}));
}

Walker waypoint_walker(RandomKey key, Point area, double speed, Time pause) {
  return [path = Path(key, {.size = area}), speed, pause, arrived = false]() mutable {
    arrived = pause == 0 || !arrived;
    return arrived ? path.move(path.anywhere(), speed) : path.pause(to_seconds(pause));
  };
}

}  // namespace starling
