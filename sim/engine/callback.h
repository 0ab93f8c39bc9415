#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <new>
#include <type_traits>

namespace starling {

/// A small lambda, held in place. A run makes millions, and std::function would take three indirect
/// calls to move, call and destroy each.
template <class... Arguments>
class Callback {
 public:
  template <std::invocable<Arguments...> Lambda>
  Callback(const Lambda& lambda)
      : call_([](const std::byte* held, Arguments... arguments) {
          (*std::launder(reinterpret_cast<const Lambda*>(held)))(arguments...);
        }) {
    static_assert(sizeof(Lambda) <= sizeof held_ && std::is_trivially_copyable_v<Lambda>,
                  "capture at most three pointers or numbers");
    new (held_.data()) Lambda(lambda);
  }

  void operator()(Arguments... arguments) const { call_(held_.data(), arguments...); }

 private:
  void (*call_)(const std::byte*, Arguments...);
  alignas(void*) std::array<std::byte, 3 * sizeof(void*)> held_;
};

}  // namespace starling
